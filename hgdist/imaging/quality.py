"""Slides that stand out from their cohort."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

MIN_COHORT = 5
# A slide is flagged only if it is both this many robust standard deviations out and a plain factor from the median.
DEVIATIONS = 3.5


class Check(NamedTuple):
    column: str
    unit: str
    factor: float
    low: str
    high: str = ""


CHECKS = (
    Check("tissue_mm2", " mm²", 10, "much less tissue"),
    Check("nuclei_per_mm2", " per mm²", 5, "far fewer nuclei", "far more nuclei"),
    Check("hematoxylin_strength", "", 2, "much paler hematoxylin", "much darker hematoxylin"),
    Check("eosin_strength", "", 2.5, "much paler eosin", "much darker eosin"),
    Check("sharpness", "", 2, "a much softer focus"),
    Check("glass_brightness", "", 1.2, "much darker glass"),
)


def flag_outliers(quality: "pd.DataFrame") -> "pd.DataFrame":
    """A row (slide, reason) for each way in which a slide stands out. `quality` is indexed by slide."""
    import pandas as pd

    flags = [flag for check in CHECKS if check.column in quality for flag in _compare(quality[check.column], check)]
    return pd.DataFrame(sorted(flags), columns=["slide", "reason"])


def _compare(column: "pd.Series", check: Check) -> list[tuple[str, str]]:
    values = column.dropna().astype(float)
    if len(values) < MIN_COHORT or (median := values.median()) <= 0:
        return []
    distances = np.log(np.maximum(values / median, 1e-6))
    limit = max(np.log(check.factor), DEVIATIONS * 1.4826 * distances.abs().median())
    return [
        (slide, f"has {words} than the other slides ({_figure(value)}{check.unit}; median {_figure(median)})")
        for slide, value, distance in zip(values.index, values, distances, strict=True)
        if abs(distance) > limit and (words := check.low if distance < 0 else check.high)
    ]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"

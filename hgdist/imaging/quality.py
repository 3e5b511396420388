"""Quality control in plain words: faults of one slide, and slides that stand out from their cohort."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hgdist.errors import SlideError
from hgdist.imaging.stains import by_channel

if TYPE_CHECKING:
    import pandas as pd

BLACK = 25
DIMMEST_GLASS = 130
NOTABLE_LOSS = 0.2
MIN_PINK_SHARE_HE = 0.03
MAX_PINK_SHARE_IHC = 0.3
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


def require_brightfield_colour(overview: np.ndarray, tissue_pixels: np.ndarray) -> None:
    """Refuse grey and fluorescence pictures that were saved as RGB, which a file's header cannot reveal."""
    step = int(np.sqrt(overview.size / 300_000)) + 1
    darkest = by_channel(overview[::step, ::step]).min(axis=0)
    if np.percentile(darkest, 90) < BLACK and darkest.max() < DIMMEST_GLASS:
        raise SlideError("The image is dark throughout, as in fluorescence. Give a brightfield colour scan.")
    if len(tissue_pixels) and np.percentile(np.ptp(by_channel(tissue_pixels), axis=0), 99) <= 1:
        raise SlideError("The image is grey, although saved in colour. Give a brightfield colour scan.")


def list_warnings(quality: dict[str, Any], stain: str) -> tuple[str, ...]:
    """What is wrong with one slide, whatever its cohort."""
    lost = {"pen marks": quality["pen_mm2"], "blur": quality["blur_mm2"]}
    total = quality["tissue_mm2"] + sum(lost.values())
    warnings = [
        f"{area / total:.0%} of what lies on the glass was left out as {cause}"
        for cause, area in lost.items()
        if area > NOTABLE_LOSS * total
    ]
    if not quality["tissue_mm2"]:
        warnings.append("no usable tissue was found")
    if stain == "he" and quality["pink_share"] < MIN_PINK_SHARE_HE:
        warnings.append("shows little or no eosin: it looks like IHC or another stain, but this study needs H&E")
    if stain == "ihc" and quality["pink_share"] > MAX_PINK_SHARE_IHC:
        warnings.append("is mostly pink or purple: it looks like H&E, but this study needs IHC")
    return tuple(warnings)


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

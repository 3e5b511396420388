"""Statistics that roll up from pixels to nuclei, FOVs and cases: sum in chunks, add the sums, finalise once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hgdist.features.feature import Feature

STATISTICS = {"mean": "mean", "sd": "standard deviation", "disorder": "disorder"}


def moments_of(values: np.ndarray) -> np.ndarray:
    """Count, sum and sum of squares, on a new last axis, of each value by itself. NaN counts for nothing."""
    known = np.isfinite(values)
    filled = np.where(known, values, 0).astype(np.float64)
    return np.stack([known, filled, filled**2], axis=-1)


def add_by_group(moments: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Add the rows of each of `count` groups, in row order."""
    from scipy import sparse

    rows = len(moments)
    membership = sparse.csr_array((np.ones(rows), (groups, np.arange(rows))), shape=(count, rows))
    return (membership @ moments.reshape(rows, int(np.prod(moments.shape[1:])))).reshape(count, *moments.shape[1:])


def finalise(moments: np.ndarray, statistics: Sequence[str] = tuple(STATISTICS)) -> np.ndarray:
    """From ... × quantities × 3 moments to ... × columns, in the order of `summaries`."""
    count, total, squares = np.moveaxis(moments, -1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = total / count
        variance = squares / count - mean**2
        # Below the rounding error of the subtraction, a spread is none.
        sd = np.sqrt(np.where(variance < 1e-13 * mean**2, 0, variance))
        disorder = np.where(sd == 0, 0, sd / (np.abs(mean) + sd))
    found = {"mean": mean, "sd": sd, "disorder": disorder}
    columns = np.stack([found[name] for name in statistics], axis=-1)
    return columns.reshape(*moments.shape[:-2], moments.shape[-2] * len(statistics))


def summaries(quantities: Iterable[Feature], statistics: Sequence[str] = tuple(STATISTICS)) -> tuple[Feature, ...]:
    """The features that `finalise` makes of these quantities."""
    return tuple(
        replace(
            quantity,
            name=f"{quantity.name}_{statistic}",
            meaning=f"{quantity.meaning}: {STATISTICS[statistic]}",
            unit="" if statistic == "disorder" else quantity.unit,
        )
        for quantity in quantities
        for statistic in statistics
    )

"""A slide's stain colours, strengths and thresholds, from a sample of its tissue's pixels."""

from dataclasses import replace
from typing import Any

import numpy as np

from hgdist.imaging.stains import DAB, EOSIN, HEMATOXYLIN, STANDARD, Stains, Triple, by_channel, density
from hgdist.settings.profile import ProfileSettings

MIN_PIXELS = 200
# Paler pixels have no reliable colour, and darker ones are clipped by the scanner.
USABLE_DENSITY = (0.08, 2.0)
# An error in the glass colour would turn the palest pixels furthest.
PALEST_PERCENT = 30
EXTREME_PERCENT = 1
MIN_ANGLE_DEGREES = 6
# Whatever absorbs less red than this is a shade of eosin.
MIN_HEMATOXYLIN_RED = 0.35
STRENGTH_PERCENTILE = 99
# Normalisation stops at this factor either way, or it would paint nuclei onto tissue that has none.
MAX_GAIN = 4
# Eosin absorbs green most. Hematoxylin alone absorbs as much red, and DAB more blue.
PINK_RATIO = 1.2


def calibrate(
    pixels: np.ndarray, glass: Triple, *, stain: str, settings: ProfileSettings
) -> tuple[Stains, dict[str, Any]]:
    """The stains of n × 3 tissue pixels, and what quality control records of them."""
    densities = density(pixels, glass)
    stained = densities[_between(by_channel(densities).max(axis=0), *USABLE_DENSITY)].astype(np.float64)
    found = estimate_vectors(stained) if settings.estimate_stains and stain == "he" else None
    stains = Stains(glass, *(found or (HEMATOXYLIN, EOSIN if stain == "he" else DAB)), STANDARD.strengths)
    if stain == "he" and not found and not settings.normalise:
        stains = replace(stains, third=DAB)  # Ruifrok and Johnston's whole matrix
    measured, pink_share = np.full(2, np.nan), np.nan
    if len(stained) >= MIN_PIXELS:
        measured = np.percentile(densities @ np.linalg.inv(stains.basis)[:, :2], STRENGTH_PERCENTILE, axis=0)
        standard = np.array(STANDARD.strengths)
        stains = replace(stains, strengths=tuple(measured.clip(standard / MAX_GAIN, standard * MAX_GAIN).tolist()))
        red, green, blue = stained.T
        pink_share = float(np.mean(green > PINK_RATIO * np.maximum(red, blue)))
    return stains, {
        "stain_vectors": "estimated" if found else "standard",
        "hematoxylin_strength": float(measured[0]),
        "eosin_strength": float(measured[1]) if stain == "he" else np.nan,
        "pink_share": pink_share,
    }


def _between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values > low) & (values < high)


def estimate_vectors(stained: np.ndarray) -> tuple[Triple, Triple] | None:
    """Macenko's method: the extreme colours in the densities' main plane. None without two distinct stains."""
    if len(stained) < MIN_PIXELS:
        return None
    peak = by_channel(stained).max(axis=0)
    stained = stained[peak >= np.percentile(peak, PALEST_PERCENT)]
    _, second, first = np.linalg.eigh(stained.T @ stained)[1].T
    first = first * np.sign(first.sum())
    angles = np.percentile(np.arctan2(stained @ second, stained @ first), [EXTREME_PERCENT, 100 - EXTREME_PERCENT])
    if np.degrees(np.ptp(angles)) < MIN_ANGLE_DEGREES:
        return None
    pink, blue = sorted((np.cos(angle) * first + np.sin(angle) * second for angle in angles), key=lambda v: v[0])
    return (tuple(blue.tolist()), tuple(pink.tolist())) if blue[0] >= MIN_HEMATOXYLIN_RED else None


def nuclear_threshold(values: np.ndarray, least_contrast: float) -> float:
    """Otsu's threshold, which splits anything, held clear of the background where there is little else."""
    threshold = otsu(values)
    return max(threshold, max(float(values[values <= threshold].mean()), 0) + least_contrast)


def otsu(values: np.ndarray) -> float:
    """The threshold that best splits values in two, or their value if they are all the same."""
    if not np.ptp(values):
        return float(values[0])
    counts, edges = np.histogram(values, 256)
    below, sums = counts.cumsum(), (counts * edges[1:]).cumsum()
    spread = (sums[-1] * below / below[-1] - sums) ** 2 / np.maximum(below * (below[-1] - below), 1)
    return float(edges[1 + spread.argmax()])

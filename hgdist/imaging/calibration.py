"""A slide's stain colours, strengths and thresholds, from a sample of its tissue's pixels."""

import numpy as np

from hgdist.imaging.stains import DAB, EOSIN, HEMATOXYLIN, STANDARD, Stains, Triple, density

MIN_PIXELS = 200
# Paler pixels have no reliable colour, and darker ones are clipped by the scanner.
USABLE_DENSITY = (0.08, 2.0)
EXTREME_PERCENT = 1
MIN_ANGLE_DEGREES = 6
STRENGTH_PERCENTILE = 99
# Normalisation stops at this factor either way, or it would paint nuclei onto tissue that has none.
MAX_GAIN = 3


def calibrate(pixels: np.ndarray, glass: Triple, *, stain: str, estimate: bool) -> tuple[Stains, str]:
    """The stains of n × 3 tissue pixels, and where their colours came from."""
    densities = density(pixels, glass)
    found = estimate_vectors(densities) if estimate and stain == "he" else None
    vectors = found or (HEMATOXYLIN, EOSIN if stain == "he" else DAB)
    strengths = np.array(STANDARD.strengths)
    if len(pixels) >= MIN_PIXELS:
        amounts = densities @ np.linalg.inv(Stains(glass, *vectors, STANDARD.strengths).basis)[:, :2]
        measured = np.percentile(amounts, STRENGTH_PERCENTILE, axis=0)
        strengths = measured.clip(strengths / MAX_GAIN, strengths * MAX_GAIN)
    return Stains(glass, *vectors, tuple(strengths.tolist())), "estimated" if found else "standard"


def estimate_vectors(densities: np.ndarray) -> tuple[Triple, Triple] | None:
    """Macenko's method: the extreme colours in the densities' main plane. None without two distinct stains."""
    peak = densities.max(axis=1)
    stained = densities[(peak > USABLE_DENSITY[0]) & (peak < USABLE_DENSITY[1])].astype(np.float64)
    if len(stained) < MIN_PIXELS:
        return None
    _, second, first = np.linalg.eigh(stained.T @ stained)[1].T
    first = first * np.sign(first.sum())
    angles = np.percentile(np.arctan2(stained @ second, stained @ first), [EXTREME_PERCENT, 100 - EXTREME_PERCENT])
    if np.degrees(np.ptp(angles)) < MIN_ANGLE_DEGREES:
        return None
    pink, blue = sorted((np.cos(angle) * first + np.sin(angle) * second for angle in angles), key=lambda v: v[0])
    return tuple(blue.tolist()), tuple(pink.tolist())


def otsu(values: np.ndarray) -> float:
    """The threshold that best splits values in two."""
    counts, edges = np.histogram(values, 256)
    below, sums = counts.cumsum(), (counts * edges[1:]).cumsum()
    spread = (sums[-1] * below / below[-1] - sums) ** 2 / np.maximum(below * (below[-1] - below), 1)
    return float(edges[1 + spread.argmax()])

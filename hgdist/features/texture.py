"""The grading paper's nuclear texture: 13 Haralick features of a window around each nuclear pixel, in H, S and V."""

import numpy as np

from hgdist.errors import InputError
from hgdist.features.feature import GRADE_PAPER, Feature
from hgdist.features.haralick import sum_haralick
from hgdist.features.moments import summaries
from hgdist.jit import kernel
from hgdist.settings.grade import TextureSettings

# i and j are the levels of two neighbouring pixels, d = |i − j| and s = (i + j)/2.
_HARALICK = (
    ("contrast_energy", "contrast energy, E[d²]", "levels²"),
    ("contrast_inverse_moment", "contrast inverse moment, E[1/(1 + d²)]", ""),
    ("contrast_average", "contrast average, E[d]", "levels"),
    ("contrast_variance", "contrast variance, Var d", "levels²"),
    ("contrast_entropy", "contrast entropy, H(d)", "nats"),
    ("intensity_average", "intensity average, E[s]", "levels"),
    ("intensity_variance", "intensity variance, Var s", "levels²"),
    ("intensity_entropy", "intensity entropy, H(s)", "nats"),
    ("entropy", "entropy, H = −Σ p ln p", "nats"),
    ("energy", "energy, Σ p²", ""),
    ("correlation", "correlation, cov(i, j)/(σᵢσⱼ)", ""),
    ("information_1", "information measure 1, (H − 2Hₓ)/Hₓ", ""),
    ("information_2", "information measure 2, √(1 − exp(−2(2Hₓ − H)))", ""),
)
QUANTITIES = tuple(
    Feature(f"{channel}_{name}", "texture", f"{channel.capitalize()} {meaning}", unit, channel, GRADE_PAPER)
    for channel in ("hue", "saturation", "value")
    for name, meaning, unit in _HARALICK
)
FEATURES = summaries(QUANTITIES)


def sum_texture(rgb: np.ndarray, labels: np.ndarray, count: int, settings: TextureSettings) -> np.ndarray:
    """Moments of `QUANTITIES` over each nucleus's pixels: count × 39 × 3, with label i + 1 in row i.

    Both pixels of a pair belong to the nucleus of the window's centre, so a nucleus's sums depend on nothing else,
    to the last bit. A pixel whose window holds no pair is not counted.
    """
    if rgb.dtype != np.uint8 or labels.ndim != 2 or rgb.shape != (*labels.shape, 3):
        raise InputError("Texture needs a uint8 picture of rows × columns × 3 and labels of the same rows and columns.")
    if labels.dtype.kind not in "biu" or (labels.size and not 0 <= labels.min() <= labels.max() <= count):
        raise InputError(f"Labels must be whole numbers from 0 to the count of nuclei, {count}.")
    labels = np.require(labels, np.int32, ["C", "W"])
    levels = _quantise(np.require(rgb, np.uint8, ["C", "W"]), labels, settings.levels)
    return sum_haralick(levels, labels, count, settings.window)


@kernel
def _quantise(rgb: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Hue, saturation and value of the labelled pixels, as exact levels. Hue starts at green, which H&E lacks."""
    levels = np.empty((labels.shape[0], labels.shape[1], 3), np.uint8)
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            if labels[row, column] == 0:
                continue
            red, green = int(np.int64(rgb[row, column, 0])), int(np.int64(rgb[row, column, 1]))  # signed in numba too
            blue = int(np.int64(rgb[row, column, 2]))
            value = max(red, max(green, blue))
            chroma = value - min(red, min(green, blue))
            step = max(chroma, 1)  # of hue, for a sixth of the circle; grey counts as red
            if value == red:
                hue = 4 * step + green - blue
            elif value == blue:
                hue = 2 * step + red - green
            else:
                hue = blue - red + (6 * step if blue < red else 0)
            levels[row, column, 0] = int(hue * count / (6 * step))
            levels[row, column, 1] = min(int(chroma * count / max(value, 1)), count - 1)
            levels[row, column, 2] = value * count // 256
    return levels

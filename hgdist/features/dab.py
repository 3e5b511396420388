"""Which pixels of an IHC tile are tissue, region of interest and DAB stain."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from hgdist.jit import kernel
from hgdist.settings.tiles import Her2Settings

SATURATIONS = tuple(range(10, 51, 2))  # percent
# By a pixel's largest and smallest channel: how many of them its saturation exceeds.
_HIGH, _LOW = np.indices((256, 256), np.int32)
_EXCEEDED = sum(100 * (_HIGH - _LOW) > percent * _HIGH for percent in SATURATIONS)
STAGES = np.asarray(_EXCEEDED, np.uint8)


class Staining(NamedTuple):
    balanced: np.ndarray
    """The pixels with the glass made white."""
    tissue: np.ndarray
    """Inside, and neither glass nor fat."""
    region: np.ndarray
    """Tissue without its nuclei."""
    stages: np.ndarray
    """The number of SATURATIONS at which each pixel is stained; 0 outside the region."""


def find_staining(
    rgb: np.ndarray, inside: np.ndarray, glass: Sequence[float], settings: Her2Settings, *, mpp: float
) -> Staining:
    if rgb.shape != (*inside.shape, 3):
        raise ValueError(f"pixels of shape {rgb.shape} do not match a mask of shape {inside.shape}")
    gains = np.rint(np.arange(256.0)[:, None, None] * 255 / np.maximum(glass, 1)).clip(0, 255).astype(np.uint8)
    balanced = cv2.LUT(rgb, gains)
    stages, solid, nuclear = np.empty((3, *inside.shape), np.uint8)
    limits = (
        settings.min_hue,
        settings.max_hue,
        settings.min_chroma,
        settings.nucleus_saturation,
        255 * settings.clear_transmission,
    )
    _sort(balanced.reshape(-1), STAGES, *map(np.float32, limits), *(a.reshape(-1) for a in (stages, solid, nuclear)))
    tissue = np.logical_and(inside, ~_gaps(solid, settings, mpp), order="C")
    region = tissue & ~nuclear.view(bool)
    stages *= region
    return Staining(balanced, tissue, region, stages)


def _gaps(solid: np.ndarray, settings: Her2Settings, mpp: float) -> np.ndarray:
    """Glass, fat and lumina. Pale tissue has clear pixels too, but never a whole square of them."""
    side = 2 * round(settings.gap_um / mpp / 2) + 1
    specks = cv2.boxFilter(solid, cv2.CV_32S, (side, side), normalize=False)
    centres = specks <= int(settings.max_gap_specks * side * side)
    return cv2.dilate(centres.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


@kernel
def _sort(
    flat: np.ndarray,
    table: np.ndarray,
    min_hue: float,
    max_hue: float,
    min_chroma: float,
    nucleus_saturation: float,
    clear: float,
    stages: np.ndarray,
    solid: np.ndarray,
    nuclear: np.ndarray,
) -> None:
    for i in range(len(stages)):
        red, green, blue = np.float32(flat[3 * i]), np.float32(flat[3 * i + 1]), np.float32(flat[3 * i + 2])
        high, low = max(red, green, blue), min(red, green, blue)
        chroma, hue_by_chroma = high - low, np.float32(60) * (green - blue)
        brown = (red == high) & (min_hue * chroma <= hue_by_chroma) & (hue_by_chroma <= max_hue * chroma)
        stages[i] = table[np.uint8(high), np.uint8(low)] * (brown & (chroma >= min_chroma))
        solid[i] = low <= clear
        nuclear[i] = (blue == high) & (chroma / high > nucleus_saturation)

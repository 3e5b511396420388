"""Which pixels of an IHC tile are tissue, region of interest and DAB stain."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from hgdist.jit import kernel
from hgdist.settings.tiles import Her2Settings

FIRST, STEP = 10, 2
SATURATIONS = tuple(range(FIRST, 51, STEP))  # percent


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
    gains = np.rint(np.outer(255 / np.maximum(glass, 1), np.arange(256))).clip(0, 255).astype(np.uint8)
    balanced = np.empty(rgb.shape, np.uint8)
    _balance(np.require(rgb, np.uint8, ["C", "W"]).reshape(-1), gains.reshape(-1), balanced.reshape(-1))
    stages, darkness, nuclear = np.empty((3, *inside.shape), np.uint8)
    limits = (
        settings.min_hue,
        settings.max_hue,
        settings.min_chroma,
        settings.nucleus_saturation,
        255 * settings.clear_transmission,
    )
    _sort(balanced.reshape(-1), *map(np.float32, limits), *(a.reshape(-1) for a in (stages, darkness, nuclear)))
    tissue = np.logical_and(inside, ~_gaps(darkness, settings, mpp), order="C")
    region = tissue & ~nuclear.view(bool)
    stages *= region
    return Staining(balanced, tissue, region, stages)


def _gaps(darkness: np.ndarray, settings: Her2Settings, mpp: float) -> np.ndarray:
    """Glass, fat and lumina. Pale tissue has clear pixels too, but never a whole square of them."""
    side = 2 * round(settings.gap_um / mpp / 2) + 1
    sums = cv2.boxFilter(darkness, cv2.CV_32S, (side, side), normalize=False)
    centres = sums <= int(settings.max_gap_darkness * 255 * side * side)
    return cv2.dilate(centres.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


@kernel
def _balance(flat: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(flat) // 3):
        for channel in range(3):
            out[3 * i + channel] = gains[256 * channel + flat[3 * i + channel]]


@kernel
def _sort(
    flat: np.ndarray,
    min_hue: float,
    max_hue: float,
    min_chroma: float,
    nucleus_saturation: float,
    clear: float,
    stages: np.ndarray,
    darkness: np.ndarray,
    nuclear: np.ndarray,
) -> None:
    for i in range(len(stages)):
        red, green, blue = np.float32(flat[3 * i]), np.float32(flat[3 * i + 1]), np.float32(flat[3 * i + 2])
        high, low = max(red, green, blue), min(red, green, blue)
        chroma, hue_by_chroma = high - low, np.float32(60) * (green - blue)
        brown = (red == high) & (min_hue * chroma <= hue_by_chroma) & (hue_by_chroma <= max_hue * chroma)
        exceeded = np.ceil(np.float32(100 / STEP) * chroma / max(high, np.float32(1))) - np.float32(FIRST / STEP)
        stages[i] = min(max(np.int32(exceeded), 0), len(SATURATIONS)) * (brown & (chroma >= min_chroma))
        darkness[i] = 255 - np.int32(low) * (low > clear)
        nuclear[i] = (blue == high) & (chroma / high > nucleus_saturation)

"""Which parts of a slide are usable tissue. Tissue is told from glass by its grain, so tints and pale stains do not matter."""

from dataclasses import dataclass

import cv2
import numpy as np

from hgdist.imaging.geometry import Box, Mask
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.resample import halve
from hgdist.imaging.stains import Triple
from hgdist.settings.profile import ProfileSettings

MASK_MPP = 8.0
# The slide is read at half that, in blocks of this many pixels.
BLOCK_PX = 2048
MARGIN_PX = 16
# Detail is held in bytes, in this many steps per unit of optical density.
STEPS = 1000
_DENSITY = np.log10(255 / np.maximum(np.arange(256), 16)).astype(np.float32)


@dataclass(frozen=True)
class Overview:
    """Byte pictures of a whole slide at MASK_MPP."""

    rgb: np.ndarray
    fine: np.ndarray
    coarse: np.ndarray


def read_overview(pyramid: Pyramid) -> Overview:
    whole = Box.of(pyramid.grid.shape_at(MASK_MPP / 2))
    shape = (whole.bottom + 1) // 2, (whole.right + 1) // 2
    overview = Overview(np.empty((*shape, 3), np.uint8), np.empty(shape, np.uint8), np.empty(shape, np.uint8))
    for block in whole.tiles(BLOCK_PX):
        box = block.grow(MARGIN_PX).clip(whole)
        rgb = pyramid.read(MASK_MPP / 2, box, quick=True)
        place = Box(*((side + 1) // 2 for side in block))
        for target, picture in zip((overview.rgb, overview.fine, overview.coarse), (rgb, *_detail(rgb)), strict=True):
            target[place.slices] = halve(picture[block.within(box).slices])
    return overview


def _detail(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sharp = cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), _DENSITY)
    soft = cv2.GaussianBlur(sharp, (3, 3), 0)
    softer = cv2.GaussianBlur(soft, (7, 7), 0)
    return cv2.convertScaleAbs(sharp - soft, alpha=STEPS), cv2.convertScaleAbs(soft - softer, alpha=STEPS)


def find_tissue(overview: Overview, settings: ProfileSettings) -> tuple[Mask, Triple | None, dict[str, float]]:
    rough = cv2.blur(overview.fine, (3, 3)) > 3
    dark = overview.rgb.min(axis=2) < 170
    mask = cv2.morphologyEx((rough | dark).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)).view(bool)
    glass = tuple(np.median(overview.rgb[~mask], axis=0).tolist()) if (~mask).sum() > 20 else None
    return Mask(mask, MASK_MPP), glass, {}


def split_pieces(tissue: Mask) -> np.ndarray:
    """An int32 picture on the mask's grid: 0 off tissue, and 1 to n for the separate pieces."""
    near = cv2.dilate(tissue.pixels.astype(np.uint8), np.ones((63, 63), np.uint8))
    return cv2.connectedComponents(near)[1] * tissue.pixels

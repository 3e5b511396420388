"""A whole slide's colour and grain at one coarse scale, read in blocks."""

from dataclasses import dataclass

import cv2
import numpy as np

from hgdist.imaging.geometry import Box
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.resample import halve

# The slide is read twice as fine as this, where the grain of pale tissue still shows.
OVERVIEW_MPP = 8.0
BLOCK_PX = 2048
MARGIN_PX = 4
_DENSITY = np.log10(255 / np.maximum(np.arange(256), 16)).astype(np.float32)


@dataclass(frozen=True)
class Overview:
    """Byte pictures at OVERVIEW_MPP: the colour, and the two kinds of `detail`."""

    rgb: np.ndarray
    fine: np.ndarray
    coarse: np.ndarray


def read_overview(pyramid: Pyramid) -> Overview:
    whole = Box.of(pyramid.grid.shape_at(OVERVIEW_MPP / 2))
    shape = (whole.bottom + 1) // 2, (whole.right + 1) // 2
    overview = Overview(np.empty((*shape, 3), np.uint8), np.empty(shape, np.uint8), np.empty(shape, np.uint8))
    for block in whole.tiles(BLOCK_PX):
        box = block.grow(MARGIN_PX).clip(whole)
        rgb = pyramid.read(OVERVIEW_MPP / 2, box, quick=True)
        place = Box(*((side + 1) // 2 for side in block))
        for target, picture in zip((overview.rgb, overview.fine, overview.coarse), (rgb, *detail(rgb)), strict=True):
            target[place.slices] = halve(picture[block.within(box).slices])
    return overview


def detail(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel's density is from that of its neighbours, and theirs from that of a wider ring."""
    sharp = cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), _DENSITY)
    soft = cv2.GaussianBlur(sharp, (3, 3), 0)
    softer = cv2.GaussianBlur(soft, (7, 7), 0)
    return detail_level(cv2.absdiff(sharp, soft)), detail_level(cv2.absdiff(soft, softer))


def detail_level(difference: np.ndarray | float) -> np.ndarray:
    """A difference in density as a byte. The square root keeps one strong edge from outweighing faint grain."""
    return np.minimum(np.sqrt(difference) * 400 + 0.5, 255).astype(np.uint8)

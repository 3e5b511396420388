"""The one route from a slide's pixels to any resolution: halve, then Lanczos."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from hgdist.imaging.geometry import Box
from hgdist.imaging.resample import halve, lanczos_taps, resample

# Measured pixels come from a level this much finer, so that Lanczos, not the scanner's scale, sets their sharpness.
HEADROOM = 1.7
# A level this much coarser than wanted still serves.
TOLERANCE = 1.1
SMALLEST_LEVEL_PX = 512
PIECE_PX = 2048


@dataclass(frozen=True)
class Grid:
    """A slide's size in source pixels and their width in microns. Level k has pixels 2**k times as wide."""

    height: int
    width: int
    mpp: float

    @property
    def extent_um(self) -> tuple[float, float]:
        """Height and width."""
        return self.height * self.mpp, self.width * self.mpp

    @property
    def top_level(self) -> int:
        return max(0, math.ceil(math.log2(max(self.height, self.width) / SMALLEST_LEVEL_PX)))

    def level_shape(self, level: int) -> tuple[int, int]:
        return -(-self.height >> level), -(-self.width >> level)

    def shape_at(self, mpp: float) -> tuple[int, int]:
        height, width = (max(1, round(length / mpp)) for length in self.extent_um)
        return height, width

    def level_for(self, mpp: float, *, quick: bool = False) -> int:
        """The level that a resolution is made from. `quick` is for pixels that no feature is measured on."""
        coarsest = mpp * TOLERANCE if quick else mpp / HEADROOM
        return min(max(0, math.floor(math.log2(coarsest / self.mpp) + 1e-9)), self.top_level)


@dataclass(frozen=True)
class Pyramid:
    """A slide's pixels at any resolution, as rows × columns × RGB bytes."""

    grid: Grid
    read_level: Callable[[int, Box], np.ndarray]
    base: int = 0
    """The finest level at hand."""

    @classmethod
    def from_array(cls, rgb: np.ndarray, mpp: float) -> "Pyramid":
        @cache
        def whole(level: int) -> np.ndarray:
            return halve(whole(level - 1)) if level else rgb

        return cls(Grid(rgb.shape[0], rgb.shape[1], mpp), lambda level, box: whole(level)[box.slices])

    def holding(self, level: int, box: Box) -> "Pyramid":
        """The same pixels. A box of one level is read once, and serves all that lies within it from that level up."""
        shape = self.grid.level_shape(level)
        held = box.clip(Box.of(shape))
        pixels = cache(partial(self.read_level, level, held))

        def read_level(wanted: int, box: Box) -> np.ndarray:
            if wanted < level or not held.holds(box.doubled(wanted - level).clip(Box.of(shape))):
                return self.read_level(wanted, box)
            return read_halved(lambda part: pixels()[part.within(held).slices], shape, wanted - level, box)

        return replace(self, read_level=read_level)

    def read(self, mpp: float, box: Box | None = None, *, quick: bool = False) -> np.ndarray:
        """A box, by default all, of the slide as it is at `mpp`. The box lies inside `grid.shape_at(mpp)`."""
        box = box or Box.of(self.grid.shape_at(mpp))
        level = max(self.grid.level_for(mpp, quick=quick), self.base)
        step = mpp / (self.grid.mpp * 2**level)
        if math.isclose(step, 1):
            return np.ascontiguousarray(self.read_level(level, box))
        height, width = self.grid.level_shape(level)
        rows = lanczos_taps(box.top, box.bottom, step=step, length=height)
        columns = lanczos_taps(box.left, box.right, step=step, length=width)
        (top, bottom), (left, right) = (taps.sources.flat[[0, -1]].tolist() for taps in (rows, columns))
        return resample(self.read_level(level, Box(top, left, bottom + 1, right + 1)), rows, columns)


def read_halved(read: Callable[[Box], np.ndarray], shape: tuple[int, int], times: int, box: Box) -> np.ndarray:
    """A box of the level that lies `times` halvings above the one that `read` serves, made in bounded memory."""
    if times == 0:
        return read(box)
    out = np.empty((*box.shape, 3), np.uint8)
    for piece in box.tiles(max(PIECE_PX >> times, 1)):
        rgb = read(piece.doubled(times).clip(Box.of(shape)))
        for _ in range(times):
            rgb = halve(rgb)
        out[piece.within(box).slices] = rgb
    return out

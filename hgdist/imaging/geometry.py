"""Boxes on a pixel grid, and masks over a slide."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """Rows top to bottom and columns left to right, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Box":
        return cls(0, 0, shape[0], shape[1])

    @classmethod
    def of_square(cls, row: int, column: int, side_um: float, mpp: float) -> "Box":
        """The pixels of one square of a grid in microns."""
        return cls(*(round(edge * side_um / mpp) for edge in (row, column, row + 1, column + 1)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grow(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def clip(self, other: "Box") -> "Box":
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Box(top, left, max(top, min(self.bottom, other.bottom)), max(left, min(self.right, other.right)))

    def holds(self, other: "Box") -> bool:
        return other.clip(self) == other

    def doubled(self, times: int) -> "Box":
        """The same area, on the grid that many levels finer."""
        return Box(*(edge << times for edge in self))

    def within(self, outer: "Box") -> "Box":
        """The same pixels, counted from the corner of another box."""
        return Box(self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left)

    def cells(self, side: int) -> Iterator["Box"]:
        """The squares of the grid from the origin that this box touches, whole, row by row."""
        for top in range(self.top // side * side, self.bottom, side):
            for left in range(self.left // side * side, self.right, side):
                yield Box(top, left, top + side, left + side)

    def tiles(self, side: int) -> list["Box"]:
        """This box, cut along the grid from the origin."""
        return [cell.clip(self) for cell in self.cells(side)]


@dataclass(frozen=True)
class Mask:
    """A boolean picture of a whole slide. Pixel (0, 0) covers 0 to `mpp` µm from its top-left corner."""

    pixels: np.ndarray
    mpp: float

    def at(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        """The mask's value under each point. Points past its edge take the edge's value."""
        rows = np.clip((y_um / self.mpp).astype(np.intp), 0, self.pixels.shape[0] - 1)
        columns = np.clip((x_um / self.mpp).astype(np.intp), 0, self.pixels.shape[1] - 1)
        return self.pixels[rows, columns]

    def sample(self, box: Box, mpp: float) -> np.ndarray:
        """The mask under each pixel of a box on another grid."""
        rows = ((np.arange(box.top, box.bottom) + 0.5) * mpp / self.mpp).astype(np.intp)
        columns = ((np.arange(box.left, box.right) + 0.5) * mpp / self.mpp).astype(np.intp)
        return self.pixels.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")

    def area_um2(self, left: float, top: float, right: float, bottom: float) -> float:
        """The masked area of a rectangle in microns, with pixels that its sides cut counted in part."""
        rows, heights = self._overlaps(top, bottom, self.pixels.shape[0])
        columns, widths = self._overlaps(left, right, self.pixels.shape[1])
        return float(heights @ self.pixels[rows, columns] @ widths)

    def areas_um2(self, side_um: float, extent_um: tuple[float, float]) -> np.ndarray:
        """The masked area of each square of a grid from the corner, clipped to a height and width."""
        ys, xs = (np.minimum(np.arange(np.ceil(length / side_um) + 1) * side_um, length) for length in extent_um)
        return np.array([[self.area_um2(x0, y0, x1, y1) for x0, x1 in pairwise(xs)] for y0, y1 in pairwise(ys)])

    def _overlaps(self, start: float, end: float, count: int) -> tuple[slice, np.ndarray]:
        first, last = min(max(int(start / self.mpp), 0), count), min(max(int(np.ceil(end / self.mpp)), 0), count)
        return slice(first, last), np.diff(np.clip(np.arange(first, last + 1) * self.mpp, start, end))

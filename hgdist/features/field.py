"""The part of a field of view where nuclei could have been seen: inside its bounds and on tissue."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from hgdist.imaging.geometry import Mask
from hgdist.jit import kernel

Bounds = tuple[float, float, float, float]

# A sunflower: points that stand for equal parts of the unit disc. They measure a share to about 0.02.
_SAMPLES = 64
_SUNFLOWER = np.sqrt((np.arange(_SAMPLES) + 0.5) / _SAMPLES) * np.exp(1j * np.pi * (3 - 5**0.5) * np.arange(_SAMPLES))
_DISC_X, _DISC_Y = _SUNFLOWER.real.copy(), _SUNFLOWER.imag.copy()


@dataclass(frozen=True)
class Field:
    """Bounds in microns (left, top, right, bottom) and the pixels of the tissue mask under them."""

    bounds: Bounds
    depth: np.ndarray  # king's moves from each pixel to the nearest glass, which spare most lines and discs a search
    grid: tuple[float, float, float]  # pixels per micron, and the slide's column and row at which `depth` starts

    @classmethod
    def on_tissue(cls, bounds: Bounds, tissue: Mask) -> "Field":
        height, width = tissue.pixels.shape
        left, top, right, bottom = (
            min(max(int(side / tissue.mpp), 0), count - 1)
            for side, count in zip(bounds, (width, height, width, height), strict=True)
        )
        window = tissue.pixels[top : bottom + 1, left : right + 1].astype(np.uint8)
        return cls(bounds, cv2.distanceTransform(window, cv2.DIST_C, 3), (1 / tissue.mpp, float(left), float(top)))

    @classmethod
    def whole(cls, bounds: Bounds) -> "Field":
        """A field that is tissue throughout."""
        return cls(bounds, np.full((1, 1), np.inf, np.float32), (1.0, 0.0, 0.0))

    def holds(self, points: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """For each pair of indices, whether the line between those points stays in the field. NaN is outside."""
        return _hold_lines(points, ends, self.bounds, self.depth, self.grid)

    def shares(self, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """The share of each disc that lies in the field, never 0. Each point has a column of radii."""
        return _measure_shares(points, radii, self.bounds, self.depth, self.grid)


@kernel
def _inside(x: float, y: float, bounds: Bounds) -> bool:
    return (x >= bounds[0]) & (y >= bounds[1]) & (x <= bounds[2]) & (y <= bounds[3])


@kernel
def _pixel(position: float, count: int) -> int:
    return int(min(max(position, 0.0), count - 1.0))


@kernel
def _hold_lines(points: np.ndarray, ends: np.ndarray, bounds: Bounds, depth: np.ndarray, grid: tuple) -> np.ndarray:
    scale, left, top = grid
    height, width = depth.shape
    held = np.empty(len(ends), np.bool_)
    for line in range(len(ends)):
        a, b = ends[line, 0], ends[line, 1]
        held[line] = _inside(points[a, 0], points[a, 1], bounds) & _inside(points[b, 0], points[b, 1], bounds)
        if not held[line]:
            continue
        x, y = points[a, 0] * scale - left, points[a, 1] * scale - top
        dx, dy = points[b, 0] * scale - left - x, points[b, 1] * scale - top - y
        if depth[_pixel(y, height), _pixel(x, width)] > max(abs(dx), abs(dy)) + 1:
            continue
        if dy < 0:
            x, y, dx, dy = x + dx, y + dy, -dx, -dy
        first, last = _pixel(y, height), _pixel(y + dy, height)
        enters = _pixel(x, width)
        for row in range(first, last + 1):
            leaves = _pixel(x + dx if row == last else x + dx * (row + 1 - y) / dy, width)
            for column in range(min(enters, leaves), max(enters, leaves) + 1):
                held[line] &= depth[row, column] > 0
            enters = leaves
    return held


@kernel
def _measure_shares(
    points: np.ndarray, radii: np.ndarray, bounds: Bounds, depth: np.ndarray, grid: tuple
) -> np.ndarray:
    scale, left, top = grid
    height, width = depth.shape
    shares = np.empty(radii.shape)
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        to_glass = (depth[_pixel(y * scale - top, height), _pixel(x * scale - left, width)] - 1) / scale
        to_bounds = min(min(x - bounds[0], y - bounds[1]), min(bounds[2] - x, bounds[3] - y))
        for disc in range(len(radii)):
            radius, seen = radii[disc, point], 0
            if math.isnan(radius) or radius <= min(to_glass, to_bounds):
                seen = _SAMPLES
            elif radius <= to_glass:  # the common case of the next, without its look-ups
                for sample in range(_SAMPLES):
                    seen += _inside(x + radius * _DISC_X[sample], y + radius * _DISC_Y[sample], bounds)
            else:
                for sample in range(_SAMPLES):
                    u, v = x + radius * _DISC_X[sample], y + radius * _DISC_Y[sample]
                    on_tissue = depth[_pixel(v * scale - top, height), _pixel(u * scale - left, width)] > 0
                    seen += _inside(u, v, bounds) & on_tissue
            shares[disc, point] = max(seen, 1) / _SAMPLES
    return shares

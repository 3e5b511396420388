"""ImageJ's twelve shape measures, from outlines alone."""

import math

import numpy as np

from hgdist.features.feature import DCIS_PAPER, Feature
from hgdist.jit import kernel
from hgdist.nuclei.outlines import Nuclei

SHAPE = tuple(
    Feature(name, "shape", meaning, unit, paper=DCIS_PAPER)
    for name, meaning, unit in (
        ("area", "Nuclear area", "µm²"),
        ("perimeter", "Nuclear perimeter", "µm"),
        ("circle_perimeter", "Perimeter of the circle with the nucleus's area", "µm"),
        ("width", "Width of the nucleus's bounding rectangle", "µm"),
        ("height", "Height of the nucleus's bounding rectangle", "µm"),
        ("major", "Long axis of the ellipse with the nucleus's area and elongation", "µm"),
        ("minor", "Short axis of the ellipse with the nucleus's area and elongation", "µm"),
        ("circularity", "Nuclear circularity, 4π × area / perimeter², at most 1", ""),
        ("aspect_ratio", "Nuclear aspect ratio, long axis over short axis", ""),
        ("roundness", "Nuclear roundness, 4 × area / (π × long axis²)", ""),
        ("solidity", "Nuclear solidity, the share of its convex hull that it fills", ""),
        ("feret", "Feret diameter, the longest distance across the nucleus", "µm"),
    )
)
# An outline has only eight directions, which makes it 5.5% too long on average. Scaled by this, its length is
# Crofton's estimate from four directions, which is unbiased at any pixel size.
CROFTON = math.pi * (1 + math.sqrt(2)) / 8


def measure_shape(nuclei: Nuclei) -> np.ndarray:
    """Nuclei × SHAPE."""
    out = np.empty((len(nuclei), len(SHAPE)))
    starts, vertices = (
        np.require(nuclei.starts, np.int64, ["C", "W"]),
        np.require(nuclei.vertices, np.float32, ["C", "W"]),
    )
    scratch = np.empty((2, np.diff(starts).max(initial=0) + 2))
    _measure(np.require(nuclei.area_um2, np.float64, ["C", "W"]), starts, vertices, scratch[0], scratch[1], out)
    return out


@kernel
def _measure(
    areas: np.ndarray, starts: np.ndarray, vertices: np.ndarray, xs: np.ndarray, ys: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(areas)):
        area, first, end = areas[i], starts[i], starts[i + 1]
        polygon_area, length, elongation = _integrate(vertices, first, end)
        hull_area, width, height, feret = _span(xs, ys, _hull(vertices, first, end, xs, ys))
        perimeter, diameter = CROFTON * length, 2 * math.sqrt(area / math.pi)
        out[i, 0], out[i, 1], out[i, 2] = area, perimeter, math.pi * diameter
        out[i, 3], out[i, 4] = width, height
        out[i, 5], out[i, 6] = diameter * math.sqrt(elongation), diameter / math.sqrt(elongation)
        out[i, 7] = min(4 * math.pi * area / (perimeter * perimeter), 1.0)
        out[i, 8], out[i, 9] = elongation, 1 / elongation
        out[i, 10], out[i, 11] = min(polygon_area / hull_area, 1.0), feret


@kernel
def _integrate(vertices: np.ndarray, first: int, end: int) -> tuple[float, float, float]:
    """A polygon's area, its length, and the ratio of the axes of its second moments about the centroid."""
    twice_area = length = xx = yy = xy = 0.0
    x0, y0 = np.float64(vertices[end - 1, 0]), np.float64(vertices[end - 1, 1])
    for k in range(first, end):
        x1, y1 = np.float64(vertices[k, 0]), np.float64(vertices[k, 1])
        cross = x0 * y1 - x1 * y0
        twice_area += cross
        length += math.sqrt((x1 - x0) * (x1 - x0) + (y1 - y0) * (y1 - y0))
        xx += cross * (x0 * x0 + x0 * x1 + x1 * x1)
        yy += cross * (y0 * y0 + y0 * y1 + y1 * y1)
        xy += cross * (x0 * y1 + x1 * y0 + 2 * (x0 * y0 + x1 * y1))
        x0, y0 = x1, y1
    spread = math.sqrt((xx - yy) * (xx - yy) + xy * xy)
    return twice_area / 2, length, math.sqrt((xx + yy + spread) / (xx + yy - spread))


@kernel
def _hull(vertices: np.ndarray, first: int, end: int, xs: np.ndarray, ys: np.ndarray) -> int:
    """Write the convex hull and return its size: Andrew's chains, down the right side and then up the left.

    An outline runs clockwise, so each side is nearly sorted already.
    """
    top = bottom = first
    for k in range(first, end):
        if _precedes(vertices[k, 0], vertices[k, 1], vertices[top, 0], vertices[top, 1]):
            top = k
        if _precedes(vertices[bottom, 0], vertices[bottom, 1], vertices[k, 0], vertices[k, 1]):
            bottom = k
    size, count = 0, end - first
    for start, stop, sign in ((top, bottom, 1.0), (bottom, top, -1.0)):
        base, steps = size, (stop - start) % count + 1
        for step in range(steps):
            source = start + step if start + step < end else start + step - count
            x, y, at = vertices[source, 0], vertices[source, 1], base + step
            while at > base and _precedes(sign * x, sign * y, sign * xs[at - 1], sign * ys[at - 1]):
                xs[at], ys[at] = xs[at - 1], ys[at - 1]
                at -= 1
            xs[at], ys[at] = x, y
        for k in range(base, base + steps):
            x, y = xs[k], ys[k]
            while size > base + 1:
                x0, y0 = xs[size - 2], ys[size - 2]
                if (xs[size - 1] - x0) * (y - y0) > (ys[size - 1] - y0) * (x - x0):
                    break
                size -= 1
            xs[size], ys[size] = x, y
            size += 1
        size -= 1  # the next chain starts where this one ends
    return size


@kernel(inline="always")
def _precedes(x0: float, y0: float, x1: float, y1: float) -> bool:
    return (y0 < y1) | ((y0 == y1) & (x0 < x1))


@kernel
def _span(xs: np.ndarray, ys: np.ndarray, size: int) -> tuple[float, float, float, float]:
    """A closed hull's area, width, height and diameter."""
    twice_area = longest = left = right = bottom = 0.0
    for k in range(size):
        twice_area += xs[k] * ys[k + 1] - xs[k + 1] * ys[k]
        left, right, bottom = min(left, xs[k]), max(right, xs[k]), max(bottom, ys[k])
        furthest = 0.0
        for j in range(k):
            furthest = max(furthest, (xs[k] - xs[j]) * (xs[k] - xs[j]) + (ys[k] - ys[j]) * (ys[k] - ys[j]))
        longest = max(longest, furthest)
    return twice_area / 2, right - left, bottom - ys[0], math.sqrt(longest)

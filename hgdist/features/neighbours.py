"""Each point's nearest neighbours, and how many lie within given radii, found on a grid of square bins."""

import math

import numpy as np

from hgdist.jit import kernel

RADII_UM = (10.0, 20.0, 30.0, 40.0, 50.0)
NEAREST = 7


class Neighbourhood:
    """One or more points, put in an order that depends on their places alone."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self._starts, self._grid = _sort_into_bins(points)

    def distinct(self) -> np.ndarray:
        """The points without repeats."""
        places = self.points.view(np.complex128)[:, 0]
        return np.delete(self.points, np.flatnonzero(places[1:] == places[:-1]), axis=0)

    def search(self) -> tuple[np.ndarray, np.ndarray]:
        """A column a point: the rising distances to its nearest (NaN past the last), and its count in each radius."""
        return _search(self.points, self._starts, self._grid)


@kernel
def _bin(offset: float, side: float, count: int) -> int:
    return int(min(max(offset / side, 0.0), count - 1.0))


@kernel
def _sort_into_bins(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple]:
    """The points by bin, then x, then y; where each bin starts; and the grid."""
    count = len(points)
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for point in range(count):
        left, right = min(left, points[point, 0]), max(right, points[point, 0])
        top, bottom = min(top, points[point, 1]), max(bottom, points[point, 1])
    side = max(RADII_UM[-1] / 2, max(right - left, bottom - top) / (4 * math.sqrt(count)))  # at most 16 bins a point
    rows, columns = int((bottom - top) / side) + 1, int((right - left) / side) + 1

    bins, starts = np.empty(count, np.int32), np.zeros(rows * columns + 2, np.int32)
    for point in range(count):
        bins[point] = _bin(points[point, 1] - top, side, rows) * columns + _bin(points[point, 0] - left, side, columns)
        starts[bins[point] + 2] += 1
    for index in range(2, len(starts)):
        starts[index] += starts[index - 1]
    ordered = np.empty((count, 2))
    for point in range(count):
        place = starts[bins[point] + 1]
        ordered[place, 0], ordered[place, 1] = points[point, 0], points[point, 1]
        starts[bins[point] + 1] += 1
    for index in range(rows * columns):
        for place in range(starts[index] + 1, starts[index + 1]):
            x, y, to = ordered[place, 0], ordered[place, 1], place
            while to > starts[index] and (
                ordered[to - 1, 0] > x or (ordered[to - 1, 0] == x and ordered[to - 1, 1] > y)
            ):
                ordered[to, 0], ordered[to, 1] = ordered[to - 1, 0], ordered[to - 1, 1]
                to -= 1
            ordered[to, 0], ordered[to, 1] = x, y
    return ordered, starts, (left, top, side, rows, columns)


@kernel
def _search(points: np.ndarray, starts: np.ndarray, grid: tuple) -> tuple[np.ndarray, np.ndarray]:
    left, top, side, rows, columns = grid
    distances, counts = np.empty((NEAREST, len(points))), np.empty((len(RADII_UM), len(points)))
    squares, nearest = np.empty(len(points) + 1), np.empty(NEAREST + 1)
    enough = min(NEAREST + 1, len(points))  # a point finds itself too
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        reach, found = RADII_UM[-1] / 2, 0
        while found < enough:
            reach, found = 2 * reach, 0
            first, last = _bin(x - reach - left, side, columns), _bin(x + reach - left, side, columns)
            for row in range(_bin(y - reach - top, side, rows), _bin(y + reach - top, side, rows) + 1):
                # Unsigned indices spare numba's test for negative ones.
                for other in range(
                    np.uint32(starts[row * columns + first]), np.uint32(starts[row * columns + last + 1])
                ):
                    square = (points[np.uint32(other), 0] - x) ** 2 + (points[np.uint32(other), 1] - y) ** 2
                    squares[np.uint32(found)] = square
                    found += square <= reach * reach

        for ring in range(len(RADII_UM) - 1, -1, -1):  # inwards, keeping only as many as hold the nearest
            within, limit = 0, RADII_UM[ring] ** 2
            for index in range(found):
                within += squares[index] <= limit
            counts[ring, point] = within - 1
            if within >= enough:
                reach = RADII_UM[ring]
        kept = 0
        for index in range(found):
            square = squares[index]
            squares[np.uint32(kept)] = square
            kept += square <= reach * reach

        for rank in range(NEAREST + 1):
            nearest[rank] = np.inf
        for index in range(kept):
            square = squares[index]
            for rank in range(NEAREST + 1):  # insertion without branches
                nearest[rank], square = min(nearest[rank], square), max(nearest[rank], square)
        for rank in range(1, NEAREST + 1):
            distances[rank - 1, point] = math.sqrt(nearest[rank]) if rank < enough else np.nan
    return distances, counts

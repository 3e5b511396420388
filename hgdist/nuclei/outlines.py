"""Nuclei as outlines in microns: traced once from a segmenter's labels, painted at any resolution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from hgdist.imaging.geometry import Box
from hgdist.jit import kernel
from hgdist.nuclei.segmenter import Segmentation

# At half or twice the traced resolution, pixel centres lie exactly on outlines. Sampling this far beside them, in
# pixels, gives each tie to one side. It is far above float32's rounding and parallel to no edge.
NUDGE_X, NUDGE_Y = 3 / 1024, 1 / 1024
STRIP_PX = 62  # with the mark past its end, clear of a word's sign bit
trailing_zeros: Any = numbers.trailing_zeros


@dataclass(frozen=True)
class Nuclei:
    """One entry a nucleus. Nucleus i has `vertices[starts[i]:starts[i + 1]]`, a simple polygon that is not closed."""

    x_um: np.ndarray
    y_um: np.ndarray
    area_um2: np.ndarray
    """The area of its pixels, which is half a pixel more than its polygon's."""
    types: np.ndarray
    cut: np.ndarray
    """Whether it touches the edge of the picture that it was traced in."""
    starts: np.ndarray
    vertices: np.ndarray
    """float32 x and y, as offsets from the centroid."""

    def __len__(self) -> int:
        return len(self.x_um)

    def take(self, which: np.ndarray | Sequence[int]) -> "Nuclei":
        """The nuclei with these indices, or under this mask."""
        index = np.arange(len(self))[which]
        lengths = np.diff(self.starts)[index]
        starts = _starts_of(lengths)
        sources = np.repeat(self.starts[index] - starts[:-1], lengths) + np.arange(starts[-1])
        x_um, y_um, area_um2, types, cut = (column[index] for column in self._columns)
        return Nuclei(x_um, y_um, area_um2, types, cut, starts, self.vertices.take(sources, axis=0))

    def vertices_on_slide(self) -> np.ndarray:
        """The vertices in microns from the slide's corner."""
        return self.vertices + np.repeat(np.column_stack([self.x_um, self.y_um]), np.diff(self.starts), axis=0)

    @classmethod
    def concatenate(cls, parts: Sequence["Nuclei"]) -> "Nuclei":
        none = cls(
            x_um=np.empty(0),
            y_um=np.empty(0),
            area_um2=np.empty(0),
            types=np.empty(0, np.uint8),
            cut=np.empty(0, bool),
            starts=np.zeros(1, np.int64),
            vertices=np.empty((0, 2), np.float32),
        )
        parts = [none, *parts]
        x_um, y_um, area_um2, types, cut = map(np.concatenate, zip(*(part._columns for part in parts), strict=True))
        starts = _starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
        return cls(x_um, y_um, area_um2, types, cut, starts, np.concatenate([part.vertices for part in parts]))

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.x_um, self.y_um, self.area_um2, self.types, self.cut


def trace(segmentation: Segmentation, *, box: Box, mpp: float) -> Nuclei:
    """Outline each label through the midpoints of its pixels' outer edges, in the order of the labels.

    `box` is where the picture lies on the slide's grid. Holes are filled. Pixels that share a corner are one piece,
    and a label in several pieces keeps its largest.
    """
    labels = np.require(segmentation.labels, np.int32, ["C", "W"])
    pending = np.zeros((labels.shape[0], -(-labels.shape[1] // 32)), np.uint32)
    _mark_runs(labels, pending)
    runs = int(np.bitwise_count(pending).sum())
    # Every outline starts a run of pixels, and no run brings more than six vertices.
    facts, vertices = np.empty((runs, 6), np.int64), np.empty((6 * runs, 2), np.float32)
    count = _trace(labels, float(mpp), pending, facts, vertices)
    label, pixels, sum_x, sum_y, cut, lengths = facts[:count].T
    starts = _starts_of(lengths)
    pieces = Nuclei(
        x_um=(sum_x + (2 * box.left + 1) * pixels) / (2 * pixels) * mpp,
        y_um=(sum_y + (2 * box.top + 1) * pixels) / (2 * pixels) * mpp,
        area_um2=pixels * float(mpp) ** 2,
        types=np.asarray(segmentation.types, np.uint8)[label - 1],
        cut=cut > 0,
        starts=starts,
        vertices=vertices[: starts[-1]],
    )
    order = np.lexsort((-pixels, label))
    return pieces.take(order[np.diff(label[order], prepend=0) > 0])


def paint(nuclei: Nuclei, *, box: Box, mpp: float) -> np.ndarray:
    """A picture in which the pixels whose centres lie in nucleus i are i + 1. Where two overlap, the smaller shows."""
    labels = np.zeros(box.shape, np.int32)
    x_um, y_um = (np.require(column, np.float64, ["C", "W"]) for column in (nuclei.x_um, nuclei.y_um))
    starts, vertices = (
        np.require(nuclei.starts, np.int64, ["C", "W"]),
        np.require(nuclei.vertices, np.float32, ["C", "W"]),
    )
    order = np.lexsort((x_um, y_um, -nuclei.area_um2))
    flips = np.zeros(labels.shape[0], np.int64)
    _paint(labels, int(box.top), int(box.left), 1 / mpp, order, x_um, y_um, starts, vertices, flips)
    return labels


def _starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


@kernel
def _mark_runs(labels: np.ndarray, pending: np.ndarray) -> None:
    """Set a bit for each labelled pixel whose left neighbour differs."""
    for y in range(labels.shape[0]):
        for word in range(pending.shape[1]):
            bits, first = np.uint32(word == 0 and labels[y, 0] > 0), 32 * word
            for x in range(max(first, 1), min(first + 32, labels.shape[1])):
                label = labels[y, np.uint64(x)]
                bits = np.uint32(bits | ((label > 0) & (label != labels[y, np.uint64(x - 1)])) << (x & 31))
            pending[y, word] = bits


@kernel
def _trace(labels: np.ndarray, mpp: float, pending: np.ndarray, facts: np.ndarray, vertices: np.ndarray) -> int:
    """Follow every border once. Outer ones fill a row of `facts` and append their vertices."""
    count = used = 0
    for y in range(labels.shape[0]):
        for word in range(pending.shape[1]):
            while pending[y, word]:
                x = 32 * word + np.int64(trailing_zeros(pending[y, word]))
                pixels, sum_x, sum_y, cut, length = _follow(labels, y, x, pending, vertices, used)
                if pixels > 0:  # the border of a hole runs the other way
                    for k in range(used, used + length):
                        vertices[k, 0] = (np.float64(vertices[k, 0]) * pixels - sum_x) / (2 * pixels) * mpp
                        vertices[k, 1] = (np.float64(vertices[k, 1]) * pixels - sum_y) / (2 * pixels) * mpp
                    facts[count, 0], facts[count, 1] = labels[y, x], pixels
                    facts[count, 2], facts[count, 3] = sum_x, sum_y
                    facts[count, 4], facts[count, 5] = cut, length
                    count += 1
                    used += length
    return count


@kernel(inline="always")
def _follow(labels: np.ndarray, top: int, left: int, pending: np.ndarray, vertices: np.ndarray, used: int) -> tuple:
    """Walk clockwise from a pixel's left edge. Vertices and coordinate sums are in half pixels, so whole numbers."""
    height, width = labels.shape
    label = labels[top, left]
    y, x, dy, dx = top, left, -1, 0  # the pixel inside, and the heading; outside is to the left
    pixels = sum_x = sum_y = length = 0
    cut = False
    last_turn = -1 if top + 1 < height and left > 0 and labels[top + 1, left - 1] == label else 0
    while True:
        # Green's theorem: a right edge adds its row up to there, and a left edge takes its row up to there away.
        edge = x + (dy > 0)
        pixels += dy * edge
        sum_x += dy * edge * (edge - 1)
        sum_y += dy * edge * 2 * y
        pending[y, x >> 5] &= ~((dy < 0) << (x & 31))
        out_y, out_x = y - dx, x + dy
        outside_in = 0 <= out_y < height and 0 <= out_x < width
        ahead_in = 0 <= y + dy < height and 0 <= x + dx < width
        cut |= not outside_in
        vertices[used + length, 0], vertices[used + length, 1] = x + out_x, y + out_y
        if outside_in and ahead_in and labels[out_y + dy, out_x + dx] == label:
            turn, y, x, dy, dx = -1, out_y + dy, out_x + dx, -dx, dy
        elif ahead_in and labels[y + dy, x + dx] == label:
            turn, y, x = 0, y + dy, x + dx
        else:
            turn, dy, dx = 1, dx, -dy
        # Straight on twice, or a step of a staircase, is no vertex.
        length += turn + last_turn != 0
        last_turn = turn
        if y == top and x == left and dy == -1:
            return pixels, sum_x, sum_y, cut, length


@kernel
def _paint(
    labels: np.ndarray,
    top: int,
    left: int,
    scale: float,
    order: np.ndarray,
    x_um: np.ndarray,
    y_um: np.ndarray,
    starts: np.ndarray,
    vertices: np.ndarray,
    flips: np.ndarray,
) -> None:
    """Mark where each edge crosses each row, as a bit of the row's word, then fill between the marks.

    All rounding is on the slide's grid. A nucleus wider than a word is painted in strips.
    """
    bottom, right = top + labels.shape[0], left + labels.shape[1]
    for i in order:
        centre_x, centre_y = x_um[i] * scale - 0.5 - NUDGE_X, y_um[i] * scale - 0.5 - NUDGE_Y
        low_x = low_y = high_x = high_y = 0.0
        for k in range(starts[i], starts[i + 1]):
            low_x, high_x = min(low_x, vertices[k, 0] * scale), max(high_x, vertices[k, 0] * scale)
            low_y, high_y = min(low_y, vertices[k, 1] * scale), max(high_y, vertices[k, 1] * scale)
        first_x, end_x = max(int(np.ceil(centre_x + low_x)), left), min(int(np.ceil(centre_x + high_x)), right)
        first_y, end_y = max(int(np.ceil(centre_y + low_y)), top), min(int(np.ceil(centre_y + high_y)), bottom)
        for strip in range(first_x, end_x, STRIP_PX):
            last, width = starts[i + 1] - 1, min(STRIP_PX, end_x - strip)
            x0, y0 = centre_x + vertices[last, 0] * scale, centre_y + vertices[last, 1] * scale
            for k in range(starts[i], starts[i + 1]):
                x1, y1 = centre_x + vertices[k, 0] * scale, centre_y + vertices[k, 1] * scale
                slope = (x1 - x0) / (y1 - y0)
                for y in range(max(int(np.ceil(min(y0, y1))), first_y), min(int(np.ceil(max(y0, y1))), end_y)):
                    flips[np.uint64(y - top)] ^= 1 << min(max(int(np.ceil(x0 + (y - y0) * slope)) - strip, 0), width)
                x0, y0 = x1, y1
            for y in range(first_y - top, end_y - top):
                marks, flips[y] = flips[y], 0
                while marks:
                    rest = marks & (marks - 1)
                    for x in range(trailing_zeros(marks), min(trailing_zeros(rest), width)):
                        labels[y, np.uint64(strip - left + x)] = i + 1
                    marks = rest & (rest - 1)

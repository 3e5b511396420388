"""The pixels of nuclei, sorted by nucleus, so that no later step touches the background."""

from typing import NamedTuple

import numpy as np

from hgdist.jit import kernel

DIRECTIONS = 4


class NuclearPixels(NamedTuple):
    """Each nucleus's pixels in raster order. Nucleus i has `starts[i]` to `starts[i + 1]`."""

    starts: np.ndarray
    colours: np.ndarray
    neighbours: np.ndarray
    """Of the pixels to the west, north-west, north and north-east: their place in the nucleus from 1; 0 if outside."""
    longest_run: int


def gather(rgb: np.ndarray, labels: np.ndarray, count: int) -> NuclearPixels:
    """The pixels labelled 1 to `count`."""
    if rgb.shape != (*labels.shape, 3):
        raise ValueError(f"pixels of shape {rgb.shape} do not match labels of shape {labels.shape}")
    labels = np.require(labels, np.int32, ["C", "W"])
    sizes = np.zeros(count + 1, np.int64)
    _count(labels.reshape(-1), sizes)
    starts = np.cumsum(sizes)
    colours, neighbours = np.empty((starts[-1], 3), np.uint8), np.empty((starts[-1], DIRECTIONS), np.uint32)
    rows = np.zeros((2, 2, labels.shape[1] + 2), np.uint32)
    _gather(np.require(rgb, np.uint8, ["C", "W"]), labels, starts, np.zeros_like(sizes), rows, colours, neighbours)
    return NuclearPixels(starts, colours, neighbours, max(labels.shape))


@kernel
def _count(labels: np.ndarray, sizes: np.ndarray) -> None:
    for label in labels:
        if 0 < label < len(sizes):
            sizes[label] += 1


@kernel
def _gather(
    rgb: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    found: np.ndarray,
    rows: np.ndarray,
    colours: np.ndarray,
    neighbours: np.ndarray,
) -> None:
    """`rows` holds the labels and the places of this row and the last, with a blank column at each end."""
    for y in range(labels.shape[0]):
        here, above = y & 1, 1 - (y & 1)
        for x in range(labels.shape[1]):
            label = labels[y, x]
            rows[here, 0, x + 1] = label
            if 0 < label < len(starts):
                at = np.uint64(starts[label - 1] + found[label])
                found[label] += 1
                rows[here, 1, x + 1] = found[label]
                neighbours[at, 0] = rows[here, 1, x] * (rows[here, 0, x] == label)
                for k in range(3):
                    neighbours[at, k + 1] = rows[above, 1, x + k] * (rows[above, 0, x + k] == label)
                    colours[at, k] = rgb[y, x, k]

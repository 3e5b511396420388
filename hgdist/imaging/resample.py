"""Lanczos resampling on a grid fixed to the slide, so that a pixel's value does not depend on the box read."""

from typing import NamedTuple

import cv2
import numpy as np

from hgdist.jit import kernel

LOBES = 3
STRIP = 16


class Taps(NamedTuple):
    """For each output pixel along one axis, the source pixels that it draws on and their weights."""

    sources: np.ndarray
    weights: np.ndarray


def halve(rgb: np.ndarray) -> np.ndarray:
    """The means of 2×2 blocks: what a sensor with pixels twice as wide would record. An odd edge is repeated."""
    height, width = rgb.shape[:2]
    even = cv2.copyMakeBorder(rgb, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE) if (height | width) % 2 else rgb
    return cv2.resize(even, ((width + 1) // 2, (height + 1) // 2), interpolation=cv2.INTER_AREA)


def lanczos_taps(start: int, end: int, *, step: float, length: int) -> Taps:
    """Taps for output pixels start to end, each `step` source pixels wide, from an axis of `length` pixels."""
    stretch = max(step, 1.0)
    centres = (np.arange(start, end) + 0.5) * step - 0.5
    first = np.floor(centres - LOBES * stretch).astype(np.int64) + 1
    sources = first[:, None] + np.arange(int(np.ceil(2 * LOBES * stretch)))
    offsets = (sources - centres[:, None]) / stretch
    weights = np.where(np.abs(offsets) < LOBES, np.sinc(offsets) * np.sinc(offsets / LOBES), 0)
    return Taps(np.clip(sources, 0, length - 1), (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))


def resample(rgb: np.ndarray, rows: Taps, columns: Taps) -> np.ndarray:
    """Apply taps to the part of a picture that starts at their first source pixels."""
    flat = np.ascontiguousarray(rgb).reshape(len(rgb), -1)
    top, left = rows.sources[0, 0], columns.sources[0, 0]
    return _convolve(flat, rows.sources - top, rows.weights, columns.sources - left, columns.weights)


@kernel
def _convolve(
    flat: np.ndarray, rows: np.ndarray, row_weights: np.ndarray, columns: np.ndarray, column_weights: np.ndarray
) -> np.ndarray:
    height, width, span = len(rows), len(columns), flat.shape[1]
    out = np.empty((height, width, 3), np.uint8)
    line = np.empty(span, np.float32)
    # A strip of rows is held transposed, so that the horizontal pass also runs over adjacent memory.
    strip = np.zeros((span, STRIP), np.float32)
    by_pixel = strip.reshape(span // 3, 3 * STRIP)
    total = np.empty(3 * STRIP, np.float32)
    for top in range(0, height, STRIP):
        count = min(STRIP, height - top)
        for y in range(count):
            line[:] = 0.5
            for tap in range(rows.shape[1]):
                source, weight = flat[rows[top + y, tap]], row_weights[top + y, tap]
                for i in range(span):
                    line[i] += weight * np.float32(source[i])
            for i in range(span):
                strip[i, y] = line[i]
        for x in range(width):
            total[:] = 0
            for tap in range(columns.shape[1]):
                pixel, weight = by_pixel[columns[x, tap]], column_weights[x, tap]
                for i in range(len(total)):
                    total[i] += weight * pixel[i]
            for i in range(len(total)):
                total[i] = min(max(total[i], np.float32(0)), np.float32(255))
            for y in range(count):
                for channel in range(3):
                    out[top + y, x, channel] = np.uint8(total[channel * STRIP + y])
    return out

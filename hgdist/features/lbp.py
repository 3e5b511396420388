"""Uniform local binary patterns at all 21 saturation thresholds at once.

At each threshold the patterns see the luminance, with unstained pixels white. A 64-bit word holds one truth value
for each threshold, in every third bit, so one run of logic serves all thresholds and the gaps leave room to count.
"""

import numpy as np

from hgdist.features.dab import SATURATIONS
from hgdist.features.srgb import LINEAR, LUMINANCE
from hgdist.jit import kernel

THRESHOLDS, PATTERNS = len(SATURATIONS), 8
# Luminance is in whole steps this fine. On bytes, an interpolated neighbour often equals the centre exactly.
LIGHT = np.rint(np.outer(LUMINANCE, LINEAR) * 2**24)
WHITE = LIGHT[:, 255].sum()
# A diagonal neighbour lies 0.70711 pixels along each axis, so bilinear weights for corner and sides are as these.
CORNER, SIDE = 70711.0, 29289.0
EVERY = sum(1 << 3 * threshold for threshold in range(THRESHOLDS))
EVERY_THIRD = sum(1 << 9 * field for field in range(THRESHOLDS // 3))
STRIP = 510  # pixels that nine bits can count


def count_patterns(rgb: np.ndarray, stages: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Patterns U0 to U7 × thresholds, counted over the region's pixels that have eight neighbours in the picture.

    `stages` is the number of thresholds at which each pixel is stained.
    """
    counts = np.zeros((PATTERNS, THRESHOLDS), np.int64)
    greys, whites = np.empty((3, STRIP + 2)), np.empty((3, STRIP + 2), np.int64)
    _count(rgb, stages, region, LIGHT, greys, whites, np.empty(PATTERNS * STRIP, np.int64), counts)
    return counts


@kernel
def _count(
    rgb: np.ndarray,
    stages: np.ndarray,
    region: np.ndarray,
    light: np.ndarray,
    greys: np.ndarray,
    whites: np.ndarray,
    patterns: np.ndarray,
    counts: np.ndarray,
) -> None:
    height, width = stages.shape
    for left in range(0, width - 2, STRIP):
        length, last_stained = min(STRIP, width - 2 - left), -3
        for y in range(height):
            if _load(rgb[y, left:], stages[y, left : left + length + 2], light, greys[y % 3], whites[y % 3]):
                last_stained = y
            if y >= 2 and last_stained >= y - 2:  # white all round is U8, which is not counted
                up, mid, down = (y - 2) % 3, (y - 1) % 3, y % 3
                rows = greys[up], greys[mid], greys[down], whites[up], whites[mid], whites[down]
                _classify(rows, region[y - 1, left + 1 : left + 1 + length], patterns)
                _tally(patterns, length, counts)


@kernel
def _load(rgb: np.ndarray, stages: np.ndarray, light: np.ndarray, grey: np.ndarray, white: np.ndarray) -> bool:
    """A row's luminance, and the thresholds at which each pixel is white. Returns whether any is stained."""
    stained = 0
    for x in range(len(stages)):
        white[x] = (EVERY << 3 * np.int64(stages[x])) & EVERY
        stained |= stages[x]
    for x in range(len(stages)):
        grey[x] = light[0, rgb[x, 0]] + light[1, rgb[x, 1]] + light[2, rgb[x, 2]]
    return stained > 0


@kernel(forceinline=True)
def _diagonal(centre: float, white: int, a: float, white_a: int, b: float, white_b: int, d: float, white_d: int) -> int:
    """When the point between the centre, two side pixels and the corner pixel d is as bright as the centre.

    Whitening a pixel can only brighten the point, so it is enough that some set of the white ones would do.
    """
    sides, side_a = SIDE * (2 * centre - a - b), SIDE * (2 * centre - a - WHITE)
    side_b, neither = SIDE * (2 * centre - WHITE - b), SIDE * (2 * centre - 2 * WHITE)
    corner, white_corner = CORNER * (d - centre), CORNER * (WHITE - centre)
    with_corner = -(corner >= sides) | white_b & -(corner >= side_a)
    with_corner |= white_a & (-(corner >= side_b) | white_b & -(corner >= neither))
    without = -(white_corner >= sides) | white_b & -(white_corner >= side_a) | white_a & -(white_corner >= side_b)
    return ~white & (with_corner | white_d & without) | white_a & white_b & white_d


@kernel(forceinline=True)
def _add(a: int, b: int, c: int) -> tuple[int, int]:
    """Sum and carry of each bit."""
    return a ^ b ^ c, a & b | (a ^ b) & c


@kernel
def _classify(rows: tuple, region: np.ndarray, patterns: np.ndarray) -> None:
    """For each pattern and pixel of a row, the thresholds at which the pixel shows it."""
    up, mid, down, white_up, white_mid, white_down = rows
    for x in range(len(region)):
        centre, white = mid[x + 1], white_mid[x + 1]
        n, e, s, w = up[x + 1], mid[x + 2], down[x + 1], mid[x]
        white_n, white_e, white_s, white_w = white_up[x + 1], white_mid[x + 2], white_down[x + 1], white_mid[x]
        b0 = white_n | ~white & -(n >= centre)
        b1 = _diagonal(centre, white, n, white_n, e, white_e, up[x + 2], white_up[x + 2])
        b2 = white_e | ~white & -(e >= centre)
        b3 = _diagonal(centre, white, s, white_s, e, white_e, down[x + 2], white_down[x + 2])
        b4 = white_s | ~white & -(s >= centre)
        b5 = _diagonal(centre, white, s, white_s, w, white_w, down[x], white_down[x])
        b6 = white_w | ~white & -(w >= centre)
        b7 = _diagonal(centre, white, n, white_n, w, white_w, up[x], white_up[x])
        # A pattern is uniform when at most one arc of ones starts in it. Two cannot start side by side.
        r0, r1 = b0 & ~b1 | b1 & ~b2, b2 & ~b3 | b3 & ~b4
        r2, r3 = b4 & ~b5 | b5 & ~b6, b6 & ~b7 | b7 & ~b0
        uniform = ~(r0 & r1 | r2 & r3 | (r0 | r1) & (r2 | r3)) & EVERY & -np.int64(region[x])
        sum_a, carry_a = _add(b0, b1, b2)
        sum_b, carry_b = _add(b3, b4, b5)
        sum_c, carry_c = _add(sum_a, sum_b, b6)
        sum_d, carry_d = _add(carry_a, carry_b, carry_c)
        ones, twos, carry_e = sum_c ^ b7, sum_d ^ (sum_c & b7), sum_d & sum_c & b7
        few, many = uniform & ~(carry_d | carry_e), uniform & (carry_d ^ carry_e)
        _store(patterns, x, few, twos, ones)
        _store(patterns, x + 4 * STRIP, many, twos, ones)


@kernel(forceinline=True)
def _store(patterns: np.ndarray, at: int, fours: int, twos: int, ones: int) -> None:
    patterns[at], patterns[at + STRIP] = fours & ~twos & ~ones, fours & ~twos & ones
    patterns[at + 2 * STRIP], patterns[at + 3 * STRIP] = fours & twos & ~ones, fours & twos & ones


@kernel
def _tally(patterns: np.ndarray, length: int, counts: np.ndarray) -> None:
    for pattern in range(PATTERNS):
        words = patterns[pattern * STRIP :]
        first = second = third = 0
        for x in range(length):
            first += words[x] & EVERY_THIRD
            second += (words[x] >> 3) & EVERY_THIRD
            third += (words[x] >> 6) & EVERY_THIRD
        for field in range(THRESHOLDS // 3):
            for k, total in enumerate((first, second, third)):
                counts[pattern, 3 * field + k] += (total >> 9 * field) & 511

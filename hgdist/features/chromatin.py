"""Intensity, co-occurrence and run-length statistics of each nucleus, in seven channels and one pass.

Indices are unsigned in the loops over pixels, which spares numba's check for negative ones.
"""

import math

import numpy as np

from hgdist.features.nuclear_pixels import DIRECTIONS, NuclearPixels
from hgdist.features.srgb import LINEAR, LUMINANCE
from hgdist.jit import kernel

CHANNELS = 7  # red, green, blue, value, lightness, blue ratio, hematoxylin
INTENSITY, COOCCURRENCE, RUN_LENGTH = 5, 8, 10
MEDIAN_BINS = 256


def describe(pixels: NuclearPixels, hematoxylin: np.ndarray, *, ranges: np.ndarray, levels: int) -> np.ndarray:
    """Nuclei × channels × statistics. Each channel's 0 to `ranges` is cut into `levels` for the matrices."""
    out = np.full((len(pixels.starts) - 1, CHANNELS, INTENSITY + COOCCURRENCE + RUN_LENGTH), np.nan)
    most = np.diff(pixels.starts).max(initial=0)
    scratch = (
        np.empty((CHANNELS, most)),
        np.empty(most),
        np.zeros(MEDIAN_BINS, np.uint32),
        np.full(most + 1, levels, np.uint8),
        np.zeros((most + 1, DIRECTIONS), np.uint32),
        np.zeros((levels + pixels.longest_run + 1, levels), np.uint32),
        np.zeros(pixels.longest_run + 1),
    )
    _describe(pixels.starts, pixels.colours, pixels.neighbours, hematoxylin, ranges, LINEAR, scratch, out)
    return out


@kernel
def _describe(
    starts: np.ndarray,
    colours: np.ndarray,
    neighbours: np.ndarray,
    hematoxylin: np.ndarray,
    ranges: np.ndarray,
    linear: np.ndarray,
    scratch: tuple,
    out: np.ndarray,
) -> None:
    channels, candidates, histogram, greys, runs, table, by_length = scratch
    for i in range(len(out)):
        first, end = starts[i], starts[i + 1]
        if first == end:
            continue
        _convert(colours[first:end], hematoxylin[first:end], linear, channels)
        for channel in range(CHANNELS):
            values, row = channels[channel, : end - first], out[i, channel]
            _moments(values, row)
            row[1] = _median(values, MEDIAN_BINS / ranges[channel], histogram, candidates)
            low, high = _tabulate(values, ranges[channel], neighbours[first:end], greys, runs, table)
            _cooccurrence(table, low, high, row[INTENSITY:])
            _run_length(table, low, high, by_length, row[INTENSITY + COOCCURRENCE :])


@kernel
def _convert(colours: np.ndarray, hematoxylin: np.ndarray, linear: np.ndarray, channels: np.ndarray) -> None:
    for k in range(len(colours)):
        red, green, blue = colours[k, 0], colours[k, 1], colours[k, 2]
        channels[0, k], channels[1, k], channels[2, k] = red, green, blue
        channels[3, k] = max(red, green, blue)
        channels[4, k] = LUMINANCE[0] * linear[red] + LUMINANCE[1] * linear[green] + LUMINANCE[2] * linear[blue]
        channels[6, k] = hematoxylin[k]
    lightness, blue_ratio = channels[4], channels[5]
    for k in range(len(colours)):
        rest = 1 + channels[0, k] + channels[1, k]
        blue_ratio[k] = 100 * 256 * channels[2, k] / (rest * (rest + channels[2, k]))
    for k in range(len(colours)):
        # Halley's method reaches the cube root in three steps and, unlike the library's, works on whole vectors.
        y = lightness[k]
        root = (math.sqrt(y) + 2 * math.sqrt(math.sqrt(y))) / 3
        for _ in range(3):
            root *= (root * root * root + 2 * y) / (2 * root * root * root + y)
        lightness[k] = 116 * root - 16 if y > (6 / 29) ** 3 else y * (29 / 3) ** 3


@kernel(fastmath={"reassoc", "nsz"})
def _moments(values: np.ndarray, out: np.ndarray) -> None:
    """Mean, (median,) deviation, skewness and excess kurtosis."""
    count, origin = len(values), values[0]
    total = second = third = fourth = 0.0
    for k in range(count):
        total += values[k] - origin  # so that a flat patch has exactly no spread
    mean = origin + total / count
    for k in range(count):
        d = values[k] - mean
        second += d * d
        third += d * d * d
        fourth += (d * d) * (d * d)
    variance = second / count
    out[0], out[2] = mean, math.sqrt(variance)
    if variance > 0:
        out[3], out[4] = third / (second * out[2]), fourth / (second * variance) - 3


@kernel
def _median(values: np.ndarray, scale: float, histogram: np.ndarray, candidates: np.ndarray) -> float:
    """A histogram finds the few values around the middle, and selection finds the middle among those."""
    count = len(values)
    for k in range(count):
        histogram[min(np.uint32(values[k] * scale), np.uint32(MEDIAN_BINS - 1))] += 1
    low = below = 0
    while below + histogram[low] <= (count - 1) // 2:
        below += histogram[low]
        low += 1
    high, through = low, below + histogram[low]
    while through <= count // 2:
        high += 1
        through += histogram[high]
    for k in range(MEDIAN_BINS):
        histogram[k] = 0
    size = 0
    for k in range(count):
        candidates[np.uint64(size)] = values[k]
        at = min(np.uint32(values[k] * scale), np.uint32(MEDIAN_BINS - 1))
        size += int((low <= at) & (at <= high))
    return (_select(candidates, size, (count - 1) // 2 - below) + _select(candidates, size, count // 2 - below)) / 2


@kernel
def _select(values: np.ndarray, size: int, rank: int) -> float:
    """Hoare's selection, in place."""
    left, right = 0, size - 1
    while left < right:
        pivot, i, j = values[rank], left, right
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        left, right = (i if j < rank else left), (j if rank < i else right)
    return values[rank]


@kernel
def _tabulate(
    values: np.ndarray, top: float, neighbours: np.ndarray, greys: np.ndarray, runs: np.ndarray, table: np.ndarray
) -> tuple[int, int]:
    """One count a pixel and direction serves both matrices. Returns the range of grey levels.

    A pixel of level g adds to column g of `table`. If it starts a run, the row is its neighbour's level, or `levels`
    for a neighbour outside. If it extends a run by the n-th step, the row is `levels + n`.
    """
    levels = table.shape[1]
    low, high = np.int32(levels), np.int32(0)
    for k in range(len(values)):
        grey = np.int32(min(values[k] * (levels / top), levels - 1.0))
        greys[k + 1] = grey
        low, high = min(low, grey), max(high, grey)
    for k in range(len(values)):
        level = greys[k + 1]
        for direction in range(DIRECTIONS):
            neighbour = neighbours[k, direction]
            other = greys[neighbour]
            same = -np.int64(other == level)
            steps = (runs[neighbour, direction] + 1) & same
            runs[k + 1, direction] = steps
            table[np.uint64(steps + other + ((levels - level) & same)), level] += 1
    return int(low), int(high) + 1


@kernel(fastmath={"reassoc", "nsz"})
def _cooccurrence(table: np.ndarray, low: int, high: int, out: np.ndarray) -> None:
    """Statistics of the symmetric matrix, from the half of it on and below the diagonal."""
    levels = table.shape[1]
    pairs = squares = information = inertia = homogeneity = total = 0.0
    for i in range(low, high):
        row = levels + 1
        while table[row, i]:
            table[i, i] += table[row, i]
            row += 1
        for j in range(low, i + 1):
            cell = np.float64(table[i, j] + table[j, i])
            if cell > 0:
                both = cell if i == j else 2 * cell
                pairs += both
                total += both * (i + j)
                squares += both * cell
                information += both * math.log2(cell)
                inertia += both * (i - j) * (i - j)
                homogeneity += both / (1 + (i - j) * (i - j))
    second = third = fourth = 0.0
    twice_mean = total / max(pairs, 1.0)
    for i in range(low, high):
        for j in range(low, high):
            share, d = table[i, j] * 2 / max(pairs, 1.0), i + j - twice_mean
            second += share * d * d
            third += share * d * d * d
            fourth += share * (d * d) * (d * d)
        table[i, i] = 0
    if pairs > 0:
        # The variances of i + j and of i - j give those of i and j, and their covariance.
        variance, covariance = (second + inertia / pairs) / 4, (second - inertia / pairs) / 4
        flat = squares == pairs * pairs
        out[0], out[1] = squares / (pairs * pairs), 0.0 if flat else math.log2(pairs) - information / pairs
        out[2], out[3], out[4], out[5] = inertia / pairs, homogeneity / pairs, third, fourth
        out[6], out[7] = (1.0, 1.0) if flat else (covariance / (variance * variance), covariance / variance)


@kernel
def _run_length(table: np.ndarray, low: int, high: int, by_length: np.ndarray, out: np.ndarray) -> None:
    """Statistics of the mean of the four directions' matrices. Leaves `table` and `by_length` empty."""
    levels = table.shape[1]
    for k in range(RUN_LENGTH):
        out[k] = 0
    runs, longest = 0.0, 0
    for grey in range(low, high):
        started = np.float64(table[levels, grey])
        table[levels, grey] = 0
        for other in range(low, high):
            started += table[other, grey]
            table[other, grey] = 0
        reaching, length, short, long = started, 0, 0.0, 0.0
        while reaching > 0:
            length += 1
            ending = reaching - table[levels + length, grey]
            table[levels + length, grey] = 0
            reaching -= ending
            by_length[length] += ending
            short += ending / (length * length)
            long += ending * (length * length)
        weight = (grey + 1.0) * (grey + 1.0)
        runs, longest = runs + started, max(longest, length)
        out[0], out[1], out[2] = out[0] + short, out[1] + long, out[2] + started * started / DIRECTIONS
        out[4], out[5] = out[4] + started / weight, out[5] + started * weight
        out[6], out[7] = out[6] + short / weight, out[7] + short * weight
        out[8], out[9] = out[8] + long / weight, out[9] + long * weight
    for length in range(1, longest + 1):
        out[3] += by_length[length] * by_length[length] / DIRECTIONS
        by_length[length] = 0
    for k in range(RUN_LENGTH):
        out[k] /= runs

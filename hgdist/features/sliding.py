"""Haralick features of a window that slides along each run of a nucleus's pixels.

The pairs around a run are listed from left to right, so each window's pairs are a stretch of that list. Histograms and
their sums of n·ln n follow the stretch's two ends. All that slides is an integer, so nothing drifts.
"""

import math

import numpy as np

from hgdist.jit import kernel

FEATURE_COUNT = 13
_MOST = 2 * 7 * 7 * 4  # above any bin's count, for windows up to 7 × 7
_ONE = 2**48  # of the fixed-point tables
_N_LN_N = np.rint(np.arange(_MOST) * np.log(np.arange(_MOST).clip(1)) * _ONE).astype(np.int64)
_GAIN = np.diff(_N_LN_N)
_INVERSE = np.rint(_ONE / (1 + np.arange(256) ** 2)).astype(np.int64)


def sum_haralick(levels: np.ndarray, labels: np.ndarray, count: int, *, window: int, level_count: int) -> np.ndarray:
    """From channels × rows × columns of levels to count × (channels · 13) × 3 moments."""
    moments = np.zeros((count, len(levels), FEATURE_COUNT, 3))
    _sum_runs(levels.reshape(len(levels), -1), labels, window // 2, level_count, moments)
    return moments.reshape(count, len(levels) * FEATURE_COUNT, 3)


@kernel
def _sum_runs(levels: np.ndarray, labels: np.ndarray, reach: int, level_count: int, moments: np.ndarray) -> None:
    height, width = labels.shape
    pairs = np.empty((width * (8 * reach + 1) + 1, 2), np.uint32)
    marks = np.empty(2 * width + 1, np.uint32)
    stretches = np.empty((width + 1, 2), np.uint32)
    keys = np.empty((len(pairs), 5), np.uint32)
    totals = np.zeros((len(pairs), 5), np.int64)
    bins = np.zeros(level_count * (level_count + 4), np.uint32)
    for row in range(height):
        end = 0
        while end < width:
            start, label = end, labels[row, end]
            while end < width and labels[row, end] == label:
                end += 1
            if label:
                listed = _list_pairs(labels, row, start, end, reach, pairs, marks, stretches)
                for channel in range(len(levels)):
                    _key_pairs(levels, channel, pairs, listed, level_count, keys, totals)
                    _slide(keys, totals, stretches, end - start, bins, moments, label - 1, channel)


@kernel(inline="always")
def _list_pairs(
    labels: np.ndarray,
    row: int,
    start: int,
    end: int,
    reach: int,
    pairs: np.ndarray,
    marks: np.ndarray,
    stretches: np.ndarray,
) -> int:
    """Fill in the pairs of the run's nucleus, as flat indices, and each window's stretch of them."""
    height, width = labels.shape
    label, count = labels[row, start], 0
    top, bottom = max(row - reach, 0), min(row + reach, height - 1)
    left, right = max(start - reach, 0), min(end - 1 + reach, width - 1)
    for x in range(left, right + 1):
        marks[2 * x] = count
        for y in range(top, bottom):  # within the column
            pairs[count, 0], pairs[count, 1] = y * width + x, (y + 1) * width + x
            count += (labels[y, x] == label) & (labels[y + 1, x] == label)
        marks[2 * x + 1] = count
        for y in range(top, bottom + 1):  # to the next column
            if x < right and labels[y, x] == label:
                for to in range(max(y - 1, top), min(y + 1, bottom) + 1):
                    pairs[count, 0], pairs[count, 1] = y * width + x, to * width + x + 1
                    count += labels[to, x + 1] == label
    for x in range(start, end):
        stretches[x - start, 0], stretches[x - start, 1] = (
            marks[2 * max(x - reach, left)],
            marks[2 * min(x + reach, right) + 1],
        )
    stretches[end - start, 0] = stretches[end - start, 1] = count  # an empty window, to leave the histograms empty
    return count


@kernel(inline="always")
def _key_pairs(
    levels: np.ndarray,
    channel: int,
    pairs: np.ndarray,
    count: int,
    level_count: int,
    keys: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Each pair's five bins, and running totals of what simply adds up."""
    d1 = d2 = inverse = s1 = s2 = 0
    for pair in range(count):
        i, j = np.int64(levels[channel, pairs[pair, 0]]), np.int64(levels[channel, pairs[pair, 1]])
        d, s = abs(i - j), i + j
        keys[pair, 0], keys[pair, 1] = d, level_count + s
        keys[pair, 2], keys[pair, 3] = 3 * level_count + i, 3 * level_count + j
        keys[pair, 4] = (4 + d) * level_count + (s >> 1)
        d1, d2, inverse, s1, s2 = d1 + d, d2 + d * d, inverse + _INVERSE[d], s1 + s, s2 + s * s
        totals[pair + 1, 0], totals[pair + 1, 1], totals[pair + 1, 2] = d1, d2, inverse
        totals[pair + 1, 3], totals[pair + 1, 4] = s1, s2


@kernel(inline="always")
def _slide(
    keys: np.ndarray,
    totals: np.ndarray,
    stretches: np.ndarray,
    length: int,
    bins: np.ndarray,
    moments: np.ndarray,
    nucleus: int,
    channel: int,
) -> None:
    of_d = of_s = of_levels = of_pairs = squares = 0
    tail = head = np.uint32(0)
    for pixel in range(length + 1):
        first, last = stretches[pixel, 0], stretches[pixel, 1]
        for pair in range(head, last):
            p = np.uint32(pair)
            kd, ks, ki, kj, kp = keys[p, 0], keys[p, 1], keys[p, 2], keys[p, 3], keys[p, 4]
            n = bins[kd]
            bins[kd] = n + 1
            of_d += _GAIN[n]
            n = bins[ks]
            bins[ks] = n + 1
            of_s += _GAIN[n]
            n = bins[ki]
            bins[ki] = n + 1
            of_levels += _GAIN[n]
            n = bins[kj]
            bins[kj] = n + 1
            of_levels += _GAIN[n]
            n = bins[kp]
            bins[kp] = n + 1
            of_pairs += _GAIN[n]
            squares += (2 * np.int64(n) + 1) * (1 + (kd == 0))
        for pair in range(tail, first):
            p = np.uint32(pair)
            kd, ks, ki, kj, kp = keys[p, 0], keys[p, 1], keys[p, 2], keys[p, 3], keys[p, 4]
            n = np.uint32(bins[kd] - 1)
            bins[kd] = n
            of_d -= _GAIN[n]
            n = np.uint32(bins[ks] - 1)
            bins[ks] = n
            of_s -= _GAIN[n]
            n = np.uint32(bins[ki] - 1)
            bins[ki] = n
            of_levels -= _GAIN[n]
            n = np.uint32(bins[kj] - 1)
            bins[kj] = n
            of_levels -= _GAIN[n]
            n = np.uint32(bins[kp] - 1)
            bins[kp] = n
            of_pairs -= _GAIN[n]
            squares -= (2 * np.int64(n) + 1) * (1 + (kd == 0))
        tail, head = first, last
        if first == last:
            continue
        m = np.int64(last) - np.int64(first)
        d1, d2 = totals[last, 0] - totals[first, 0], totals[last, 1] - totals[first, 1]
        inverse = totals[last, 2] - totals[first, 2]
        s1, s2 = totals[last, 3] - totals[first, 3], totals[last, 4] - totals[first, 4]
        features = _haralick(m, np.int64(bins[0]), d1, d2, inverse, s1, s2, of_d, of_s, of_levels, of_pairs, squares)
        for index in range(FEATURE_COUNT):
            moments[nucleus, channel, index, 0] += 1
            moments[nucleus, channel, index, 1] += features[index]
            moments[nucleus, channel, index, 2] += features[index] ** 2


@kernel
def _haralick(m, equal, d1, d2, inverse, s1, s2, of_d, of_s, of_levels, of_pairs, squares):
    share = 1 / m
    fixed = share / _ONE
    spread, contrast = m * s2 - s1 * s1, m * d2
    entropy = (_N_LN_N[m] - of_pairs) * fixed + math.log(2) * (m - equal) * share
    marginal = (_N_LN_N[2 * m] - of_levels) * fixed / 2
    mutual = 2 * marginal - entropy
    flat = spread + contrast == 0
    return (
        d2 * share,
        inverse * fixed,
        d1 * share,
        (contrast - d1 * d1) * share * share,
        (_N_LN_N[m] - of_d) * fixed,
        s1 * share / 2,
        spread * share * share / 4,
        (_N_LN_N[m] - of_s) * fixed,
        entropy,
        squares * share * share / 2,
        1.0 if flat else (spread - contrast) / (spread + contrast),
        0.0 if flat else -mutual / marginal,
        math.sqrt(max(1 - math.exp(-2 * mutual), 0.0)),
    )

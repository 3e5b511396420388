"""Haralick features of the window around each labelled pixel, without building its co-occurrence matrix.

A window has few pairs, so its matrix is nearly empty. Instead each pair gets a rank, the number of earlier pairs in its
bin, and a sum of f(n) over bins becomes a sum of f(rank + 1) − f(rank) over pairs. Ranks need only byte comparisons.
Arrays hold a batch of pixels on their last axis, and the loops along it compile to vector instructions. Sums within a
window are integers or fixed-point, so they are exact and do not depend on the batch.
"""

import math

import numpy as np

from hgdist.jit import kernel

FEATURE_COUNT = 13
CHANNELS = 3
_ABSENT = 255  # the level, difference and sum of what is outside the nucleus; real levels are below 128
_BATCH = 1664  # a multiple of the vector loops' stride, but no power of two, whose rows would collide in the cache
_ONE = 2**48  # of the fixed-point tables
_COUNTS = np.arange(2 * 156 + 1)  # a 7 × 7 window has 156 pairs
_N_LN_N = np.rint(_COUNTS * np.log(_COUNTS.clip(1)) * _ONE).astype(np.int64)
_LN_2 = round(math.log(2) * _ONE)
_ROUNDING = 1e-13  # of the tables, which a square root would magnify
_GAIN = np.diff(_N_LN_N)
_INVERSE = np.append(np.rint(_ONE / (1 + np.arange(_ABSENT) ** 2)), 0).astype(np.int64)


def sum_haralick(levels: np.ndarray, labels: np.ndarray, count: int, window: int) -> np.ndarray:
    """From rows × columns × 3 levels to count × (3 · 13) × 3 moments. Each nucleus is added up in reading order."""
    offsets = np.ascontiguousarray(np.argwhere(np.ones((window, window))) - window // 2)
    pairs = np.argwhere(np.triu(np.abs(offsets[:, None] - offsets).max(axis=2) == 1)).astype(np.uint8, order="C")
    moments = np.zeros((count, CHANNELS * FEATURE_COUNT, 3))
    places = np.flatnonzero(labels != 0)
    cells, owners = np.zeros((CHANNELS, len(offsets), _BATCH), np.uint8), np.empty(_BATCH, np.uint32)
    keys, ranks = np.empty((2, len(pairs), _BATCH), np.uint8), np.empty((3, len(pairs), _BATCH), np.uint8)
    features = np.empty((CHANNELS, FEATURE_COUNT, _BATCH))
    for start in range(0, len(places), _BATCH):
        batch = places[start : start + _BATCH]
        _gather(levels, labels, batch, offsets, cells, owners)
        for channel in range(CHANNELS):
            _rank_pairs(cells[channel], pairs, keys, ranks)
            sums = _sum_powers(keys, ranks), _sum_tables(keys, ranks), _sum_marginal(cells[channel], pairs)
            _find_features(*sums, len(pairs), features[channel])
        _add_moments(features.reshape(-1, _BATCH), owners[: len(batch)], moments)
    return moments


@kernel
def _gather(
    levels: np.ndarray,
    labels: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    owners: np.ndarray,
) -> None:
    """Fill in each pixel's nucleus and the levels in its window."""
    height, width = labels.shape
    for pixel in range(len(places)):
        row, column = divmod(places[pixel], width)
        label = labels[row, column]
        owners[pixel] = label - 1
        for cell in range(len(offsets)):
            y, x = np.uint32(row + offsets[cell, 0]), np.uint32(column + offsets[cell, 1])  # negatives become huge
            if y >= height or x >= width:
                y, x, absent = np.uint32(0), np.uint32(0), _ABSENT
            else:
                absent = _ABSENT * (labels[y, x] != label)
            for channel in range(CHANNELS):
                cells[channel, cell, pixel] = levels[y, x, channel] | absent


@kernel
def _rank_pairs(cells: np.ndarray, pairs: np.ndarray, keys: np.ndarray, ranks: np.ndarray) -> None:
    """Fill in each pair's difference and sum, and its rank by the first, by the second and by both."""
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        for pixel in range(_BATCH):
            low, high = min(cells[a, pixel], cells[b, pixel]), max(cells[a, pixel], cells[b, pixel])
            keys[0, pair, pixel] = np.uint8(_ABSENT) if high == _ABSENT else np.uint8(high - low)
            keys[1, pair, pixel] = np.uint8(_ABSENT) if high == _ABSENT else np.uint8(high + low)
        for pixel in range(_BATCH):
            ranks[0, pair, pixel] = ranks[1, pair, pixel] = ranks[2, pair, pixel] = 0
        for earlier in range(pair):
            for pixel in range(_BATCH):
                same_d = keys[0, pair, pixel] == keys[0, earlier, pixel]
                same_s = keys[1, pair, pixel] == keys[1, earlier, pixel]
                ranks[0, pair, pixel] += same_d
                ranks[1, pair, pixel] += same_s
                ranks[2, pair, pixel] += same_d & same_s


@kernel
def _sum_powers(keys: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Over pairs present: 1, [d = 0], d, d², i + j and (i + j)². Last, half the sum of the matrix's squared counts."""
    sums = np.zeros((7, _BATCH), np.int32)
    for pair in range(keys.shape[1]):
        for pixel in range(_BATCH):
            present, equal = keys[0, pair, pixel] != _ABSENT, keys[0, pair, pixel] == 0
            d, s = keys[0, pair, pixel] * present, keys[1, pair, pixel] * present
            sums[0, pixel] += present
            sums[1, pixel] += equal
            sums[2, pixel] += d
            sums[3, pixel] += d * d
            sums[4, pixel] += s
            sums[5, pixel] += s * s
            sums[6, pixel] += (2 * ranks[2, pair, pixel] + 1) * (present + equal)
    return sums


@kernel
def _sum_tables(keys: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Σ 1/(1 + d²), and Σ n ln n over the bins of d, of the sum and of both, with absent pairs as one more bin."""
    sums = np.zeros((4, _BATCH), np.int64)
    for first in range(0, keys.shape[1], 4):  # every window's pairs come in fours
        for pixel in range(_BATCH):
            inverse = of_d = of_s = of_both = 0
            for step in range(4):
                pair = np.uint32(first + step)
                inverse += _INVERSE[keys[0, pair, pixel]]
                of_d += _GAIN[ranks[0, pair, pixel]]
                of_s += _GAIN[ranks[1, pair, pixel]]
                of_both += _GAIN[ranks[2, pair, pixel]]
            sums[0, pixel] += inverse
            sums[1, pixel] += of_d
            sums[2, pixel] += of_s
            sums[3, pixel] += of_both
    return sums


@kernel
def _sum_marginal(cells: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Σ n ln n over levels, where each pixel of the window counts once for each pair that it is in."""
    degrees, before = np.zeros((len(cells), _BATCH), np.uint16), np.zeros((len(cells), _BATCH), np.uint16)
    for pair in range(len(pairs)):
        for side in range(2):
            a, b = pairs[pair, side], pairs[pair, 1 - side]
            for pixel in range(_BATCH):
                degrees[a, pixel] += max(cells[a, pixel], cells[b, pixel]) != _ABSENT
    sums = np.zeros(_BATCH, np.int64)
    for cell in range(len(cells)):
        for earlier in range(cell):
            for pixel in range(_BATCH):
                before[cell, pixel] += degrees[earlier, pixel] * (cells[cell, pixel] == cells[earlier, pixel])
        for pixel in range(_BATCH):
            sums[pixel] += _N_LN_N[before[cell, pixel] + degrees[cell, pixel]] - _N_LN_N[before[cell, pixel]]
    return sums


@kernel
def _find_features(
    powers: np.ndarray, tables: np.ndarray, of_levels: np.ndarray, total: int, features: np.ndarray
) -> None:
    """Fill in the 13 features, in the order of `texture.QUANTITIES`. The first is NaN where there is no pair."""
    for pixel in range(_BATCH):
        count = np.uint32(powers[0, pixel])
        share, most = 1 / (np.float64(count) * _ONE), _N_LN_N[count] + _N_LN_N[np.uint32(total - count)]
        features[1, pixel] = tables[0, pixel] * share
        features[4, pixel] = (most - tables[1, pixel]) * share
        features[7, pixel] = (most - tables[2, pixel]) * share
        # A pair of unequal levels fills two cells of the symmetric matrix.
        entropy = (most - tables[3, pixel] + (count - powers[1, pixel]) * _LN_2) * share
        marginal = (_N_LN_N[2 * count] - of_levels[pixel]) * share / 2
        features[8, pixel] = entropy
        features[11, pixel] = entropy / marginal - 2 if marginal else 0.0
        features[12, pixel] = 2 * entropy - 4 * marginal
    for pixel in range(_BATCH):
        features[12, pixel] = math.exp(features[12, pixel])
    for pixel in range(_BATCH):
        n, d, s = np.float64(powers[0, pixel]), np.float64(powers[2, pixel]), np.float64(powers[4, pixel])
        share, contrast, spread = 1 / n, n * powers[3, pixel], n * powers[5, pixel] - s * s
        features[0, pixel] = powers[3, pixel] * share
        features[2, pixel] = d * share
        features[3, pixel] = (contrast - d * d) * share * share
        features[5, pixel] = s * share / 2
        features[6, pixel] = spread * share * share / 4
        features[9, pixel] = powers[6, pixel] * share * share / 2
        features[10, pixel] = (spread - contrast) / (spread + contrast) if spread + contrast else 1.0
        unshared = 1 - features[12, pixel]
        features[12, pixel] = math.sqrt(unshared if unshared > _ROUNDING else 0.0)


@kernel
def _add_moments(features: np.ndarray, owners: np.ndarray, moments: np.ndarray) -> None:
    for pixel in range(len(owners)):
        owner = owners[pixel]
        if not math.isnan(features[0, pixel]):
            for quantity in range(CHANNELS * FEATURE_COUNT):
                value = features[quantity, pixel]
                moments[owner, quantity, 0] += 1
                moments[owner, quantity, 1] += value
                moments[owner, quantity, 2] += value * value

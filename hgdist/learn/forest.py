"""Breiman's random forest, compiled for few features and thousands of fits.

Each tree grows to purity on a weighted bootstrap sample, taking the best Gini split among √p random features. Every
feature is sorted once a forest, and stays sorted as the nodes divide it.
"""

from typing import Any, Self

import numpy as np

from hgdist.jit import kernel
from hgdist.learn.bags import Classifier


class Forest(Classifier):
    """Missing values take the training median.

    A node sends a row to `left_`, or to the node after that if `feature_` exceeds `threshold_`. A leaf is its own left.
    """

    def __init__(self, trees: int = 50, seed: int = 0) -> None:
        self.trees = trees
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: np.ndarray | None = None) -> Self:
        X = np.asarray(X, np.float32)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.n_features_in_ = X.shape[1]
        self.fill_ = medians(X)
        columns = np.ascontiguousarray(self._filled(X).T)
        order = np.argsort(columns, axis=1, kind="stable").astype(np.uint32)
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        random = np.random.default_rng(self.seed)
        drawn = random.multinomial(len(X), weights / weights.sum(), size=self.trees).astype(np.float64)

        room = 2 * int(np.count_nonzero(drawn))
        self.roots_ = np.empty(self.trees, np.uint32)
        nodes = np.zeros(room, np.uint32), np.zeros(room, np.float32), np.zeros(room, np.uint32)
        shares = np.zeros((room, len(self.classes_)), np.float32)
        tried = int(np.sqrt(len(columns)))
        labels = labels.astype(np.uint8)
        used = _grow(columns, order, labels, drawn, tried, int(random.integers(2**62)), self.roots_, *nodes, shares)
        self.feature_, self.threshold_, self.left_, self.shares_ = (part[:used].copy() for part in (*nodes, shares))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        X = np.asarray(X, np.float32)
        if X.shape[1] != len(self.fill_):
            raise ValueError(f"X has {X.shape[1]} features, but the forest was fitted on {len(self.fill_)}")
        total = np.zeros((len(X), self.shares_.shape[1]))
        nodes = (self.roots_, self.feature_, self.threshold_, self.left_, self.shares_)
        # Arrays that came over the network are read-only, for which the kernel would be compiled again.
        _descend(self._filled(X), *(np.require(part, requirements=["C", "W"]) for part in nodes), total)
        return total / total.sum(axis=1, keepdims=True)

    def _filled(self, X: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.where(np.isfinite(X), X, self.fill_))


def medians(X: np.ndarray) -> np.ndarray:
    """Of each column's finite values; 0 where there is none."""
    known = np.isfinite(X)
    ordered = np.sort(np.where(known, X, np.nan), axis=0)
    counts, columns = known.sum(axis=0), np.arange(X.shape[1])
    return np.where(counts, ordered[(counts - 1) // 2, columns] / 2 + ordered[counts // 2, columns] / 2, 0)


@kernel
def _grow(
    columns: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    drawn: np.ndarray,
    tried: int,
    state: int,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    shares: np.ndarray,
) -> int:
    """Fill in the nodes of all trees, breadth first, and return their number."""
    features, count = columns.shape
    classes = shares.shape[1]
    rows = np.empty((features + 1, count + 1), np.uint32)  # a node's rows in each feature's order, and a spare line
    spans = np.empty((2 * count + 2, 2), np.uint32)
    goes_left = np.empty(count, np.uint8)
    totals, below = np.empty(classes, np.float64), np.empty(classes, np.float64)
    shuffled = np.empty(features, np.uint32)
    for place in range(features):
        shuffled[place] = place
    used = 0
    for tree in range(len(roots)):
        weights = drawn[tree]
        kept = 0
        for column in range(features):
            kept = 0
            for row in order[column]:
                rows[column, kept] = row
                kept += weights[row] > 0
        root = node = used
        roots[tree], spans[0, 0], spans[0, 1] = root, 0, kept
        used += 1
        while node < used:
            start, end = spans[node - root, 0], spans[node - root, 1]
            for label in range(classes):
                totals[label] = 0.0
            for row in rows[0, start:end]:
                totals[labels[row]] += weights[row]
            weight = squares = 0.0
            for total in totals:
                weight += total
                squares += total * total

            best, best_column, best_cut, seen = -1.0, 0, 0, 0
            # Look beyond `tried` features only while none of them can split.
            while squares < weight * weight and seen < features and (seen < tried or best < 0):
                state = state * 6364136223846793005 + 1442695040888963407
                pick = seen + ((state >> 33) & 0x7FFFFFFF) % (features - seen)
                shuffled[seen], shuffled[pick] = shuffled[pick], shuffled[seen]
                column = int(shuffled[seen])
                seen += 1
                merit, cut = _best_cut(columns[column], rows[column, start:end], labels, weights, totals, below)
                if merit > best:
                    best, best_column, best_cut = merit, column, cut

            if best < 0:
                left[node], threshold[node] = node, np.inf
                for label in range(classes):
                    shares[node, label] = totals[label] / weight
            else:
                members = rows[best_column, start:end]
                low, high = columns[best_column, members[best_cut - 1]], columns[best_column, members[best_cut]]
                middle = np.float32(low / 2 + high / 2)
                feature[node], threshold[node], left[node] = best_column, middle if middle < high else low, used
                for place in range(len(members)):
                    goes_left[members[place]] = place < best_cut
                for column in range(features):
                    if column != best_column:
                        _divide(rows[column, start:end], goes_left, rows[features])
                spans[used - root, 0], spans[used - root, 1] = start, start + best_cut
                spans[used - root + 1, 0], spans[used - root + 1, 1] = start + best_cut, end
                used += 2
            node += 1
    return used


@kernel(_nrt=False)
def _best_cut(
    values: np.ndarray, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, totals: np.ndarray, below: np.ndarray
) -> tuple[float, int]:
    """The greatest Σ (class weight² / side weight) over both sides, or -1, and the number of rows on the left."""
    weight = left_weight = left_squares = right_squares = 0.0
    for label in range(len(totals)):
        below[label] = 0.0
        weight += totals[label]
        right_squares += totals[label] * totals[label]
    best, cut = -1.0, 0
    for place in range(len(rows) - 1):
        row = rows[place]
        label, step = labels[row], weights[row]
        before = below[label]
        left_squares += step * (2 * before + step)
        right_squares -= step * (2 * (totals[label] - before) - step)
        below[label] = before + step
        left_weight += step
        right_weight = weight - left_weight
        merit = (left_squares * right_weight + right_squares * left_weight) / (left_weight * right_weight)
        better = (merit > best) & (values[row] < values[rows[place + 1]])
        cut = place + 1 if better else cut
        best = merit if better else best
    return best, cut


@kernel(_nrt=False)
def _divide(rows: np.ndarray, goes_left: np.ndarray, spare: np.ndarray) -> None:
    """Move the rows that go left to the front, keeping the order on both sides."""
    lefts = rights = np.uint64(0)
    for row in rows:
        side = np.uint64(goes_left[row])
        rows[lefts] = spare[rights] = row
        lefts += side
        rights += np.uint64(1) - side
    for place in range(rights):
        rows[lefts + np.uint64(place)] = spare[place]


@kernel
def _descend(
    X: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    shares: np.ndarray,
    total: np.ndarray,
) -> None:
    """All rows take one step at a time, so that the processor overlaps their loads and has no branch to guess."""
    block = 2048
    nodes, moving = np.empty(block, np.uint32), np.empty(block, np.uint32)
    for first in range(0, len(X), block):
        values, sums = X[first : first + block], total[first : first + block]
        for root in roots:
            for row in range(len(values)):
                nodes[row], moving[row] = root, row
            count = np.uint64(len(values))
            while count:
                still = np.uint64(0)
                for place in range(count):
                    mover = moving[place]
                    node = nodes[mover]
                    after = np.uint32(left[node] + np.uint32(values[mover, feature[node]] > threshold[node]))
                    nodes[mover], moving[still] = after, mover
                    still += np.uint64(after != node)
                count = still
            for label in range(shares.shape[1]):
                for row in range(len(values)):
                    sums[row, label] += shares[nodes[row], label]

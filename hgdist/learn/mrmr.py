"""Minimum-redundancy maximum-relevance feature selection (Peng, Long and Ding, 2005)."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from hgdist.jit import kernel


class MRMR(TransformerMixin, BaseEstimator):
    """Greedily keeps the feature whose information on the label most exceeds its mean information on those kept.

    `ranking_` lists them in order, which is also the order of `transform`'s columns. Missing values count as the
    median. A constant feature is never kept, unless all are.
    """

    def __init__(self, count: int = 5, bins: int = 4) -> None:
        self.count = count
        self.bins = bins

    def fit(self, X: Any, y: Any, sample_weight: np.ndarray | None = None) -> Self:
        codes = quantile_codes(np.asarray(X, np.float32), self.bins)
        weights = np.ones(codes.shape[1]) if sample_weight is None else np.array(sample_weight, np.float64)
        labels = np.unique(y, return_inverse=True)[1].astype(np.uint8)
        self.n_features_in_ = len(codes)
        self.relevance_ = mutual_information(codes, labels, weights)

        available = codes.min(axis=1) < codes.max(axis=1)
        redundancy = np.zeros(len(codes))
        ranking: list[int] = []
        for step in range(min(self.count, int(available.sum()))):
            if step:
                redundancy += mutual_information(codes, codes[ranking[-1]], weights)
            merit = (self.relevance_ - redundancy / max(step, 1)).round(12)
            ranking.append(int(np.argmax(np.where(available, merit, -np.inf))))
            available[ranking[-1]] = False
        self.ranking_ = np.array(ranking or [0])
        return self

    def transform(self, X: Any) -> np.ndarray:
        return np.asarray(X)[:, self.ranking_]


def quantile_codes(X: np.ndarray, bins: int) -> np.ndarray:
    """Each value's bin, as features × rows."""
    columns = np.ascontiguousarray(X.T)
    ordered = np.sort(columns, axis=1)
    missing = np.isnan(columns)
    last = np.maximum(len(X) - missing.sum(axis=1) - 1, 0)[:, None]
    if missing.any():
        columns = np.where(missing, np.take_along_axis(ordered, last // 2, axis=1), columns)
    edges = np.take_along_axis(ordered, last * np.arange(1, bins) // bins, axis=1)
    # Where most values equal the greatest, they must still be told from the rest.
    edges = np.minimum(edges, np.nextafter(np.take_along_axis(ordered, last, axis=1), np.float32(-np.inf)))
    codes = np.zeros(columns.shape, np.uint8)
    for edge in edges.T:
        codes += columns > edge[:, None]
    return codes


def mutual_information(codes: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """In nats, between each row of `codes` and `other`."""
    joint = np.zeros((len(codes), int(codes.max()) + 1, int(other.max()) + 1))
    _tabulate(codes, other, weights / weights.sum(), joint)
    independent = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
    ratio = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
    return (joint * np.log(ratio)).sum(axis=(1, 2))


@kernel
def _tabulate(codes: np.ndarray, other: np.ndarray, weights: np.ndarray, joint: np.ndarray) -> None:
    # A few features at a time, so that consecutive additions go to different cells.
    for first in range(0, codes.shape[0], 8):
        last = min(first + 8, codes.shape[0])
        for row in range(codes.shape[1]):
            level, weight = other[row], weights[row]
            for feature in range(first, last):
                joint[np.uint64(feature), codes[np.uint64(feature), row], level] += weight

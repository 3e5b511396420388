"""Classifiers that are trained on rows (FOVs, tiles) and judged on slides.

Their X is a matrix whose first `KEYS` columns say where each row belongs; the features follow. A bag is the rows of
one slide and part, where a part is a FOV size, a resolution or a piece of tissue.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import has_fit_parameter

SLIDE, CASE, PATIENT, PART, RANK = range(5)
KEYS = 5


def with_keys(features: Any, *, slide: Any, part: Any = 0, patient: Any = None) -> np.ndarray:
    """The X of a slide classifier, from a row's features, slide id, part and patient id (by default its slide)."""
    slides = np.unique(slide, return_inverse=True)[1]
    patients = slides if patient is None else np.unique(patient, return_inverse=True)[1]
    keys = np.broadcast_arrays(slides, patients, patients, part, 0)
    return np.column_stack([*keys, features]).astype(np.float32)


def take(X: np.ndarray, rows: np.ndarray, columns: Any) -> np.ndarray:
    """Some rows of some features."""
    return X[np.ix_(rows, KEYS + np.asarray(columns, int))]


def mean_by(groups: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct groups, and the mean of each one's rows."""
    names, index = np.unique(groups, return_inverse=True)
    weights = np.ones(len(index)) if weights is None else weights
    sums = np.column_stack([np.bincount(index, weights * column) for column in values.T])
    return names, sums / np.bincount(index, weights)[:, None]


def mean_of_known_by(groups: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`mean_by`, skipping NaN. Unlike pandas, it gives a group the same bits whatever other groups there are."""
    names, totals = mean_by(groups, np.nan_to_num(values))
    with np.errstate(invalid="ignore"):
        return names, totals / mean_by(groups, ~np.isnan(values))[1]


def equal_weights(slides: np.ndarray, y: np.ndarray, *, by_class: bool = True) -> np.ndarray:
    """Row weights of mean 1 under which every slide of a class counts alike, and so does every class."""
    _, index, counts = np.unique(slides, return_inverse=True, return_counts=True)
    weights = 1 / counts[index]
    if by_class:
        classes = np.unique(y, return_inverse=True)[1]
        weights /= np.bincount(classes, weights)[classes]
    return weights / weights.mean()


@dataclass(frozen=True)
class Bags:
    slide: np.ndarray
    part: np.ndarray
    rows: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, probabilities: np.ndarray) -> Self:
        """The mean over each bag's rows. Rows without a score count for nothing."""
        scored = ~np.isnan(probabilities[:, 0])
        parts, part = np.unique(X[scored, PART], return_inverse=True)
        bag = X[scored, SLIDE].astype(np.int64) * len(parts) + part
        bags, means = mean_by(bag, probabilities[scored])
        return cls(bags // max(len(parts), 1), parts[bags % max(len(parts), 1)], np.bincount(bag)[bags], means)


class Classifier(ClassifierMixin, BaseEstimator):
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class SlideClassifier(Classifier):
    """`predict_proba` scores each row by itself; `predict_slides` gives the consensus."""

    def conclude(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """The slides, and each one's probabilities: the mean over its rows."""
        return mean_by(bags.slide, bags.probabilities, bags.rows)

    def rank(self, bags: Bags) -> np.ndarray:
        """Scores that order the slides as `conclude` does, and can be pooled with those of other folds' models."""
        return self.conclude(bags)[1]

    def predict_slides(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.conclude(Bags.of(X, self.predict_proba(X)))

    def chosen(self) -> dict[float, np.ndarray]:
        """The features in use, for each part that has its own."""
        raise NotImplementedError


class RowClassifier(SlideClassifier):
    """A linear classifier of the rows of all parts, on the features numbered `columns` (by default all)."""

    def __init__(self, estimator: Any, columns: tuple[int, ...] | None = None) -> None:
        self.estimator = estimator
        self.columns = columns

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.columns_ = np.arange(X.shape[1] - KEYS) if self.columns is None else np.array(self.columns)
        # A slide weighs 1 on average, so that a penalty means the same however many rows slides have.
        weights = equal_weights(X[:, SLIDE], y) * len(np.unique(X[:, SLIDE])) / len(X)
        extras = {"sample_weight": weights, "groups": X[:, PATIENT]}
        wanted = {name: value for name, value in extras.items() if has_fit_parameter(self.estimator, name)}
        self.estimator_ = clone(self.estimator).fit(self.features(X), y, **wanted)
        self.classes_ = self.estimator_.classes_
        return self

    def features(self, X: np.ndarray) -> np.ndarray:
        return X[:, KEYS + self.columns_]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.predict_proba(self.features(X))

    def chosen(self) -> dict[float, np.ndarray]:
        return {0.0: self.columns_[self.estimator_.coef_.any(axis=0)]}

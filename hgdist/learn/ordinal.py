"""One ordered, calibrated prediction from a classifier of several classes."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone

from hgdist.learn.bags import PATIENT, SLIDE, Bags, SlideClassifier
from hgdist.learn.folds import inner_splits
from hgdist.learn.linear import minimise


class OrdinalClassifier(SlideClassifier):
    """Turns a slide's expected class number into probabilities by proportional odds. Classes sort in their order.

    The odds are fitted to scores from `folds` inner folds of patients, so that they suit slides that the classifier
    has not seen, and they restore how common each class is. Rows keep the classifier's own scores.
    """

    def __init__(self, estimator: Any, folds: int = 3, seed: int = 0) -> None:
        self.estimator = estimator
        self.folds = folds
        self.seed = seed

    def fit(self, X: np.ndarray, y: Any) -> Self:
        self.estimator_ = clone(self.estimator).fit(X, y)
        self.classes_, y = np.unique(y, return_inverse=True)
        slides, first, slide_of = np.unique(X[:, SLIDE], return_index=True, return_inverse=True)
        scores = np.zeros(len(slides))
        for train, test in inner_splits(y[first], X[first, PATIENT], self.folds, self.seed):
            inner = clone(self.estimator).fit(X[train[slide_of]], y[train[slide_of]])
            scored, probabilities = inner.predict_slides(X[test[slide_of]])
            scores[np.searchsorted(slides, scored)] = _expected(probabilities)
        _, patient, counts = np.unique(X[first, PATIENT], return_inverse=True, return_counts=True)
        self.slope_, self.cuts_ = _fit_odds(scores, y[first], 1 / counts[patient])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    def conclude(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        slides, probabilities = self.estimator_.conclude(bags)
        above = expit(self.slope_ * _expected(probabilities)[:, None] + self.cuts_)
        return slides, -np.diff(above, axis=1, prepend=1, append=0)

    def rank(self, bags: Bags) -> np.ndarray:
        """Without the training mix of classes, which is short of whatever class the test fold is rich in."""
        expected = _expected(self.estimator_.conclude(bags)[1]) * (self.slope_ > 0)
        return softmax(np.outer(expected, np.arange(len(self.classes_))), axis=1)

    def chosen(self) -> dict[float, np.ndarray]:
        return self.estimator_.chosen()


def _expected(probabilities: np.ndarray) -> np.ndarray:
    """The expected class number, from the middle."""
    numbers = np.arange(probabilities.shape[1])
    return (probabilities * (numbers - numbers.mean())).sum(axis=1)


def _fit_odds(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """One logistic regression for every "above class k", with a shared slope that may not be negative."""
    cuts = y.max()
    above = (y > np.arange(cuts)[:, None]).ravel().astype(np.float64)
    # A weak prior on the slope keeps it finite where a small cohort separates.
    penalty = np.append(0.1 * max(scores.var(), 1e-4), np.full(cuts, 1e-8))
    for slope_column in (scores, np.zeros_like(scores)):
        design = np.column_stack([np.tile(slope_column, cuts), np.repeat(np.eye(cuts), len(y), axis=0)])
        solution = minimise(design, above, np.tile(weights, cuts), penalty, "logistic")
        if solution[0] >= 0:
            break
    return float(solution[0]), solution[1:]

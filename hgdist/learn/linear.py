"""Linear classifiers on standardised features: one-against-all logistic regression and SVM."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, softmax

from hgdist.learn.bags import Classifier
from hgdist.learn.forest import medians


class LinearClassifier(Classifier):
    """`coef_` is per standard deviation, with a row for each class, or one in all for the second of two classes.

    Missing values take the training median.
    """

    coef_: np.ndarray
    intercept_: np.ndarray

    def _learn_scale(self, X: Any) -> np.ndarray:
        X = np.asarray(X, np.float64)
        self.n_features_in_ = X.shape[1]
        self.fill_ = medians(X)
        filled = np.where(np.isfinite(X), X, self.fill_)
        self.centre_ = filled.mean(axis=0)
        self.scale_ = np.where(np.ptp(filled, axis=0) > 0, filled.std(axis=0), np.inf)  # a constant becomes 0
        return (filled - self.centre_) / self.scale_

    def _standardise(self, X: Any) -> np.ndarray:
        X = np.ascontiguousarray(X, np.float64)
        return (np.where(np.isfinite(X), X, self.fill_) - self.centre_) / self.scale_

    def _targets(self, y: Any) -> np.ndarray:
        """For each row of `coef_`, whether each sample is of its class."""
        self.classes_, labels = np.unique(y, return_inverse=True)
        wanted = np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])
        return (labels == wanted[:, None]).astype(np.float64)

    def predict_proba(self, X: Any) -> np.ndarray:
        # Unlike a matrix product, einsum gives a row the same bits whatever rows come with it.
        return to_probabilities(np.einsum("nf,cf->nc", self._standardise(X), self.coef_) + self.intercept_)


def to_probabilities(margins: np.ndarray) -> np.ndarray:
    """Each class's logistic score, scaled to sum to 1 along the last axis."""
    if margins.shape[-1] == 1:
        margins = np.concatenate([-margins, margins], axis=-1)
    return softmax(log_expit(margins), axis=-1)


class OneAgainstAll(LinearClassifier):
    """Minimises ½‖w‖² + cost × Σ loss for each class. `loss` is `logistic`, or `svm` for the squared hinge.

    The SVM's scores rank the classes but are no probabilities.
    """

    def __init__(self, loss: str = "logistic", cost: float = 1.0) -> None:
        self.loss = loss
        self.cost = cost

    def fit(self, X: Any, y: Any, sample_weight: np.ndarray | None = None) -> Self:
        design = np.column_stack([self._learn_scale(X), np.ones(len(X))])
        weights = self.cost * (np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight))
        penalty = np.append(np.ones(design.shape[1] - 1), 1e-8)
        solved = np.array([minimise(design, target, weights, penalty, self.loss) for target in self._targets(y)])
        self.coef_, self.intercept_ = solved[:, :-1], solved[:, -1]
        return self


def _logistic(margin: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    wrong = expit(-margin)
    return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0), -wrong, wrong * (1 - wrong)


def _squared_hinge(margin: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    short = np.maximum(1 - margin, 0)
    return short**2, -2 * short, 2.0 * (short > 0)


LOSSES = {"logistic": _logistic, "svm": _squared_hinge}  # each gives the loss, its slope and its curvature


def minimise(design: np.ndarray, target: np.ndarray, weights: np.ndarray, penalty: np.ndarray, loss: str) -> np.ndarray:
    """The w that minimises ½ Σ penalty w² + Σ weights × loss, by Newton's method with halved steps."""
    signed = design * (2 * target - 1)[:, None]
    solution, step, best = np.zeros(len(penalty)), np.zeros(len(penalty)), np.inf
    ridge = np.diag(penalty)
    for _ in range(200):
        trial = solution - step
        losses, slope, curvature = LOSSES[loss](signed @ trial)
        objective = weights @ losses + penalty @ trial**2 / 2
        if objective > best:
            step /= 2
            continue
        solution, best = trial, objective
        gradient = (weights * slope) @ signed + penalty * solution
        rooted = signed * np.sqrt(weights * curvature)[:, None]
        step = np.linalg.solve(rooted.T @ rooted + ridge, gradient)
        if gradient @ step < 1e-8 * objective:
            break
    return solution

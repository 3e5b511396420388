"""L1 logistic regression along a path of λ, by glmnet's method (Friedman, Hastie and Tibshirani, 2010)."""

from typing import Any, Self

import numpy as np

from hgdist.jit import kernel
from hgdist.learn.folds import inner_splits
from hgdist.learn.linear import LinearClassifier, to_probabilities
from hgdist.learn.ranks import auc

TOLERANCE = 1e-8
MAX_ACTIVE = 2000


class Lasso(LinearClassifier):
    """Fits the whole path and predicts at `step` of it, or else stops at the best AUC in `folds` inner folds.

    The path falls from the smallest λ that keeps no feature to `min_ratio` of that. The intercept is unpenalised, and
    is then shifted to equally common classes: a probability of 0.5 is the unshifted model's at the training prevalence.
    More than two classes are fitted one against all.
    """

    def __init__(
        self, steps: int = 50, min_ratio: float = 0.01, step: int | None = None, folds: int = 5, seed: int = 0
    ) -> None:
        self.steps = steps
        self.min_ratio = min_ratio
        self.step = step
        self.folds = folds
        self.seed = seed

    def fit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        X, y = np.asarray(X, np.float64), np.asarray(y)
        columns, targets = np.ascontiguousarray(self._learn_scale(X).T), self._targets(y)
        prevalence = targets.mean(axis=1)
        largest = max(np.abs((targets - prevalence[:, None]) @ columns.T).max() / len(y), 1e-9) * (1 + 1e-9)
        self.lambdas_ = largest * np.geomspace(1, self.min_ratio, self.steps)
        self.step_ = self._choose_step(X, y, groups) if self.step is None else self.step

        lambdas = self.lambdas_[: self.step_ + 1] if self.step is None else self.lambdas_  # the last cost the most
        paths = np.zeros((len(targets), len(lambdas), len(columns) + 1))
        for target, share, path in zip(targets, prevalence, paths, strict=True):
            odds = np.log(share / (1 - share))
            _follow_path(columns, target, lambdas, odds, path)
            path[:, -1] -= odds + np.log(len(self.classes_) - 1)
        self.path_ = paths.transpose(1, 0, 2)  # steps × classes × (features, intercept)
        self.coef_, self.intercept_ = self.path_[self.step_, :, :-1], self.path_[self.step_, :, -1]
        return self

    def auc_along_path(self, X: Any, y: Any) -> np.ndarray:
        margins = self._standardise(X) @ self.path_[..., :-1].transpose(0, 2, 1) + self.path_[:, None, :, -1]
        return auc(np.searchsorted(self.classes_, y), to_probabilities(margins))

    def _choose_step(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> int:
        splits = inner_splits(y, np.arange(len(y)) if groups is None else groups, self.folds, self.seed)
        fixed = Lasso(self.steps, self.min_ratio, step=0)
        curves = [fixed.fit(X[train], y[train]).auc_along_path(X[test], y[test]) for train, test in splits]
        return best_step(np.mean(curves, axis=0)) if curves else self.steps // 2


def best_step(curve: np.ndarray) -> int:
    """The middle one of the best, since small or easy cohorts tie over long stretches."""
    best = np.flatnonzero(curve >= curve.max() - 1e-12)
    return int(best[len(best) // 2])


@kernel(fastmath={"reassoc", "contract"})
def _follow_path(columns: np.ndarray, y: np.ndarray, lambdas: np.ndarray, intercept: float, path: np.ndarray) -> None:
    """At each λ, solve quadratic approximations of the loss over the features that have or want a weight."""
    features, count = columns.shape
    beta, centre, slopes = (
        np.zeros(features, np.float64),
        np.empty(features, np.float64),
        np.empty(features, np.float64),
    )
    weights, residual = np.empty(count, np.float64), np.empty(count, np.float64)
    active, start, moved = np.empty(features, np.uint32), np.empty(features, np.float64), np.empty(features, np.float64)
    room = min(features, 2 * count, MAX_ACTIVE)
    scaled, gram = np.empty((room, count), np.float64), np.empty((room, room), np.float64)
    for step in range(len(lambdas)):
        for _ in range(50):
            for row in range(count):
                residual[row] = intercept
            size = 0
            for column in range(features):
                if beta[column] != 0:
                    active[size], size = column, size + 1
                    for row in range(count):
                        residual[row] += beta[column] * columns[column, row]
            total = offset = 0.0
            for row in range(count):
                probability = 1 / (1 + np.exp(-residual[row]))
                weights[row] = max(probability * (1 - probability), 1e-5) / count
                residual[row] = (y[row] - probability) / count
                total, offset = total + weights[row], offset + residual[row]
            intercept += offset / total
            for row in range(count):
                residual[row] -= offset / total * weights[row]
            for column in range(features):
                if beta[column] == 0 and size < room and abs(_dot(columns[column], residual)) > lambdas[step]:
                    active[size], size = column, size + 1

            # Centring on the weighted mean keeps the intercept at its optimum as the weights move.
            for place in range(size):
                values = columns[active[place]]
                centre[place], slopes[place] = _dot(values, weights) / total, _dot(values, residual)
                start[place] = moved[place] = beta[active[place]]
                for row in range(count):
                    scaled[place, row] = (values[row] - centre[place]) * weights[row]
                for other in range(place + 1):
                    gram[place, other] = gram[other, place] = _dot(scaled[other], values)
            _descend(gram, slopes, moved[:size], lambdas[step])
            change = 0.0
            for place in range(size):
                move = moved[place] - start[place]
                beta[active[place]], intercept = moved[place], intercept - move * centre[place]
                change = max(change, gram[place, place] * move * move)
            if change < 100 * TOLERANCE:
                break
        for column in range(features):
            path[step, column] = beta[column]
        path[step, features] = intercept


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def _descend(gram: np.ndarray, slopes: np.ndarray, beta: np.ndarray, penalty: float) -> None:
    """Coordinate descent."""
    for _ in range(1000):
        change = 0.0
        for place in range(len(beta)):
            line, curvature = gram[place], gram[place, place]
            pull = slopes[place] + curvature * beta[place]
            shrunk = (max(pull - penalty, 0.0) + min(pull + penalty, 0.0)) / curvature
            move = shrunk - beta[place]
            if move != 0:
                beta[place], change = shrunk, max(change, curvature * move * move)
                for other in range(len(beta)):
                    slopes[other] -= move * line[other]
        if change < TOLERANCE:
            break


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for place in range(len(first)):
        total += first[place] * second[place]
    return total

"""Searches run by dask-ml, with folds that keep patients together and scores that count each case once."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
from dask_ml.model_selection import GridSearchCV

from hgdist.learn.agreement import confusion, kappa
from hgdist.learn.bags import CASE, RANK, SLIDE, mean_by
from hgdist.learn.crossval import Pooling
from hgdist.learn.design import Task
from hgdist.learn.packing import Packed
from hgdist.learn.ranks import auc

Measure = Callable[[Any, np.ndarray, np.ndarray], np.ndarray]
"""From a fitted estimator and its test X and y to several scores."""
SMALL_SEARCH_TASKS = 8


@dataclass(frozen=True, eq=False)
class PatientSplits:
    """A task's folds, over the rows that are trained on."""

    task: Task
    trained: int

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return int((self.task.folds.max(axis=1) + 1).sum())

    def split(self, X: np.ndarray, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rows = np.flatnonzero(X[:, RANK] < self.trained)
        for folds in self.task.folds[:, X[rows, CASE].astype(int)]:
            for fold in range(folds.max() + 1):
                yield rows[(folds >= 0) & (folds != fold)], rows[folds == fold]


class RowSplits(PatientSplits):
    """As many folds, but of rows at random, so that a slide is on both sides."""

    def split(self, X: np.ndarray, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rows = np.flatnonzero((X[:, RANK] < self.trained) & self.task.trained[X[:, CASE].astype(int)])
        for folds in self.task.folds[:, self.task.trained]:
            # The patients' folds carry the seed and the repeat.
            order = np.random.default_rng(folds).permutation(rows)
            order = order[np.argsort(y[order], kind="stable")]
            fold_of = np.arange(len(order)) % (folds.max() + 1)
            for fold in range(folds.max() + 1):
                yield np.sort(order[fold_of != fold]), np.sort(order[fold_of == fold])


def by_case(pool: Pooling = mean_by) -> Measure:
    """Accuracy, AUC and weighted kappa of the test cases."""
    return partial(_measure_cases, pool)


def _measure_cases(pool: Pooling, estimator: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    slides, probabilities = estimator.predict_slides(X)
    cases, probabilities = pool(X[np.searchsorted(X[:, SLIDE], slides), CASE], probabilities)
    names, first = np.unique(X[:, CASE], return_index=True)
    return _agreement(y[first[np.searchsorted(names, cases)]], probabilities)


def by_row(estimator: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Accuracy, AUC and weighted kappa of the test rows."""
    return _agreement(y, estimator.predict_proba(X))


def _agreement(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    if not len(y):
        return np.full(3, np.nan)
    table = confusion(y, probabilities[None])
    return np.array([np.trace(table[0]) / len(y), auc(y, probabilities[None])[0], kappa(table, ordered=True)[0]])


def search(estimator: Any, grid: dict[str, list], data: Packed, splits: PatientSplits, measure: Measure) -> np.ndarray:
    """Scores × candidates × repeats × folds, with NaN where a fold lacks a class or a repeat lacks a fold."""
    get = dask.base.get_scheduler(collections=[data.matrix])
    measured: list[np.ndarray] = []

    # Given the client itself, dask-ml would retry a failing task for ever.
    def run(graph: dict, keys: list, **_: Any) -> list[tuple[float, int, float]]:
        """dask-ml keeps one number a fit and a measure gives many, so it gets their place in `measured`."""
        done = _get_in_batches(get, graph, keys) if data.small else get(graph, keys)
        measured.extend(scores for _, scores, _ in done)
        return [(fit_time, place, score_time) for place, (fit_time, _, score_time) in enumerate(done)]

    finder = GridSearchCV(
        estimator, grid, scoring=measure, cv=splits, iid=False, refit=False, cache_cv=False, scheduler=run
    )
    finder.fit(data.matrix, dask.delayed(partial(_labels, splits.task.y))(data.matrix))
    places = np.array([finder.cv_results_[f"split{split}_test_score"] for split in range(finder.n_splits_)], int)
    found = np.array(measured)[places].transpose(0, 2, 1)
    exists = np.arange(splits.task.fold_count) <= splits.task.folds.max(axis=1, keepdims=True)
    table = np.full((*exists.shape, *found.shape[1:]), np.nan)
    table[exists] = found
    return table.transpose(2, 3, 0, 1)


def mean_of_known(values: np.ndarray, axis: int = -1) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / np.isfinite(values).sum(axis=axis)


def _get_in_batches(get: Callable[..., Any], graph: dict, keys: list) -> list:
    """Each of `keys` is a fit that costs less than scheduling it, so they share a few tasks."""
    name, count, fits = f"fits-{uuid.uuid4().hex}", min(SMALL_SEARCH_TASKS, len(keys)), set(keys)
    batches = {(name, number): [graph[key] for key in keys[number::count]] for number in range(count)}
    done = get({key: task for key, task in graph.items() if key not in fits} | batches, list(batches))
    return [done[place % count][place // count] for place in range(len(keys))]


def _labels(y: np.ndarray, X: np.ndarray) -> np.ndarray:
    return y[X[:, CASE].astype(int)]

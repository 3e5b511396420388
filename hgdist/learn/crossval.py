"""Repeated cross-validation on Dask, a task a fold, keeping the out-of-fold predictions."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from sklearn.base import clone

from hgdist.learn.bags import CASE, RANK, Bags, SlideClassifier, mean_by
from hgdist.learn.design import Task
from hgdist.learn.packing import Packed
from hgdist.learn.ranks import auc

Pooling = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From each slide's case and probabilities to the cases and theirs."""
EXTERNAL = -1  # stands for the repeat of the fit on all training patients


@dataclass(frozen=True)
class Trial:
    task: Task
    features: str
    estimator: Any
    data: Packed
    final: Any = None
    """Fitted to all training patients and tested on the external ones, if given."""
    keep_models: bool = False
    """Bring back the final model and those of the first repeat."""


class Fold(NamedTuple):
    repeat: int
    bags: Bags
    slides: np.ndarray
    probabilities: np.ndarray
    ranking: np.ndarray
    chosen: dict[float, np.ndarray]
    model: SlideClassifier | None


@dataclass(frozen=True)
class Outcome:
    """Predictions for the cases of a task that a protocol tests."""

    task: Task
    features: str
    protocol: str
    probabilities: np.ndarray
    """Repeats × tested cases × classes."""
    folds: list[Fold] = field(default_factory=list)
    ranking: np.ndarray | None = None
    """Like `probabilities`, from `SlideClassifier.rank`."""

    @property
    def scores(self) -> np.ndarray:
        """What the AUC ranks cases by."""
        return self.probabilities if self.ranking is None else self.ranking

    @property
    def tested(self) -> np.ndarray:
        return self.task.external if self.protocol == "external" else self.task.trained

    @property
    def y(self) -> np.ndarray:
        return self.task.y[self.tested]


class Result(NamedTuple):
    patient: Outcome
    external: Outcome | None
    final: Fold | None

    @property
    def outcomes(self) -> list[Outcome]:
        return [self.patient, self.external] if self.external else [self.patient]


def cross_validate(trials: Sequence[Trial], case_of: np.ndarray, pool: Pooling = mean_by) -> list[Result]:
    """`case_of` is each slide's case number."""
    token = uuid.uuid4().hex
    jobs: list[tuple[int, Any]] = []
    for number, trial in enumerate(trials):
        for batch in _batches(trial):
            work = partial(_fit_folds, trial.data.trained, trial.task.y, batch)
            # One group of keys, so that the scheduler spreads them over all workers.
            key = (f"fold-{token}", len(jobs))
            jobs.append((number, dask.delayed(work, name=f"{token}-{len(jobs)}")(trial.data.matrix, dask_key_name=key)))
    folds: list[list[Fold]] = [[] for _ in trials]
    for (number, _), done in zip(jobs, dask.compute(*(job for _, job in jobs), optimize_graph=False), strict=True):
        folds[number] += done
    return [_assemble(trial, done, case_of, pool) for trial, done in zip(trials, folds, strict=True)]


class _Fit(NamedTuple):
    repeat: int
    estimator: Any
    train: np.ndarray
    test: np.ndarray
    keep: bool


def _batches(trial: Trial) -> list[list[_Fit]]:
    """The fits of each task: one, or a whole repeat's where they are small."""
    task = trial.task
    batches = [
        [
            _Fit(
                repeat, trial.estimator, task.trained & (folds != fold), folds == fold, trial.keep_models and not repeat
            )
            for fold in range(folds.max() + 1)
        ]
        for repeat, folds in enumerate(task.folds)
    ]
    if not trial.data.small:
        batches = [[fit] for batch in batches for fit in batch]
    if trial.final is not None:
        batches.append([_Fit(EXTERNAL, trial.final, task.trained, task.external, trial.keep_models)])
    return batches


def _fit_folds(trained: int, y: np.ndarray, fits: list[_Fit], X: np.ndarray) -> list[Fold]:
    cases, sampled, done = X[:, CASE].astype(int), X[:, RANK] < trained, []
    for fit in fits:
        train, test = fit.train[cases] & sampled, X[fit.test[cases]]
        model = clone(fit.estimator).fit(X[train], y[cases[train]])
        # A class can lack rows, as where no slide of it has FOVs at the finer resolutions.
        whole = len(model.classes_) == y.max() + 1
        bags = Bags.of(test, model.predict_proba(test) if whole else np.full((len(test), y.max() + 1), np.nan))
        slides, probabilities = model.conclude(bags)
        kept = model if fit.keep else None
        done.append(Fold(fit.repeat, bags, slides, probabilities, model.rank(bags), model.chosen(), kept))
    return done


def _assemble(trial: Trial, folds: list[Fold], case_of: np.ndarray, pool: Pooling) -> Result:
    task = trial.task
    # A case that no model could score gets no opinion. The last layer is the external one.
    table = np.full((len(task.folds) + 1, len(task.y), len(task.classes)), 1 / len(task.classes))
    ranking = table.copy()
    for fold in folds:
        for target, values in ((table, fold.probabilities), (ranking, fold.ranking)):
            cases, pooled = pool(case_of[fold.slides], values)
            target[fold.repeat, cases] = pooled
    final = folds.pop() if trial.final is not None else None
    patient = Outcome(task, trial.features, "patient", table[:-1, task.trained], folds, ranking[:-1, task.trained])
    if final is None or not task.external.any():
        return Result(patient, None, final)
    return Result(patient, Outcome(task, trial.features, "external", table[-1:, task.external], [final]), final)


def outcomes_by_part(outcome: Outcome, case_of: np.ndarray) -> dict[float, Outcome]:
    """What each part, such as a FOV size, predicts alone, for the cases that have a score at it in every repeat."""
    task, found = outcome.task, {}
    for part in sorted({part for fold in outcome.folds for part in fold.chosen}, reverse=True):
        table = np.full((*task.folds.shape, len(task.classes)), np.nan)
        for fold in outcome.folds:
            here = fold.bags.part == part
            cases, probabilities = mean_by(case_of[fold.bags.slide[here]], fold.bags.probabilities[here])
            table[fold.repeat, cases] = probabilities
        scored = ~np.isnan(table).any(axis=(0, 2))
        if len(np.unique(task.y[scored])) == len(task.classes):
            found[part] = Outcome(task.among(scored), outcome.features, outcome.protocol, table[:, scored])
    return found


def site_baseline(task: Task, sites: np.ndarray) -> Outcome:
    """Knows only how much of each class's training cases came from the case's site; or nothing, where that is better.

    Where sites hold the classes evenly, testing a case leaves its site short of its class, so the counts point the
    wrong way. A baseline below chance would be too easy to beat.
    """
    site_of, y = np.unique(sites, return_inverse=True)[1][task.trained], task.y[task.trained]
    table = np.empty((len(task.folds), len(y), len(task.classes)))
    for scores, folds in zip(table, task.folds[:, task.trained], strict=True):
        for fold in np.unique(folds):
            counts = np.zeros((site_of.max() + 1, len(task.classes)))
            np.add.at(counts, (site_of[folds != fold], y[folds != fold]), 1)
            shares = counts / counts.sum(axis=0) + 1 / counts.sum()  # an unseen site says nothing
            scores[folds == fold] = (shares / shares.sum(axis=1, keepdims=True))[site_of[folds == fold]]
    if auc(y, table).mean() < 0.5:
        table[:] = 1 / len(task.classes)
    return Outcome(task, "site", "patient", table)

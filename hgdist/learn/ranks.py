"""The area under the ROC curve. Probabilities are runs × cases × classes, and y numbers the classes from 0."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.stats import rankdata


def _pairs(y: np.ndarray, probabilities: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each pair of classes: its cases, which of them are of the second class, and their score for that class."""
    for first, second in combinations(np.unique(y), 2):
        cases = np.flatnonzero((y == first) | (y == second))
        negative, positive = probabilities[:, cases, first] + 1e-300, probabilities[:, cases, second] + 1e-300
        # Rounding keeps ties that the order of a sum would break.
        yield cases, y[cases] == second, (np.log(positive) - np.log(negative)).round(9)


def auc(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Of each run, as the mean over pairs of classes. Ties count half. NaN where there is one class only."""
    areas = [
        (rankdata(scores, axis=1)[:, positive].mean(axis=1) - (positive.sum() + 1) / 2) / (~positive).sum()
        for _, positive, scores in _pairs(y, probabilities)
    ]
    return np.mean(areas, axis=0) if areas else np.full(len(probabilities), np.nan)


def auc_influence(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each case's part in each run's AUC. The squares sum to DeLong's variance."""
    influence, pairs = np.zeros(probabilities.shape[:2]), 0
    for cases, positive, scores in _pairs(y, probabilities):
        ranks, pairs = rankdata(scores, axis=1), pairs + 1
        for side, sign in ((positive, 1), (~positive, -1)):
            beaten = (ranks[:, side] - rankdata(scores[:, side], axis=1)) / (~side).sum()
            centred = beaten - beaten.mean(axis=1, keepdims=True)
            influence[:, cases[side]] += sign * centred / np.sqrt(side.sum() * max(side.sum() - 1, 1))
    return influence / max(pairs, 1)


def auc_within(y: np.ndarray, probabilities: np.ndarray, strata: np.ndarray) -> float:
    """The AUC over those pairs of cases that share a stratum, such as a site."""
    areas, pairs = [], []
    for stratum in np.unique(strata):
        counts = np.bincount(y[strata == stratum])
        if np.count_nonzero(counts) > 1:
            areas.append(auc(y[strata == stratum], probabilities[:, strata == stratum]).mean())
            pairs.append(counts.sum() ** 2 - counts @ counts)
    return float(np.average(areas, weights=pairs)) if areas else np.nan


def roc_curves(y: np.ndarray, probabilities: np.ndarray, false_positive_rates: np.ndarray) -> np.ndarray:
    """Each run's true positive rate at these false positive rates, for two classes."""
    ((_, positive, scores),) = _pairs(y, probabilities)
    curves = []
    for run in scores:
        level = np.unique(-run, return_inverse=True)[1] + 1
        false, true = (np.bincount(level, side).cumsum() / side.sum() for side in (~positive, positive))
        curves.append(np.interp(false_positive_rates + 1e-12, false, true))
    return np.array(curves)

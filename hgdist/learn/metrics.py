"""Tables of statistics from outcomes. `cases` is the roster's."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hgdist.learn import ranks
from hgdist.learn.agreement import calls, confusion, kappa, kappa_influence, share
from hgdist.learn.crossval import Outcome
from hgdist.learn.intervals import Estimate, Interval, difference

METRICS = (
    *("task", "features", "protocol", "headline", "n", "patients"),
    *("auc", "auc_sd", "auc_low", "auc_high", "p_value", "permutation_p", "within_site_auc"),
    *("accuracy", "accuracy_sd", "accuracy_low", "accuracy_high", "balanced_accuracy", "sensitivity", "specificity"),
    *("kappa", "kappa_low", "kappa_high", "brier"),
)
Row = dict[str, Any]


def spread(values: np.ndarray) -> float:
    """The standard deviation over repeats."""
    return float(values.std(ddof=1)) if len(values) > 1 else np.nan


def name_of(outcome: Outcome) -> Row:
    return {"task": outcome.task.name, "features": outcome.features, "protocol": outcome.protocol}


def _estimate(
    outcome: Outcome, cases: pd.DataFrame, values: np.ndarray, influence: np.ndarray, size: float
) -> Estimate:
    """A patient's cases move a score together, and tell no more than one does."""
    patients = np.unique(cases["patient_number"].to_numpy()[outcome.tested], return_inverse=True)[1]
    summed = np.array([np.bincount(patients, run) for run in influence])
    folds = None if outcome.protocol == "external" else outcome.task.fold_count
    return Estimate(values, summed, size * summed.shape[1] / len(patients), folds)


def auc_estimate(outcome: Outcome, cases: pd.DataFrame) -> Estimate:
    y, scores = outcome.y, outcome.scores
    counts = np.unique(y, return_counts=True)[1]
    # Near 0.5, m and n cases tell as much as 3mn/(m+n) tosses of a coin.
    size = 1.5 * len(counts) ** 2 / (1 / counts).sum() / 2
    return _estimate(outcome, cases, ranks.auc(y, scores), ranks.auc_influence(y, scores), size)


def auc_row(outcome: Outcome, cases: pd.DataFrame) -> Row:
    estimate = auc_estimate(outcome, cases)
    value, low, high, p_value = estimate.interval()
    counts = {"n": len(outcome.y), "patients": estimate.influence.shape[1]}
    return counts | {
        "auc": value,
        "auc_sd": spread(estimate.values),
        "auc_low": low,
        "auc_high": high,
        "p_value": p_value,
    }


def metric_row(outcome: Outcome, cases: pd.DataFrame) -> Row:
    y, probabilities, ordered = outcome.y, outcome.probabilities, outcome.task.ordered
    right, tables = calls(probabilities) == y, confusion(y, probabilities)
    accuracies, recalls = right.mean(axis=1), share(tables.mean(axis=0).diagonal(), tables[0].sum(axis=1))
    accuracy = _estimate(outcome, cases, accuracies, (right - accuracies[:, None]) / len(y), len(y)).interval()
    # Kappa runs from -1 to 1, and is halved to fit.
    halved = (kappa(tables, ordered=ordered) + 1) / 2, kappa_influence(y, probabilities, ordered=ordered) / 2
    agreement = 2 * np.array(_estimate(outcome, cases, *halved, len(y)).interval()[:3]) - 1
    sites = cases["site"].to_numpy(str)[outcome.tested]
    return {
        **name_of(outcome),
        **auc_row(outcome, cases),
        **dict(zip(("accuracy", "accuracy_low", "accuracy_high"), accuracy[:3], strict=True)),
        **dict(zip(("kappa", "kappa_low", "kappa_high"), agreement, strict=True)),
        **({"specificity": recalls[0], "sensitivity": recalls[1]} if len(recalls) == 2 else {}),
        "accuracy_sd": spread(accuracies),
        "balanced_accuracy": np.nanmean(recalls),
        "within_site_auc": ranks.auc_within(y, outcome.scores, sites) if (sites != "").any() else np.nan,
        "brier": ((probabilities - np.eye(len(recalls))[y]) ** 2).sum(axis=2).mean() / 2,
    }


def comparison_row(outcome: Outcome, against: Outcome, cases: pd.DataFrame) -> Row:
    """On the repeats that both have."""
    repeats = min(len(outcome.probabilities), len(against.probabilities))
    both = [replace(each, ranking=each.scores[:repeats]) for each in (outcome, against)]
    return _comparison(outcome, against, difference(*(auc_estimate(each, cases) for each in both)))


def chance_comparison_row(outcome: Outcome, against: Outcome, cases: pd.DataFrame) -> Row:
    """Against a model whose AUC is 0.5 in any cohort, and so adds no uncertainty."""
    value, low, high, p_value = auc_estimate(outcome, cases).interval()
    return _comparison(outcome, against, Interval(value - 0.5, low - 0.5, high - 0.5, p_value))


def _comparison(outcome: Outcome, against: Outcome, gain: Interval) -> Row:
    names = {"task": outcome.task.name, "features": outcome.features, "against": against.features}
    return names | {"difference": gain.value, "low": gain.low, "high": gain.high, "p_value": gain.p_value}


def roc_table(outcome: Outcome) -> pd.DataFrame | None:
    if len(outcome.task.classes) > 2 or len(np.unique(outcome.y)) < 2:
        return None
    rates = np.linspace(0, 1, 101)
    curves = np.pad(ranks.roc_curves(outcome.y, outcome.probabilities, rates), ((0, 0), (1, 0)))
    return pd.DataFrame(
        name_of(outcome) | {"fpr": [0, *rates], "tpr": curves.mean(axis=0), "tpr_sd": curves.std(axis=0)}
    )


def confusion_table(outcome: Outcome) -> pd.DataFrame:
    classes, table = outcome.task.classes, confusion(outcome.y, outcome.probabilities).mean(axis=0)
    cells = {
        "actual": np.repeat(classes, len(classes)),
        "predicted": np.tile(classes, len(classes)),
        "n": table.ravel(),
    }
    return pd.DataFrame(name_of(outcome) | cells)


def class_table(outcome: Outcome) -> pd.DataFrame:
    table = confusion(outcome.y, outcome.probabilities).mean(axis=0)
    right, actual, called = table.diagonal(), table.sum(axis=1), table.sum(axis=0)
    scores = {
        "precision": share(right, called),
        "recall": share(right, actual),
        "f1": share(2 * right, actual + called),
    }
    return pd.DataFrame(name_of(outcome) | {"class": outcome.task.classes, **scores, "n": actual.round().astype(int)})


def calibration_table(outcome: Outcome, *, balanced: bool, bins: int = 5) -> pd.DataFrame:
    """A `balanced` model takes the classes to be equally common, so they are weighted to be so."""
    y, runs = np.tile(outcome.y, len(outcome.probabilities)), len(outcome.probabilities)
    weights = 1 / np.bincount(y)[y] if balanced else np.ones(len(y))
    classes, rows = outcome.task.classes, []
    for number in range(len(classes) == 2, len(classes)):
        predicted = outcome.probabilities[..., number].ravel()
        bin_of = np.minimum(predicted * bins, bins - 1).astype(int)
        for members in (bin_of == index for index in np.unique(bin_of)):
            means = np.average([predicted[members], y[members] == number], axis=1, weights=weights[members])
            rows.append(
                {"class": classes[number], "predicted": means[0], "observed": means[1], "n": members.sum() / runs}
            )
    return pd.DataFrame([name_of(outcome) | row for row in rows])


def stack(tables: Iterable[pd.DataFrame | None]) -> pd.DataFrame:
    present = [table for table in tables if table is not None and len(table)]
    return pd.concat(present, ignore_index=True) if present else pd.DataFrame()

"""How often the intervals cover the true AUC, over many simulated cohorts."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from hgdist.learn.bags import with_keys
from hgdist.learn.crossval import Outcome
from hgdist.learn.design import Roster, plan_tasks
from hgdist.learn.metrics import auc_row
from hgdist.learn.ranks import auc
from tests.learn.cohorts import settings_for, slide_table


def draw(counts, signal, features, random):
    """One row a patient. Three features carry the signal, which is the distance between the classes."""
    y = np.repeat([0, 1], counts)
    values = random.normal(size=(len(y), features))
    values[:, :3] += y[:, None] * signal / np.sqrt(3)
    return with_keys(values, slide=np.arange(len(y))), y


def simulate(estimator, counts, signal, *, cohorts, features=20, repeats=10, folds=3):
    """A row for each cohort: its interval, and the AUC on new patients of its first repeat's models and final model."""
    roster = Roster.of(slide_table("grade", ("low", "high"), counts), settings_for("grade"))
    rows = []
    for seed in range(cohorts):
        random = np.random.default_rng([seed, *counts, round(100 * signal)])
        (X, y), (new, labels) = draw(counts, signal, features, random), draw((300, 300), signal, features, random)
        task = plan_tasks(roster.cases, settings_for("grade", seed=seed, cv={"repeats": repeats, "folds": folds})).whole
        scores, models = np.empty((repeats, len(y), 2)), []
        for repeat, fold in np.ndindex(repeats, folds):
            test = task.folds[repeat] == fold
            models.append(clone(estimator).fit(X[~test], y[~test]))
            scores[repeat, test] = models[-1].predict_proba(X[test])
        areas = auc(labels, np.array([m.predict_proba(new) for m in [*models[:folds], clone(estimator).fit(X, y)]]))
        row = auc_row(Outcome(task, "", "patient", scores), roster.cases)
        rows.append(row | {"fold_models": areas[:-1].mean(), "final_model": areas[-1]})
    return pd.DataFrame(rows)


def coverage(table, truth):
    return ((table["auc_low"] <= truth) & (truth <= table["auc_high"])).mean()

"""The DCIS study's experiments (Dong 2014): the lasso, its path, the grades and the ablations."""

from contextlib import suppress
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import clone

from hgdist.errors import TooFewError
from hgdist.features.feature import Feature
from hgdist.learn.bags import RowClassifier
from hgdist.learn.crossval import Result, Trial
from hgdist.learn.design import GRADES, Roster, Task, check_cohort, plan_tasks, text_of
from hgdist.learn.lasso import Lasso, best_step
from hgdist.learn.metrics import Row, spread, stack
from hgdist.learn.model import Model
from hgdist.learn.search import PatientSplits, mean_of_known, search
from hgdist.settings.root import Settings
from hgdist.studies.evaluation import Evaluation, weights_of
from hgdist.studies.families import with_families
from hgdist.studies.findings import Findings, Measured, Predictions
from hgdist.studies.prediction import Evidence, predict_with, refuse_mismatch

HEADLINE = "all"
CLASSES = {"shape": ("shape",), "intensity": ("intensity",), "texture": ("co-occurrence", "run-length")}


def check(slides: pd.DataFrame, settings: Settings) -> None:
    check_cohort(slides, settings)


def predict(model: Model, measured: Measured) -> Predictions:
    refuse_mismatch(model, measured, "dcis")
    return predict_with(model, _evidence(measured, Roster.of(measured.slides), list(model.features)))


def analyse(measured: Measured, settings: Settings) -> Findings:
    measured = with_families(measured)
    names = [feature.name for feature in measured.features]
    evidence = _evidence(measured, Roster.of(measured.slides, settings), names)
    study = Evaluation(measured, evidence, settings, trained=1)
    first, whole = study.plan.pairs[0], study.plan.whole
    tasks = [*study.plan.pairs, *([whole] if whole is not first else []), *_grade_tasks(study)]
    experiments: list[tuple[Task, str, tuple[int, ...] | None]] = [(task, HEADLINE, None) for task in tasks]
    experiments += [(study.side(first), name, columns) for name, columns in _ablations(measured.features).items()]

    trials, curves = zip(*(_search_path(study, *experiment) for experiment in experiments), strict=True)
    results = study.run(trials)
    study.report(results)
    for ablation in results[len(tasks) :]:
        study.compare(results[0].patient, ablation.patient)
    paper = [_best_on_path(study, trial, curve) for trial, curve in zip(trials, curves, strict=True)]
    paths = stack(_path_table(result, curve) for result, curve in zip(results, curves, strict=True))
    active = [row for result in results for row in weights_of(study, result)]
    final = study.final("dcis", next(result for result in results if result.patient.task is whole))
    return study.findings(trials[0], final, active, {"lambda_path": paths}, paper)


def _evidence(measured: Measured, roster: Roster, features: list[str]) -> Evidence:
    """One row a case, which is little enough for the client. A table's several rows of a case are averaged."""
    key = "case" if "case" in measured.rows.columns else "slide"
    table = measured.rows[[key, *features]].compute()
    cases = text_of(table, key) if key == "case" else text_of(table, key).map(roster.slides.set_index("slide")["case"])
    values = pd.DataFrame(table[features].to_numpy(np.float64, na_value=np.nan), columns=features)
    means = values.where(np.isfinite(values)).groupby(cases.to_numpy()).mean().dropna(how="all")
    table = roster.cases[["slide", "case"]].merge(means, left_on="case", right_index=True)
    rows = dd.from_pandas(table.reset_index(drop=True), npartitions=1)
    return Evidence(roster, rows, rows, per_case=True)


def _ablations(features: tuple[Feature, ...]) -> dict[str, tuple[int, ...]]:
    sets = {name: [feature.family in families for feature in features] for name, families in CLASSES.items()}
    for channel in dict.fromkeys(feature.channel for feature in features if feature.channel):
        sets[f"channel_{channel}"] = [feature.channel == channel for feature in features]
    return {name: tuple(np.flatnonzero(kept).tolist()) for name, kept in sets.items() if 0 < sum(kept) < len(kept)}


def _grade_tasks(study: Evaluation) -> list[Task]:
    """UDH against each grade of DCIS, and the grades against each other."""
    slides, cases = study.measured.slides, study.cases
    if "grade" not in slides or study.plan.whole.classes != ("UDH", "DCIS"):
        return []
    grades = pd.Series(text_of(slides, "grade").map(_grade_of).to_numpy(), index=text_of(slides, "case")).dropna()
    agreed = grades.groupby(level=0).first()[grades.groupby(level=0).nunique() == 1]
    labels = cases["label"].where(cases["label"] != "DCIS", cases["case"].map(agreed)).fillna("")
    if ungraded := int(((cases["label"] == "DCIS") & (labels == "")).sum()):
        study.caveats.append(f"The grade tasks leave out DCIS cases without one readable grade ({ungraded}).")
    with suppress(TooFewError):
        plan = plan_tasks(cases.assign(label=labels), study.settings)
        study.caveats += plan.caveats
        return plan.pairs
    study.caveats.append("The grade tasks are skipped: no grade of DCIS has enough patients for the folds.")
    return []


def _grade_of(text: str) -> str | None:
    word = text.casefold().replace("grade", "").strip(" -").removeprefix("g").removesuffix(".0")
    spellings = zip(GRADES, ("1", "2", "3"), ("i", "ii", "iii"), strict=True)
    return next((names[0] for names in spellings if word in names), None)


def _search_path(study: Evaluation, task: Task, name: str, columns: tuple[int, ...] | None) -> tuple[Trial, np.ndarray]:
    """The nested trial, whose final model takes the best λ, and the AUC by λ, repeat and fold."""
    settings = study.settings
    lasso = Lasso(settings.lasso.steps, settings.lasso.min_ratio, folds=settings.cv.inner_folds, seed=settings.seed)
    nested, path = RowClassifier(lasso, columns), RowClassifier(clone(lasso).set_params(step=0), columns)
    curve = search(path, {}, study.data, PatientSplits(task, 1), _along_path)[:, 0]
    final = RowClassifier(clone(lasso).set_params(step=best_step(_mean_curve(curve))), columns)
    return Trial(task, name, nested, study.data, final, keep_models=True), curve


def _along_path(classifier: RowClassifier, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return classifier.estimator_.auc_along_path(classifier.features(X), y)


def _mean_curve(curve: np.ndarray) -> np.ndarray:
    return np.nan_to_num(mean_of_known(mean_of_known(curve)), nan=0.5)


def _best_on_path(study: Evaluation, trial: Trial, curve: np.ndarray) -> Row:
    """The paper's figure: λ is chosen by the very folds that score it."""
    best, cases = mean_of_known(curve[trial.final.estimator.step]), study.cases[trial.task.trained]
    names = {"task": trial.task.name, "features": trial.features, "protocol": "paper"}
    return names | {
        "auc": mean_of_known(best),
        "auc_sd": spread(best),
        "n": len(cases),
        "patients": cases["patient"].nunique(),
    }


def _path_table(result: Result, curve: np.ndarray) -> pd.DataFrame:
    assert result.final
    model: Any = result.final.model
    lasso, areas, steps = model.estimator_, _mean_curve(curve), np.arange(len(curve))
    # As glmnet has it: the standard error of the mean over one repeat's folds.
    variances = mean_of_known((curve - mean_of_known(curve)[..., None]) ** 2)
    errors = np.nan_to_num(np.sqrt(mean_of_known(variances) / (curve.shape[2] - 1)))
    one_se = np.argmax(areas >= areas[lasso.step_] - errors[lasso.step_])
    columns = {
        "lambda": lasso.lambdas_,
        "auc": areas,
        "auc_se": errors,
        "active": lasso.path_[..., :-1].any(axis=1).sum(axis=1),
    }
    names = {"task": result.patient.task.name, "features": result.patient.features}
    return pd.DataFrame(names | columns | {"best": steps == lasso.step_, "one_se": steps == one_se})

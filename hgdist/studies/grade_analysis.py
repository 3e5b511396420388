"""The grading study's experiments (Basavanhally 2013, and its future work)."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from hgdist.learn.crossval import Outcome, Result, Trial, outcomes_by_part
from hgdist.learn.design import Roster, check_cohort
from hgdist.learn.metrics import Row, auc_row, metric_row, spread
from hgdist.learn.model import Model
from hgdist.learn.multi_fov import MultiFovClassifier
from hgdist.learn.ordinal import OrdinalClassifier
from hgdist.learn.search import PatientSplits, by_case, mean_of_known, search
from hgdist.settings.root import Settings
from hgdist.studies.evaluation import Evaluation, frequency
from hgdist.studies.families import with_families
from hgdist.studies.findings import Findings, Measured, Predictions
from hgdist.studies.prediction import Evidence, predict_with, refuse_mismatch, rows_by_slide

HEADLINE = "combined"


def check(slides: pd.DataFrame, settings: Settings) -> None:
    check_cohort(slides, settings)


def predict(model: Model, measured: Measured) -> Predictions:
    refuse_mismatch(model, measured, "grade")
    return predict_with(model, _evidence(measured, Roster.of(measured.slides)))


def analyse(measured: Measured, settings: Settings) -> Findings:
    measured = with_families(measured)
    evidence = _evidence(measured, Roster.of(measured.slides, settings))
    study = Evaluation(measured, evidence, settings, trained=settings.forest.max_fovs)
    forest, whole = settings.forest, study.plan.whole
    combined = MultiFovClassifier(forest.features, forest.trees, forest.bins, forest.votes, seed=settings.seed)
    classifiers = {HEADLINE: combined} | {
        family: clone(combined).set_params(columns=columns)
        for family in ("architecture", "texture")
        if (columns := tuple(n for n, feature in enumerate(measured.features) if feature.family == family))
    }
    pairs = [
        Trial(task, name, each, study.data, final=each, keep_models=task is whole and name == HEADLINE)
        for task in study.plan.pairs
        for name, each in classifiers.items()
    ]
    overall = OrdinalClassifier(combined, settings.cv.inner_folds, settings.seed) if whole.ordered else combined
    many = [Trial(whole, HEADLINE, overall, study.data, overall, keep_models=True)] if len(whole.classes) > 2 else []

    results = study.run([*pairs, *many])
    study.report(results)
    for first, second in _same_task(results):
        study.compare(first, second)
    tables = {
        "sizes": _parts_alone(study, results[: len(pairs)], "size_um"),
        "cumulative": pd.DataFrame([row for trial in pairs for row in _cumulative(study, trial)]),
        "balance": _balance(study, [trial for trial in pairs if trial.features == HEADLINE]),
        "resolutions": _multi_resolution(study, pairs, results),
    }
    _note_sizes(study)
    ranked = [row for result in results for row in _ranked(study, result)]
    return study.findings(pairs[0], study.final("grade", results[-1 if many else 0]), ranked, tables)


def _evidence(measured: Measured, roster: Roster) -> Evidence:
    rows = rows_by_slide(measured.rows, roster)
    return Evidence(roster, rows, rows, part="size_um", per_case="slide" not in measured.rows.columns)


def _same_task(results: list[Result]) -> list[tuple[Outcome, Outcome]]:
    outcomes = [result.patient for result in results]
    return [(one, two) for n, one in enumerate(outcomes) for two in outcomes[n + 1 :] if one.task is two.task]


def _ranked(study: Evaluation, result: Result) -> list[Row]:
    assert result.final
    names = {"task": result.patient.task.name, "features": result.patient.features}
    return [
        names
        | study.describe(column)
        | {"size_um": size or np.nan, "rank": rank, "frequency": frequency(result.patient, size, column)}
        for size, columns in sorted(result.final.chosen.items(), reverse=True)
        for rank, column in enumerate(columns, 1)
    ]


def _parts_alone(study: Evaluation, results: list[Result], column: str) -> pd.DataFrame:
    rows = [
        {"task": alone.task.name, "features": alone.features, column: round(part, 6)} | auc_row(alone, study.cases)
        for result in results
        for part, alone in outcomes_by_part(result.patient, study.evidence.case_of).items()
        if part
    ]
    return pd.DataFrame(rows, columns=["task", "features", column, "auc", "auc_sd", "auc_low", "auc_high", "n"])


def _cumulative(study: Evaluation, trial: Trial) -> list[Row]:
    """mRMR is greedy, so a classifier of k features has the first k of the ranking."""
    counts = list(range(1, study.settings.forest.features + 1))
    splits = PatientSplits(study.side(trial.task), study.data.trained)
    accuracies, areas, _ = mean_of_known(search(trial.estimator, {"features": counts}, study.data, splits, by_case()))
    return [
        {"task": trial.task.name, "features": trial.features, "rank": count}
        | {"accuracy": accuracy.mean(), "accuracy_sd": spread(accuracy), "auc": area.mean(), "auc_sd": spread(area)}
        for count, accuracy, area in zip(counts, accuracies, areas, strict=True)
    ]


def _balance(study: Evaluation, headlines: list[Trial]) -> pd.DataFrame:
    trials = [
        Trial(study.side(trial.task), trial.features, clone(trial.estimator).set_params(balance=balance), study.data)
        for trial in headlines
        for balance in ("equal", "natural", "undersampled")
    ]
    rows = [
        metric_row(result.patient, study.cases) | {"balance": trial.estimator.balance}
        for trial, result in zip(trials, study.run(trials), strict=True)
    ]
    return pd.DataFrame(rows)[
        ["task", "features", "balance", "auc", "auc_sd", "accuracy", "sensitivity", "specificity"]
    ]


def _multi_resolution(study: Evaluation, pairs: list[Trial], multi_fov: list[Result]) -> pd.DataFrame:
    """The same classifier with resolutions for sizes, on the same folds, and the mean of the two."""
    if study.measured.resolutions is None:
        return pd.DataFrame()
    data = study.pack(study.measured.resolutions, "mpp", study.data.trained)
    if data.bags["slide"].nunique() < 0.9 * study.data.bags["slide"].nunique():
        study.caveats.append(
            "The multi-resolution classifier is skipped: over a tenth of the slides have no FOV for it."
        )
        return pd.DataFrame()
    results = study.run([replace(trial, data=data, keep_models=False) for trial in pairs])
    for fovs, resolutions in zip(multi_fov, results, strict=False):
        for ours, theirs in zip(fovs.outcomes, resolutions.outcomes, strict=True):
            alone = replace(theirs, features=f"{ours.features}_multi_resolution")
            mean = (ours.probabilities + theirs.probabilities) / 2
            joined = Outcome(ours.task, f"{ours.features}_joined", ours.protocol, mean)
            study.outcomes += [alone, joined]
            if ours.protocol == "patient":
                study.compare(ours, alone)
                study.compare(joined, ours)
    return _parts_alone(study, results, "mpp")


def _note_sizes(study: Evaluation) -> None:
    task = study.plan.whole
    bags = study.data.bags[task.trained[study.evidence.case_of[study.data.bags["slide"]]]]
    whole_images = [f"{size:g}" for size, most in bags.groupby("part")["rows"].max().items() if most == 1]
    if len(whole_images) > 1:
        study.caveats.append(
            f"No slide has more than one FOV of {', '.join(whole_images)} µm. These sizes see much the same tissue, so "
            "the cohort cannot show what several sizes add."
        )

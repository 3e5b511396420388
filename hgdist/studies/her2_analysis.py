"""The HER2 study's experiments (Mukundan 2019), judged by patient and, as the paper does, by tile."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hgdist.errors import TooFewError
from hgdist.learn.agreement import calls
from hgdist.learn.bags import Bags, RowClassifier
from hgdist.learn.crossval import Outcome, Trial
from hgdist.learn.design import HER2_SCORES, Roster, check_cohort
from hgdist.learn.linear import OneAgainstAll
from hgdist.learn.metrics import Row, spread
from hgdist.learn.model import Model
from hgdist.learn.packing import Packed
from hgdist.learn.search import PatientSplits, RowSplits, by_case, by_row, mean_of_known, search
from hgdist.settings.learn import Her2ModelSettings
from hgdist.settings.root import Settings
from hgdist.studies.evaluation import Evaluation, weights_of
from hgdist.studies.families import with_families
from hgdist.studies.findings import Findings, Measured, Predictions
from hgdist.studies.her2_figures import along_saturation, figure_tables
from hgdist.studies.her2_pieces import Pieces, highest_slide, read_pieces
from hgdist.studies.prediction import predict_with, refuse_mismatch

HEADLINE = "all"
LOSSES = {HEADLINE: "logistic", "svm": "svm"}
CURVE_POINTS = (2, 3, 5, 7, 10, 14, 21)


def check(slides: pd.DataFrame, settings: Settings) -> None:
    check_cohort(slides, settings)


def predict(model: Model, measured: Measured) -> Predictions:
    refuse_mismatch(model, measured, "her2")
    scoring = Her2ModelSettings.model_validate(model.settings.get("scoring", {}))
    return predict_with(model, read_pieces(measured, Roster.of(measured.slides), scoring).evidence)


def analyse(measured: Measured, settings: Settings) -> Findings:
    measured, roster, scoring = with_families(measured), Roster.of(measured.slides, settings), settings.scoring
    pieces = read_pieces(measured, roster, scoring)
    study = _evaluation(measured, pieces, settings)
    task, every_tile = study.plan.whole, study.pack(pieces.evidence.rows, "piece", scoring.max_tiles)
    classifiers = {name: RowClassifier(OneAgainstAll(loss, scoring.cost)) for name, loss in LOSSES.items()}
    trials = [Trial(task, name, each, study.data, each, name == HEADLINE) for name, each in classifiers.items()]
    if scoring.focal_share < 1:
        trials.append(replace(trials[0], features="every_tile", data=every_tile, keep_models=False))

    results = study.run(trials)
    study.report(results)
    study.outcomes += [pair for outcome in study.outcomes for pair in _pairs_within(outcome)]
    for other in results[1:]:
        study.compare(results[0].patient, other.patient)
    final = study.final("her2", results[0])
    drawn = roster.slides[final.trained].set_index("slide")["label"]
    tables = figure_tables(pieces.evidence.rows, drawn, task.classes, settings.seed) | {
        "pieces": _piece_table(pieces, final.bags, task.classes),
        "curve_points": _curve_points(study, classifiers[HEADLINE]),
        "costs": _costs(study, classifiers[HEADLINE]),
    }
    study.caveats.append(
        "Scores hold only for the stain and scanner that the model was trained on. Percentages are of pixels, not the "
        "guideline's percentages of tumour cells, and 2+ is equivocal."
    )
    paper = _tile_split(study, classifiers[HEADLINE], every_tile)
    return study.findings(trials[0], final, weights_of(study, results[0]), tables, paper)


def _evaluation(measured: Measured, pieces: Pieces, settings: Settings) -> Evaluation:
    doubtful = list(pieces.evidence.roster.slides["slide"][list(pieces.stained_apart)])
    caveat = (
        f"Slides whose pieces of tissue disagree sharply ({len(doubtful)}) may carry a control, so they are neither "
        "trained on, tested nor scored. Outline the patient's tissue in the cohort's `roi` column."
    )
    try:
        study = Evaluation(measured, pieces.evidence, settings, trained=settings.scoring.max_tiles, left_out=doubtful)
    except TooFewError as error:
        raise TooFewError(f"{error} {caveat}" if doubtful else str(error)) from None
    study.caveats += [caveat] if doubtful else []
    return study


def _pairs_within(outcome: Outcome) -> list[Outcome]:
    """The same model on the cases scored 0 or 1+, where any score above 0 counts as 1+."""
    task = outcome.task
    if task.classes[:2] != HER2_SCORES[:2] or len(task.classes) == 2 or not (outcome.y < 2).any():
        return []
    scores = outcome.probabilities[:, outcome.y < 2]
    two = np.stack([scores[..., 0], scores[..., 1:].max(axis=-1)], axis=-1)
    pair = replace(task.among(task.y < 2), name="0_vs_1+", classes=task.classes[:2])
    return [Outcome(pair, outcome.features, outcome.protocol, two / two.sum(axis=-1, keepdims=True))]


def _tile_split(study: Evaluation, classifier: RowClassifier, data: Packed) -> list[Row]:
    """The paper's figure, for which tiles of one slide are on both sides."""
    task = study.plan.whole
    found = search(classifier, {"estimator__loss": list(LOSSES.values())}, data, RowSplits(task, data.trained), by_row)
    tiles = data.bags["rows"].clip(upper=min(data.trained, data.kept))[
        task.trained[study.evidence.case_of[data.bags["slide"]]]
    ]
    sizes = {"n": int(tiles.sum()), "patients": study.cases.loc[task.trained, "patient"].nunique()}
    return [
        {"task": task.name, "features": name, "protocol": "paper", **sizes, "kappa": kappa.mean()}
        | {"accuracy": accuracy.mean(), "accuracy_sd": spread(accuracy), "auc": area.mean(), "auc_sd": spread(area)}
        for name, accuracy, area, kappa in zip(LOSSES, *mean_of_known(found), strict=True)
    ]


def _curve_points(study: Evaluation, classifier: RowClassifier) -> pd.DataFrame:
    """Accuracy from evenly spaced points of the characteristic curve alone."""
    evidence, task, trained = study.evidence, study.side(study.plan.whole), study.data.trained
    curve = list(along_saturation(evidence.rows.columns, "curve"))
    counts = [count for count in CURVE_POINTS if count <= len(curve)]
    if not counts:
        return pd.DataFrame()
    grid = {"columns": [tuple(np.linspace(0, len(curve) - 1, count).round().astype(int).tolist()) for count in counts]}
    focal, every = (study.pack(rows, "piece", trained, curve) for rows in (evidence.deciding, evidence.rows))
    patients = mean_of_known(search(classifier, grid, focal, PatientSplits(task, trained), by_case(highest_slide))[0])
    tiles = mean_of_known(search(classifier, grid, every, RowSplits(task, trained), by_row)[0])
    scores = {"accuracy": patients.mean(axis=1), "accuracy_sd": list(map(spread, patients))}
    return pd.DataFrame({"points": counts, **scores, "tile_accuracy": tiles.mean(axis=1)})


def _costs(study: Evaluation, classifier: RowClassifier) -> pd.DataFrame:
    costs, losses = list(study.settings.scoring.costs), list(LOSSES.values())
    splits = PatientSplits(study.side(study.plan.whole), study.data.trained)
    grid: dict[str, list] = {"estimator__cost": costs, "estimator__loss": losses}
    accuracies = mean_of_known(search(classifier, grid, study.data, splits, by_case(highest_slide))[0])
    names = {"classifier": np.tile(losses, len(costs)), "cost": np.repeat(costs, len(losses))}
    return pd.DataFrame(names | {"accuracy": accuracies.mean(axis=1), "accuracy_sd": list(map(spread, accuracies))})


def _piece_table(pieces: Pieces, bags: Bags, classes: tuple[str, ...]) -> pd.DataFrame:
    scored = pd.DataFrame(
        {
            "number": bags.slide,
            "piece": bags.part.astype(int),
            "predicted": np.array(classes)[calls(bags.probabilities)],
        }
    )
    table = pieces.table.merge(scored, how="left", on=["number", "piece"])
    return table.assign(withheld=table["number"].isin(list(pieces.evidence.withhold(bags, classes)))).drop(
        columns="number"
    )

"""What the studies share in turning rows into predictions for slides and cases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import dask.dataframe as dd
import numpy as np
import pandas as pd

from hgdist.errors import InputError, list_problems
from hgdist.learn.agreement import calls
from hgdist.learn.bags import Bags, mean_by
from hgdist.learn.crossval import Pooling
from hgdist.learn.design import Roster
from hgdist.learn.model import Model
from hgdist.learn.novelty import distances
from hgdist.learn.scoring import Scores, TableScorer, probability_columns, score_slides
from hgdist.studies.findings import Measured, Predictions

UNSCORED = "No score: the slide has no field that the model can read."
TRAINED_ON = "The model was trained on this slide, so its score flatters the model."
FAR = "The slide lies far from the training data (another stain, scanner or tissue?), so its score may be wrong."


@dataclass(frozen=True)
class Evidence:
    """A study's rows, and its rules for reading them."""

    roster: Roster
    rows: dd.DataFrame
    """Every row, with a column `slide`."""
    deciding: dd.DataFrame
    """The rows that slides are trained on and scored by."""
    part: str = ""
    """The column that divides a slide's rows into bags."""
    pool: Pooling = mean_by
    per_case: bool = False
    """The rows of a case stand under one of its slides, and speak for all of them."""
    withhold: Callable[[Bags, tuple[str, ...]], Mapping[int, str]] = lambda bags, classes: {}
    """The slides that get no score, by number, and why."""
    remarks: Mapping[str, str] = field(default_factory=dict)
    """What to say beside a predicted class."""

    @property
    def case_of(self) -> np.ndarray:
        return self.roster.slides["case_number"].to_numpy()

    def score(self, model: Model) -> Scores:
        scorer = TableScorer(model.classifier(), model.classes, model.features, self.part)
        return score_slides(scorer, self.deciding, pd.Index(self.roster.slides["slide"]))

    def for_each_slide(self, numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A line for every slide of the roster, NaN where there is none."""
        owners = self.case_of if self.per_case else np.arange(len(self.case_of))
        return pd.DataFrame(values, index=owners[numbers]).reindex(owners).to_numpy(copy=True)

    def tables(
        self, classes: tuple[str, ...], probabilities: np.ndarray, bags: Bags
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The predictions for slides and for cases, from a line of probabilities for every slide."""
        notes = np.where(np.isnan(probabilities[:, 0]), UNSCORED, "").astype(object)
        for number, reason in self.withhold(bags, classes).items():
            notes[number] = reason
        scored = notes == ""
        slides = self.roster.slides[["slide", "patient", "case"]]
        slides = self._with_calls(slides, classes, np.where(scored[:, None], probabilities, np.nan), notes)

        pooled = np.full((len(self.roster.cases), len(classes)), np.nan)
        numbers, found = self.pool(self.case_of[scored], probabilities[scored])
        pooled[numbers] = found
        case_notes = np.full(len(pooled), "", object)
        case_notes[self.case_of[~scored]] = notes[~scored]
        case_notes[np.intersect1d(numbers, self.case_of[~scored])] = "Some of the case's slides have no score."
        return slides, self._with_calls(self.roster.cases[["case", "patient"]], classes, pooled, case_notes)

    def _with_calls(
        self, names: pd.DataFrame, classes: tuple[str, ...], probabilities: np.ndarray, notes: np.ndarray
    ) -> pd.DataFrame:
        predicted = pd.Series(np.array(classes)[calls(probabilities)]).where(~np.isnan(probabilities[:, 0]))
        said = [f"{self.remarks.get(call, '')} {note}".strip() for call, note in zip(predicted, notes, strict=True)]
        scores = dict(zip(probability_columns(classes), probabilities.T, strict=True))
        return names.assign(predicted=predicted, **scores, note=said)


def rows_by_slide(rows: dd.DataFrame, roster: Roster) -> dd.DataFrame:
    """Rows that name only their case go under its first slide."""
    places = [name for name in ("size_um", "piece", "x_um", "y_um") if name in rows.columns]
    if text := [name for name in places if not pd.api.types.is_numeric_dtype(rows.dtypes[name])]:
        raise InputError(f"These columns say where a row lies, and must hold numbers: {', '.join(text)}.")
    if "slide" in rows.columns:
        return rows
    first = roster.cases.set_index("case")["slide"].to_dict()
    return rows.assign(slide=rows["case"].map(first, meta=("slide", "str")))


def refuse_mismatch(model: Model, measured: Measured, study: str) -> None:
    if model.study != study:
        raise InputError(f"This is a model of the {model.study} study, and cannot score features of the {study} study.")
    if model.origin == "table" and measured.origin != "table":
        raise InputError(
            "This model was trained on a feature table made elsewhere, whose values need not mean what hgdist's do "
            "even where the names agree. To score slides, train a model with `hgdist run`."
        )
    if missing := [name for name in model.features if name not in measured.rows.columns]:
        raise InputError(list_problems("The model needs features that were not measured:", missing, most=20))


def predict_with(model: Model, evidence: Evidence) -> Predictions:
    classifier, scores = model.classifier(), evidence.score(model)
    probabilities = evidence.for_each_slide(*classifier.conclude(scores.bags))
    slides, cases = evidence.tables(model.classes, probabilities, scores.bags)

    novelty = np.column_stack(distances(model.arrays, scores.means.to_numpy()))
    distance, far = evidence.for_each_slide(scores.means.index.to_numpy(), novelty).T
    trained_on = evidence.roster.slides["pixels"].isin(model.trained_on)
    if evidence.per_case:
        trained_on = trained_on.groupby(evidence.case_of).transform("any")
    slides = slides.assign(trained_on=trained_on, distance=distance, far=far == 1)
    reasons = [(slides["trained_on"], TRAINED_ON), (slides["far"], FAR), (slides["predicted"].isna(), slides["note"])]
    flags = pd.concat([slides[["slide"]].assign(reason=reason)[flagged] for flagged, reason in reasons])
    rows = TableScorer(classifier, model.classes, model.features, evidence.part).over(evidence.rows)
    return Predictions(slides, cases, rows, flags.sort_index(kind="stable").reset_index(drop=True))

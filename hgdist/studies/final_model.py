"""The model that a run saves, and a prediction for every slide from a model that was not trained on its patient."""

from functools import cached_property, partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from hgdist.learn.bags import Bags, mean_by
from hgdist.learn.crossval import Outcome, Result
from hgdist.learn.model import Model
from hgdist.learn.novelty import describe_training
from hgdist.learn.ordinal import OrdinalClassifier
from hgdist.learn.packing import Packed
from hgdist.learn.scoring import TableScorer, join_bags, narrow, probability_columns
from hgdist.learn.state import capture, features_used
from hgdist.settings.root import Settings
from hgdist.studies.findings import Measured
from hgdist.studies.prediction import Evidence

SHOWN_SLIDES = 12


class Final:
    """`result` is of the task with every class, and has kept its models."""

    def __init__(
        self, study: str, result: Result, data: Packed, measured: Measured, evidence: Evidence, settings: Settings
    ) -> None:
        assert result.final and result.final.model
        self.outcome, self.evidence, self.classifier = result.patient, evidence, result.final.model
        self.task, self.names = result.patient.task, [feature.name for feature in measured.features]
        slides = evidence.roster.slides
        has_rows = evidence.per_case | np.isin(np.arange(len(slides)), data.bags["slide"])
        self.trained = self.task.trained[evidence.case_of] & has_rows

        used = features_used(self.classifier)
        training = dask.delayed(partial(describe_training, trained=self.task.trained, used=used))(data.matrix).compute()
        self.model = Model(
            study=study,
            origin=measured.origin,
            settings=settings.model_dump(mode="json"),
            classes=self.task.classes,
            features=tuple(self.names[column] for column in used),
            trained_on=tuple(sorted(set(slides.loc[self.trained, "pixels"]) - {""})),
            arrays=capture(self.classifier, used) | training,
        )

    def restores_prevalence(self, outcome: Outcome) -> bool:
        return isinstance(self.classifier, OrdinalClassifier) and outcome.task.name == self.task.name

    @cached_property
    def _unseen(self) -> Bags | None:
        """The saved model's scores for the slides that cross-validation does not cover."""
        if self.trained.all():
            return None
        bags = self.evidence.score(self.model).bags
        return Bags(*(values[~self.trained[bags.slide]] for values in vars(bags).values()))

    @cached_property
    def bags(self) -> Bags:
        """Of every slide; out of fold, as the mean over repeats, for those that were trained on."""
        every = join_bags([fold.bags for fold in self.outcome.folds])
        _, first, bag = np.unique([every.slide, every.part], axis=1, return_index=True, return_inverse=True)
        means = Bags(every.slide[first], every.part[first], every.rows[first], mean_by(bag, every.probabilities)[1])
        return join_bags([means, self._unseen]) if self._unseen else means

    def predictions(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For slides and for cases."""
        found = [(fold.slides, fold.probabilities) for fold in self.outcome.folds]
        found += [self.classifier.conclude(self._unseen)] if self._unseen else []
        probabilities = self.evidence.for_each_slide(*mean_by(*map(np.concatenate, zip(*found, strict=True))))
        slides, cases = self.evidence.tables(self.task.classes, probabilities, self.bags)
        roster = self.evidence.roster
        return _sourced(slides, roster.slides, self.trained), _sourced(cases, roster.cases, self.task.trained)

    def row_scores(self, slides: pd.DataFrame) -> pd.DataFrame:
        """Of the worst mistakes and each class's surest slides, by the first repeat's models."""
        rows, columns = self.evidence.rows, probability_columns(self.task.classes)
        tested = slides[self.trained & slides["predicted"].notna()]
        if not {"x_um", "y_um"} <= set(rows.columns) or tested.empty:
            return pd.DataFrame()
        own = tested[columns].to_numpy()[np.arange(len(tested)), self.task.y[self.evidence.case_of[tested.index]]]
        tested = tested.assign(own=own).sort_values("own", kind="stable")
        worst = tested[tested["predicted"] != tested["label"]].head(SHOWN_SLIDES // 2)
        right = tested[tested["predicted"] == tested["label"]][::-1]
        surest = right.iloc[np.argsort(right.groupby("label").cumcount().to_numpy(), kind="stable")]
        shown = pd.concat([worst.assign(shown_as="worst mistake"), surest.assign(shown_as="most confident")])
        shown = shown.head(SHOWN_SLIDES)

        table = self._score_out_of_fold(shown["slide"]).dropna(subset=columns).astype({"slide": str})
        table = table.sort_values([name for name in ("size_um", "y_um", "x_um") if name in table])
        return shown[["slide", "label", "shown_as"]].merge(table, on="slide")

    def _score_out_of_fold(self, slides: pd.Series) -> pd.DataFrame:
        """On the client, which holds the folds' models: those outweigh what they read of a few slides."""
        fold_of, rows = self.task.folds[0, self.evidence.case_of[slides.index]], self.evidence.rows
        models: dict[int, Any] = {fold: self.outcome.folds[fold].model for fold in np.unique(fold_of)}
        read = [self.names[column] for model in models.values() for column in features_used(model)]
        table = narrow(rows[rows["slide"].isin(list(slides))], read).compute()
        table = table.reindex(columns=table.columns.union(self.names, sort=False))
        scored = []
        for fold, model in models.items():
            scorer = TableScorer(model, self.task.classes, self.names, self.evidence.part)
            scored.append(scorer.predict_proba(table[table["slide"].isin(slides[fold_of == fold])]))
        return pd.concat(scored)


def _sourced(predictions: pd.DataFrame, roster: pd.DataFrame, trained: np.ndarray) -> pd.DataFrame:
    labelled = roster["label"] != ""
    sources = {"cross-validation": trained, "unlabelled": ~labelled, "external": roster["held_out"]}
    predictions.insert(list(predictions).index("predicted"), "label", roster["label"].where(labelled))
    predictions.insert(
        len(predictions.columns) - 1, "source", np.select(list(sources.values()), list(sources), "left out")
    )
    return predictions

"""What the studies share in cross-validating: a recipe adds trials, and this turns their outcomes into findings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from hgdist.errors import InputError
from hgdist.features.feature import Feature
from hgdist.learn import metrics
from hgdist.learn.crossval import Outcome, Result, Trial, cross_validate, site_baseline
from hgdist.learn.design import Task, permute_labels, plan_tasks
from hgdist.learn.packing import Packed, pack
from hgdist.learn.ranks import auc
from hgdist.settings.root import Settings
from hgdist.studies.final_model import Final
from hgdist.studies.findings import Findings, Measured
from hgdist.studies.prediction import Evidence

FEW_PATIENTS = 10
SELECTED = ("task", "features", "size_um", "rank", "feature", "family", "channel", "meaning", "frequency", "weight")


class Evaluation:
    def __init__(
        self, measured: Measured, evidence: Evidence, settings: Settings, *, trained: int, left_out: Sequence[str] = ()
    ) -> None:
        """`trained` is the most rows of a bag to train on. Slides `left_out` are neither trained nor tested on."""
        evidence.roster.refuse_shared_pixels()
        if not measured.features:
            raise InputError("There are no features to learn from.")
        self.measured, self.evidence, self.settings, self.left_out = measured, evidence, settings, list(left_out)
        self.data = self.pack(evidence.deciding, evidence.part, trained)
        self.cases = evidence.roster.keeping(self.data.bags["slide"].to_numpy()).cases
        self.plan = plan_tasks(self.cases, settings)
        self.outcomes: list[Outcome] = []
        self.comparisons: list[metrics.Row] = []
        self.caveats = list(self.plan.caveats)

    def pack(self, rows: dd.DataFrame, part: str, trained: int, features: Sequence[str] = ()) -> Packed:
        names, settings = features or [feature.name for feature in self.measured.features], self.settings
        rows = rows[~rows["slide"].isin(self.left_out)] if self.left_out else rows
        roster, max_rows = self.evidence.roster, settings.cv.max_rows
        return pack(rows, roster, names, part=part, trained=trained, max_rows=max_rows, seed=settings.seed)

    def run(self, trials: Sequence[Trial]) -> list[Result]:
        return cross_validate(trials, self.evidence.case_of, self.evidence.pool)

    def report(self, results: Iterable[Result]) -> None:
        """Give these a row of metrics each, and their curves and tables."""
        self.outcomes += [outcome for result in results for outcome in result.outcomes]

    def compare(self, outcome: Outcome, against: Outcome) -> None:
        self.comparisons.append(metrics.comparison_row(outcome, against, self.cases))

    def side(self, task: Task) -> Task:
        return task.shortened(self.settings.cv.side_repeats)

    def describe(self, column: int) -> dict[str, str]:
        feature: Feature = self.measured.features[column]
        return {
            "feature": feature.name,
            "family": feature.family,
            "channel": feature.channel,
            "meaning": feature.meaning,
        }

    def final(self, study: str, result: Result) -> Final:
        return Final(study, result, self.data, self.measured, self.evidence, self.settings)

    def findings(
        self,
        headline: Trial,
        final: Final,
        selected: list[metrics.Row],
        tables: dict[str, pd.DataFrame],
        paper: Sequence[metrics.Row] = (),
    ) -> Findings:
        """`paper` holds further rows of metrics."""
        self._add_site_baselines(headline)
        table = self._metrics(headline, paper)
        main = [outcome for outcome in self.outcomes if outcome.features == headline.features]
        calibration = (metrics.calibration_table(each, balanced=not final.restores_prevalence(each)) for each in main)
        slides, cases = final.predictions()
        shared = {
            "cases": cases,
            "roc": metrics.stack(map(metrics.roc_table, self.outcomes)),
            "comparisons": pd.DataFrame(self.comparisons),
            "confusion": metrics.stack(map(metrics.confusion_table, self.outcomes)),
            "classes": metrics.stack(map(metrics.class_table, self.outcomes)),
            "calibration": metrics.stack(calibration),
            "sites": self._sites(),
            "folds": metrics.stack(map(self._folds, {each.task.name: each.task for each in main}.values())),
            "row_scores": final.row_scores(slides),
        }
        self._add_caveats(slides)
        present = {name: each for name, each in (shared | tables).items() if len(each)}
        chosen = pd.DataFrame(selected, columns=[*SELECTED, "class"])
        return Findings(table, slides, chosen, final.model, present, self.caveats)

    def _metrics(self, headline: Trial, paper: Sequence[metrics.Row]) -> pd.DataFrame:
        rows = [metrics.metric_row(outcome, self.cases) for outcome in self.outcomes]
        table = pd.DataFrame([*rows, *paper], columns=list(metrics.METRICS))
        named = table[["task", "features", "protocol"]] == [headline.task.name, headline.features, "patient"]
        table["headline"] = named.all(axis=1)
        table["permutation_p"] = np.where(table["headline"], self._permutation_p(headline), np.nan)
        order = [pd.factorize(table[name])[0] for name in ("features", "task")]
        return table.iloc[np.lexsort([*order, ~table["headline"]])].reset_index(drop=True)

    def _permutation_p(self, headline: Trial) -> float:
        if not self.settings.cv.permutations:
            return np.nan
        task = self.side(headline.task)
        shuffled = [permute_labels(task, self.cases, self.settings, n) for n in range(self.settings.cv.permutations)]
        areas = []
        for start in range(0, len(shuffled) + 1, 100):  # in batches, to bound what the client holds
            tasks = [task, *shuffled][start : start + 100]
            results = self.run([replace(headline, task=each, final=None, keep_models=False) for each in tasks])
            areas += [auc(result.patient.y, result.patient.probabilities).mean() for result in results]
        return float(np.mean(np.array(areas) >= areas[0] - 1e-12))

    def _add_site_baselines(self, headline: Trial) -> None:
        if (self.cases["site"] == "").all():
            return
        main = [each for each in self.outcomes if (each.features, each.protocol) == (headline.features, "patient")]
        for outcome in main:
            baseline = site_baseline(outcome.task, self.cases["site"].to_numpy(str))
            self.outcomes.append(baseline)
            gain, ours = self._gain_over_site(outcome, baseline), metrics.auc_row(outcome, self.cases)
            self.comparisons.append(gain)
            if outcome.task.name == headline.task.name and not gain["low"] > 0:
                self.caveats.insert(
                    0,
                    f"The model is not shown to beat knowing the site alone. On {outcome.task.name} its AUC is "
                    f"{ours['auc']:.2f} (95% interval {ours['auc_low']:.2f} to {ours['auc_high']:.2f}) and the site's "
                    f"is {ours['auc'] - gain['difference']:.2f}; the difference lies between {gain['low']:+.2f} and "
                    f"{gain['high']:+.2f}.",
                )

    def _gain_over_site(self, outcome: Outcome, baseline: Outcome) -> metrics.Row:
        """To beat the site is to beat chance too, and a single site is chance exactly."""
        chance = metrics.chance_comparison_row(outcome, baseline, self.cases)
        if self.cases.loc[outcome.tested, "site"].nunique() == 1:
            return chance
        paired = metrics.comparison_row(outcome, baseline, self.cases)
        p_value = max(paired["p_value"], chance["p_value"]) if paired["difference"] > 0 else paired["p_value"]
        return paired | {"low": min(paired["low"], chance["low"]), "p_value": p_value}

    def _add_caveats(self, slides: pd.DataFrame) -> None:
        task = self.plan.whole
        patients = self.cases[task.trained].groupby("label")["patient"].nunique()
        if patients.min() < FEW_PATIENTS:
            self.caveats.append(
                f"Class '{patients.idxmin()}' has only {patients.min()} patients to learn from. Go by the intervals, "
                "which are themselves rough for so few."
            )
        if unlabelled := int(slides["label"].isna().sum()):
            self.caveats.append(f"Slides without a label ({unlabelled}) are predicted, but not trained or tested on.")
        if self.data.sampled:
            self.caveats.append(
                f"Cross-validation scored a seeded sample of at most {self.data.kept} fields for each slide and "
                "size or piece, to stay within cv.max_rows. The saved model scores every field."
            )

    def _sites(self) -> pd.DataFrame:
        known = self.cases[(self.cases["site"] != "") & (self.plan.whole.y >= 0)]
        counts = pd.crosstab(known["site"], known["label"]).reindex(columns=list(self.plan.whole.classes), fill_value=0)
        return counts.rename_axis(columns="class").stack().rename("n").reset_index()

    def _folds(self, task: Task) -> pd.DataFrame:
        repeats, cases = np.nonzero(task.folds >= 0)
        names: dict[str, Any] = {name: self.cases[name].to_numpy()[cases] for name in ("case", "patient")}
        return pd.DataFrame({"task": task.name, "repeat": repeats, **names, "fold": task.folds[repeats, cases]})


def frequency(outcome: Outcome, part: float, column: int) -> float:
    """The share of folds that used this feature."""
    return float(np.mean([column in fold.chosen.get(part, ()) for fold in outcome.folds]))


def weights_of(evaluation: Evaluation, result: Result) -> list[metrics.Row]:
    """The features of a final linear model, the weightiest first."""
    assert result.final and result.final.model
    model: Any = result.final.model
    task, rows = result.patient.task, []
    for name, weights in zip(task.classes[len(task.classes) == 2 :], model.estimator_.coef_, strict=True):
        for rank, place in enumerate(np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)], 1):
            column = model.columns_[place]
            names = {"task": task.name, "features": result.patient.features, "class": name, "rank": rank}
            scores = {"weight": weights[place], "frequency": frequency(result.patient, 0, column)}
            rows.append(names | evaluation.describe(column) | scores)
    return rows

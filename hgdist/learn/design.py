"""Who is trained on, who is held out, which classes are told apart and in which folds. It needs no features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from hgdist.errors import InputError, TooFewError, list_problems
from hgdist.learn.folds import deal, groups_per_class, trains_on_every_class
from hgdist.readers.cases import parse_condition
from hgdist.settings.root import Settings

GRADES = ("low", "intermediate", "high")
HER2_SCORES = ("0", "1+", "2+", "3+")
SCALES = (GRADES, HER2_SCORES, ("UDH", "DCIS"), ("UDH", *GRADES))
ALL_CLASSES = "all_classes"
MAX_CLASSES = 12


def order_classes(labels: Iterable[str]) -> tuple[tuple[str, ...], bool]:
    """The classes, and whether their order means something."""
    classes = sorted(set(labels))
    for scale in SCALES:
        if set(classes) <= set(scale):
            return tuple(name for name in scale if name in classes), True
    numbers = pd.to_numeric(pd.Series(classes, dtype=object), errors="coerce")
    if numbers.notna().all():
        return tuple(name for _, name in sorted(zip(numbers, classes, strict=True))), True
    return tuple(classes), False


def text_of(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as text, empty where it is missing or absent."""
    values = table[column] if column in table else pd.Series(None, table.index, object)
    return values.astype(object).where(values.notna(), "").astype(str)


@dataclass(frozen=True)
class Roster:
    """Slides and cases, sorted and numbered, so that the order of the user's rows changes nothing."""

    slides: pd.DataFrame
    """slide, patient, case, label ("" if unknown), site, pixels, outlined, held_out, case_number, patient_number."""
    cases: pd.DataFrame
    """The same of each case's first slide, and `usable`."""

    @classmethod
    def of(cls, slides: pd.DataFrame, settings: Settings | None = None) -> Self:
        """Without settings, for prediction, there are no labels and nobody is held out."""
        slides = slides.reset_index(drop=True)
        table = pd.DataFrame({name: text_of(slides, name) for name in ("slide", "patient", "case", "site", "pixels")})
        table["label"] = text_of(slides, settings.label) if settings else ""
        table["outlined"] = text_of(slides, "roi") != ""
        table["held_out"] = _held_out(slides, settings.validate_on) if settings and settings.validate_on else False
        table["label"] = table.groupby("case")["label"].transform("max")  # a slide without one takes its case's
        table = table.sort_values("slide", ignore_index=True)
        for name in ("case", "patient"):
            table[f"{name}_number"] = pd.factorize(table[name], sort=True)[0]
        cases = table.drop_duplicates("case").sort_values("case_number", ignore_index=True)
        return cls(table, cases.assign(usable=True))

    def keeping(self, slide_numbers: np.ndarray) -> Self:
        """Only the cases with one of these slides are trained and tested on."""
        kept = self.slides["case_number"].to_numpy()[slide_numbers]
        return replace(self, cases=self.cases.assign(usable=self.cases["case_number"].isin(kept)))

    def refuse_shared_pixels(self) -> None:
        known = self.slides[self.slides["pixels"] != ""]
        shared = known[known.groupby("pixels")["patient"].transform("nunique") > 1]
        problems = [
            " and ".join(f"{row.slide} (patient {row.patient})" for row in group.itertuples())
            for _, group in shared.groupby("pixels", sort=False)
        ]
        if problems:
            heading = "The same pixels are listed under several patients. Remove the copies, or correct the patient:"
            raise InputError(list_problems(heading, problems))


def _held_out(slides: pd.DataFrame, condition: str) -> pd.Series:
    column, equal, value = parse_condition(condition)
    columns = {str(name).casefold(): name for name in slides.columns} | {"id": "slide"}
    if column.casefold() not in columns:
        known = ", ".join(map(str, slides.columns))
        raise InputError(f"--validate-on: the cohort has no column '{column}'. Its columns are: {known}.")
    values = text_of(slides, columns[column.casefold()]).str.strip()
    matches = values == value if (values == value).any() else values.str.casefold() == value.casefold()
    if not matches.any():
        known = ", ".join(sorted(set(values) - {""})[:20])
        raise InputError(f"--validate-on: no slide has {column}={value}. Its values include: {known}.")
    held_out = slides["patient"].isin(slides.loc[matches == equal, "patient"])
    if not held_out.any():
        raise InputError(f"--validate-on {condition} holds out nobody.")
    if held_out.all():
        raise InputError(f"--validate-on {condition} holds out every patient, and leaves none to train on.")
    return held_out


@dataclass(frozen=True)
class Task:
    name: str
    classes: tuple[str, ...]
    ordered: bool
    y: np.ndarray
    """Each case's class number, or -1 outside the task."""
    folds: np.ndarray
    """Repeats × cases: the fold that tests each, or -1 outside the task and for those held out."""

    @property
    def trained(self) -> np.ndarray:
        return self.folds[0] >= 0

    @property
    def external(self) -> np.ndarray:
        return (self.y >= 0) & ~self.trained

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def among(self, cases: np.ndarray) -> Self:
        return replace(self, y=np.where(cases, self.y, -1), folds=np.where(cases, self.folds, -1))

    def shortened(self, repeats: int) -> Self:
        return replace(self, folds=self.folds[:repeats])


@dataclass(frozen=True)
class Plan:
    whole: Task
    """Every class with enough patients: the task of the saved model."""
    pairs: list[Task]
    """The most distant classes first. Of two classes, it is `whole` alone."""
    caveats: list[str]


def plan_tasks(cases: pd.DataFrame, settings: Settings) -> Plan:
    """TooFewError unless two classes have a patient for each fold."""
    labelled = cases[cases["usable"] & (cases["label"] != "") & ~cases["held_out"]]
    classes, ordered = order_classes(cases.loc[cases["label"] != "", "label"])
    if len(classes) > MAX_CLASSES:
        raise InputError(f"'{settings.label}' has {len(classes)} different values; a label may have {MAX_CLASSES}.")
    counts = labelled.groupby("label")["patient"].nunique().reindex(classes, fill_value=0)
    folds = settings.cv.folds
    enough = tuple(name for name in classes if counts[name] >= folds)
    if len(enough) < 2:
        listed = ", ".join(f"{name}: {count}" for name, count in counts.items()) or "none"
        second = int(counts.nlargest(2).min()) if len(counts) > 1 else 0
        remedy = f"Add patients, or use fewer folds: --set cv.folds={second}." if second > 1 else "Add patients."
        raise TooFewError(
            f"There are too few patients for {folds} folds: at least two classes of '{settings.label}' need {folds} "
            f"patients each. Patients to train on, by class: {listed}. {remedy}"
        )
    caveats = [
        f"Class '{name}' has too few patients for {folds} folds ({counts[name]}). Its tasks are skipped, and the model "
        "never predicts it."
        for name in classes
        if name not in enough
    ]
    whole = _make_task(cases, enough, ordered, settings)
    pairs = sorted(combinations(enough, 2), key=lambda pair: enough.index(pair[0]) - enough.index(pair[1]))
    return Plan(
        whole, [whole if len(enough) == 2 else _make_task(cases, pair, ordered, settings) for pair in pairs], caveats
    )


def _make_task(cases: pd.DataFrame, classes: tuple[str, ...], ordered: bool, settings: Settings) -> Task:
    y = np.where(cases["usable"], pd.Index(classes).get_indexer(cases["label"]), -1)
    trained = (y >= 0) & ~cases["held_out"].to_numpy()
    name = "_vs_".join(classes) if len(classes) == 2 else ALL_CLASSES
    return Task(name, classes, ordered, y, deal_folds(cases, y, trained, settings, settings.cv.repeats))


def deal_folds(cases: pd.DataFrame, y: np.ndarray, trained: np.ndarray, settings: Settings, repeats: int) -> np.ndarray:
    groups = (_site_groups(cases) if settings.cv.group_by == "site" else cases["patient_number"].to_numpy())[trained]
    count = min(settings.cv.folds, len(np.unique(groups)))
    folds = np.full((repeats, len(y)), -1)
    for repeat in range(repeats):
        random = np.random.default_rng([settings.seed, repeat])
        tries = (deal(y[trained], groups, count, random) for _ in range(100))
        dealt = next((fold_of for fold_of in tries if trains_on_every_class(y[trained], fold_of)), None)
        if dealt is None:
            spread = ", ".join(map(str, groups_per_class(y[trained], groups)))
            raise TooFewError(
                f"Folds that keep each {settings.cv.group_by} together need every class in at least two of them, but "
                f"the classes of '{settings.label}' are found in {spread}. Use --set cv.group_by=patient, or add data."
            )
        folds[repeat, trained] = np.unique(dealt, return_inverse=True)[1]
    return folds


def _site_groups(cases: pd.DataFrame) -> np.ndarray:
    """A patient seen at two sites goes with the first."""
    if (cases["site"] == "").all():
        raise InputError("cv.group_by=site needs a `site` column in the cohort.")
    return pd.factorize(cases.groupby("patient")["site"].transform("first"), sort=True)[0]


def check_cohort(slides: pd.DataFrame, settings: Settings) -> None:
    """InputError if these slides could not be cross-validated, even were all of them measured."""
    roster = Roster.of(slides, settings)
    roster.refuse_shared_pixels()
    plan_tasks(roster.cases, settings)


def permute_labels(task: Task, cases: pd.DataFrame, settings: Settings, number: int) -> Task:
    """Patients of one site and number of cases swap their labels, and the folds are dealt afresh."""
    random = np.random.default_rng([settings.seed, number, 1])
    alike: dict[tuple[str, int], list[np.ndarray]] = {}
    sites, trained = cases["site"].to_numpy(), np.flatnonzero(task.trained)
    for members in cases.iloc[trained].groupby("patient_number").indices.values():
        alike.setdefault((sites[trained[members[0]]], len(members)), []).append(trained[members])
    y = task.y.copy()
    for patients in map(np.array, alike.values()):
        y[patients] = task.y[random.permutation(patients)]
    return replace(task, y=y, folds=deal_folds(cases, y, task.trained, settings, len(task.folds)))

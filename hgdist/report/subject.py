"""All that a report is written from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hgdist.learn.design import order_classes
from hgdist.report.wording import is_blank
from hgdist.store.root import Store
from hgdist.store.runs import Entry, Run
from hgdist.store.slide import StoredSlide
from hgdist.store.view import describe_slides

if TYPE_CHECKING:
    from hgdist.studies.findings import Findings

UNLABELLED = "no label"


@dataclass(frozen=True)
class Subject:
    store: Store
    run: Run
    findings: "Findings | None"
    predictions: pd.DataFrame | None
    flags: list[dict[str, str]]
    caveats: list[str]
    scores_of: Callable[[str], pd.DataFrame] | None = None
    """A saved model's scores for each FOV or tile of a slide."""

    @property
    def about(self) -> dict[str, Any]:
        return self.run.about

    @property
    def settings(self) -> dict[str, Any]:
        return self.about["settings"]

    @property
    def study(self) -> str:
        return self.settings["study"]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return {entry.slide: entry for entry in self.run.manifest or ()}

    @cached_property
    def slides(self) -> pd.DataFrame:
        """One row a slide, with its class under `label`. From a feature table, one row a slide or case of it."""
        if not self.entries and self.predictions is not None:
            rows = self.predictions[["slide", "patient", "case", "label"]]
            return rows.assign(label=rows["label"].fillna(UNLABELLED), state="done", reason="")
        # Other columns of the cohort may share a name with one of our counts.
        entries = [
            replace(e, columns={name: e.columns[name] for name in ("patient", "case")}) for e in self.entries.values()
        ]
        return describe_slides(entries).assign(label=[self.label_of(entry.slide) for entry in entries])

    @cached_property
    def classes(self) -> list[str]:
        """The model's classes in their order, or else the cohort's."""
        if self.predictions is not None:
            return [name[2:] for name in self.predictions if name.startswith("p_")]
        return in_order(set(self.slides["label"]) - {UNLABELLED})

    @property
    def is_ordered(self) -> bool:
        return len(self.classes) == 2 or order_classes(self.classes)[1]

    @property
    def is_synthetic(self) -> bool:
        return bool(self.about.get("synthetic")) or any("synthetic" in e.columns for e in self.entries.values())

    @property
    def headline(self) -> pd.Series:
        assert self.findings
        return self.findings.metrics.iloc[0]

    def table(self, name: str, **equal: Any) -> pd.DataFrame:
        """A table of the findings, or its rows with these values. Empty if the run has none."""
        table = self.findings.tables.get(name, pd.DataFrame()) if self.findings else pd.DataFrame()
        return where(table, **equal) if len(table) else table

    def in_state(self, state: str) -> list[str]:
        return [name for name, entry in self.entries.items() if entry.state == state]

    def label_of(self, slide: str) -> str:
        label = self.entries[slide].columns.get(self.settings["label"])
        return UNLABELLED if is_blank(label) else str(label)

    def title_of(self, slide: str) -> str:
        return slide if self.label_of(slide) == UNLABELLED else f"{slide}, labelled {self.label_of(slide)}"

    def slide(self, name: str) -> StoredSlide:
        return StoredSlide(self.store, self.entries[name], self.about["stages"])

    def examples(self, most: int) -> list[str]:
        """Measured slides spread evenly through each class, whatever they look like."""
        label_of = {name: self.label_of(name) for name in self.in_state("done")}
        places = {label: place for place, label in enumerate(in_order(set(label_of.values())))}
        done = sorted(label_of, key=lambda name: (places[label_of[name]], name))
        labels = pd.Series([label_of[name] for name in done], dtype=object)
        groups = sorted(labels.groupby(labels).indices.values(), key=lambda group: group[0])
        each = -(-most // max(len(groups), 1))
        picks = [group[np.unique((np.arange(each) + 0.5) * len(group) // each).astype(int)] for group in groups]
        by_turns = [pick[turn] for turn in range(each) for pick in picks if turn < len(pick)]
        return done if len(done) <= most else [done[number] for number in sorted(by_turns[:most])]


def where(table: pd.DataFrame, **equal: Any) -> pd.DataFrame:
    for name, value in equal.items():
        table = table[table[name] == value]
    return table


def in_order(labels: set[str]) -> list[str]:
    """As a model orders its classes, with the unlabelled last."""
    return [*order_classes(labels - {UNLABELLED})[0], *labels & {UNLABELLED}]

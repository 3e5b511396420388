"""What a command gives back."""

import html
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from hgdist.errors import InputError
from hgdist.imaging.quality import flag_outliers
from hgdist.store.runs import Entry
from hgdist.store.view import describe_slides

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hgdist.studies.findings import Findings


@dataclass(repr=False)
class Outcome:
    entries: list[Entry] = field(default_factory=list)
    run: str | None = None
    """The run's name in the store."""
    notes: list[str] = field(default_factory=list)
    """What was assumed about the cohort."""
    caveats: list[str] = field(default_factory=list)
    """What to bear in mind about the results, the gravest first."""
    left_out: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Rows of the cohort that were never measured, with the reason."""
    findings: "Findings | None" = None
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    """One row a slide, with a column `p_<class>` for each class."""
    cases: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The same, one row a case."""
    features: list[str] = field(default_factory=list)
    """The columns that a model could use."""
    plan: pd.DataFrame | None = None
    """From a dry run: for each slide, the stages to compute and why."""
    model: str | None = None
    report: str | None = None

    @property
    def slides(self) -> pd.DataFrame:
        """One row a slide: its state, cohort columns, quality control and cell counts."""
        return describe_slides(self.entries)

    @property
    def counts(self) -> dict[str, int]:
        done = [entry for entry in self.entries if entry.is_measured]
        return {"done": len(done), "reused": sum(not entry.todo for entry in done), "failed": len(self.failures)}

    @property
    def failures(self) -> list[dict[str, str]]:
        return self._in_state("failed")

    @property
    def excluded(self) -> list[dict[str, str]]:
        return self._in_state("excluded")

    @property
    def flags(self) -> list[dict[str, str]]:
        """Slides that quality control doubts, with the reason. They are still analysed."""
        done = [entry for entry in self.entries if entry.state == "done" and "warnings" in entry.facts]
        own = [{"slide": entry.slide, "reason": entry.facts["warnings"]} for entry in done if entry.facts["warnings"]]
        return own + _records(flag_outliers(describe_slides(done).set_index("slide")))

    @property
    def metrics(self) -> pd.DataFrame:
        return self.findings.metrics if self.findings else pd.DataFrame()

    @property
    def selected_features(self) -> pd.DataFrame:
        return self.findings.selected_features if self.findings else pd.DataFrame()

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The data of every other table and figure of the report."""
        return self.findings.tables if self.findings else {}

    def plot_roc(self) -> "Figure":
        from hgdist.report import plot_roc

        if not self.findings:
            raise InputError("Only `run` and `evaluate` give ROC curves.")
        return plot_roc(self.findings)

    def to_json(self) -> dict[str, Any]:
        answer: dict[str, Any] = {
            "slides": self.counts,
            "failures": self.failures,
            "excluded": self.excluded,
            "left_out": _records(self.left_out),
            "flags": self.flags,
            "metrics": [{k: v for k, v in row.items() if v is not None} for row in _records(self.metrics)],
            "predictions": list(map(_nest_probabilities, _records(self.predictions))),
            "cases": list(map(_nest_probabilities, _records(self.cases))),
            "selected_features": _records(self.selected_features),
            **{name: getattr(self, name) for name in ("features", "notes", "caveats", "run", "model", "report")},
        }
        return answer if self.plan is None else answer | {"plan": _records(self.plan)}

    def __repr__(self) -> str:
        return f"<Outcome: {self.summary()}>"

    def summary(self) -> str:
        counts = self.counts | {"excluded": len(self.excluded), "left_out": len(self.left_out)}
        return "{done} slides done ({reused} reused, {excluded} excluded), {failed} failed, {left_out} left out".format(
            **counts
        )

    def _repr_html_(self) -> str:
        lines = [self.summary()] * bool(self.entries) + self.caveats + [f"Report: {self.report}"] * bool(self.report)
        table = next(t for t in (self.plan, self.metrics, self.predictions, self.slides) if t is not None and len(t))
        shown = table.dropna(axis=1, how="all").to_html(max_rows=24, max_cols=14, float_format="{:.3f}".format)
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + shown

    def _in_state(self, state: str) -> list[dict[str, str]]:
        return [{"slide": entry.slide, "reason": entry.reason} for entry in self.entries if entry.state == state]


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(frame.to_json(orient="records", double_precision=15))


def _nest_probabilities(row: dict[str, Any]) -> dict[str, Any]:
    classes = [name for name in row if name.startswith("p_")]
    return {k: v for k, v in row.items() if k not in classes} | {"probabilities": {k[2:]: row[k] for k in classes}}

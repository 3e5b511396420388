"""Heat maps of one slide: a feature, or a model's scores, for each FOV of one size or each tile."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hgdist import files
from hgdist.errors import InputError
from hgdist.features.feature import Feature
from hgdist.store.parquet import read_part
from hgdist.store.runs import MODEL_NAME, Run
from hgdist.store.slide import StoredSlide
from hgdist.store.view import View

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("fovs", "tiles")
PLACES = ("size_um", "piece", "x_um", "y_um", "width_um", "height_um")
COUNTS = (
    Feature("nuclei", "counts", "Epithelial nuclei in the field"),
    Feature("tissue_um2", "counts", "Usable tissue in the field", "µm²"),
)
# A few extreme fields must not use up the colours.
PERCENTILES = (2, 98)


@dataclass(frozen=True)
class Scores:
    rows: "pd.DataFrame"
    classes: tuple[str, ...]
    verdict: str
    warnings: list[str]


@dataclass(frozen=True)
class HeatMaps:
    view: View
    slide: StoredSlide

    def describe(self) -> dict[str, Any]:
        return {
            "features": [vars(feature) for feature in self._features.values()],
            "sizes": sorted(self.slide.stages["fovs"]["sizes_um"]) if self._table == "fovs" else [],
            "prediction": self._model_run is not None,
        }

    def feature(self, name: str, size_um: int) -> dict[str, Any]:
        if name not in self._features:
            raise InputError("This slide has no such feature.")
        feature, rows = self._features[name], _of_size(self._rows, size_um)
        values = rows[name].to_numpy(float)
        finite = values[np.isfinite(values)]
        return {
            "boxes": self._boxes(rows),
            "values": [(name, _listed(values))],
            "range": np.percentile(finite, PERCENTILES, method="nearest").tolist() if len(finite) else [0, 1],
            "about": f"{feature.meaning} ({feature.unit})" if feature.unit else feature.meaning,
            "warnings": [],
        }

    def prediction(self, size_um: int) -> dict[str, Any]:
        scores = self._scores
        rows = _of_size(scores.rows, size_um)
        return {
            "boxes": self._boxes(rows),
            "values": [(name, _listed(rows[f"p_{name}"].to_numpy(float))) for name in scores.classes],
            "range": [0, 1],
            "about": f"The model's score for this class. {scores.verdict}",
            "warnings": scores.warnings,
        }

    def _boxes(self, rows: "pd.DataFrame") -> dict[str, list[float]]:
        height, width = self.slide.grid.extent_um
        across, down = (rows["size_um" if "size_um" in rows else name] for name in ("width_um", "height_um"))
        left, top = rows["x_um"], rows["y_um"]
        right, bottom = (left + across).clip(upper=width), (top + down).clip(upper=height)
        return {"left": left.tolist(), "top": top.tolist(), "right": right.tolist(), "bottom": bottom.tolist()}

    @cached_property
    def _table(self) -> str:
        """Empty where the study has no fields, or found none."""
        return next((table for table in TABLES if self.slide.entry.facts.get(table)), "")

    @cached_property
    def _features(self) -> dict[str, Feature]:
        if not self._table:
            return {}
        from hgdist.features import her2
        from hgdist.studies import get_study

        built_in = her2.ALL if self._table == "tiles" else get_study("grade").features(())
        known = {feature.name: feature for feature in (*COUNTS, *built_in)}
        result = self.slide.result(self._table)
        names = read_part(result, min(result.record().objects)).column_names
        return {name: known.get(name, Feature(name, "your own", name)) for name in names if name not in PLACES}

    @cached_property
    def _rows(self) -> "pd.DataFrame":
        from hgdist.report.fields import read_rows

        return read_rows(self.slide, self._table)

    @cached_property
    def _model_run(self) -> Run | None:
        """The latest run with a model of features that were measured as this slide's were."""
        if not self._table or self.slide.entry.state != "done":
            return None
        alike = (run for run in reversed(self.view.runs) if run.about["stages"] == self.slide.stages)
        return next((run for run in alike if MODEL_NAME in files.list_names(run.url)), None)

    @cached_property
    def _scores(self) -> Scores:
        run = self._model_run
        if run is None:
            raise InputError("This slide has no scores: they need a grade or her2 model, from `run` or `predict`.")
        from hgdist.api.models import load_model, predict_stored

        model = load_model(run.url)
        predicted = predict_stored(self.view, run, model, [self.slide.entry])
        places = self._rows[[name for name in PLACES if name in self._rows]]
        rows = places.merge(predicted.rows.compute(scheduler="sync"))
        calls = predicted.slides.dropna(subset="predicted")
        verdict = "".join(f"It calls the slide {call.predicted}. {call.note}" for call in calls.itertuples())
        return Scores(rows, model.classes, verdict.strip(), predicted.flags["reason"].tolist())


def _of_size(rows: "pd.DataFrame", size_um: int) -> "pd.DataFrame":
    return rows[rows["size_um"] == size_um] if "size_um" in rows else rows


def _listed(values: np.ndarray) -> list[float | None]:
    """JSON has no NaN."""
    return np.where(np.isfinite(values), values.astype(object), None).tolist()  # type: ignore[call-overload]

"""From a caller's options to checked settings, a cohort and a plan, before any work starts."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hgdist import files
from hgdist.errors import InputError
from hgdist.features.feature import Feature
from hgdist.pipeline.code_key import code_key
from hgdist.pipeline.measures import NuclearMeasure
from hgdist.pipeline.recipe import LABELS, Extraction
from hgdist.readers.cohort import Cohort, CohortSource, read_cohort
from hgdist.readers.labels import label_image_url
from hgdist.settings import Settings
from hgdist.settings.load import Config, load_settings
from hgdist.store.runs import Entry
from hgdist.studies import Study, get_study, study_defaults
from hgdist.studies.methods import OwnSegmenter, choose_segmenter, name_of

Url = str | os.PathLike[str]
# Only a study leaves out frozen and normal TCGA slides.
EVERY_SLIDE = {"columns.tcga_diagnostic_only": False}


@dataclass(frozen=True)
class Request:
    """What the options of `run` and its kin come to."""

    settings: Settings
    segmenter: OwnSegmenter | None = None
    measures: tuple[NuclearMeasure, ...] = ()
    labels: Any = None
    where: Sequence[str] = ()
    workers: int | None = None
    scheduler: str | None = None

    @classmethod
    def of(
        cls,
        *,
        config: Config | None = None,
        overrides: Sequence[str] | Mapping[str, Any] = (),
        method: str | OwnSegmenter | None = None,
        measures: Sequence[NuclearMeasure] = (),
        labels: Any = None,
        where: Sequence[str] | Mapping[str, Any] = (),
        workers: int | None = None,
        scheduler: str | None = None,
        base: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> "Request":
        """`base` holds settings that lie over the study's defaults and under all that the caller gives."""
        own = None if method is None or isinstance(method, str) else method
        settings |= {name: os.fspath(value) for name, value in settings.items() if isinstance(value, os.PathLike)}
        settings["method"] = name_of(own) if own else method

        def layers(study: str, preset: str) -> dict[str, Any]:
            return study_defaults(study, preset) | dict(base or {})

        chosen = load_settings(layers=layers, config=config, overrides=overrides, **settings)
        if chosen.label_images:
            chosen = chosen.model_copy(update={"label_images": files.absolute(chosen.label_images)})
        conditions = [f"{key}={value}" for key, value in where.items()] if isinstance(where, Mapping) else where
        return cls(chosen, own, tuple(map(_keyed, measures)), labels, conditions, workers, scheduler)

    @property
    def study(self) -> Study:
        return get_study(self.settings.study)

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.study.features(self.measures)

    def read_cohort(self, source: CohortSource, *, labelled: bool = False) -> Cohort:
        return read_cohort(source, self.settings, labels=self.labels, where=self.where, labelled=labelled)

    def plan(self) -> Extraction:
        settings = self.settings
        if settings.method == LABELS:
            label_image_url(settings.label_images, "")
        extraction = self.study.plan(settings, choose_segmenter(settings, self.segmenter), self.measures)
        recipe = extraction.recipes[0]
        tables = [
            "nuclei",
            "profiles",
            "regions",
            *(m.table for m in recipe.measures),
            *(r.table for r in recipe.rollups),
        ]
        for names in (tables, [feature.name for feature in self.features]):
            if twice := sorted({name for name in names if names.count(name) > 1}):
                raise InputError(f"A measure's name is taken: {', '.join(twice)}. Choose another.")
        return extraction


def entries_of(cohort: Cohort) -> list[Entry]:
    frame = cohort.to_pandas()
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return [Entry(row.pop("id"), row.pop("slide"), row) for row in rows]


def _keyed(measure: NuclearMeasure) -> NuclearMeasure:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", measure.name):
        raise InputError(f"The measure {measure.name!r} needs a name of lower-case letters, digits and underscores.")
    parameters = measure.parameters | {"code": code_key(measure.measure)}
    return replace(measure, quantities=tuple(measure.quantities), parameters=parameters)

"""Checking a cohort whole, without starting any work."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from hgdist import files
from hgdist.api.measured import cohort_frame
from hgdist.api.request import Request, entries_of
from hgdist.errors import HgdistError, InputError, list_problems
from hgdist.pipeline.ingest import inspect
from hgdist.pipeline.recipe import Extraction
from hgdist.readers.cohort import CohortSource
from hgdist.readers.regions import read_regions
from hgdist.store.runs import Entry

BYTES_PER_PIXEL = 2.7 * 4 / 3  # lossless tissue, with its pyramid


@dataclass(frozen=True)
class Estimate:
    """What a sound cohort would take, at most: it counts every slide as all tissue."""

    slides: int
    patients: int
    left_out: int
    area_mm2: float
    storage_gb: float
    core_hours: float
    notes: tuple[str, ...]


def check(cohort: CohortSource, **options: Any) -> Estimate:
    """Check the settings, the table, each slide's header and its annotations. One InputError lists every problem."""
    request = Request.of(**options)
    extraction, problems = request.plan(), []
    slides = request.read_cohort(cohort)
    frame, label = slides.to_pandas(), request.settings.label
    notes = slides.notes
    try:
        if label in frame or options.get("label"):
            labelled = request.read_cohort(cohort, labelled=True).to_pandas()
            request.study.analysis.check(cohort_frame(labelled), request.settings)
        else:
            notes += (f"There is no column {label!r}: these slides can be measured or predicted, but not trained on.",)
    except InputError as error:
        problems.append(str(error))
    entries = entries_of(slides)
    sizes = files.side_by_side(entries[0].url, partial(_size_or_problem, extraction), entries)
    if problems := problems + [size for size in sizes if isinstance(size, str)]:
        raise InputError(list_problems("The cohort has problems:", problems, most=len(problems)))
    area, pixels = map(sum, zip(*sizes, strict=True))
    hours = area / request.study.mm2_per_core_second / 3600
    storage = pixels * BYTES_PER_PIXEL / 1e9
    return Estimate(len(frame), frame["patient"].nunique(), len(slides.left_out), area, storage, hours, notes)


def _size_or_problem(extraction: Extraction, entry: Entry) -> tuple[float, int] | str:
    """A slide's area and the pixels to store."""
    try:
        header, grid = inspect(entry, extraction)
        if roi := entry.columns.get("roi"):
            where = {"mpp": grid.mpp, "extent_um": grid.extent_um, "bounds_px": header.bounds_px}
            read_regions(roi, extraction.settings.regions, **where)  # type: ignore[arg-type]
    except HgdistError as error:
        return f"{entry.slide}: {error}"
    return math.prod(grid.extent_um) / 1e6, math.prod(grid.level_shape(extraction.base_level(grid)))

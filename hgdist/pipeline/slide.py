"""A slide's work as a few Dask graphs in turn. Each graph's shape depends on the result of the one before."""

import hashlib
import time
from collections.abc import Generator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hgdist.errors import HgdistError, is_fault_of, portable
from hgdist.imaging.geometry import Box
from hgdist.imaging.profile import profile_slide
from hgdist.imaging.pyramid import Grid
from hgdist.imaging.tissue import split_pieces
from hgdist.pipeline.chunk import measure_chunk
from hgdist.pipeline.graph import Node, task
from hgdist.pipeline.ingest import ingest_graph, inspect, place_image
from hgdist.pipeline.job import Job, commit
from hgdist.pipeline.recipe import NUCLEI, PROFILES, REGIONS
from hgdist.pipeline.survey import conclude, take_note
from hgdist.readers.slides import Header
from hgdist.store.image import BLOCK_PX, Image
from hgdist.store.parquet import WHOLE, write_part
from hgdist.store.result import Record, remembering_writes
from hgdist.store.runs import IMAGE, Entry

INGEST_SHARE = 0.25


class Step(NamedTuple):
    tasks: list[Node]
    """The last depends on all the others, and its result is sent back."""
    share: float = 0.0
    """Its rough share of the slide's work, for the progress bar."""


Steps = Generator[Step, Any, Entry]


@dataclass(frozen=True)
class Opened:
    header: Header
    grid: Grid
    regions: Record | None


def start_slides(jobs: list[Job]) -> list[Opened | Entry | HgdistError]:
    """The first task of a few slides. Each fails alone, unless it is the store that fails."""
    outcomes: list[Opened | Entry | HgdistError] = []
    for job in jobs:
        try:
            outcomes.append(_start(job))
        except Exception as error:
            if is_fault_of(job.store.url, error):
                raise
            outcomes.append(portable(error))
    return outcomes


def _start(job: Job) -> Opened | Entry:
    """A small slide is finished here, since scheduling its steps would cost more than they do."""
    started = time.monotonic()
    header, grid = inspect(job.entry, job.extraction)
    opened = Opened(header, grid, _store_regions(job, header, grid) if job.needs(REGIONS) else None)
    if grid.height * grid.width > BLOCK_PX**2:
        return opened
    work, result = steps(job, opened), None
    try:
        with remembering_writes():
            while True:
                result = work.send(result).tasks[-1].compute_here()
    except StopIteration as end:
        return replace(end.value, seconds=round(time.monotonic() - started, 3))


def steps(job: Job, opened: Opened) -> Steps:
    """Yield each graph, be sent its result, and return the slide's entry for the manifest."""
    job = replace(job, entry=deepcopy(job.entry))
    image, recipes = place_image(job, opened.grid), job.extraction.recipes
    records = {REGIONS: opened.regions} if opened.regions else {}
    if job.needs(IMAGE):
        records[IMAGE] = yield Step(ingest_graph(image, job.entry, opened.header), INGEST_SHARE if recipes else 1)
    if job.needs(PROFILES):
        records[PROFILES] = yield Step([task(profile, job)])
    for index, recipe in enumerate(recipes):
        one_pass = replace(job, recipe_index=index)
        if recipe.stages().keys() & job.entry.todo:
            chunks = yield Step([task(find_chunks, one_pass)])
            records |= yield Step(_measuring_graph(one_pass, chunks), (1 - INGEST_SHARE) / len(recipes))
    for stage, record in records.items():
        take_note(job.entry, stage, record)
    return conclude(job.entry, job.extraction)


def _measuring_graph(job: Job, chunks: Sequence[tuple[int, int]]) -> list[Node]:
    recipe = job.recipe
    by_chunk = [NUCLEI] * bool(recipe.segmenter) + [measure.table for measure in recipe.measures]
    wanted = list(filter(job.needs, by_chunk))
    pending = {chunk: [task(measure_chunk, job, chunk)] if wanted else [] for chunk in chunks}
    tasks = [node for nodes in pending.values() for node in nodes]
    records = {table: task(commit_chunks, job, table, given=tasks) for table in wanted}
    for rollup in recipe.rollups:
        if job.needs(rollup.table):
            inputs = [records[t] if t in records else task(read_record, job, t) for t in rollup.inputs]
            written = rollup.graph(job, pending, inputs)
            records[rollup.table] = task(commit, job, rollup.table, given=written)
            tasks = tasks + written
    return [*tasks, task(name_records, list(map(job.stage, records)), given=list(records.values()))]


def name_records(stages: list[str], records: list[Record]) -> dict[str, Record]:
    return dict(zip(stages, records, strict=True))


def commit_chunks(job: Job, table: str, chunks: list[dict[str, Record]]) -> Record:
    return commit(job, table, [written[table] for written in chunks])


def read_record(job: Job, table: str) -> Record:
    return job.result(table).record()


def profile(job: Job) -> Record:
    image = Image.from_record(job.result(IMAGE), job.result(IMAGE).record())
    found = profile_slide(image.pyramid(), job.extraction.settings.profile, stain=job.extraction.stain)
    top = image.grid.top_level
    digest = hashlib.sha256(image.read_level(top, Box.of(image.grid.level_shape(top))).data).hexdigest()[:32]
    facts = found.quality | {"warnings": "; ".join(found.warnings), "pixels": digest}
    if job.extraction.stain == "ihc":
        facts["tissue_pieces"] = int(split_pieces(found.tissue, job.extraction.settings.profile).max())
    columns = {name: [value] for name, value in found.to_record().items()}
    return commit(job, PROFILES, [write_part(job.result(PROFILES), WHOLE, columns, **facts)])


def find_chunks(job: Job) -> tuple[tuple[int, int], ...]:
    """Glass gets no task."""
    return tuple((row, column) for row, column in np.argwhere(job.slide.tissue_by_square(job.recipe.chunk_um)).tolist())


def _store_regions(job: Job, header: Header, grid: Grid) -> Record:
    from hgdist.readers.regions import read_regions

    url, settings = job.entry.columns["roi"], job.extraction.settings.regions
    regions = read_regions(url, settings, mpp=grid.mpp, extent_um=grid.extent_um, bounds_px=header.bounds_px)
    shape = regions.shape.wkb
    facts = {
        "region_mm2": regions.shape.area / 1e6,
        "shapes_skipped": regions.skipped,
        "region": hashlib.sha256(shape).hexdigest()[:32],
    }
    return commit(job, REGIONS, [write_part(job.result(REGIONS), WHOLE, {"wkb": [shape]}, **facts)])

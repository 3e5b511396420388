"""Nuclei of single images, as label pictures and tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from hgdist import files
from hgdist.api.outcome import Outcome
from hgdist.api.progress import progress
from hgdist.api.request import EVERY_SLIDE, Request, Url, entries_of
from hgdist.cluster.connect import connect
from hgdist.cluster.local import default_workers
from hgdist.errors import InputError, describe, is_fault_of
from hgdist.nuclei.segmenter import Segmenter
from hgdist.pipeline.single import segment_image
from hgdist.readers.cohort import CohortSource
from hgdist.settings import Settings
from hgdist.store.runs import Entry
from hgdist.studies.methods import BUILT_IN, LABELS, choose_segmenter

# Fewer are done in this process, sooner than workers would start.
MANY_IMAGES = 8


def segment(images: CohortSource, *, out: Url, **options: Any) -> Outcome:
    """Write `<id>.labels.tif` and `<id>.nuclei.csv` for each image."""
    request = Request.of(base=EVERY_SLIDE, **options)
    if request.settings.method == LABELS:
        raise InputError("The method `labels` reads label images. Choose another to make them.")
    segmenter, cohort = choose_segmenter(request.settings, request.segmenter), request.read_cohort(images)
    files.locate(files.absolute(out))  # refuses an unknown kind of URL
    entries, done = entries_of(cohort), []
    with progress(f"Segmenting {len(entries)} images", len(entries)) as advance:
        for entry in _each(entries, request, files.absolute(out), segmenter):
            done.append(entry)
            advance(1)
    return Outcome(done, left_out=cohort.left_out)


def _each(entries: list[Entry], request: Request, out: str, segmenter: Segmenter) -> Iterator[Entry]:
    segment_one = partial(_segment_one, out, segmenter, request.settings)
    # A user's own segmenter may not survive the trip to another process, so it goes there only when asked to.
    many = len(entries) >= MANY_IMAGES and request.settings.method in BUILT_IN and not request.scheduler
    workers = request.workers or (default_workers() if many else None)
    if not (workers or request.scheduler):
        yield from map(segment_one, entries)
        return
    from hgdist.pipeline.schedule import map_over_slides

    with connect(workers=workers, scheduler=request.scheduler) as (client, _):
        yield from map_over_slides(client, segment_one, entries)


def _segment_one(out: str, segmenter: Segmenter, settings: Settings, entry: Entry) -> Entry:
    try:
        count = segment_image(entry.url, entry.columns["mpp"], entry.slide, out, segmenter, settings)
    except Exception as error:
        if is_fault_of(out, error):
            raise
        return replace(entry, state="failed", reason=files.redact(describe(error)))
    return replace(entry, state="done", todo=["nuclei"], facts={"nuclei": count})

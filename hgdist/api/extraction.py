"""Slides into the store, and features out of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from hgdist import files
from hgdist.api.outcome import Outcome
from hgdist.api.progress import progress
from hgdist.api.request import EVERY_SLIDE, Request, Url, entries_of
from hgdist.api.session import Session, session
from hgdist.cluster.local import head_start
from hgdist.errors import HgdistError, InputError
from hgdist.imaging.pyramid import TOLERANCE
from hgdist.pipeline.explain import explain
from hgdist.pipeline.ingest import inspect
from hgdist.pipeline.recipe import Extraction
from hgdist.pipeline.survey import survey
from hgdist.readers.cohort import Cohort, CohortSource
from hgdist.store.history import newest_entries
from hgdist.store.root import Store
from hgdist.store.runs import IMAGE, Entry


@head_start
def ingest(
    cohort: CohortSource, *, store: Url, resolution: float | None = None, dry_run: bool = False, **options: Any
) -> Outcome:
    """Copy slides into the store as OME-Zarr: every pixel or, with `resolution`, what measuring at it needs."""
    request = Request.of(resolution=resolution, base=EVERY_SLIDE, **options)
    slides = request.read_cohort(cohort)
    extraction = Extraction(request.settings, store_for_mpp=resolution)
    if dry_run:
        return rehearse(store, extraction, slides)
    with measuring("ingest", store, request, slides, extraction) as (_, outcome):
        return outcome


@head_start
def extract(cohort: CohortSource, *, store: Url, report: bool = True, dry_run: bool = False, **options: Any) -> Outcome:
    """Ingest where needed, then segment and measure. It needs no labels. The options are those of `run`."""
    request = Request.of(**options)
    slides = request.read_cohort(cohort)
    extraction = plan_for(request, slides)
    if dry_run:
        return rehearse(store, extraction, slides)
    with measuring("extract", store, request, slides, extraction) as (current, outcome):
        if report:
            add_report(current, outcome)
        return outcome


@contextmanager
def measuring(
    command: str,
    store: Url,
    request: Request,
    cohort: Cohort,
    extraction: Extraction,
    **about: Any,
) -> Iterator[tuple[Session, Outcome]]:
    """A session in which the cohort's slides have been processed."""
    about |= {"left_out": cohort.left_out.to_dict("records"), "store_for_mpp": extraction.store_for_mpp}
    with session(command, store, request, notes=cohort.notes, **about) as current:
        entries = current.process(extraction, entries_of(cohort))
        outcome = Outcome(entries, current.run.name, list(cohort.notes), left_out=cohort.left_out)
        outcome.caveats += _note_reused_ids(current, entries)
        try:
            yield current, outcome
        except InputError as error:  # nothing can be learnt, but what was measured is still reported
            add_report(current, outcome)
            error.outcome = outcome
            raise


def _note_reused_ids(current: Session, entries: list[Entry]) -> list[str]:
    new = [entry for entry in entries if IMAGE in entry.todo]
    earlier = newest_entries([run for run in current.store.runs() if run.name != current.run.name]) if new else {}
    reused = [entry.slide for entry in new if entry.slide in earlier and earlier[entry.slide][1].url != entry.url]
    return [
        f"{len(reused)} ids, such as {slide!r}, named files elsewhere in earlier runs. Tables now show the new files; "
        "read the old ones with --run. To have both in one table, give the cohort an id column."
        for slide in reused[:1]
    ]


def add_report(current: Session, outcome: Outcome, **more: Any) -> None:
    from hgdist.report import write_report

    with current.timed("report"), progress("Writing the report"):
        predictions = outcome.predictions if len(outcome.predictions) else None
        remarks: dict[str, Any] = {"flags": outcome.flags, "caveats": outcome.caveats, **more}
        outcome.report = write_report(current.view, findings=outcome.findings, predictions=predictions, **remarks)


def plan_for(request: Request, cohort: Cohort) -> Extraction:
    """The study's plan, without the further passes that some slide of the cohort is too coarse for."""
    extraction = request.plan()
    main, *further = extraction.recipes
    if not further:
        return extraction

    def scale(entry: Entry) -> float:
        try:
            return inspect(entry, replace(extraction, recipes=(main,)))[1].mpp
        except HgdistError:  # it will fail alone
            return 0

    entries = entries_of(cohort)
    coarsest = max(files.side_by_side(entries[0].url, scale, entries))
    allowed = [recipe for recipe in further if coarsest <= recipe.resolution * TOLERANCE]
    return replace(extraction, recipes=(main, *allowed))


def rehearse(url: Url, extraction: Extraction, cohort: Cohort) -> Outcome:
    """What a run would compute, and why. Nothing is written."""
    store = Store.open(url, new=True)
    entries = survey(store, extraction, entries_of(cohort))
    reasons = explain(store, extraction, entries)
    rows = [(entry.slide, entry.todo, reasons[entry.slide]) for entry in entries]
    plan = pd.DataFrame(rows, columns=["slide", "compute", "reason"])
    return Outcome(entries, notes=list(cohort.notes), left_out=cohort.left_out, plan=plan)

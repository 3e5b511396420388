"""From the store's tables to what an analysis takes."""

import dask.dataframe as dd
import pandas as pd

from hgdist.errors import TooFewError
from hgdist.features.feature import Feature
from hgdist.store.runs import Entry, Run
from hgdist.store.tables import read_cases, read_table
from hgdist.store.view import View
from hgdist.studies import Study
from hgdist.studies.findings import Measured


def cohort_frame(cohort: pd.DataFrame) -> pd.DataFrame:
    """A cohort as analyses know it, with each slide's id under `slide`."""
    return cohort.drop(columns="slide").rename(columns={"id": "slide"})


def measured_in(view: View, study: Study, features: tuple[Feature, ...]) -> Measured:
    """The slides that a run measured and did not exclude."""
    assert view.pinned
    entries = [entry for entry in view.pinned.manifest or () if entry.state == "done"]
    if not entries:
        raise TooFewError("No slide could be measured, so there is nothing to learn from.")
    return measured_of(view, view.pinned, entries, study, features)


def measured_of(view: View, run: Run, entries: list[Entry], study: Study, features: tuple[Feature, ...]) -> Measured:
    stages = run.about["stages"]
    # One image may hold several patients, each in a region of its own.
    pixels = [entry.facts["pixels"] + entry.facts.get("region", "") for entry in entries]
    slides = pd.DataFrame([{"slide": entry.slide} | entry.columns for entry in entries]).assign(pixels=pixels)
    if study.table == "tiles":
        slides["tissue_pieces"] = [entry.facts.get("tissue_pieces") for entry in entries]
    if study.table == "cases":
        return Measured(slides, read_cases(view.store, entries, stages), features)
    passes = [
        read_table(view.store, entries, stage, stages).assign(mpp=float(stage.partition("@")[2]))
        for stage in stages
        if stage.startswith(f"{study.table}@")
    ]
    rows = read_table(view.store, entries, study.table, stages)
    return Measured(slides, rows, features, resolutions=dd.concat(passes) if passes else None)

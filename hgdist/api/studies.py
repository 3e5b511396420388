"""Studies from end to end, from a table of features, and applied to new slides."""

import io
from dataclasses import replace
from typing import Any

import dask.dataframe as dd
import pandas as pd

from hgdist import files
from hgdist.api.extraction import add_report, measuring, plan_for, rehearse
from hgdist.api.measured import cohort_frame, measured_in
from hgdist.api.models import load_model, note_drift, read_scores, request_for
from hgdist.api.outcome import Outcome
from hgdist.api.progress import progress, tell
from hgdist.api.request import Request, Url
from hgdist.api.session import Session, session
from hgdist.cluster.local import head_start
from hgdist.errors import TooFewError
from hgdist.features.feature import Feature
from hgdist.readers.cohort import CohortSource, read_feature_table
from hgdist.readers.tables import TableSource, to_csv_bytes
from hgdist.store.root import Store
from hgdist.store.runs import MODEL_NAME
from hgdist.studies.findings import Measured

DEMO_STORE = "hgdist-demo"
DEMO_REPEATS = 5
HELD_PARTITIONS = 4  # an analysis passes over its table many times, so the workers keep a small one


@head_start
def run(cohort: CohortSource, *, store: Url, dry_run: bool = False, **options: Any) -> Outcome:
    """Ingest, extract, cross-validate, train and report.

    Options: `study`, `label`, `preset`, `mpp`, `resolution`, `method`, `validate_on` or any other setting; `config`, a
    TOML file; `overrides`, settings by dotted key; `labels` and `where` for the cohort; `measures`, your own features;
    `workers` or `scheduler`. With neither of those it runs on the current Dask client, or else a local cluster.
    """
    request = Request.of(**options)
    slides = request.read_cohort(cohort, labelled=True)
    extraction, analysis = plan_for(request, slides), request.study.analysis
    try:
        analysis.check(cohort_frame(slides.to_pandas()), request.settings)
    except TooFewError as error:
        tell(f"{error}\nNo model can be trained. The slides are still measured, and their features kept.")
    if dry_run:
        return rehearse(store, extraction, slides)
    with measuring("run", store, request, slides, extraction) as (current, outcome):
        _learn(current, request, measured_in(current.view, request.study, request.features), outcome)
        return outcome


@head_start
def evaluate(table: TableSource, *, store: Url, **options: Any) -> Outcome:
    """Cross-validate and train from a table of features made anywhere. The options are those of `run`."""
    request = Request.of(**options)
    read = read_feature_table(table, request.settings, labels=request.labels, where=request.where)
    frame = cohort_frame(read.cases)
    places = [name for name in ("size_um", "x_um", "y_um", "piece") if name in frame]
    slides = frame.drop(columns=places).drop_duplicates("slide").reset_index(drop=True)
    request.study.analysis.check(slides, request.settings)
    rows = pd.concat([frame[["slide", "case", *places]], read.features], axis=1)
    about = {"notes": read.notes, "left_out": read.left_out.to_dict("records"), "cases": slides["case"].nunique()}
    about["synthetic"] = "synthetic" in slides
    with session("evaluate", store, request, **about) as current:
        current.run.save_manifest([])
        current.run.put("cohort.csv", to_csv_bytes(slides))
        stored = current.run.put("features.parquet", rows.to_parquet(index=False))
        features = tuple(Feature(name, "", name) for name in read.features)
        measured = Measured(slides, dd.from_map(_read_parquet, [stored], meta=rows.iloc[:0]), features, origin="table")
        outcome = Outcome(run=current.run.name, notes=list(read.notes), left_out=read.left_out)
        _learn(current, request, measured, outcome)
        return outcome


@head_start
def predict(cohort: CohortSource, *, store: Url, model: Url, dry_run: bool = False, **options: Any) -> Outcome:
    """Measure slides as a saved model's training slides were, and apply it. `model` is a file or a store."""
    trained = load_model(model)
    request, extraction = request_for(trained, options)
    slides = request.read_cohort(cohort)
    if dry_run:
        return rehearse(store, extraction, slides)
    about = {"model": files.redact(files.absolute(model))}
    with measuring("predict", store, request, slides, extraction, **about) as (current, outcome):
        outcome.model = current.run.put(MODEL_NAME, trained.to_bytes())
        outcome.caveats += note_drift(trained, extraction)
        if any(entry.state == "done" for entry in outcome.entries):
            measured = measured_in(current.view, request.study, request.features)
            predicted = request.study.analysis.predict(trained, measured)
            outcome.predictions, outcome.cases = predicted.slides, predicted.cases
            outcome.caveats += [f"{flag.slide}: {flag.reason}" for flag in predicted.flags.itertuples()]
            _save_tables(current, {"predictions": predicted.slides, "cases": predicted.cases})
        add_report(current, outcome, scores_of=lambda slide: read_scores(current.view, slide).compute(scheduler="sync"))
        return outcome


@head_start
def demo(*, store: Url = DEMO_STORE, study: str = "grade", **options: Any) -> Outcome:
    """Run a study on a small synthetic cohort, which is kept in the store. Its scores are no measure of accuracy."""
    from hgdist.synthetic import make_cohort

    settings = Request.of(study=study, **options).settings
    with progress("Drawing a synthetic cohort"):
        table = make_cohort(f"{Store.create(store).url}/synthetic/{study}", study=study, seed=settings.seed)
    return run(table, store=store, study=study, base={"cv.repeats": DEMO_REPEATS}, **options)


def _learn(current: Session, request: Request, measured: Measured, outcome: Outcome) -> None:
    if measured.rows.npartitions <= HELD_PARTITIONS:
        measured = replace(measured, rows=measured.rows.persist())
    with current.timed("learning"), progress("Cross-validating and training"):
        findings = request.study.analysis.analyse(measured, request.settings)
    outcome.findings, outcome.predictions, outcome.cases = findings, findings.predictions, findings.tables["cases"]
    outcome.features = [feature.name for feature in measured.features]
    outcome.caveats += findings.caveats
    if "synthetic" in measured.slides:
        outcome.caveats.insert(0, "The slides are synthetic: these scores test the machinery and are not accuracy.")
    findings.model = replace(findings.model, stages=current.run.about["stages"])
    outcome.model = current.run.put(MODEL_NAME, findings.model.to_bytes())
    headline = {name: getattr(findings, name) for name in ("metrics", "predictions", "selected_features")}
    _save_tables(current, findings.tables | headline)
    add_report(current, outcome)


def _save_tables(current: Session, tables: dict[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        current.run.put(f"{name}.csv", to_csv_bytes(table))


def _read_parquet(url: str) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(files.read_bytes(url)))

"""Each command is a thin call of the public function of its name."""

import json
import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

import hgdist
from hgdist.cli import output
from hgdist.cli.options import DryRun, Json, RunName, Slides, Store, option, with_shared_options


def register(app: typer.Typer) -> None:
    app.callback()(root)
    for command in (demo, check, run, ingest, extract, evaluate, predict, segment, export, status, prune, view):
        app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hgdist {hgdist.__version__}")
        raise typer.Exit


def root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _source(slides: list[str]) -> str | list[str]:
    return slides[0] if len(slides) == 1 else slides


@with_shared_options(but=("label", "mpp", "labels", "where"))
def demo(store: Store = "hgdist-demo", as_json: Json = False, **options: Any) -> None:
    """Make a small synthetic cohort, run a study on it, and print the report's path."""
    output.show_outcome(hgdist.demo(store=store, **options), as_json)


@with_shared_options(but=("workers", "scheduler"))
def check(slides: Slides, as_json: Json = False, **options: Any) -> None:
    """List every problem of a cohort, or estimate its storage and compute."""
    estimate = hgdist.check(_source(slides), **options)
    print(json.dumps(asdict(estimate)) if as_json else output.describe_estimate(estimate))


@with_shared_options()
def run(cohort: str, store: Store, dry_run: DryRun = False, as_json: Json = False, **options: Any) -> None:
    """Ingest, extract, cross-validate, train and report."""
    output.show_outcome(hgdist.run(cohort, store=store, dry_run=dry_run, **options), as_json)


@with_shared_options(but=("label", "method", "validate_on"))
def ingest(slides: Slides, store: Store, dry_run: DryRun = False, as_json: Json = False, **options: Any) -> None:
    """Copy slides into the store as OME-Zarr."""
    output.show_outcome(hgdist.ingest(_source(slides), store=store, dry_run=dry_run, **options), as_json)


@with_shared_options(but=("validate_on",))
def extract(
    slides: Slides,
    store: Store,
    report: Annotated[bool, typer.Option(help="Write a report of quality control and overlays.")] = True,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Ingest if needed, then segment and measure. It needs no labels."""
    outcome = hgdist.extract(_source(slides), store=store, report=report, dry_run=dry_run, **options)
    output.show_outcome(outcome, as_json)


@with_shared_options(but=("method", "mpp", "resolution"))
def evaluate(
    table: str,
    store: Store,
    features: Annotated[str | None, option("A,B*", "The feature columns. Default: every numeric one.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Cross-validate and train from a table of features made anywhere."""
    output.show_outcome(hgdist.evaluate(table, store=store, feature_columns=features, **options), as_json)


@with_shared_options(but=("label", "validate_on"))
def predict(
    slides: Slides,
    store: Store,
    model: Annotated[str, option("URL", "A model that `run` saved, or a store, for its latest.")],
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Apply a saved model to new slides."""
    output.show_outcome(hgdist.predict(_source(slides), store=store, model=model, dry_run=dry_run, **options), as_json)


@with_shared_options(but=("label", "resolution", "labels", "validate_on"))
def segment(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...")],
    out: Annotated[str, option("DIR", "Where <stem>.labels.tif and <stem>.nuclei.csv go.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Find the nuclei of single images."""
    output.show_outcome(hgdist.segment(_source(images), out=out, **options), as_json)


def export(
    store: Store,
    table: Annotated[str, option("NAME", "nuclei, fovs, tiles, pieces, cases, slides or scores.")],
    out: Annotated[str, option("FILE", "A .csv, .parquet or .geojson file.")],
    run: RunName = None,
    slide: Annotated[str | None, option("ID", "One slide. Default: all.")] = None,
    as_json: Json = False,
) -> None:
    """Write one of the store's tables to a file."""
    rows = hgdist.export(store=store, table=table, out=out, run=run, slide=slide)
    print(json.dumps({"table": table, "rows": rows, "out": out}) if as_json else f"Wrote {rows} rows to {out}")


def status(store: Store, run: RunName = None, as_json: Json = False) -> None:
    """Show each slide's stage, failure and size."""
    output.show_status(hgdist.status(store=store, run=run), as_json)


def prune(
    store: Store,
    keep: Annotated[list[str] | None, option("RUN", "Keep this run's results too. Repeatable.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Remove without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show.")] = False,
    as_json: Json = False,
) -> None:
    """Show superseded results and abandoned partial writes, then remove them if you agree."""

    def agree(waste: Any) -> bool:
        output.show_waste(waste)
        return not dry_run and (yes or (sys.stdin.isatty() and typer.confirm("Remove them?", err=True)))

    output.show_pruned(hgdist.prune(store=store, delete=agree, keep=keep or ()), as_json)


def view(
    store: Store,
    run: RunName = None,
    port: Annotated[int, option("N", "The port on loopback. Default: a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Browse slides, nuclei and heat maps."""
    hgdist.view(store=store, run=run, port=port, browser=browser)

"""The commands of a whole study, on the demo's synthetic cohorts and on ten times as many patients."""

import tempfile
from pathlib import Path

import hgdist
from hgdist.synthetic import make_cohort
from tests.benchmarks.grid import grid

DEMO, STORE, TABLE = "{outputs}/demo", "{outputs}/store", "{outputs}/table.csv"
TABLES = {"grade": "fovs", "dcis": "cases", "her2": "tiles"}


def run():
    with grid() as ways, tempfile.TemporaryDirectory() as folder:
        for study, table in TABLES.items():
            usual = make_cohort(f"{folder}/{study}", study=study)
            patients = 10 * hgdist.read_cohort(usual).to_pandas()["patient"].nunique()
            tenfold = Path(make_cohort(f"{folder}/ten-{study}", study=study, patients=patients))
            ways.provide(study, [tenfold])
            ways.provide(f"{study}/slides", list(tenfold.with_name("slides").iterdir()))
            cohort = f"{{inputs}}/{study}/{tenfold.name}"
            ways.ways[0].time("run", usual, store="{outputs}/warm-up", study=study, overrides=["cv.repeats=2"])
            ways.clear()
            yield ways.row(f"`demo`, {study}", "demo", store=DEMO, study=study)
            for way in ways.ways:
                hgdist.export(store=DEMO.format(**vars(way)), table=table, out=TABLE.format(**vars(way)))
            yield ways.row(
                f"`evaluate`, {study}, the demo's {table}", "evaluate", TABLE, store=DEMO, study=study, labels=usual
            )
            for name, source, options in [
                ("check", cohort, {"study": study}),
                ("run", cohort, {"store": STORE, "study": study}),
                ("predict", cohort, {"store": STORE, "model": STORE}),
                ("export", None, {"store": STORE, "table": table, "out": TABLE}),
                ("status", None, {"store": STORE}),
                ("prune", None, {"store": STORE}),
            ]:
                yield ways.row(f"`{name}`, {study}, tenfold", name, source, **options)

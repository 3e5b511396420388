"""Every command and its Python twin, for each study, on disk and on S3."""

import json
import tempfile
from pathlib import Path

import pytest

from hgdist import files
from hgdist.synthetic import make_cohort
from tests.benchmarks import slides
from tests.benchmarks.commands import time_command, time_python
from tests.benchmarks.harness import Row, data
from tests.support import s3_server


def small_things(folder):
    yield Row("`--help`", f"{min(time_command('--help').wall_s for _ in range(5)):.2f} s", target="0.3 s")
    image = next((data() / "nuclei/tnbc/images").iterdir())
    for method in ("net", "cgac", "hsv"):
        tries = [time_command("segment", image, "--mpp", 0.25, "--method", method, "--out", folder) for _ in range(2)]
        yield Row(f"`segment --method {method}`, one small image", str(tries[-1]), target="3 s")


def inputs(folder):
    small = slides.small_images(500)
    cases = {"one small image": small[:1], "500 small images": small, "a sparse core biopsy": [slides.core_biopsy()]}
    for title, paths in cases.items():
        yield Row(f"`extract`, {title}", str(time_command("extract", *paths, "--store", folder / title)))
    again = time_command("extract", *small, "--store", folder / "500 small images", "--no-report")
    yield Row("`extract`, the 500 again", str(again), "", f"{500 / again.wall_s:.0f} slides/s", "100")
    her2 = time_command("extract", data() / "her2/cohort.csv", "--study", "her2", "--store", folder / "cores")
    yield Row("`extract --study her2`, seven real cores", str(her2))
    for study, options in (("her2", []), ("dcis", ["--resolution", 0.5, "--set", "whole_slide_mm2=100"])):
        timing = time_command("extract", slides.dense(), "--study", study, *options, "--store", folder / "dense")
        yield Row(f"`extract --study {study}`, dense slide" + ", already ingested" * bool(options), str(timing))


def studies(folder, bucket):
    for study in ("grade", "dcis", "her2"):
        cohort, store = make_cohort(folder / study, study=study), str(folder / f"{study}-store")
        time_command("run", cohort, "--study", study, "--store", folder / "warm-up", "--set", "cv.repeats=2")
        command = time_command("run", cohort, "--study", study, "--store", store, "--json")
        twin = time_python(f"hgdist.run({cohort!r}, study={study!r}, store={store + '-twin'!r})")
        on_s3 = time_command(
            "run", make_cohort(f"{bucket}/{study}", study=study), "--study", study, "--store", f"{bucket}/s"
        )
        yield Row(f"`run --study {study}`, the demo's cohort", str(command), f"Python: {twin}; S3: {on_s3}")
        model = json.loads(command.out)["model"]
        yield Row(
            "`predict` on it, features reused", str(time_command("predict", cohort, "--store", store, "--model", model))
        )
    store, table = str(folder / "grade-store"), data() / "dcis-table/features.csv"
    for name, options in {
        "check": {"cohort": str(folder / "grade/cohort.csv")},
        "ingest": {"cohort": str(folder / "grade/cohort.csv"), "store": store},
        "evaluate": {"table": str(table), "study": "dcis", "store": store},
        "export": {"store": store, "table": "nuclei", "out": str(folder / "nuclei.csv")},
        "status": {"store": store},
        "prune": {"store": store},
    }.items():
        first = [options.pop(key)] if (key := next(iter(options))) != "store" else []
        flags = [word for key, value in options.items() for word in (f"--{key}", value)]
        twin = time_python(f"hgdist.{name}(*{first!r}, **{options!r})")
        yield Row(f"`{name}`", str(time_command(name, *first, *flags)), f"Python: {twin}")
    tenfold = make_cohort(folder / "tenfold", patients=270)
    yield Row("`run`, ten times the demo's cohort", str(time_command("run", tenfold, "--store", folder / "ten")))
    assert files.list_names(f"{bucket}/s/runs")


def run():
    with tempfile.TemporaryDirectory() as name, s3_server(name) as server, pytest.MonkeyPatch.context() as patch:
        yield from small_things(Path(name))
        yield from inputs(Path(name))
        yield from studies(Path(name), server.new_bucket(patch))

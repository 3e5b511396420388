"""Whole commands on the dense slide, beside ngff-zarr and the chained peers."""

import os
import tempfile
from pathlib import Path

import numpy as np
import zarr

from hgdist.imaging.geometry import Box
from hgdist.readers.slides import open_slide
from tests.benchmarks import slides
from tests.benchmarks.chained import chained_peer_seconds_per_mm2
from tests.benchmarks.commands import time_command, time_process
from tests.benchmarks.harness import CACHE, ONE_THREAD, REPEATS, Row, peer_python, spread

DENSE_MM2 = 19_200**2 * 0.25 / 1e6
CORES = 2
PYRAMIDS = [("means", "making the same pyramid", "2×, 500 MB"), ("copy", "copying the file's smaller pyramid", "")]


def timed(*arguments):
    os.sync()
    with tempfile.TemporaryDirectory() as store:
        return time_command(*arguments, "--store", store, "--workers", CORES)


def busy(timing):
    return timing.worker_cpu_s / timing.wall_s / CORES


def beside_ngff_zarr():
    with tempfile.TemporaryDirectory() as folder:
        ours = time_command("ingest", slides.dense(), "--store", f"{folder}/ours", "--workers", CORES)
        command = [peer_python("ngff-zarr"), Path(__file__).parent / "peers" / "ngff_ingest.py", slides.dense()]
        for pyramid, title, target in PYRAMIDS:
            peer = time_process([*command, f"{folder}/{pyramid}.zarr", pyramid], env=ONE_THREAD)
            stored = (next(Path(folder).glob(path)) for path in ("ours/slides/*/*/0", f"{pyramid}.zarr/scale0/image"))
            assert np.array_equal(*(zarr.open_array(path)[:, 9000:11000, 3000:5000] for path in stored))
            ratio = f"{peer.cpu_s / ours.cpu_s:.1f}×"
            yield Row(f"`ingest`, dense slide, against {title}", str(ours), f"ngff-zarr {peer}", ratio, target)
    return ours


def ingest():
    ours = yield from beside_ngff_zarr()
    yield ten_times(ours, "ingest")


def ten_times(dense, name, *options):
    larger = timed(name, slides.tenfold(), *options)
    result = f"{larger.cpu_s / dense.cpu_s:.1f}× the time, {larger.worker_mb / dense.worker_mb:.2f}× the memory"
    result += f"; workers busy {busy(larger):.0%}"
    return Row(f"`{name}`, ten times the area", str(larger), "", result, "linear, flat, 85%")


def extract():
    with open_slide(str(slides.dense())) as slide:
        peer = chained_peer_seconds_per_mm2(slide.read(Box(0, 0, 4000, 4000)), 0.5)
    warm_up = slides.make_slide(CACHE / "warm-up.tif", width=1024, height=1024)
    for preset, target in (("paper", "2 mm²/s, 10×, 1 GB, 85%"), ("best", "1 mm²/s, 85%")):
        timed("extract", warm_up, "--preset", preset)
        runs = sorted(
            (timed("extract", slides.dense(), "--preset", preset) for _ in range(REPEATS)), key=lambda t: t.wall_s
        )
        ours = runs[REPEATS // 2]
        speed = DENSE_MM2 / ours.wall_s / CORES
        result = f"{speed:.2f} mm²/s a core; {speed * peer:.0f}×; workers busy {spread(list(map(busy, runs)), '.0%')}"
        yield Row(
            f"`extract --preset {preset}`, dense slide", str(ours), f"chained: {1 / peer:.3f} mm²/s", result, target
        )
        if preset == "paper":
            yield ten_times(ours, "extract", "--preset", preset)


def run():
    yield from ingest()
    yield from extract()

"""Scale on S3: MinIO on loopback, and a scheduler and workers in processes of their own."""

import hashlib
import json
import os
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client

import hgdist
from hgdist import files
from tests.benchmarks import slides
from tests.benchmarks.commands import clear, peak_mb, time_command
from tests.benchmarks.harness import REPEATS, Row, spread
from tests.pipeline.proxy import proxy
from tests.support import own_cluster, program, s3_server

SMALL_SLIDES = 2000
IDLE_S = 20
COHORT, CORES = 10_000, 500
SLOW_TIMERS = {"TICK__INTERVAL": "1s", "SYSTEM_MONITOR__INTERVAL": "10s", "SYSTEM_MONITOR__GIL__ENABLED": "False"}


def upload(path, bucket, name=None):
    files.write_bytes(url := f"{bucket}/in/{name or Path(path).name}", Path(path).read_bytes())
    return url


def cpu(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


@contextmanager
def slower_timers():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SLOW_TIMERS.items():
            patch.setenv(f"DASK_DISTRIBUTED__ADMIN__{name}", value)
        yield


def dense(folder, bucket):
    places = {str(slides.dense()): f"{folder}/dense", upload(slides.dense(), bucket): f"{bucket}/dense"}
    for preset in ("best", "paper"):
        seconds = {source: [] for source in places}
        for _ in range(REPEATS):
            for source, store in places.items():
                timing = time_command("extract", source, "--store", store, "--preset", preset, "--no-report")
                seconds[source].append(timing.worker_cpu_s)
                clear(store)
        on_disk, on_s3 = map(np.array, seconds.values())
        more = spread(on_s3 / on_disk - 1, "+.0%")
        work = f"Worker CPU for the dense slide, `--preset {preset}`"
        yield Row(work, f"{np.median(on_s3):.1f} s", f"on disk: {np.median(on_disk):.1f} s", more, "+15%")


def requests(bucket, server):
    small = [upload(path, bucket) for path in slides.small_images(100)]
    with proxy(server.port) as counter:
        for title, urls in {
            "the large slide": [f"{bucket}/in/large.tif"],
            "a small slide, of 100": small,
            "a small slide with nothing to do": small,
        }.items():
            counter.requests.clear()
            time_command(
                "extract", *urls, "--store", f"{bucket}/few", "--no-report", env=os.environ | counter.variables
            )
            each = len(counter.requests) / len(urls)
            yield Row(f"Requests for {title}", f"{each:,.1f}".removesuffix(".0"))
            if len(urls) == 1:
                yield Row("Projected requests", f"{each * COHORT / 1e6:.0f} million")
    clear(f"{bucket}/few")


def idle_share(address, scheduler):
    """What a scheduler spends on nothing while its workers compute. Waking an idle core would cost it more."""

    def spin(until):
        while time.time() < until:
            hashlib.sha256(bytes(2**24))

    with Client(address) as client:
        before = cpu(scheduler)
        client.gather(client.map(spin, [time.time() + IDLE_S] * 2, pure=False))
        return (cpu(scheduler) - before) / IDLE_S


@dataclass
class Costs:
    """Of one slide on a cluster that is already warm. Times are CPU seconds, but for `wall`."""

    wall: float
    client: float
    scheduler: float
    idling: float
    workers: float
    worker_mb: float
    stored_gb: float


def costs_of(url, folder, bucket):
    with own_cluster(folder, workers=2) as (address, scheduler, *workers):
        extract = partial(hgdist.extract, store=f"{bucket}/large", scheduler=address, report=False)
        extract(upload(slides.small_images(1)[0], bucket))

        def clocks():
            return np.array([time.monotonic(), time.process_time(), cpu(scheduler), sum(map(cpu, workers))])

        before = clocks()
        assert extract(url).counts["done"] == 1
        wall, client, scheduling, working = clocks() - before
        memory, idling = max(map(peak_mb, workers)), idle_share(address, scheduler) * wall
    size = sum(files.list_sizes(f"{bucket}/large").values()) / 1e9
    clear(f"{bucket}/large")
    return Costs(wall, client, scheduling, idling, working, memory, size)


def large(folder, bucket):
    url = upload(slides.large(), bucket)
    stock = costs_of(url, folder / "stock", bucket)
    with slower_timers():
        quiet = costs_of(url, folder / "quiet", bucket)
    ours = f"{stock.wall:.0f} s, {stock.workers:.0f} worker CPU s, {stock.stored_gb:.2f} GB stored"
    yield Row("Large slide", ours, "", f"{stock.worker_mb:.0f} MB a worker", "1.5 GB")
    for work, costs in (("Its scheduler, as Dask comes", stock), ("Its scheduler, with slower timers", quiet)):
        ours = f"{costs.scheduler:.1f} CPU s, of which {costs.idling:.1f} is idling"
        yield Row(work, ours, "", f"{costs.scheduler / costs.workers:.1%} of the workers'", "2%")
    yield from projection(quiet)


def projection(costs):
    work, size = costs.workers, costs.stored_gb
    hours = work * COHORT / 3600
    yield Row("Projected workers", f"{hours:.0f} core-hours", "", f"{hours * 60 / CORES:.0f} minutes on {CORES} cores")
    yield Row(
        "Projected storage", f"{size * COHORT / 1e3:.0f} TB", "", f"{size * 8 * CORES / work:.0f} Gbit/s to write"
    )
    for name, seconds in (("scheduler", costs.scheduler - costs.idling), ("client", costs.client)):
        ours = f"{seconds:.1f} CPU s a slide: {seconds * COHORT / 3600:.1f} hours of its one core"
        yield Row(f"Projected {name}", ours, "", f"feeds {work / seconds:.0f} workers")


def upload_small_slides(bucket):
    """Gives the command that measures them."""
    images = slides.small_images(SMALL_SLIDES)
    for image in images:
        upload(image, bucket)
    files.write_bytes(f"{bucket}/in/cohort.csv", "\n".join(["slide", *(image.name for image in images)]).encode())
    return ["extract", f"{bucket}/in/cohort.csv", "--no-report", "--json"]


def on_own_cluster(arguments, folder, timers):
    """Gives a row for the run and one for its scheduler."""
    with own_cluster(folder / timers, workers=2) as (address, scheduler, *workers):
        scheduler_mb = []

        def watch():
            scheduler_mb.append(psutil.Process(scheduler.pid).memory_info().rss / 1e6)

        timing = time_command(*arguments, "--scheduler", address, watch=watch)
        scheduling, working = cpu(scheduler), sum(map(cpu, workers))
    # Slides finish at an even pace, so a tenth of the way in is about the 200th.
    levels = [f"{mb[len(mb) // 10]:.0f} → {mb[len(mb) * 95 // 100]:.0f} MB" for mb in (timing.client_mb, scheduler_mb)]
    ours = f"{timing.wall_s:.0f} s, {working:.0f} worker CPU s"
    each = f"{scheduling / SMALL_SLIDES * 1000:.1f} ms a slide"
    return (
        Row(f"{SMALL_SLIDES:,} small slides", ours, "", "client {}, scheduler {}".format(*levels), "level"),
        Row(f"Their scheduler, {timers}", each, "", f"{scheduling / working:.1%} of the workers'", "2%"),
    )


def many(folder, bucket):
    extract = upload_small_slides(bucket)
    yield from on_own_cluster([*extract, "--store", f"{bucket}/many"], folder, "as Dask comes")
    again = time_command(*extract, "--store", f"{bucket}/many")
    assert json.loads(again.out)["slides"]["reused"] == SMALL_SLIDES
    yield Row("A rerun with nothing to do", str(again), "", f"{SMALL_SLIDES / again.wall_s:.0f} slides/s", "100")
    with slower_timers():
        yield on_own_cluster([*extract, "--store", f"{bucket}/more"], folder, "with slower timers")[1]


def run():
    program("minio")
    with tempfile.TemporaryDirectory() as name, s3_server(name) as server, pytest.MonkeyPatch.context() as patch:
        folder, bucket = Path(name), server.new_bucket(patch)
        yield from dense(folder, bucket)
        yield from large(folder, bucket)
        yield from requests(bucket, server)
        yield from many(folder, bucket)

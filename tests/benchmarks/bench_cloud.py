"""Scale on S3: MinIO on loopback, and a scheduler and workers in processes of their own."""

import json
import os
import tempfile
from pathlib import Path

import psutil
import pytest

from hgdist import files
from tests.benchmarks import slides
from tests.benchmarks.commands import peak_mb, time_command
from tests.benchmarks.harness import Row
from tests.pipeline.proxy import proxy
from tests.support import own_cluster, program, s3_server

SMALL_SLIDES = 2000


def upload(path, bucket, name=None):
    files.write_bytes(url := f"{bucket}/in/{name or Path(path).name}", Path(path).read_bytes())
    return url


def cpu(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def dense(folder, bucket, server):
    options = ["--preset", "paper", "--no-report"]
    on_disk = time_command("extract", slides.dense(), "--store", folder / "dense", *options)
    url = upload(slides.dense(), bucket)
    on_s3 = time_command("extract", url, "--store", f"{bucket}/dense", *options)
    spent = (f"{timing.worker_cpu_s:.1f} worker CPU s" for timing in (on_s3, on_disk))
    more = f"{on_s3.worker_cpu_s / on_disk.worker_cpu_s - 1:+.0%}"
    yield Row("Dense slide on S3, `--preset paper`", next(spent), f"disk: {next(spent)}", more, "+15%")
    with proxy(server.port) as counter:
        time_command("extract", url, "--store", f"{bucket}/counted", env=os.environ | counter.variables)
        yield Row("Requests for the dense slide", str(len(counter.requests)))
        small = [upload(path, bucket) for path in slides.small_images(20)]
        for title in ("Requests a small slide", "Requests a slide with nothing to do"):
            counter.requests.clear()
            time_command("extract", *small, "--store", f"{bucket}/few", *options, env=os.environ | counter.variables)
            yield Row(title, f"{len(counter.requests) / len(small):.0f}")


def large(folder, bucket):
    url = upload(slides.large(), bucket)
    with own_cluster(folder / "cluster", workers=2) as (address, scheduler, *workers):
        time_command("extract", f"{bucket}/in/small-0.tif", "--store", f"{bucket}/warm", "--scheduler", address)
        before = [cpu(process) for process in (scheduler, *workers)]
        timing = time_command("extract", url, "--store", f"{bucket}/large", "--scheduler", address, "--json")
        scheduling, *working = (cpu(p) - start for p, start in zip((scheduler, *workers), before, strict=True))
        memory = max(map(peak_mb, workers))
    assert json.loads(timing.out)["slides"]["done"] == 1
    size = sum(files.list_sizes(f"{bucket}/large").values()) / 1e9
    ours = f"{timing.wall_s:.0f} s, {sum(working):.0f} worker CPU s, {size:.2f} GB stored"
    yield Row("Large slide on S3", ours, "", f"{memory:.0f} MB a worker", "1.5 GB")
    yield Row("Its scheduler", f"{scheduling:.1f} CPU s", "", f"{scheduling / sum(working):.1%} of the workers'", "2%")


def many(folder, bucket):
    images = slides.small_images(SMALL_SLIDES)
    for image in images:
        upload(image, bucket)
    arguments = ["extract", f"{bucket}/in/cohort.csv", "--store", f"{bucket}/many", "--no-report", "--json"]
    files.write_bytes(arguments[1], "\n".join(["slide", *(image.name for image in images)]).encode())
    with own_cluster(folder / "cluster-many", workers=2) as (address, scheduler, *workers):
        scheduler_mb = []

        def watch():
            scheduler_mb.append(psutil.Process(scheduler.pid).memory_info().rss / 1e6)

        timing = time_command(*arguments, "--scheduler", address, watch=watch)
        scheduling, working = cpu(scheduler), sum(map(cpu, workers))
    # Slides finish at an even pace, so a tenth of the way in is about the 200th.
    levels = [f"{mb[len(mb) // 10]:.0f} → {mb[len(mb) * 95 // 100]:.0f} MB" for mb in (timing.client_mb, scheduler_mb)]
    ours = f"{timing.wall_s:.0f} s, {working:.0f} worker CPU s"
    yield Row(f"{SMALL_SLIDES:,} small slides on S3", ours, "", "client {}, scheduler {}".format(*levels), "level")
    each = f"{scheduling / SMALL_SLIDES * 1000:.1f} ms a slide"
    yield Row("Their scheduler", each, "", f"{scheduling / working:.1%} of the workers'", "2%")
    again = time_command(*arguments)
    assert json.loads(again.out)["slides"]["reused"] == SMALL_SLIDES
    yield Row("The same again, on S3", str(again), "", f"{SMALL_SLIDES / again.wall_s:.0f} slides/s", "100")


def run():
    program("minio")
    with tempfile.TemporaryDirectory() as name, s3_server(name) as server, pytest.MonkeyPatch.context() as patch:
        folder, bucket = Path(name), server.new_bucket(patch)
        yield from dense(folder, bucket, server)
        yield from large(folder, bucket)
        yield from many(folder, bucket)

"""Many small slides share tasks and listings, and still fail and resume one by one."""

import os
import pickle
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from dask.local import get_sync
from distributed import Client

import hgdist
from hgdist import files
from hgdist.pipeline.graph import task
from hgdist.pipeline.schedule import take_batch
from hgdist.store.runs import Entry
from hgdist.synthetic import write_slide
from tests.pipeline.common import (
    QUICK,
    QUICK_FLAGS,
    assert_same_tables,
    command,
    computed,
    deadly_segmenter,
    strip,
    tables,
    tissue,
)
from tests.pipeline.proxy import proxy
from tests.support import own_cluster

COUNT = 40


def write_cohort(folder):
    return [write_slide(f"{folder}/s{n:02}.tif", tissue(n % 3)[:400, :400], mpp=0.5) for n in range(COUNT)]


def spoil(path):
    """Break a zlib tile. Its decoder's error cannot be unpickled."""
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[:5000] + b"\xff" * 3000 + data[8000:])


def batches(sizes, room):
    waiting = deque(Entry(str(n), "", {}, [["file", size, ""]]) for n, size in enumerate(sizes))
    return [len(take_batch(waiting, room)) for _ in sizes if waiting]


def test_batches_are_bounded_and_shrink_towards_the_end():
    assert batches([1] * 60, room=2) == [16, 16, 14, 7, 3, 2, 1, 1]
    assert batches([1, 1, 2**30, 1, *[2**22] * 6], room=1) == [2, 1, 2, 2, 2, 1]


def test_what_tasks_share_travels_once():
    shared = "x" * 100_000
    total = task(sum, given=[task(lambda text, n: len(text) + n, shared, n) for n in range(100)])
    wire = pickle.dumps(total.graph())
    assert len(wire) < 2 * len(shared)
    assert get_sync(pickle.loads(wire), total.key) == total.compute_here() == 100 * 100_000 + 4950


def test_the_scheduler_does_not_load_the_pipeline(tmp_path):
    wide = write_slide(tmp_path / "wide.tif", strip(), mpp=0.5, jpeg_quality=90)
    with own_cluster(tmp_path / "cluster") as (address, *_), Client(address) as client:
        assert hgdist.extract(wide, store=tmp_path / "store", **QUICK).counts["done"] == 1
        modules = client.run_on_scheduler(lambda: list(__import__("sys").modules))
    assert [name for name in modules if name.startswith("hgdist.pipeline.")] == ["hgdist.pipeline.graph"]


@pytest.mark.parametrize("fault", ["unreadable", "deadly"])
def test_a_slide_fails_alone_in_a_shared_task(tmp_path, fault):
    slides = write_cohort(tmp_path)
    slides[1] = write_slide(tmp_path / "wide.tif", strip(), mpp=0.5, jpeg_quality=90)
    hgdist.extract(slides, store=tmp_path / "undisturbed", workers=2, **QUICK)
    bad = write_slide(tmp_path / "bad.tif", tissue()[:400], mpp=0.5)
    if fault == "unreadable":
        spoil(bad)
    deadly = deadly_segmenter()
    slides.insert(3, bad)
    outcome = hgdist.extract(slides, store=tmp_path / "store", method=deadly, workers=2, **QUICK)
    assert [(f["slide"], "crashed" in f["reason"]) for f in outcome.failures] == [("bad", fault == "deadly")]
    assert_same_tables(tables(tmp_path / "store"), tables(tmp_path / "undisturbed"))


def test_a_large_slide_that_breaks_part_way_fails_alone(tmp_path):
    wide = [write_slide(tmp_path / f"{name}.tif", np.tile(tissue(), (2, 42, 1)), mpp=0.5) for name in "ab"]
    spoil(wide[0])
    outcome = hgdist.ingest(wide, store=tmp_path / "store", workers=1)
    assert outcome.counts == {"done": 1, "reused": 0, "failed": 1}
    assert outcome.failures[0]["reason"].startswith("a.tif: the tile or strip at x=0, y=0 is broken")


def test_an_image_that_kills_its_worker_is_the_only_one_not_segmented(tmp_path):
    images = [write_slide(tmp_path / f"{n}.tif", tissue()[: 300 if n == 1 else 400, :400], mpp=0.5) for n in range(5)]
    outcome = hgdist.segment(images, out=tmp_path / "out", method=deadly_segmenter(), workers=1)
    assert [(failure["slide"], "crashed" in failure["reason"]) for failure in outcome.failures] == [("1", True)]
    assert sorted(path.name[0] for path in tmp_path.glob("out/*.csv")) == ["0", "2", "3", "4"]


def test_a_rerun_asks_once_a_slide_and_notices_a_deleted_shard(bucket, shared_s3_server):
    write_cohort(f"{bucket}/lab/in")
    arguments = ["extract", f"{bucket}/lab/in", "--store", store := f"{bucket}/lab/store", *QUICK_FLAGS, "--json"]
    with proxy(shared_s3_server.port) as server:
        command(*arguments, env=os.environ | server.variables)
        first = len(server.requests)
        assert command(*arguments, env=os.environ | server.variables)[0]["slides"]["reused"] == COUNT
    assert first < 28 * COUNT
    assert len(server.requests) - first < COUNT + 35
    # Keys that may list only their own prefix are enough.
    assert {"prefix=lab%2F" in path for _, path in server.requests if "list-type" in path} == {True}
    shard = next(name for name in files.list_sizes(store) if name.startswith("slides/s07/") and "/c/" in name)
    files.remove([f"{store}/{shard}"])
    assert computed(hgdist.extract(f"{bucket}/lab/in", store=store, dry_run=True, **QUICK)) == {"s07": ["image"]}


def test_a_listing_of_several_pages_is_whole_and_literal(bucket):
    sizes = {f"é {number % 7}+%25/{number}": number % 5 for number in range(1100)}
    files.side_by_side(bucket, lambda name: files.write_bytes(f"{bucket}/a/{name}", bytes(sizes[name])), sizes)
    files.write_bytes(f"{bucket}/ab", b"beside it")
    assert files.list_sizes(f"{bucket}/a") == sizes
    assert files.list_names(f"{bucket}/a") == [f"é {number}+%25" for number in range(7)]
    assert files.list_names(bucket) == ["a", "ab"]
    assert files.list_sizes(f"{bucket}/none") == {}

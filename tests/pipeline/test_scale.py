"""Many small slides share tasks and listings, and still fail and resume one by one."""

import os
from collections import deque
from dataclasses import replace
from functools import partial

import pytest

import hgdist
from hgdist import files
from hgdist.nuclei import cgac
from hgdist.pipeline.schedule import take_batch
from hgdist.settings import Settings
from hgdist.store.runs import Entry
from hgdist.synthetic import write_slide
from tests.pipeline.common import (
    QUICK,
    QUICK_FLAGS,
    assert_same_tables,
    command,
    computed,
    crash_on_the_odd_size,
    strip,
    tables,
    tissue,
)
from tests.pipeline.proxy import proxy

COUNT = 40


def write_cohort(folder):
    return [write_slide(f"{folder}/s{n:02}.tif", tissue(n % 3)[:400, :400], mpp=0.5) for n in range(COUNT)]


def batches(sizes, room):
    waiting = deque(Entry(str(n), "", {}, [["file", size, ""]]) for n, size in enumerate(sizes))
    return [len(take_batch(waiting, room)) for _ in sizes if waiting]


def test_batches_are_bounded_and_shrink_towards_the_end():
    assert batches([1] * 60, room=2) == [16, 16, 14, 7, 3, 2, 1, 1]
    assert batches([1, 1, 2**30, 1, *[2**22] * 6], room=1) == [2, 1, 2, 2, 2, 1]


@pytest.mark.parametrize("fault", ["unreadable", "deadly"])
def test_a_slide_fails_alone_in_a_shared_task(tmp_path, fault):
    slides = write_cohort(tmp_path)
    slides[1] = write_slide(tmp_path / "wide.tif", strip(), mpp=0.5, jpeg_quality=90)
    hgdist.extract(slides, store=tmp_path / "undisturbed", workers=2, **QUICK)
    bad = write_slide(tmp_path / "bad.tif", tissue()[:400], mpp=0.5)
    if fault == "unreadable":
        os.truncate(bad, 5000)
    sound = cgac.segmenter(Settings().cgac)
    deadly = replace(sound, segment=partial(crash_on_the_odd_size, sound.segment))
    slides.insert(3, bad)
    outcome = hgdist.extract(slides, store=tmp_path / "store", method=deadly, workers=2, **QUICK)
    assert [(f["slide"], "crashed" in f["reason"]) for f in outcome.failures] == [("bad", fault == "deadly")]
    assert_same_tables(tables(tmp_path / "store"), tables(tmp_path / "undisturbed"))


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

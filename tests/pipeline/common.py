"""Small real inputs for the pipeline's tests."""

import json
import os
import signal
import subprocess
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

import hgdist
from hgdist.nuclei import cgac
from hgdist.settings import Settings
from hgdist.synthetic import write_slide
from hgdist.synthetic.tissue import draw_he
from tests.support import script

QUICK = {"preset": "paper", "report": False}
QUICK_FLAGS = ["--preset", "paper", "--no-report"]


@cache
def tissue(seed=0, side_um=300, mpp=0.5):
    return draw_he(0.5, side_um=side_um, mpp=mpp, seed=seed, margin_um=0, variation=0)


def strip(seed=0):
    """Tissue at both ends of a slide that is too large to be one task."""
    rgb = np.full((2100, 8300, 3), 243, np.uint8)
    rgb[200:800, 3800:4400], rgb[1400:2000, 7700:] = tissue(seed), tissue(seed + 1)
    return rgb


def make_slides(folder, count=2, *, wide=False):
    urls = [write_slide(f"{folder}/s{number}.tif", tissue(number), mpp=0.5) for number in range(count)]
    return urls + ([write_slide(f"{folder}/wide.tif", strip(), mpp=0.5, jpeg_quality=90)] if wide else [])


def crash_on_the_odd_size(segment, rgb, profile):
    if rgb.shape[0] != rgb.shape[1] and max(rgb.shape) < 301:
        os.kill(os.getpid(), signal.SIGKILL)
    return segment(rgb, profile)


def deadly_segmenter():
    sound = cgac.segmenter(Settings().cgac)
    return replace(sound, segment=partial(crash_on_the_odd_size, sound.segment))


def tables(store, names=("nuclei", "fovs", "cases")):
    results = hgdist.open_store(store)
    return {name: results.table(name).compute(scheduler="sync").reset_index(drop=True) for name in names}


def assert_same_tables(found, expected):
    for name, table in expected.items():
        assert len(table)
        pd.testing.assert_frame_equal(found[name], table, check_exact=True)


def computed(outcome):
    return {entry.slide: entry.todo for entry in outcome.entries if entry.todo}


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([script("hgdist"), *map(str, arguments)], **pipes | options)


def command(*arguments, status=0, **options):
    """The command's JSON answer, or else its output, and its standard error."""
    process = start(*arguments, **options)
    out, err = process.communicate()
    assert process.returncode == status, err
    assert "Traceback" not in err
    return json.loads(out) if "--json" in arguments else out, err

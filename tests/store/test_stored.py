"""A store of each released format still opens whole. The values are what its own release read from it."""

import shutil
from pathlib import Path

import pytest

import hgdist
from hgdist.synthetic import write_slide
from tests.pipeline.common import QUICK, tissue

FORMAT_1 = Path(__file__).parents[1] / "stored" / "1"


@pytest.mark.parametrize(
    ("table", "shape", "column", "total"),
    [
        ("nuclei", (21, 203), "perimeter", 449.5448),
        ("fovs", (5, 210), "mst_edge_mean", 72.461117),
        ("tiles", (1, 217), "curve_area", 7.5039056),
        ("pieces", (1, 29), "curve_area", 7.5039056),
        ("cases", (1, 394), "area_mean", 61.5),
    ],
)
def test_its_tables_open(table, shape, column, total):
    rows = hgdist.open_store(FORMAT_1).table(table).compute()
    assert (rows.shape, rows[column].sum()) == (shape, pytest.approx(total))


def test_its_pixels_profile_region_and_outlines_open():
    slide = hgdist.open_store(FORMAT_1).slide("he")
    assert slide.read().sum().compute() == 14_292_637
    assert slide.profile.tissue.pixels.sum() == 121
    assert slide.region.shape.area == 85 * 90
    assert len(slide.nuclei((0, 0, 90, 90)).vertices) == 426


def test_it_takes_new_runs_and_pruning_loses_nothing(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "store")
    hgdist.extract(write_slide(tmp_path / "new.tif", tissue(), mpp=0.5), store=store, workers=1, **QUICK)
    assert hgdist.status(store=store)["state"].tolist() == ["done"] * 3
    assert hgdist.prune(store=store).empty

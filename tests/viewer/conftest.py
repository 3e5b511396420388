"""A store of each study, made by the pipeline."""

import pandas as pd
import pytest

import hgdist
from hgdist.cluster.local import local_cluster
from hgdist.synthetic import draw_duct, make_cohort, write_slide
from tests.viewer.stores import DISCS, HOSTILE, draw_discs, write_region


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder to work in, and a cluster to work on."""
    with local_cluster(1):
        yield tmp_path_factory.mktemp("viewer")


@pytest.fixture(scope="module")
def grade(folder):
    (folder / "broken.tif").write_bytes(b"II*\0" + bytes(100))
    rows = [
        {
            "id": name,
            "slide": write_slide(folder / f"{mpp}.tif", draw_discs(mpp), mpp=mpp),
            "roi": write_region(folder / f"{mpp}.geojson", mpp),
            "remark": HOSTILE,
        }
        for name, mpp in (("plain", 0.5), (HOSTILE, 0.26))
    ]
    cohort = pd.DataFrame([*rows, {"id": "unreadable", "slide": str(folder / "broken.tif")}])
    sharp = {"profile.min_focus": 0}  # flat discs pass for blur
    hgdist.extract(cohort, store=folder / "grade", method=DISCS, overrides=sharp, report=False)
    return str(folder / "grade")


@pytest.fixture(scope="module")
def her2(folder):
    """With a model, and one slide that did not train it."""
    cohort = hgdist.read_cohort(make_cohort(folder / "ihc", study="her2", patients=17, side_um=450)).to_pandas()
    cohort.loc[cohort.index[-1], "her2"] = None
    quick = {"cv.repeats": 1, "cv.folds": 2, "scoring.costs": [1.0]}
    hgdist.run(cohort.drop(columns=["mpp", "roi"]), store=folder / "her2", study="her2", overrides=quick)
    return str(folder / "her2")


@pytest.fixture(scope="module")
def duct(folder):
    return write_slide(folder / "duct.tif", draw_duct(side_um=100), mpp=0.25)


@pytest.fixture(scope="module")
def dcis(folder, duct):
    hgdist.extract(duct, store=folder / "dcis", study="dcis", preset="paper", report=False)
    return str(folder / "dcis")


@pytest.fixture(scope="module")
def ingested(folder, duct):
    hgdist.ingest(duct, store=folder / "ingested")
    return str(folder / "ingested")

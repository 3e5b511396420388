import numpy as np
import pandas as pd
import pytest

import hgdist
from hgdist.cluster.local import local_cluster
from hgdist.synthetic import draw_ihc, make_cohort, write_slide
from tests.browser import chromium
from tests.report.common import HOSTILE, QUICK, rewrite_cohort


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def cluster():
    with local_cluster(1) as client:
        yield client


@pytest.fixture(scope="package")
def grade(cluster, tmp_path_factory):
    """Twelve slides, the first with a hostile id, then an unreadable `high` one and a blank `low` one."""
    folder = tmp_path_factory.mktemp("grade")
    (folder / "broken.tif").write_bytes(b"not a slide")
    write_slide(folder / "blank.tif", np.full((600, 600, 3), 243, np.uint8), mpp=0.5)
    lost = {"slide": ["broken.tif", "blank.tif"], "patient": ["broken", "blank"], "grade": ["high", "low"]}

    def change(table):
        table = pd.concat([table, pd.DataFrame(lost).assign(site="A", synthetic="true")])
        return table.assign(id=[HOSTILE, *table["patient"][1:]])

    cohort = rewrite_cohort(make_cohort(folder, patients=12, side_um=320), change)
    settings = QUICK | {"fov.sizes_um": [300, 150], "multi_resolution.enabled": True}
    settings |= {"multi_resolution.resolutions": [1.0, 2.0], "multi_resolution.size_um": 300}
    return hgdist.run(cohort, store=folder / "store", method="hsv", overrides=settings)


@pytest.fixture(scope="package")
def stained(cluster, tmp_path_factory):
    """One HER2 slide, measured without labels: a negative piece on the left and a 3+ control on the right."""
    folder = tmp_path_factory.mktemp("stained")
    left, right = (draw_ihc(score, side_um=512, mpp=0.5, seed=1) for score in (0, 3))
    rgb = np.hstack([left, np.broadcast_to(left[0, 0], left.shape), right])
    return hgdist.extract(write_slide(folder / "pair.tif", rgb, mpp=0.5), store=folder / "store", study="her2")

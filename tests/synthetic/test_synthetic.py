import os

import numpy as np
import openslide
import pytest
import tifffile
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from hgdist.errors import InputError
from hgdist.readers.cohort import read_cohort
from hgdist.settings import Settings
from hgdist.synthetic import draw_duct, draw_he, draw_ihc, make_cohort, write_slide


def dark_areas_px(rgb):
    """The areas of the nuclei that a plain threshold finds."""
    labels, _ = ndimage.label(ndimage.binary_fill_holes(rgb[..., 0] < 105))
    areas = np.bincount(labels.ravel())[1:]
    return areas[areas > 20]


def brown_share(rgb):
    return (rgb[..., 0].astype(int) - rgb[..., 2] > 12).mean()


@pytest.mark.parametrize(
    ("study", "label", "counts"),
    [
        ("grade", "grade", {"low": 9, "intermediate": 9, "high": 9}),
        ("dcis", "diagnosis", {"UDH": 27, "DCIS": 27}),
        ("her2", "her2", {"0": 6, "1+": 6, "2+": 6, "3+": 6}),
    ],
)
def test_cohorts_are_ordinary_input_that_says_synthetic(tmp_path, study, label, counts):
    table = make_cohort(tmp_path, study=study, side_um=70)
    slides = read_cohort(table, Settings(label=label), labelled=True).to_pandas()
    assert slides[label].value_counts().to_dict() == counts
    assert set(slides.synthetic) == {"true"} and slides.id.str.startswith("synthetic").all()
    assert (slides.groupby(label).site.nunique() == 2).all()
    with openslide.OpenSlide(slides.slide[0]) as slide:
        assert float(slide.properties["openslide.mpp-x"]) * slide.dimensions[0] == pytest.approx(70)


def test_grades_differ_and_overlap(tmp_path):
    slides = read_cohort(make_cohort(tmp_path, side_um=300)).to_pandas().query("grade != 'intermediate'")
    sizes = [np.median(dark_areas_px(tifffile.imread(path))) for path in slides.slide]
    assert 0.7 < roc_auc_score(slides.grade == "high", sizes) < 0.97


def test_a_seed_fixes_the_bytes_and_unchanged_files_stay_untouched(tmp_path):
    def make(seed):
        make_cohort(tmp_path, seed=seed, patients=1, side_um=100)
        (path,) = (tmp_path / "slides").iterdir()
        return path.read_bytes(), os.stat(path).st_ino

    first = make(0)
    assert make(0) == first
    assert make(1)[0] != first[0]


def test_a_cohort_in_s3(bucket):
    assert len(read_cohort(make_cohort(f"{bucket}/demo", patients=2, side_um=60))) == 2


def test_nuclei_have_real_sizes_and_glass_surrounds_the_tissue():
    rgb = draw_he(side_um=300)
    assert 40 < np.median(dark_areas_px(rgb)) * 0.5**2 < 90
    assert rgb[:10].min() > 235
    assert 30 < np.median(dark_areas_px(draw_duct())) * 0.25**2 < 90


def test_brown_follows_the_score_and_the_dab():
    shares = [brown_share(draw_ihc(score, side_um=200)) for score in range(4)]
    assert shares[0] == 0 and shares == sorted(set(shares))
    assert 0 < brown_share(draw_ihc(3, 0.4, side_um=200)) < shares[3]


def test_slides_are_lossless_by_default(tmp_path):
    rgb = draw_he(side_um=150)
    np.testing.assert_array_equal(tifffile.imread(write_slide(tmp_path / "a.tif", rgb, mpp=0.5)), rgb)


def test_an_unknown_study_is_refused(tmp_path):
    with pytest.raises(InputError, match="Choose grade, dcis, her2"):
        make_cohort(tmp_path, study="ki67")

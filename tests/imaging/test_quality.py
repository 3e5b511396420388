import numpy as np
import pandas as pd
import pytest

from hgdist.imaging.quality import flag_outliers

TYPICAL = {
    "tissue_mm2": (80, 0.6),
    "nuclei_per_mm2": (4000, 0.35),
    "hematoxylin_strength": (0.8, 0.15),
    "eosin_strength": (0.4, 0.2),
    "sharpness": (1.0, 0.1),
    "glass_brightness": (240, 0.02),
}


def cohort(count, seed=0):
    random = np.random.default_rng(seed)
    columns = {name: middle * random.lognormal(0, spread, count) for name, (middle, spread) in TYPICAL.items()}
    return pd.DataFrame(columns, index=[f"s{i}" for i in range(count)])


@pytest.mark.parametrize("count", [0, 1, 2, 5, 8, 30])
def test_ordinary_cohorts_raise_no_alarm(count):
    for seed in range(20):
        flags = flag_outliers(cohort(count, seed))
        assert (list(flags.columns), len(flags)) == (["slide", "reason"], 0)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("tissue_mm2", 0.5, "much less tissue"),
        ("nuclei_per_mm2", 0, "far fewer nuclei"),
        ("hematoxylin_strength", 0.2, "much paler hematoxylin"),
        ("eosin_strength", 1.6, "much darker eosin"),
        ("sharpness", 0.35, "softer focus"),
        ("glass_brightness", 170, "darker glass"),
    ],
)
def test_a_slide_that_stands_out_is_named_with_the_reason(column, value, words):
    quality = cohort(12)
    quality.loc["s3", column], quality.loc["s4", column] = value, np.nan
    (flag,) = flag_outliers(quality).itertuples()
    assert flag.slide == "s3"
    assert words in flag.reason
    assert f"({value}" in flag.reason


def test_identical_slides_do_not_make_a_small_difference_an_alarm():
    quality = pd.DataFrame({"hematoxylin_strength": [0.8] * 9 + [0.7], "eosin_strength": None})
    assert flag_outliers(quality).empty

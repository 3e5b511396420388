import numpy as np
import pytest

from hgdist.features.feature import Feature
from hgdist.features.moments import add_by_group, finalise, moments_of, summaries


def summarise(values, *statistics):
    return finalise(moments_of(np.array(values, float)[:, None]).sum(axis=0), *statistics)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2, 4, 4, 4, 5, 5, 7, 9], [5, 2, 2 / 7]),
        ([-1, -3], [-2, 1, 1 / 3]),
        ([-1, 1], [0, 1, 1]),
        ([0, 0], [0, 0, 0]),
        ([3, np.nan, np.inf], [3, 0, 0]),
        ([np.nan], [np.nan] * 3),
        ([], [np.nan] * 3),
    ],
)
def test_mean_sd_and_disorder_by_hand(values, expected):
    np.testing.assert_allclose(summarise(values), expected)


@pytest.mark.parametrize("value", [0.1, 1 / 3, -123456.789])
def test_equal_values_have_no_spread(value):
    assert summarise([value] * 300, ["sd", "disorder"]).tolist() == [0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_rolling_up_in_steps_equals_numpy_on_the_values(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((500, 4)) < 0.1, np.nan, rng.normal([0, 5, -40, 1000], 3, (500, 4)))
    nuclei, fields = rng.integers(40, size=500), rng.permutation(40) % 5
    found = finalise(add_by_group(add_by_group(moments_of(values), nuclei, 40), fields, 6)).reshape(6, 4, 3)
    for field in range(5):
        own = values[fields[nuclei] == field]
        mean, sd = np.nanmean(own, axis=0), np.nanstd(own, axis=0)
        np.testing.assert_allclose(found[field], np.c_[mean, sd, sd / (abs(mean) + sd)], rtol=1e-8)
    assert np.isnan(found[5]).all()


def test_no_rows_and_no_groups_keep_their_shapes():
    nothing, groups = np.zeros((0, 4, 3)), np.zeros(0, int)
    np.testing.assert_array_equal(add_by_group(nothing, groups, 2), np.zeros((2, 4, 3)))
    assert finalise(add_by_group(nothing, groups, 0)).shape == (0, 12)


def test_names_follow_the_order_of_the_columns():
    quantities, statistics = [Feature("a", "shape", "A", "µm"), Feature("b", "shape", "B")], ("disorder", "mean")
    features = summaries(quantities, statistics)
    values = finalise(moments_of(np.array([[1, 10], [3, 10]])).sum(axis=0), statistics)
    assert [(feature.name, feature.unit, value) for feature, value in zip(features, values, strict=True)] == [
        ("a_disorder", "", 1 / 3),
        ("a_mean", "µm", 2),
        ("b_disorder", "", 0),
        ("b_mean", "", 10),
    ]

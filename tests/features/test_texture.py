import colorsys
from fractions import Fraction

import mahotas
import numpy as np
import pytest
from pydantic import ValidationError
from scipy import ndimage, stats
from skimage.feature import graycomatrix, graycoprops

from hgdist.errors import InputError
from hgdist.features.moments import finalise, moments_of
from hgdist.features.texture import FEATURES, QUANTITIES, sum_texture
from hgdist.settings.grade import TextureSettings

NAMES = [quantity.name for quantity in QUANTITIES]
DEFAULT = TextureSettings()


def plain_levels(colour, count):
    """With fractions, since many colours lie exactly on the border of two levels."""
    hue, saturation, value = colorsys.rgb_to_hsv(*(Fraction(int(part)) for part in colour))
    hue = (Fraction(hue).limit_denominator(6 * 255) - Fraction(1, 3)) % 1
    return int(hue * count), min(int(saturation * count), count - 1), int(value * count / 256)


def matrix_of(window, count):
    """Eight directions pooled. The level `count` marks pixels to leave out."""
    pairs = graycomatrix(window, [1], np.arange(4) * np.pi / 4, levels=count + 1, symmetric=True)
    return pairs[:count, :count].sum(axis=(2, 3))


def plain_haralick(matrix):
    if not matrix.any():
        return np.full(13, np.nan)
    i, j = np.nonzero(matrix)
    p, d, s = matrix[i, j] / matrix.sum(), abs(i - j), (i + j) / 2
    entropy, marginal = stats.entropy(p), stats.entropy(matrix.sum(axis=0))
    mean = p @ s
    return [
        *(p @ d**2, p @ (1 / (1 + d**2)), p @ d, p @ (d - p @ d) ** 2, stats.entropy(np.bincount(d, p))),
        *(mean, p @ (s - mean) ** 2, stats.entropy(np.bincount(i + j, p)), entropy, p @ p),
        p @ ((i - mean) * (j - mean)) / (p @ (i - mean) ** 2) if marginal else 1,
        (entropy - 2 * marginal) / marginal if marginal else 0,
        np.sqrt(max(1 - np.exp(-2 * (2 * marginal - entropy)), 0)),
    ]


def plain_texture(rgb, labels, count, settings):
    """The twin: a whole matrix for each pixel and channel."""
    levels = np.apply_along_axis(plain_levels, 2, rgb, settings.levels)
    moments, reach = np.zeros((count, 39, 3)), settings.window // 2
    for row, column in np.argwhere(labels):
        window = np.s_[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1]
        own = np.where((labels[window] == labels[row, column])[..., None], levels[window], settings.levels)
        found = [plain_haralick(matrix_of(own[..., channel].astype(np.uint8), settings.levels)) for channel in range(3)]
        moments[labels[row, column] - 1] += moments_of(np.ravel(found))
    return moments


def picture(rng, shape, count, spread=12):
    """Touching, ragged nuclei that the picture's edge cuts, among stray pixels."""
    rgb = rng.normal((120, 70, 150), spread, (*shape, 3)).clip(0, 255).astype(np.uint8)
    seeds = np.zeros(shape, np.int32)
    seeds.flat[rng.choice(seeds.size, count, replace=False)] = np.arange(count) + 1
    distances, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    labels = np.where(distances < 4.5, seeds[tuple(nearest)], 0)
    return rgb, np.where(rng.random(shape) < 0.05, rng.integers(0, count + 1, shape), labels)


def means(moments, channel):
    found = dict(zip(NAMES, finalise(moments, ["mean"]), strict=True))
    return {name.removeprefix(f"{channel}_"): value for name, value in found.items() if name.startswith(channel)}


def greys(levels):
    return np.repeat(np.array(levels, np.uint8)[..., None] * 4, 3, axis=2)


def test_the_catalogue_has_the_papers_117():
    assert (len(set(NAMES)), len({feature.name for feature in FEATURES})) == (39, 117)


@pytest.mark.parametrize(
    ("window", "levels", "spread"), [(3, 64, 12), (3, 64, 2), (3, 2, 90), (5, 64, 4), (5, 128, 200), (7, 64, 1)]
)
def test_equals_its_plain_twin(window, levels, spread):
    rgb, labels = picture(np.random.default_rng(spread), (12, 15), 4, spread)
    settings = TextureSettings(window=window, levels=levels)
    np.testing.assert_allclose(
        sum_texture(rgb, labels, 5, settings), plain_texture(rgb, labels, 5, settings), atol=1e-6
    )


def test_four_pixels_by_hand():
    # Every window is the whole nucleus. Its six pairs are 0-0 three times and 0-2 three times.
    moments = sum_texture(greys([[0, 0], [0, 2]]), np.ones((2, 2), int), 1, DEFAULT)[0]
    entropy, marginal = 1.5 * np.log(2), 2 * np.log(2) - 0.75 * np.log(3)
    assert (moments[:, 0] == 4).all()
    assert means(moments, "value") == pytest.approx(
        {
            "contrast_energy": 2,
            "contrast_inverse_moment": 0.6,
            "contrast_average": 1,
            "contrast_variance": 1,
            "contrast_entropy": np.log(2),
            "intensity_average": 0.5,
            "intensity_variance": 0.25,
            "intensity_entropy": np.log(2),
            "entropy": entropy,
            "energy": 0.375,
            "correlation": -1 / 3,
            "information_1": entropy / marginal - 2,
            "information_2": np.sqrt(1 - np.exp(2 * entropy - 4 * marginal)),
        }
    )


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_mahotas_and_scikit_image(seed):
    levels = np.random.default_rng(seed).integers(20, 28, (4, 4))  # each 7 × 7 window holds all of these
    found = means(sum_texture(greys(levels), levels > 0, 1, TextureSettings(window=7))[0], "value")
    matrix = matrix_of(levels.astype(np.uint8), 64)
    theirs = mahotas.features.texture.haralick_features([matrix.astype(np.int32)], use_x_minus_y_variance=True)[0]
    bit = np.log(2)
    for name, index, factor in (
        *[("energy", 0, 1), ("contrast_energy", 1, 1), ("correlation", 2, 1), ("contrast_inverse_moment", 4, 1)],
        *[("intensity_average", 5, 1 / 2), ("intensity_variance", 6, 1 / 4), ("intensity_entropy", 7, bit)],
        *[("entropy", 8, bit), ("contrast_variance", 9, 1), ("contrast_entropy", 10, bit), ("information_1", 11, 1)],
    ):
        assert found[name] == pytest.approx(theirs[index] * factor), name
    assert 1 - found["information_2"] ** 2 == pytest.approx((1 - theirs[12] ** 2) ** bit)
    assert found["contrast_average"] == pytest.approx(graycoprops(matrix[..., None, None], "dissimilarity").item())


@pytest.mark.parametrize("window", [3, 5, 7])
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (90, 40, 130), (0, 255, 0)])
def test_a_nucleus_of_one_colour_is_exactly_flat(colour, window):
    moments = sum_texture(np.full((9, 9, 3), colour, np.uint8), np.ones((9, 9), int), 1, TextureSettings(window=window))
    found = finalise(moments[0]).reshape(3, 13, 3)
    for channel, level in enumerate(plain_levels(colour, 64)):
        np.testing.assert_allclose(found[channel, :, 0], [0, 1, 0, 0, 0, level, 0, 0, 0, 1, 1, 0, 0], rtol=1e-12)
    assert not found[..., 1:].any()


def test_levels_are_those_of_colorsys():
    rng = np.random.default_rng(0)
    colours = np.r_[rng.integers(0, 256, (1500, 3)), rng.choice([0, 1, 128, 254, 255], (300, 3))].astype(np.uint8)
    labels = np.arange(1, len(colours) + 1)[:, None].repeat(2, axis=1)
    moments = sum_texture(colours[:, None].repeat(2, axis=1), labels, len(colours), DEFAULT)
    np.testing.assert_equal(moments[:, 5::13, 1] / 2, [plain_levels(colour, 64) for colour in colours])


def test_hues_on_either_side_of_red_are_neighbours():
    rgb = np.array([[(200, 100, 108), (200, 108, 100)]], np.uint8)
    assert means(sum_texture(rgb, np.ones((1, 2), int), 1, DEFAULT)[0], "hue")["contrast_average"] <= 2


def test_a_pixel_without_a_pair_is_not_counted():
    labels = np.array([[1, 2, 2, 0, 2], [3, 0, 0, 0, 0]])
    moments = sum_texture(greys(labels), labels, 4, DEFAULT)
    assert moments[:, 0, 0].tolist() == [0, 2, 0, 0]
    assert np.isnan(finalise(moments)[[0, 2, 3]]).all()
    assert sum_texture(greys(labels), 0 * labels, 0, DEFAULT).shape == (0, 39, 3)


@pytest.mark.parametrize("window", [3, 5, 7])
def test_a_nucleus_has_the_same_bits_alone_in_its_box_as_in_a_crowd(window):
    rng, settings = np.random.default_rng(window), TextureSettings(window=window)
    rgb, labels = picture(rng, (90, 110), 120)  # several batches
    crowd = sum_texture(rgb, labels, 120, settings)
    for index, box in list(enumerate(ndimage.find_objects(labels)))[::3]:
        own = labels[box] == index + 1
        np.testing.assert_array_equal(sum_texture(rgb[box] * own[..., None], own, 1, settings)[0], crowd[index])


def test_turning_or_mirroring_the_picture_changes_nothing():
    rgb, labels = picture(np.random.default_rng(1), (40, 50), 30)
    for move in (np.rot90, np.flipud):
        np.testing.assert_allclose(
            sum_texture(move(rgb), move(labels), 30, DEFAULT), sum_texture(rgb, labels, 30, DEFAULT), atol=1e-9
        )


def test_bad_input_is_refused():
    rgb, labels = picture(np.random.default_rng(2), (9, 9), 3)
    for wrong in ((rgb / 255, labels), (rgb[1:], labels), (rgb, labels + 1), (rgb, -labels), (rgb, labels / 2)):
        with pytest.raises(InputError):
            sum_texture(*wrong, 3, DEFAULT)
    for wrong in ({"window": 4}, {"window": 9}, {"levels": 129}):
        with pytest.raises(ValidationError):
            TextureSettings(**wrong)

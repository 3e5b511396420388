import itertools
from collections import Counter

import mahotas
import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage, stats
from scipy.spatial.distance import pdist
from skimage import color, feature, measure

from hgdist.features.morphometry import CHANNELS, FEATURES, QUANTITIES, measure_nuclei
from hgdist.features.shape import SHAPE, measure_shape
from hgdist.imaging.geometry import Box, Mask
from hgdist.imaging.profile import Profile
from hgdist.imaging.stains import Stains, hematoxylin
from hgdist.nuclei.outlines import Nuclei, paint, trace
from hgdist.nuclei.segmenter import Segmentation
from hgdist.settings.tiles import MorphometrySettings

STAINS = Stains((240.0, 235.0, 245.0), (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (1.0, 0.5))
PROFILE = Profile(Mask(np.ones((1, 1), bool), 8.0), np.zeros((1, 1, 3), np.uint8), STAINS)
DEFAULTS = MorphometrySettings()
STEPS = ((0, 1), (1, 1), (1, 0), (1, -1))


def outline(labels, mpp=1.0):
    labels = np.asarray(labels, np.int32)
    return trace(Segmentation(labels, np.zeros(labels.max(), np.uint8)), box=Box.of(labels.shape), mpp=mpp)


def named(values, features=QUANTITIES):
    return dict(zip([quantity.name for quantity in features], values.T, strict=True))


def measured(rgb, labels, settings=DEFAULTS):
    return measure_nuclei(np.asarray(rgb, np.uint8), np.asarray(labels), outline(labels), PROFILE, settings)


def scene(seed, shape=(30, 36)):
    """Touching, ragged nuclei of every size on pixels from noisy to smooth."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 1 + seed % 3)
    noise = ndimage.gaussian_filter(rng.normal(size=(*shape, 3)), (seed % 4, seed % 4, 0))
    rgb = (120 + noise / noise.std() * rng.uniform(5, 90)).clip(0, 255).astype(np.uint8)
    return rgb, measure.label(np.digitize(field, np.quantile(field, [0.3, 0.65])))


def plain_channels(rgb, settings):
    red, green, blue = np.moveaxis(rgb.astype(float), -1, 0)
    y = color.rgb2xyz(rgb)[..., 1]
    lightness = np.where(y > (6 / 29) ** 3, 116 * np.cbrt(y) - 16, y * (29 / 3) ** 3)
    ratio = 100 * blue / (1 + red + green) * 256 / (1 + red + green + blue)
    return [
        *((values, 256) for values in (red, green, blue, rgb.max(axis=-1).astype(float))),
        *[(lightness, 100)] * 2,
        (ratio, settings.max_blue_ratio),
        (hematoxylin(rgb, PROFILE).astype(float), settings.max_hematoxylin),
    ]


def plain_intensity(values):
    shape = [stats.skew(values), stats.kurtosis(values)] if np.ptp(values) else [np.nan] * 2
    return [values.mean(), np.median(values), values.std(), *shape]


def plain_cooccurrence(greys):
    pairs = [(g, greys[y + dy, x + dx]) for (y, x), g in greys.items() for dy, dx in STEPS if (y + dy, x + dx) in greys]
    if not pairs:
        return [np.nan] * 8
    cells, counts = np.unique(pairs + [(j, i) for i, j in pairs], axis=0, return_counts=True)
    (i, j), p = cells.T, counts / counts.sum()
    mean = p @ i
    variance, covariance = p @ (i - mean) ** 2, p @ ((i - mean) * (j - mean))
    return [
        p @ p,
        -p @ np.log2(p),
        p @ (i - j) ** 2,
        p @ (1 / (1 + (i - j) ** 2)),
        p @ (i + j - 2 * mean) ** 3,
        p @ (i + j - 2 * mean) ** 4,
        *([covariance / variance**2, covariance / variance] if len(p) > 1 else [1, 1]),
    ]


def plain_run_length(greys):
    runs = [
        (grey + 1, next(n for n in itertools.count() if greys.get((y + n * dy, x + n * dx)) != grey))
        for (y, x), grey in greys.items()
        for dy, dx in STEPS
        if greys.get((y - dy, x - dx)) != grey
    ]
    i, j = np.array(runs, float).T
    unevenness = [((np.bincount(k.astype(int)) / 4) ** 2).sum() / (len(runs) / 4) for k in (i, j)]
    emphases = [1 / i**2, i**2, 1 / (i * j) ** 2, i**2 / j**2, j**2 / i**2, (i * j) ** 2]
    return [np.mean(1 / j**2), np.mean(j**2), *unevenness, *np.mean(emphases, axis=1)]


def plain_statistics(rgb, mask, settings):
    found = []
    for values, top in plain_channels(rgb, settings):
        levels = np.minimum(values * settings.levels / top + 1e-12, settings.levels - 1).astype(int)
        greys = {(y, x): int(levels[y, x]) for y, x in np.argwhere(mask).tolist()}
        found += plain_intensity(values[mask]) + plain_cooccurrence(greys) + plain_run_length(greys)
    return found


def plain_shape(ring, area):
    polygon, ring = shapely.Polygon(ring), ring.astype(float)
    # Second moments, exactly: the midpoints of a triangle's sides integrate any quadratic.
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(polygon))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)
    midpoints = (corners[:, 1:] + corners[:, :-1]) / 2
    short, long = np.sqrt(np.linalg.eigvalsh(np.einsum("t,tki,tkj", shapely.area(triangles), midpoints, midpoints)))
    major, minor = np.array([long, short]) * np.sqrt(4 * area / (np.pi * long * short))
    sides = np.roll(ring, 1, axis=0) - ring
    perimeter = sum(abs(sides @ [np.cos(a), np.sin(a)]).sum() / 2 for a in np.arange(4) * np.pi / 4) * np.pi / 4
    return [
        *(area, perimeter, np.sqrt(4 * np.pi * area), *np.ptp(ring, axis=0), major, minor),
        *(min(4 * np.pi * area / perimeter**2, 1), major / minor, 4 * area / (np.pi * major**2)),
        *(polygon.area / polygon.convex_hull.area, pdist(ring).max()),
    ]


def test_the_papers_counts():
    assert (len(SHAPE), len(QUANTITIES), len({column.name for column in FEATURES})) == (12, 196, 392)
    families = Counter(quantity.family for quantity in QUANTITIES)
    assert families == {"shape": 12, "intensity": 40, "co-occurrence": 64, "run-length": 80}
    assert Counter(quantity.channel for quantity in QUANTITIES[12:]) == dict.fromkeys(CHANNELS, 23)


def test_a_rectangle_by_hand():
    shape = named(measure_shape(outline(np.ones((2, 4)), mpp=0.5))[0], SHAPE)
    assert (shape["area"], shape["width"], shape["height"], shape["solidity"]) == (2, 2, 1, 1)
    assert shape["feret"] == pytest.approx(np.hypot(2, 0.5))
    # Lines cross it 2 times across, 4 times down and 5 times along each diagonal, where they lie √2 closer.
    assert shape["perimeter"] == pytest.approx(np.pi / 4 * (2 + 4 + 10 / np.sqrt(2)) * 0.5)
    assert shape["major"] * shape["minor"] * np.pi / 4 == pytest.approx(2)


def test_four_pixels_by_hand():
    """Red has levels 0 0 / 0 1: three pairs (0, 0), three (0, 1), and over four directions thirteen runs."""
    found = named(measured([[[0, 9, 50], [2, 9, 50]], [[4, 9, 50], [10, 9, 50]]], np.ones((2, 2), int))[0])
    expected = {"mean": 4, "median": 3, "sd": 14**0.5, "skewness": 36 / 14**1.5, "kurtosis": -1}
    expected |= {"energy": 3 / 8, "entropy": 1.5, "inertia": 0.5, "homogeneity": 0.75, "cluster_shade": 0}
    expected |= {"cluster_prominence": 1 / 16, "correlation": -16 / 9, "haralick_correlation": -1 / 3}
    # Level 1 has six runs of one and three of two; level 2 has four of one.
    expected |= {"sre": 10.75 / 13, "lre": 22 / 13, "gln": 97 / 52, "rln": 109 / 52, "lglre": 10 / 13, "hglre": 25 / 13}
    expected |= {"srlgle": 7.75 / 13, "srhgle": 22.75 / 13, "lrlgle": 19 / 13, "lrhgle": 34 / 13}
    assert {name: found[f"red_{name}"] for name in expected} == pytest.approx(expected)
    flat = {"sd": 0, "energy": 1, "entropy": 0, "correlation": 1, "haralick_correlation": 1}
    assert {name: found[f"green_{name}"] for name in flat} == flat
    assert np.isnan([found["green_skewness"], found["green_kurtosis"]]).all()


@pytest.mark.parametrize("seed", range(6))
def test_statistics_match_their_plain_twin(seed):
    rgb, labels = scene(seed)
    settings = DEFAULTS if seed else MorphometrySettings(levels=128, max_blue_ratio=50, max_hematoxylin=0.5)
    expected = [plain_statistics(rgb, labels == label, settings) for label in range(1, labels.max() + 1)]
    np.testing.assert_allclose(measured(rgb, labels, settings)[:, 12:], expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (0, 0, 255), (93, 51, 140)])
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (19, 17)])
def test_flat_patches_match_the_twin(colour, shape):
    rgb, labels = np.full((*shape, 3), colour, np.uint8), np.ones(shape, int)
    np.testing.assert_allclose(measured(rgb, labels)[0, 12:], plain_statistics(rgb, labels > 0, DEFAULTS), atol=1e-9)


@pytest.mark.parametrize("seed", range(9))
def test_shape_matches_its_plain_twin(seed):
    nuclei = outline(scene(seed, (70, 60))[1], mpp=0.2527)
    rings = np.split(nuclei.vertices, nuclei.starts[1:-1])
    np.testing.assert_allclose(measure_shape(nuclei), list(map(plain_shape, rings, nuclei.area_um2)), rtol=1e-5)


def test_shape_hardly_depends_on_the_resolution_of_the_outline():
    rng = np.random.default_rng(0)
    perimeter = np.pi * (3 * (5 + 3) - np.sqrt((3 * 5 + 3) * (5 + 3 * 3)))  # Ramanujan, for half-axes of 5 and 3 µm
    for mpp in (0.25, 0.5, 1.0):
        rows = []
        for angle, (dy, dx) in zip(rng.uniform(0, np.pi, 150), rng.uniform(6, 7, (150, 2)), strict=True):
            y, x = np.mgrid[0:14:mpp, 0:14:mpp]
            turned = (x - dx + 1j * (y - dy)) * np.exp(1j * angle)
            rows.append(measure_shape(outline(np.hypot(turned.real / 5, turned.imag / 3) < 1, mpp))[0])
        shape = named(np.mean(rows, axis=0), SHAPE)
        found = [shape[name] for name in ("area", "perimeter", "major", "minor", "circularity")]
        assert found == pytest.approx([15 * np.pi, perimeter, 10, 6, 60 * np.pi**2 / perimeter**2], rel=0.012)


def test_a_nucleus_gives_the_same_bits_wherever_and_with_whatever_it_is_measured():
    rgb, labels = scene(4)
    together = measured(rgb, labels)
    for i, box in enumerate(ndimage.find_objects(labels)):
        np.testing.assert_array_equal(measured(rgb[box], (labels[box] == i + 1).astype(int))[0], together[i])


def test_nuclei_without_pixels_have_only_their_shape():
    rgb, labels = scene(1)
    found = measure_nuclei(rgb, np.zeros_like(labels), outline(labels), PROFILE, DEFAULTS)
    assert np.isfinite(found[:, :12]).all() and np.isnan(found[:, 12:]).all()
    assert measure_nuclei(rgb, labels, Nuclei.concatenate([]), PROFILE, DEFAULTS).shape == (0, 196)
    with pytest.raises(ValueError, match="do not match"):
        measured(rgb[1:], labels)


@pytest.fixture(scope="module")
def real(data):
    rgb = np.array(Image.open(data / "nuclei/tnbc/images/02_3.png").convert("RGB"))
    nuclei = outline(Image.open(data / "nuclei/tnbc/labels/02_3.png"))
    nuclei = nuclei.take(nuclei.area_um2 >= 200)
    labels = paint(nuclei, box=Box.of(rgb.shape), mpp=1)
    return rgb, labels, named(measure_nuclei(rgb, labels, nuclei, PROFILE, DEFAULTS))


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [
        ("area", lambda r: r.area, 0),
        ("perimeter", lambda r: r.perimeter_crofton, 1e-6),
        ("circle_perimeter", lambda r: np.pi * r.equivalent_diameter_area, 1e-12),
        ("width", lambda r: r.image.shape[1], 1e-6),
        ("height", lambda r: r.image.shape[0], 1e-6),
        ("aspect_ratio", lambda r: r.axis_major_length / r.axis_minor_length, 0.01),
        # scikit-image turns the hull into pixels first.
        ("feret", lambda r: r.feret_diameter_max, 0.03),
        ("solidity", lambda r: r.solidity, 0.03),
    ],
)
def test_shape_matches_scikit_image(real, ours, theirs, tolerance):
    _, labels, found = real
    np.testing.assert_allclose(found[ours], list(map(theirs, measure.regionprops(labels))), rtol=tolerance)


def test_lightness_matches_scikit_image(real):
    rgb, labels, found = real
    for name, convert in (("lab_l", color.rgb2lab), ("luv_l", color.rgb2luv)):
        expected = ndimage.median(convert(rgb)[..., 0], labels, np.arange(labels.max()) + 1)
        np.testing.assert_allclose(found[f"{name}_median"], expected, rtol=1e-9)


def test_cooccurrence_matches_scikit_image_and_mahotas(real):
    rgb, labels, found = real
    names = ("energy", "inertia", "haralick_correlation", "homogeneity", "entropy")
    ours = np.transpose([found[f"green_{name}"] for name in names])
    for row, region in zip(ours, measure.regionprops(labels), strict=True):
        greys = (rgb[region.slice][..., 1] // 8 + 1) * region.image
        matrices = feature.graycomatrix(greys, [1], np.arange(4) * np.pi / 4, levels=33, symmetric=True)
        matrix = matrices[1:, 1:].sum(axis=3, keepdims=True)
        properties = ("ASM", "contrast", "correlation", "homogeneity", "entropy")
        expected = [feature.graycoprops(matrix, name).item() for name in properties]
        np.testing.assert_allclose(row * [1, 1, 1, 1, np.log(2)], expected, rtol=1e-9)
        matrix = sum(mahotas.features.texture.cooccurence(greys, direction) for direction in range(4))
        expected = mahotas.features.texture.haralick_features([matrix], ignore_zeros=True)[0]
        np.testing.assert_allclose(row, expected[[0, 1, 2, 4, 8]], rtol=1e-9)

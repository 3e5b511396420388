import math

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.measure import label

from hgdist.imaging.pyramid import Pyramid
from hgdist.nuclei.chunked import find_nuclei
from hgdist.nuclei.outlines import Nuclei
from hgdist.nuclei.segmenter import EPITHELIAL, OTHER
from tests.benchmarks.bench_segmenters import SEGMENTERS, accuracy, labeller, mosaic, nuclei_of, read
from tests.imaging.pictures import PAPER, amounts, profile_of, render, section

each_method = pytest.mark.parametrize("method", SEGMENTERS)


def draw(*ellipses):
    """Nuclei (x, y, length, width, hematoxylin) in stroma at 0.5 µm/px, above two rows of ordinary ones."""
    nuclei = np.zeros((400, 400), np.float32)
    for x, y, length, width, amount in [
        *ellipses,
        *((x, y, 9, 9, 0.55) for x in range(10, 200, 15) for y in (170, 188)),
    ]:
        cv2.ellipse(nuclei, ((2 * x - 0.5, 2 * y - 0.5), (2 * length - 1, 2 * width - 1), 0), amount, -1)
    return cv2.GaussianBlur(render(nuclei, (nuclei == 0) * amounts((400, 400))[1].clip(0.2)), (0, 0), 0.7)


def find(method, *ellipses):
    nuclei, _ = nuclei_of(draw(*ellipses), 0.5, SEGMENTERS[method])
    return nuclei.take(nuclei.y_um < 150)


def in_chunks(rgb, segmenter, side_um):
    pyramid, profile = Pyramid.from_array(rgb, 0.5), profile_of(rgb, 0.5)
    squares = np.ndindex(*(math.ceil(length / side_um) for length in pyramid.grid.extent_um))
    nuclei = Nuclei.concatenate([find_nuclei(pyramid, profile, segmenter, square=s, side_um=side_um) for s in squares])
    return sorted(zip(nuclei.x_um, nuclei.y_um, nuclei.area_um2, nuclei.types, strict=True))


@each_method
def test_nuclei_are_found_where_and_as_large_as_drawn_and_touching_ones_are_parted(method):
    nuclei = find(
        method, (40, 30, 12, 9, 0.55), (100, 60, 10, 10, 0.55), (100, 69, 10, 10, 0.55), (60, 110, 16, 14, 0.55)
    )
    np.testing.assert_allclose([nuclei.x_um, nuclei.y_um], [[40, 100, 100, 60], [30, 60, 69, 110]], atol=1)
    np.testing.assert_allclose(nuclei.area_um2, np.pi / 4 * np.array([108, 100, 100, 224]), rtol=0.2)
    assert (nuclei.types == EPITHELIAL).all()


def test_cgac_types_small_dark_and_thin_nuclei_as_other():
    nuclei = find("cgac", (30, 20, 5, 5, 1.1), (30, 50, 18, 4, 0.7), (30, 80, 5, 5, 0.4), (30, 110, 11, 10, 1.1))
    assert nuclei.types.tolist() == [OTHER, OTHER, EPITHELIAL, EPITHELIAL]


def test_hsv_keeps_the_papers_sizes_only():
    nuclei = find("hsv", (30, 20, 3, 3, 0.6), (30, 50, 5, 5, 0.6), (30, 80, 16, 16, 0.6), (30, 120, 20, 20, 0.6))
    assert nuclei.y_um.round().tolist() == [50, 80]


@each_method
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 3), (4, 1), (70, 90)])
@pytest.mark.parametrize("colour", [(243, 241, 244), (255, 255, 255), (220, 130, 190)])
def test_blank_input_of_any_size_gives_no_nuclei(method, shape, colour, profiles):
    for profile in profiles:
        labels, types = SEGMENTERS[method].segment(np.full((*shape, 3), colour, np.uint8), profile)
        assert (labels.shape, labels.dtype, labels.any(), len(types)) == (shape, np.int32, False, 0)


@pytest.fixture(scope="module")
def profiles():
    return profile_of(section()), profile_of(section(), **PAPER), profile_of(section(strength=0))


@each_method
def test_a_region_of_stroma_has_no_nuclei(method):
    stroma = amounts((300, 300))[1].clip(0.2)
    nuclei, profile = nuclei_of(render(stroma * 0, stroma), 1.0, SEGMENTERS[method])
    assert profile.tissue.pixels.all()
    assert len(nuclei) == 0


@each_method
def test_labels_are_consecutive_and_connected_even_on_noise(method, profiles):
    noise = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8), (160, 160))
    labels, types = SEGMENTERS[method].segment(noise, profiles[0])
    assert len(types) == labels.max() == label(labels, connectivity=1).max() == len(np.unique(labels)) - 1 > 10


@each_method
def test_a_nucleus_on_the_corner_of_four_chunks_is_counted_once_and_whole(method):
    rgb = draw((100, 100, 14, 12, 0.55))
    found = in_chunks(rgb, SEGMENTERS[method], 100)
    assert found == in_chunks(rgb, SEGMENTERS[method], 200)
    assert [area for _, y, area, _ in found if y < 150] == [pytest.approx(132, rel=0.2)]


@each_method
def test_chunks_do_not_show_on_real_tissue(method, data):
    rgb = mosaic(data, 3)
    whole = in_chunks(rgb, SEGMENTERS[method], 1000)
    assert len(whole) > 2000
    assert in_chunks(rgb, SEGMENTERS[method], 125) == whole


@each_method
def test_the_scanners_scale_hardly_changes_the_nuclei(method, data):
    rgb, found = read(data / "nuclei/monuseg/images/TCGA-AR-A1AK-01Z-00-DX1.png"), []
    for mpp in (0.23, 0.25, 0.263, 0.499):
        scan = np.array(Image.fromarray(rgb).resize([round(250 / mpp)] * 2, Image.Resampling.LANCZOS))
        nuclei, profile = nuclei_of(scan, mpp, SEGMENTERS[method])
        found.append([len(nuclei), nuclei.area_um2.mean(), profile.quality["hematoxylin_strength"]])
    np.testing.assert_allclose(found, [found[1]] * 4, rtol=0.07)


@pytest.mark.parametrize(
    ("method", "name", "least"),
    [("cgac", "tnbc", (0.72, 0.33)), ("hsv", "tnbc", (0.783, 0.465)), ("hsv", "monuseg", (0.73, 0.354))],
)
def test_accuracy_on_outlined_nuclei(data, method, name, least):
    assert np.greater_equal(found := accuracy(data, name, labeller(method)), least).all(), found

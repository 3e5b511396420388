from dataclasses import astuple, replace

import numpy as np
import pytest
import shapely
from scipy import ndimage
from skimage import measure

from hgdist.imaging.geometry import Box
from hgdist.nuclei.outlines import Nuclei, paint, trace
from hgdist.nuclei.segmenter import Segmentation


def outline(labels, mpp=1.0, top=0, left=0):
    labels = np.asarray(labels)
    box = Box(top, left, top + labels.shape[0], left + labels.shape[1])
    return trace(Segmentation(labels, np.arange(labels.max()) % 4), box=box, mpp=mpp)


def polygons(nuclei):
    rings = np.split(nuclei.vertices, nuclei.starts[1:-1])
    return [shapely.Polygon(ring + np.array(at)) for ring, *at in zip(rings, nuclei.x_um, nuclei.y_um, strict=True)]


def ragged(seed, connectivity=2):
    """Touching pieces with holes, diagonal necks and pieces inside pieces."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(40, 50)), rng.uniform(0, 1.5))
    return measure.label(np.digitize(field, np.quantile(field, [0.3, 0.6])), connectivity=connectivity)


def assert_same(ours, theirs):
    for a, b in zip(astuple(ours), astuple(theirs), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_a_rectangle_by_hand():
    nuclei = outline(np.pad(np.ones((2, 3), int), 1), mpp=0.5, top=10, left=20)
    assert (nuclei.x_um[0], nuclei.y_um[0], nuclei.area_um2[0], nuclei.cut[0]) == (11.25, 6, 1.5, False)
    corners = [[-3, -1], [-2, -2], [2, -2], [3, -1], [3, 1], [2, 2], [-2, 2], [-3, 1]]
    assert (nuclei.vertices * 4).tolist() == corners


@pytest.mark.parametrize("seed", range(12))
def test_tracing_and_painting_match_filled_labels(seed):
    labels, mpp, box = ragged(seed), 0.2527, Box(390_000, 170_001, 390_040, 170_051)
    nuclei = outline(labels, mpp, box.top, box.left)
    filled = [ndimage.binary_fill_holes(labels == label) for label in range(1, labels.max() + 1)]
    expected = np.zeros_like(labels)
    for i in np.argsort([-mask.sum() for mask in filled]):
        expected[filled[i]] = i + 1
    np.testing.assert_array_equal(paint(nuclei, box=box, mpp=mpp), expected)
    centres = (np.array([np.argwhere(mask).mean(axis=0) for mask in filled]) + 0.5 + box[:2]) * mpp
    np.testing.assert_allclose(np.c_[nuclei.y_um, nuclei.x_um], centres, rtol=1e-14)
    np.testing.assert_allclose(nuclei.area_um2, [mask.sum() * mpp**2 for mask in filled])
    assert nuclei.cut.tolist() == [mask.sum() > mask[1:-1, 1:-1].sum() for mask in filled]
    shapes = polygons(nuclei)
    assert shapely.is_valid(shapes).all()
    np.testing.assert_allclose(shapely.area(shapes), nuclei.area_um2 - mpp**2 / 2, rtol=1e-5)
    assert shapely.get_num_coordinates(shapely.simplify(shapes, 1e-4)).sum() == len(nuclei.vertices) + len(nuclei)


@pytest.mark.parametrize("seed", range(6))
def test_painting_gives_every_labelled_pixel_back(seed):
    labels = ragged(seed, connectivity=1)
    painted = paint(outline(labels, 0.35), box=Box.of(labels.shape), mpp=0.35)
    np.testing.assert_array_equal(painted[labels > 0], labels[labels > 0])


def test_tracing_does_not_depend_on_the_box():
    labels = np.pad(ragged(1), 9)
    assert_same(outline(labels, 0.3, 5000, 7000), outline(labels[8:, 3:-5], 0.3, 5008, 7003))


@pytest.mark.parametrize("mpp", [0.25, 0.35, 0.5, 1.0, 2.0])
def test_painting_depends_on_neither_the_box_nor_the_order(mpp):
    nuclei, box = outline(ragged(2), 0.5), Box(0, 0, round(20 / mpp), round(25 / mpp))
    whole = paint(nuclei, box=box, mpp=mpp)
    for tile in box.tiles(7):
        np.testing.assert_array_equal(paint(nuclei, box=tile, mpp=mpp), whole[tile.slices])
    order = np.random.default_rng(0).permutation(len(nuclei))
    np.testing.assert_array_equal(np.r_[0, order + 1][paint(nuclei.take(order), box=box, mpp=mpp)], whole)


@pytest.mark.parametrize("mpp", [0.25, 0.35, 1.0])
def test_painting_samples_pixel_centres_without_bias(mpp):
    blobs = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=(700, 700)), 3) > 0.08
    nuclei, box = outline(measure.label(blobs), 0.5), Box(0, 0, round(350 / mpp), round(350 / mpp))
    painted, shapes = paint(nuclei, box=box, mpp=mpp), polygons(nuclei)
    one_traced_pixel_each = 0.5**2 * len(nuclei)
    assert (painted > 0).sum() * mpp**2 == pytest.approx(shapely.area(shapes).sum(), abs=one_traced_pixel_each)
    y, x = (np.indices((80, 80)) + 0.5) * mpp
    union = shapely.union_all(shapes)
    assert painted[:80, :80][shapely.contains_xy(union.buffer(-0.01), x, y)].all()
    assert not painted[:80, :80][~shapely.contains_xy(union.buffer(0.01), x, y)].any()


def test_absent_labels_are_skipped_and_split_ones_keep_their_main_piece():
    nuclei = outline([[4, 0, 4, 4, 0, 2], [0, 0, 4, 0, -1, 0]])
    assert nuclei.types.tolist() == [1, 3]
    assert paint(nuclei, box=Box(0, 0, 2, 6), mpp=1).tolist() == [[0, 0, 2, 2, 0, 1], [0, 0, 2, 0, 0, 0]]


def test_taking_and_joining():
    nuclei = outline(ragged(4))
    first = np.arange(len(nuclei)) < 5
    assert_same(Nuclei.concatenate([nuclei.take(first), nuclei.take([]), nuclei.take(~first)]), nuclei)
    assert polygons(nuclei.take([3, 1])) == [polygons(nuclei)[3], polygons(nuclei)[1]]


def test_no_nuclei():
    assert_same(outline(np.zeros((1, 1), int)), Nuclei.concatenate([]))
    assert not paint(Nuclei.concatenate([]), box=Box(0, 0, 3, 3), mpp=1).any()


def test_read_only_columns_as_a_table_gives_them():
    nuclei, box = outline(ragged(5)), Box(0, 0, 40, 50)
    stored = replace(nuclei, x_um=np.frombuffer(nuclei.x_um.tobytes()), starts=nuclei.starts.astype(np.int32))
    np.testing.assert_array_equal(paint(stored, box=box, mpp=1), paint(nuclei, box=box, mpp=1))

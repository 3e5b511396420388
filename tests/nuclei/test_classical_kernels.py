"""The compiled parts of `cgac` and `hsv` against plain twins."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from hgdist.nuclei import cgac, level_set, watershed

SEEDS = range(4)


def blobs(seed, shape=(45, 60), sigma=2.5):
    return (ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma) > 0.01).astype(np.uint8)


def bytes_of(seed, shape=(45, 60)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("seed", SEEDS)
def test_chamfer(seed):
    mask = blobs(seed)
    gaps = np.abs(np.indices(mask.shape).reshape(2, -1, 1) - np.array(np.nonzero(1 - mask))[:, None])
    expected = (5 * gaps.max(axis=0) + 2 * gaps.min(axis=0)).min(axis=1).reshape(mask.shape)
    np.testing.assert_array_equal(watershed.chamfer(mask, 18), np.minimum(expected, 18))


def test_contrast():
    stain = bytes_of(0).astype(np.float32) / 256
    expected = 128 * (stain - 0.4 * (ndimage.uniform_filter(stain, 17, mode="mirror") - 0.5))
    np.testing.assert_allclose(watershed.contrast(stain, 0.5, weight=0.4, mpp=1), expected.clip(0, 255), atol=2)


def test_holes_and_gaps_by_hand():
    mask = np.ones((12, 40), np.uint8)
    mask[2:4, 2:4] = mask[2:8, 6:12] = mask[10, 5:30] = mask[0, 20] = 0  # small, large, long, and open to the edge
    assert np.argwhere(watershed.fill_holes(mask, max_area_um2=30, mpp=1) != mask).tolist() == [
        [2, 2],
        [2, 3],
        [3, 2],
        [3, 3],
    ]
    row = np.uint8([[0, 0, 1, 0, 1, 0, 0, 1, 0, 0]])
    assert watershed.close(row, gap_um=1, mpp=1).tolist() == [[0, 0, 1, 1, 1, 0, 0, 1, 0, 0]]


def plain_uphill(heights, merge, dip):
    def highest(places):
        return max(places, key=lambda place: (heights[place], place))

    uphill = np.full(heights.shape, -1)
    for y, x in np.argwhere(heights).tolist():
        best = highest([(y + dy, x + dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)])
        if best == (y, x):
            near = [
                (dy, dx)
                for dy in range(-merge, merge + 1)
                for dx in range(-merge, merge + 1)
                if np.hypot(dy, dx) <= merge
            ]
            floor = max(int(heights[y, x]) - dip, 0)
            best = highest([(y + dy, x + dx) for dy, dx in near if heights[y + dy // 2, x + dx // 2] > floor])
        uphill[y, x] = np.ravel_multi_index(best, heights.shape)
    return uphill.ravel()


def plain_gather(uphill, markers, reach, least, most):
    ends = np.arange(len(uphill))
    for _ in range(2 * reach):
        ends = np.where(ends < 0, -1, uphill[ends])
    labels, places = np.zeros(markers.shape, np.int32), np.indices(markers.shape)
    for summit in np.flatnonzero(uphill == np.arange(len(uphill))):
        y, x = np.unravel_index(summit, markers.shape)
        near = np.maximum(abs(places[0] - y), abs(places[1] - x)) <= reach
        parts = ndimage.label((ends == summit).reshape(markers.shape) & near)[0]
        if markers[part := parts == parts[y, x]].any() and least <= part.sum() <= most:
            labels[part] = labels.max() + 1
    return labels


@pytest.mark.parametrize("seed", SEEDS)
def test_watershed(seed):
    heights = np.pad(watershed.relief(blobs(seed), bytes_of(seed), 1.0) // 50, 3)  # coarse, so that there are ties
    uphill = watershed.point_uphill(heights, 3, 2)
    np.testing.assert_array_equal(uphill, plain_uphill(heights, 3, 2))
    markers = (bytes_of(seed, heights.shape) > 240).astype(np.uint8)
    labels, count = watershed.gather(uphill, markers.ravel(), heights.shape[1], 4, 8.0, 55.0)
    np.testing.assert_array_equal(labels, plain_gather(uphill, markers, 4, 8, 55).ravel())
    assert count == labels.max() > 3


def test_erosion_and_opening_by_a_dome():
    levels, cross = bytes_of(0) // 2 + 60, watershed.disc(1, 1)
    shape = {"footprint": cross, "structure": np.pad([[0]], 1, constant_values=-30)}
    eroded, opened = cgac.erode_and_open(levels, cross, 30)
    np.testing.assert_array_equal(eroded, ndimage.grey_erosion(levels.astype(int), **shape))
    np.testing.assert_array_equal(opened, ndimage.grey_opening(levels.astype(int), **shape))


def test_sums():
    labels, count = ndimage.label(blobs(0))
    stain = bytes_of(0).astype(np.float32)
    for label, found in enumerate(cgac._sums(labels, count, stain), 1):
        y, x = (np.argwhere(labels == label) - np.argwhere(labels == label)[0]).T
        assert found.tolist() == [len(x), stain[labels == label].sum(), x.sum(), y.sum(), x @ x, x @ y, y @ y]


def test_the_colour_gradient_comes_from_the_structure_tensor():
    rgb = bytes_of(0, (20, 30, 3))
    gradient = np.stack(np.gradient(rgb.astype(float), axis=(0, 1)), axis=-1)
    low, high = np.moveaxis(np.linalg.eigvalsh(gradient.swapaxes(-1, -2) @ gradient), -1, 0)
    expected = 1 / (1 + np.sqrt(high - low) / 8)
    np.testing.assert_allclose(level_set.edge_stop(rgb, 8)[1:-1, 1:-1], expected[1:-1, 1:-1], rtol=1e-5)


def evolve(start, psi, alpha=0.0, beta=0.0, gamma=0.0, iterations=1):
    return level_set.evolve(start, psi, mpp=1, alpha=alpha, beta=beta, gamma=gamma, iterations=iterations)


@pytest.mark.parametrize("weights", [(1, 0, 0), (0, 1, 0), (0, 0, 0.2), (1, 1, 0.1)])
def test_each_term_of_the_level_set(weights):
    start = np.pad(blobs(1, (30, 40)), [(6, 6), (6, 40)])
    start = np.hstack([start, start])
    psi = ndimage.gaussian_filter(bytes_of(1, start.shape).astype(np.float32) / 255, 0.7)
    band = ndimage.maximum_filter(start, 7) > ndimage.minimum_filter(start, 7)
    (alpha, beta, gamma), phi = weights, evolve(start, psi, iterations=0).astype(float)
    for _ in range(3):
        (dy, dx), (psi_y, psi_x) = np.gradient(phi), np.gradient(psi)
        dyy, dxx = (ndimage.convolve1d(phi, [1, -2, 1], axis) for axis in (0, 1))
        slope = np.sqrt(dx**2 + dy**2 + 0.01)
        curvature = ((dxx * dy**2 - 2 * dx * dy * np.gradient(dx, axis=0) + dyy * dx**2) / slope**3).clip(-1, 1)
        delta = 15 / 32 * (1 - phi**2 / 4).clip(0) ** 2
        geodesic = psi * curvature + (psi_x * dx + psi_y * dy) / slope
        phi = phi + band * (delta * (alpha * geodesic + beta * psi) + gamma * (dxx + dyy - curvature))
    np.testing.assert_allclose(evolve(start, psi, *weights, iterations=3), phi, atol=1e-3)


def test_the_contour_grows_until_a_colour_edge_that_grey_cannot_see():
    def disc(radius):
        return (np.hypot(*np.ogrid[-20:21, -20:21]) <= radius).astype(np.uint8)

    rgb = np.where(disc(9)[..., None], np.uint8([60, 130, 230]), np.uint8([220, 70, 120]))
    assert np.ptp(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)) <= 1
    held, free = (evolve(disc(8), level_set.edge_stop(p, 8), 2, 1, 0.1, 40) > 0 for p in (rgb, rgb * 0))
    assert held.sum() == pytest.approx(disc(9).sum(), rel=0.1)
    assert free.sum() > 1.3 * held.sum()

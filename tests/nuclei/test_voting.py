import numpy as np
import pytest
from scipy import ndimage, special

from hgdist.nuclei.voting import CENTRE, DOWN, RIGHT, Maps, find_peaks, gather, reach_um
from hgdist.settings.net import NetSettings


def segment(maps, settings):
    return gather(maps, find_peaks(maps, settings), settings)[0]


def plain_peaks(maps, settings):
    height = maps.cells[CENTRE, : (maps.shape[0] + 1) // 2, : (maps.shape[1] + 1) // 2]
    tops = np.argwhere(
        (height == ndimage.maximum_filter(height, 3, mode="nearest"))
        & (special.expit(height) >= settings.centre_threshold)
    )
    votes, heights = tops + maps.cells[DOWN:, *tops.T].T, height[*tops.T]
    near = np.abs(tops[:, None] - tops).max(-1, initial=0) <= settings.merge_um
    agree = np.linalg.norm(votes[:, None] - votes, axis=-1) <= settings.merge_um / 2
    return tops[~(near & agree & (heights > heights[:, None])).any(1)]


def plain_segment(maps, settings):
    peaks = plain_peaks(maps, settings)
    y, x = np.indices(maps.shape)
    offsets = np.stack([y // 2, x // 2]) - peaks[:, :, None, None]
    misses = np.linalg.norm(offsets + maps.cells[DOWN:, y // 2, x // 2], axis=1)
    misses[np.abs(offsets).max(1) > settings.max_radius_um] = np.inf
    owners = np.concatenate([np.full((1, *maps.shape), settings.vote_um), misses]).argmin(0)
    nuclear = special.expit(maps.cells[y % 2 * 2 + x % 2, y // 2, x // 2]) >= settings.outline_threshold
    labels, types = np.zeros(maps.shape, np.int32), []
    for owner, peak in enumerate(2 * peaks, 1):
        pieces = ndimage.label((nuclear | (y == peak[0]) & (x == peak[1])) & (owners == owner))[0]
        piece = pieces == pieces[*peak]
        drift_um = np.abs(np.argwhere(piece).mean(0) - peak - 0.5).max() / 2
        if pieces[*peak] and piece.sum() / 4 >= settings.min_area_um2 and drift_um <= settings.max_drift_um:
            types.append(maps.types[:, y[piece] // 4, x[piece] // 4].sum(1).argmax())
            labels[piece] = len(types)
    return labels, types


def random_maps(seed, shape):
    random = np.random.default_rng(seed)
    rows, columns = (-(-side // 8) * 4 for side in shape)
    cells = ndimage.gaussian_filter(random.normal(size=(7, rows, columns)), (0, 1, 1)) * 6
    cells[:CENTRE] += 1.5
    cells[CENTRE] += random.normal(-2, 0.7, (rows, columns))
    types = random.normal(size=(3, rows // 2, columns // 2))
    return Maps(cells.astype(np.float32), types.astype(np.float32), shape)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("settings", [NetSettings(), NetSettings(max_radius_um=3, vote_um=9, max_drift_um=1)])
def test_matches_a_plain_twin(seed, settings):
    maps = random_maps(seed, (61 + seed, 83 - seed))
    labels, types = plain_segment(maps, settings)
    found = segment(maps, settings)
    assert len(types) > 5
    np.testing.assert_array_equal(found.labels, labels)
    np.testing.assert_array_equal(found.types, types)


def test_votes_part_two_nuclei_that_touch():
    cells, types = np.full((7, 8, 12), -9, np.float32), np.zeros((3, 4, 6), np.float32)
    rows, columns = np.indices((8, 12))
    cells[:CENTRE, 2:7, 1:11] = 9
    cells[CENTRE, 4, [2, 7]] = 9
    # The border lies where the votes change, not midway between the peaks.
    cells[DOWN], cells[RIGHT] = 4 - rows, np.where(columns < 4, 2, 7) - columns
    types[1, :, :2], types[2, :, 2:] = 1, 1
    expected = np.zeros((16, 24))
    expected[4:14, 2:8], expected[4:14, 8:22] = 1, 2
    found = segment(Maps(cells, types, (16, 24)), NetSettings())
    np.testing.assert_array_equal(found.labels, expected)
    assert found.types.tolist() == [1, 2]


def test_a_flat_top_is_one_peak():
    cells = np.full((7, 8, 8), -9, np.float32)
    cells[CENTRE, 3:5, 3:5] = 2
    assert find_peaks(Maps(cells, np.zeros((3, 4, 4), np.float32), (16, 16)), NetSettings()).tolist() == [[3, 3]]


def test_maps_out_of_reach_change_no_nucleus():
    settings, shape = NetSettings(), (128, 128)
    maps, others = random_maps(0, shape), random_maps(1, shape)
    labels = segment(maps, settings).labels
    for label in range(1, labels.max() + 1):
        centroid_um = (np.argwhere(labels == label).mean(0) + 0.5) / 2
        far = reach_um(settings) < np.abs(np.indices((64, 64)).T + 0.5 - centroid_um).max(-1).T
        again = segment(maps._replace(cells=np.where(far, others.cells, maps.cells)), settings).labels
        np.testing.assert_array_equal(again == again[labels == label][0], labels == label)

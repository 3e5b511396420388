"""Labelled pictures to learn from, and the outlines that are grown from dots."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from hgdist.nuclei.net import predict
from hgdist.nuclei.voting import gather
from hgdist.settings.net import NetSettings

UNSURE = -1
UNTYPED = -1
# Labels lie on a grid this much finer than the pixels, so that turning and scaling them moves no edge by much.
FINER = 2
# Around a dot with no outline, pixels are surely nuclear out to the first distance and surely not past the second.
SURE_PX, UNSURE_PX = 3.0, 14.0
# Dots lie further from the centre than peaks do. A dot is evidence of a nucleus, so less is asked of its pixels.
GROWING = NetSettings(outline_threshold=0.3, vote_um=5.0, min_area_um2=8.0, max_drift_um=3.0)
# A pixel in no grown outline is background only below this logit.
BACKGROUND_LOGIT = -1.7


@dataclass(frozen=True)
class Sample:
    rgb: np.ndarray
    """Pixels at the network's resolution."""
    labels: np.ndarray
    """int32 picture, FINER times the size: 0 is background, nuclei are 1 to n, and UNSURE may be either."""
    types: np.ndarray
    """int8 indices into TYPES, or UNTYPED; entry i belongs to label i + 1."""
    dots: np.ndarray | None = None
    """Where no outlines were given: each nucleus's row and column, in pixels from the picture's corner."""


def from_dots(rgb: np.ndarray, dots: np.ndarray, types: np.ndarray) -> Sample:
    """What dots alone tell: a small disc is nuclear, and what lies far off or midway between two dots is not."""
    shape = (rgb.shape[0] * FINER, rgb.shape[1] * FINER)
    places = (np.indices(shape, np.float32).reshape(2, -1).T + 0.5) / FINER
    distances, nearest = KDTree(dots).query(places, k=2, distance_upper_bound=UNSURE_PX)
    first, second = distances.T
    labels = np.where(first <= SURE_PX, nearest[:, 0] + 1, UNSURE)
    labels[second <= first + 1] = 0  # true also where both are infinite
    return Sample(rgb, labels.reshape(shape).astype(np.int32), types, dots)


def grow(sample: Sample, weights: bytes) -> Sample:
    """The sample with a network's outline around each of its dots. A dot where it sees no nucleus keeps its disc."""
    assert sample.dots is not None
    maps = predict(sample.rgb, weights)
    found, kept = gather(maps, (sample.dots // 2).astype(np.int64), GROWING)
    grown = _enlarge(np.r_[0, np.flatnonzero(kept) + 1].astype(np.int32)[found.labels])

    rows, columns = maps.cells.shape[1:]
    nuclear = (
        (maps.cells[:4] > BACKGROUND_LOGIT)
        .reshape(2, 2, rows, columns)
        .transpose(2, 0, 3, 1)
        .reshape(2 * rows, 2 * columns)
    )
    unclaimed = _enlarge(nuclear[: maps.shape[0], : maps.shape[1]])
    bare = np.isin(sample.labels, np.flatnonzero(~kept) + 1)
    near_bare = cv2.distanceTransform((~bare).astype(np.uint8), cv2.DIST_L2, 3) <= (UNSURE_PX / 2) * FINER
    rest = np.where(bare, sample.labels, np.where(unclaimed | near_bare, UNSURE, 0))
    return replace(sample, labels=np.where(grown > 0, grown, rest).astype(np.int32))


def _enlarge(picture: np.ndarray) -> np.ndarray:
    return picture.repeat(FINER, axis=0).repeat(FINER, axis=1)

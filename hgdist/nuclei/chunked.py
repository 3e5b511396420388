"""Segmenting a slide square by square, so that the squares do not show."""

import math
from collections.abc import Callable

import numpy as np

from hgdist.imaging.geometry import Box
from hgdist.imaging.profile import Profile
from hgdist.imaging.pyramid import Grid, Pyramid
from hgdist.nuclei.outlines import Nuclei, trace
from hgdist.nuclei.segmenter import ALIGNMENT_PX, Segmentation, Segmenter


def find_nuclei(
    pyramid: Pyramid, profile: Profile, segmenter: Segmenter, *, square: tuple[int, int], side_um: float
) -> Nuclei:
    """The nuclei on tissue whose centroids lie in one square, given by row and column."""

    def segment(box: Box) -> Segmentation:
        return segmenter.segment(pyramid.read(segmenter.mpp, box, quick=True), profile)

    nuclei = trace_square(segment, pyramid.grid, segmenter.mpp, segmenter.halo_um, square=square, side_um=side_um)
    return nuclei.take(profile.tissue.at(nuclei.x_um, nuclei.y_um))


def trace_square(
    segment: Callable[[Box], Segmentation],
    grid: Grid,
    mpp: float,
    halo_um: float,
    *,
    square: tuple[int, int],
    side_um: float,
) -> Nuclei:
    """Segment a square with its halo, and keep the nuclei that it owns, from top to bottom."""
    top, left, bottom, right = Box.of_square(*square, side_um, mpp).grow(math.ceil(halo_um / mpp))
    box = Box(top - top % ALIGNMENT_PX, left - left % ALIGNMENT_PX, bottom, right).clip(Box.of(grid.shape_at(mpp)))
    nuclei = trace(segment(box), box=box, mpp=mpp)
    owned = np.flatnonzero((nuclei.y_um // side_um == square[0]) & (nuclei.x_um // side_um == square[1]))
    return nuclei.take(owned[np.lexsort((nuclei.x_um[owned], nuclei.y_um[owned]))])

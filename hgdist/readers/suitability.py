"""Whether a slide can be measured as asked, judged from its header."""

import math

from hgdist.errors import SlideError
from hgdist.imaging.pyramid import TOLERANCE, Grid
from hgdist.nuclei.segmenter import Segmenter
from hgdist.readers.slides import Header, choose_scale

MOST_ENLARGEMENT = 2


def scale_of(header: Header, *, given: float | None, fallback: float | None) -> Grid:
    return Grid(header.height, header.width, choose_scale(header, given=given, fallback=fallback))


def check_colour(header: Header) -> None:
    if not header.colour:
        raise SlideError("It is grey or fluorescence, not brightfield colour, so its stains cannot be measured.")


def check_resolution(grid: Grid, resolution: float) -> None:
    if grid.mpp > resolution * TOLERANCE:
        raise SlideError(
            f"At {grid.mpp:.3g} µm/px it is too coarse to measure at {resolution:g}. "
            f"Measure the cohort with --resolution {math.ceil(round(grid.mpp * 100, 6)) / 100:g}."
        )


def check_enlargement(grid: Grid, segmenter: Segmenter) -> None:
    if grid.mpp > segmenter.mpp * MOST_ENLARGEMENT * TOLERANCE:
        raise SlideError(
            f"At {grid.mpp:.3g} µm/px it is too coarse for the segmenter {segmenter.name}, which needs "
            f"{segmenter.mpp * MOST_ENLARGEMENT:g} or finer. Choose another --method, or a finer scan."
        )


def check_is_region(grid: Grid, largest_mm2: float) -> None:
    if (area := math.prod(grid.extent_um) / 1e6) > largest_mm2:
        raise SlideError(
            f"At {area:.0f} mm² it is a whole slide, and this study needs the lesion outlined. Name an annotation "
            "file in the cohort's roi column or, if the image is itself the region, raise the setting whole_slide_mm2."
        )

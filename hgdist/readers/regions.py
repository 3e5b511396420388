"""The part of a slide that a pathologist's annotations choose."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from hgdist.errors import SlideError
from hgdist.files import read_limited
from hgdist.readers.annotations import MAX_VERTICES, Drawing, Outline, parse_drawing
from hgdist.readers.columns import sample
from hgdist.settings.cohort import Regions

MAX_MB = 128
UNCLASSIFIED = "unclassified"


@dataclass(frozen=True)
class Selection:
    shape: BaseGeometry
    """A valid polygon or multipolygon within the slide, in µm from its top-left corner."""
    skipped: int
    """How many points, lines and outlines without area the file has."""


def read_regions(
    url: str,
    settings: Regions,
    *,
    mpp: float,
    extent_um: tuple[float, float],
    bounds_px: tuple[int, int] = (0, 0),
) -> Selection:
    """The union of a file's regions of the chosen classes, for a slide of this scale, height and width."""
    drawing = _read_drawing(url)
    areas = [(outline, _repair(outline)) for outline in drawing.outlines]
    skipped = sum(area.is_empty for _, area in areas)
    areas = [(outline, area) for outline, area in areas if not area.is_empty]
    if not areas:
        raise SlideError(f"{url} has no region, and {skipped} points or lines. Draw an area around the tissue.")
    if drawing.program == "ImageScope" and any(bounds_px):
        raise SlideError(
            f"{url}: ImageScope crops and may turn a slide with a bounds offset, such as Leica SCN, so its "
            "coordinates cannot be placed. Draw or import the regions in QuPath, and export GeoJSON."
        )
    # QuPath counts from the corner of the scanned area.
    offset = np.array(bounds_px if drawing.program == "QuPath" else (0, 0))
    slide = shapely.box(*-offset, *(np.array(extent_um[::-1]) / mpp - offset))
    shape = _combine(areas, settings, slide, url)
    return Selection(shapely.transform(shape, lambda xy: (xy + offset) * mpp).normalize(), skipped)


def _read_drawing(url: str) -> Drawing:
    """A file's drawn outlines or, if it has none, its detections."""
    data = read_limited(url, MAX_MB, SlideError)
    try:
        drawing = parse_drawing(data)
    except (ValueError, SyntaxError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"an object has no {error}" if isinstance(error, KeyError) else str(error)
        raise SlideError(
            f"{url} is not readable as QuPath GeoJSON, ImageScope XML or ASAP XML: {cause:.200}. Export it again."
        ) from None
    drawn = [outline for outline in drawing.outlines if not outline.detection] or drawing.outlines
    if sum(len(ring) for outline in drawn for rings in outline.polygons for ring in rings) > MAX_VERTICES:
        raise SlideError(f"{url} has more than the limit of {MAX_VERTICES:,} vertices. Simplify its outlines.")
    return replace(drawing, outlines=drawn)


def _repair(outline: Outline) -> BaseGeometry:
    """All that an outline encloses, less its holes. Where a pen went round twice, that is inside too."""
    polygons = [
        shapely.Polygon(rings[0], [hole for hole in rings[1:] if len(hole) > 2])
        for rings in outline.polygons
        if rings and len(rings[0]) > 2
    ]
    return shapely.union_all([shapely.make_valid(part, method="structure", keep_collapsed=False) for part in polygons])


def _combine(
    areas: list[tuple[Outline, BaseGeometry]], settings: Regions, slide: BaseGeometry, url: str
) -> BaseGeometry:
    wanted = {_fold(name) for name in settings.classes}
    ignored = {_fold(name) for name in settings.ignore} - wanted
    chosen, negative, cut_out = defaultdict(list), defaultdict(list), []
    for outline, area in areas:
        names = {_fold(name) for name in outline.classes} or {UNCLASSIFIED}
        if outline.negative:
            negative[outline.layer].append(area)
        elif names & ignored:
            cut_out.append(area)
        elif names & wanted or not wanted:
            chosen[outline.layer].append(area)
    if not chosen:
        present = sample(sorted({name for outline, _ in areas for name in outline.classes or [UNCLASSIFIED]}), 20)
        what = f"of the class {' or '.join(settings.classes)}" if wanted else "but those to leave out"
        raise SlideError(f"{url} has no region {what}. It has: {present}. Choose with --set regions.classes=NAME.")
    _check_on_slide([area for layer in chosen.values() for area in layer], slide, url)
    # A layer with nothing but negative regions can only be meant for the other layers.
    positive = {outline.layer for outline, _ in areas if not outline.negative}
    cut_out += [area for layer in negative.keys() - positive for area in negative[layer]]
    layers = [shapely.union_all(parts) - shapely.union_all(negative[layer]) for layer, parts in chosen.items()]
    parts = shapely.get_parts((shapely.union_all(layers) - shapely.union_all(cut_out)) & slide)
    shape = shapely.union_all(parts[shapely.area(parts) > 0])
    if shape.is_empty:
        raise SlideError(f"{url}: its negative and ignored regions cover all the others.")
    return shape


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _check_on_slide(areas: list[BaseGeometry], slide: BaseGeometry, url: str) -> None:
    """A region may hang over the edge. One that misses the slide shows that the file is another slide's."""
    if outside := int((shapely.area(shapely.intersection(areas, slide)) == 0).sum()):
        left, top, right, bottom = slide.bounds
        raise SlideError(
            f"{url}: {outside} of {len(areas)} regions lie outside the slide, which has {right - left:.0f} × "
            f"{bottom - top:.0f} pixels. Check that they were drawn on this slide, at full resolution."
        )

"""Square tiles of one slide: its stored pixels as JPEG, and what was found on them as transparent PNG.

Zoom 0 is the pyramid's top level, in one tile. Overlays go on past the finest level, so that lines stay sharp.
"""

import math
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
import simplejpeg

from hgdist.imaging.geometry import Box, Mask
from hgdist.nuclei.outlines import Nuclei
from hgdist.nuclei.segmenter import TYPES
from hgdist.report.palette import BLUE, GREEN, TYPE_COLOURS, Colour, css
from hgdist.report.pictures import SUBPIXEL_BITS, fixed_point
from hgdist.settings.tiles import Her2Settings
from hgdist.store.shards import CHUNK_PX
from hgdist.store.slide import StoredSlide

TILE_PX = CHUNK_PX
EXTRA_ZOOMS = 3
# Nuclei and stain cannot be made out in coarser pixels. This also bounds the work of a tile.
DETAIL_MPP = 1.5
NUCLEUS_REACH_UM = 100
CACHED_CHUNKS, CACHED_STAINS = 48, 128
BACKDROP = (226, 228, 232)
YELLOW = (240, 228, 66)
VEIL = (8, 12, 20, 80)  # multiplied by its opacity, like all that is drawn here
BLANK = cv2.imencode(".png", np.zeros((1, 1, 4), np.uint8))[1].tobytes()


class Tiles:
    def __init__(self, slide: StoredSlide) -> None:
        self.slide, self.grid = slide, slide.grid
        self.finest_zoom = self.grid.top_level - slide.image.base
        self.finest_mpp = self._mpp(self.finest_zoom)
        self._nuclei_of = lru_cache(CACHED_CHUNKS)(self._read_nuclei)
        self._stain_of = lru_cache(CACHED_STAINS)(self._find_stain)

    def describe(self) -> dict[str, Any]:
        detail_zoom = max(0, math.ceil(math.log2(self._mpp(0) / DETAIL_MPP)))
        return {
            "world_um": TILE_PX * self._mpp(0),
            "finest_mpp": self.finest_mpp,
            "zooms": {"pixels": self.finest_zoom, "overlay": self.finest_zoom + EXTRA_ZOOMS, "detail": detail_zoom},
            "backdrop": css(BACKDROP),
            "layers": self._layers(),
        }

    def pixels(self, zoom: int, column: int, row: int) -> bytes | None:
        """None where the slide has no such tile."""
        if zoom > self.finest_zoom or not (inside := self._inside(zoom, column, row)):
            return None
        rgb = self.slide.image.read_level(self.grid.top_level - zoom, inside)
        below, beside = (TILE_PX - length for length in inside.shape)
        whole = cv2.copyMakeBorder(rgb, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=BACKDROP)
        return simplejpeg.encode_jpeg(whole, quality=92, colorsubsampling="444")

    def overlay(self, zoom: int, column: int, row: int, wanted: Collection[str]) -> bytes | None:
        """None where there is nothing to draw."""
        if zoom > self.finest_zoom + EXTRA_ZOOMS or not (box := self._inside(zoom, column, row)):
            return None
        mpp = self._mpp(zoom)
        visible = [layer for layer in self._layers() if mpp <= DETAIL_MPP or not layer["detail"]]
        shown = {layer["name"] for layer in visible}.intersection(wanted)
        canvas = np.zeros((*box.shape, 4), np.uint8)
        if "tissue" in shown:
            _draw_tissue(canvas, self.slide.profile.tissue, box, mpp)
        if "stain" in shown:
            self._draw_stain(canvas, box, mpp)
        if shown.intersection(TYPES):
            self._draw_nuclei(canvas, box, mpp, shown)
        if "regions" in shown:
            self._draw_regions(canvas, box, mpp)
        if not canvas.any():
            return None
        whole = np.zeros((TILE_PX, TILE_PX, 4), np.uint8)
        whole[Box.of(box.shape).slices] = cv2.cvtColor(cv2.cvtColor(canvas, cv2.COLOR_mRGBA2RGBA), cv2.COLOR_RGBA2BGRA)
        return cv2.imencode(".png", whole)[1].tobytes()

    def _mpp(self, zoom: int) -> float:
        return self.grid.mpp * 2.0 ** (self.grid.top_level - zoom)

    def _inside(self, zoom: int, column: int, row: int) -> Box | None:
        scale = 2.0 ** (zoom - self.grid.top_level)
        whole = Box.of((math.ceil(self.grid.height * scale), math.ceil(self.grid.width * scale)))
        box = Box.of_square(row, column, TILE_PX, 1).clip(whole)
        return box if all(box.shape) else None

    def _layers(self) -> list[dict[str, Any]]:
        slide, counts = self.slide, self.slide.entry.facts
        layers = [
            _layer(name, name.title(), TYPE_COLOURS[name], detail=True, count=counts[name])
            for name in TYPES
            if slide.has("nuclei") and counts.get(name)
        ]
        others = {
            "tiles": _layer("stain", "Stained pixels", GREEN, detail=True, on=False),
            "regions": _layer("regions", "Drawn regions", YELLOW),
            "profiles": _layer("tissue", "Tissue mask", BLUE, on=False),
        }
        return layers + [layer for table, layer in others.items() if slide.has(table)]

    def _draw_nuclei(self, canvas: np.ndarray, box: Box, mpp: float, shown: Collection[str]) -> None:
        top, left, bottom, right = (edge * mpp for edge in box.grow(math.ceil(NUCLEUS_REACH_UM / mpp)))
        side = self.slide.stages["nuclei"]["chunk_um"]
        thickness = 1 if mpp > 0.2 else 2
        for row in range(max(int(top // side), 0), int(bottom // side) + 1):
            for column in range(max(int(left // side), 0), int(right // side) + 1):
                found = self._nuclei_of(row, column)
                near = (left < found.x_um) & (found.x_um < right) & (top < found.y_um) & (found.y_um < bottom)
                for code, name in enumerate(TYPES):
                    if name in shown and len(nuclei := found.take(near & (found.types == code))):
                        rings = np.split(fixed_point(nuclei.vertices_on_slide(), box, mpp), nuclei.starts[1:-1])
                        # Twice over, since one antialiased pass is too faint on tissue.
                        _stroke(canvas, rings * 2, TYPE_COLOURS[name], thickness, closed=True)

    def _read_nuclei(self, row: int, column: int) -> Nuclei:
        side = self.slide.stages["nuclei"]["chunk_um"]
        right, bottom = (math.nextafter((place + 1) * side, 0) for place in (column, row))
        return self.slide.nuclei((column * side, row * side, right, bottom))

    def _draw_regions(self, canvas: np.ndarray, box: Box, mpp: float) -> None:
        import shapely

        top, left, bottom, right = (edge * mpp for edge in box.grow(8))
        parts = shapely.get_parts(shapely.clip_by_rect(self._region_edges, left, top, right, bottom))
        lines = [fixed_point(shapely.get_coordinates(part), box, mpp) for part in parts if not part.is_empty]
        _stroke(canvas, lines, (30, 30, 30), 5, closed=False)
        _stroke(canvas, lines, YELLOW, 2, closed=False)

    @cached_property
    def _region_edges(self) -> Any:
        import shapely

        assert self.slide.region
        return shapely.MultiLineString(self.slide.region.rings())

    def _draw_stain(self, canvas: np.ndarray, box: Box, mpp: float) -> None:
        """From the tiles that the study measures, at its resolution, so the mask is the same at every zoom."""
        stage = self.slide.stages["tiles"]
        own_mpp, side = stage["resolution"], stage["tile_px"]
        height, width = self.grid.shape_at(own_mpp)
        rows = np.minimum((np.arange(box.top, box.bottom) + 0.5) * mpp // own_mpp, height - 1).astype(int)
        columns = np.minimum((np.arange(box.left, box.right) + 0.5) * mpp // own_mpp, width - 1).astype(int)
        under = Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
        stained = np.empty(under.shape, bool)
        for cell in under.cells(side):
            tile, part = cell.clip(Box.of((height, width))), cell.clip(under)
            stained[part.within(under).slices] = self._stain_of(tile)[part.within(tile).slices]
        canvas[stained[rows - under.top][:, columns - under.left]] = (*GREEN, 255)

    def _find_stain(self, tile: Box) -> np.ndarray:
        from hgdist.features.her2 import stain_masks

        slide, stage = self.slide, self.slide.stages["tiles"]
        mpp = stage["resolution"]
        inside = slide.profile.tissue.sample(tile, mpp) & (slide.region.paint(tile, mpp) if slide.region else True)
        if not inside.any():
            return inside
        settings = Her2Settings(**{name: stage[name] for name in stage.keys() & Her2Settings.model_fields})
        return stain_masks(slide.image.pyramid().read(mpp, tile), inside, slide.profile.glass, settings, mpp=mpp)[1]


def _layer(
    name: str, label: str, colour: Colour, *, detail: bool = False, on: bool = True, count: int | None = None
) -> dict[str, Any]:
    return {"name": name, "label": label, "colour": css(colour), "detail": detail, "on": on, "count": count}


def _draw_tissue(canvas: np.ndarray, tissue: Mask, box: Box, mpp: float) -> None:
    """Shade all that is not usable tissue, and outline what is."""
    grown = box.grow(1)
    mask = tissue.sample(grown, mpp).astype(np.uint8)
    edge = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).astype(np.uint8)
    colours = np.array([VEIL, (0, 0, 0, 0), (*BLUE, 255), (*BLUE, 255)], np.uint8)
    colours.take((mask + 2 * edge)[box.within(grown).slices], axis=0, out=canvas)


def _stroke(canvas: np.ndarray, lines: list[np.ndarray], colour: Colour, thickness: int, *, closed: bool) -> None:
    cv2.polylines(canvas, lines, closed, (*colour, 255), thickness, cv2.LINE_AA, SUBPIXEL_BITS)

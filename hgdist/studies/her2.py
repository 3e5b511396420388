"""Mukundan 2019: curves of membrane staining in tiles of an IHC slide, for each piece of tissue on its own."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from hgdist.errors import InputError
from hgdist.features import her2
from hgdist.features.moments import moments_of
from hgdist.imaging.geometry import Box
from hgdist.nuclei.segmenter import Segmenter
from hgdist.pipeline.chunk import Chunk
from hgdist.pipeline.measures import NuclearMeasure
from hgdist.pipeline.recipe import Columns, Extraction, Measure, Recipe
from hgdist.pipeline.rollups import slide_rollup, sums_columns
from hgdist.settings import Settings
from hgdist.settings.tiles import Her2Settings
from hgdist.store.parquet import as_matrix
from hgdist.studies import Study

TILES_VERSION = 1
NAMES = [feature.name for feature in her2.ALL]
CURVE = sorted(name for name in NAMES if name.startswith("curve_"))
# Of the stored tables. The classifier's own share is a setting, whose change must recompute nothing.
FOCAL_SHARE = 0.2


def plan(settings: Settings, segmenter: Segmenter, own: Sequence[NuclearMeasure]) -> Extraction:
    if own:
        raise InputError("The her2 study segments no nuclei, so it takes no nuclear measures.")
    options = settings.her2
    tiles_across = max(1, settings.chunk_px // options.tile_px)
    recipe = Recipe(
        settings.resolution,
        chunk_um=tiles_across * options.tile_px * settings.resolution,
        measures=(Measure("tiles", TILES_VERSION, options.model_dump(), partial(_measure_tiles, options), "tiles"),),
        rollups=(
            slide_rollup("pieces", 1, ("tiles",), _describe_pieces),
            slide_rollup("sums", 1, ("tiles",), _sum_tiles, statistics=["mean"]),
        ),
    )
    requires = {"tissue_mm2": "no tissue", "tiles": "no tile with enough tissue"}
    return Extraction(settings, (recipe,), stain="ihc", requires=requires)


def _measure_tiles(settings: Her2Settings, chunk: Chunk) -> Columns:
    places, rows, region = [], [], chunk.slide.region
    for tile in chunk.box.tiles(settings.tile_px):
        pieces = chunk.slide.pieces.sample(tile, chunk.mpp)
        piece = _largest_piece(pieces)
        if not piece:
            continue
        inside = pieces == piece if region is None else (pieces == piece) & region.paint(tile, chunk.mpp)
        rgb = chunk.rgb[tile.within(chunk.box).slices]
        row = her2.measure_tile(rgb, inside, chunk.profile.glass, settings, mpp=chunk.mpp)
        if row[NAMES.index("roi_share")] >= settings.min_roi_share and np.isfinite(row[0]):
            places.append((piece, *_place_um(tile, chunk.mpp)))
            rows.append(row)
    piece_of, x, y, width, height = np.reshape(places, (-1, 5)).T
    features = dict(zip(NAMES, np.reshape(rows, (-1, len(NAMES))).T, strict=True))
    return {"piece": piece_of.astype(int), "x_um": x, "y_um": y, "width_um": width, "height_um": height, **features}


def _largest_piece(pieces: np.ndarray) -> int:
    areas = np.bincount(pieces[::4, ::4].ravel(), minlength=2)[1:]
    return int(areas.argmax()) + 1 if areas.any() else 0


def _place_um(tile: Box, mpp: float) -> np.ndarray:
    return np.array([tile.left, tile.top, *tile.shape[::-1]]) * mpp


def _focal(areas: np.ndarray) -> float:
    """The mean of the most stained fifth of the tiles, since stroma dilutes the mean of all."""
    count = int(her2.count_focal(len(areas), FOCAL_SHARE))
    return float(np.sort(areas)[-count:].mean()) if len(areas) else math.nan


def _gather(parts: Iterator[pa.Table], names: Sequence[str]) -> np.ndarray:
    return np.concatenate([np.empty((0, len(names))), *(as_matrix(part, names) for part in parts)])


def _describe_pieces(parts: Iterator[pa.Table]) -> Columns:
    tiles = _gather(parts, ["piece", "x_um", "y_um", *CURVE])
    numbers, counts = np.unique(tiles[:, 0].astype(int), return_counts=True)
    pieces = [tiles[tiles[:, 0] == number, 1:] for number in numbers]
    means = np.reshape([piece.mean(axis=0) for piece in pieces], (-1, 2 + len(CURVE))).T
    focal = np.array([_focal(piece[:, 2 + CURVE.index("curve_area")]) for piece in pieces])
    columns = dict(zip(["x_um", "y_um", *CURVE], means, strict=True))
    return {"piece": numbers, "tiles": counts, "focal_curve_area": focal, **columns}


def _sum_tiles(parts: Iterator[pa.Table]) -> Columns:
    tiles = _gather(parts, ["piece", *NAMES])
    areas = tiles[:, 1 + NAMES.index("curve_area")]
    by_piece = [_focal(areas[tiles[:, 0] == piece]) for piece in np.unique(tiles[:, 0])] or [math.nan]
    of_slide = moments_of(np.array([_focal(areas), np.ptp(by_piece)]))
    moments = np.concatenate([moments_of(tiles[:, 1:]).sum(axis=0), of_slide])
    return sums_columns([*NAMES, "focal_curve_area", "piece_spread"], moments)


STUDY = Study(
    "her2",
    defaults={"label": "her2", "resolution": 0.5, "method": "hsv", "cv.repeats": 50, "cv.folds": 5},
    paper={"scoring.focal_share": 1.0},
    table="tiles",
    plan=plan,
    features=lambda own: her2.FEATURES,
    mm2_per_core_second=2.0,
)

"""The 50 features of nuclear arrangement in Table I of the grading paper."""

import math
from dataclasses import replace

import numpy as np

from hgdist.errors import InputError
from hgdist.features.feature import GRADE_PAPER, Feature
from hgdist.features.field import Bounds, Field
from hgdist.features.graphs import Triangulation
from hgdist.features.moments import finalise, summaries
from hgdist.features.neighbours import RADII_UM, Neighbourhood
from hgdist.imaging.geometry import Mask
from hgdist.jit import kernel
from hgdist.settings.grade import ArchitectureSettings

RANKS = (3, 5, 7)


def _declare(name: str, meaning: str, unit: str) -> Feature:
    return Feature(name, "architecture", meaning, unit, paper=GRADE_PAPER)


def _with_ratio(quantity: Feature) -> tuple[Feature, ...]:
    mean, sd, disorder = summaries([quantity])
    ratio = replace(quantity, name=f"{quantity.name}_min_max", meaning=f"{quantity.meaning}: min/max ratio", unit="")
    return mean, sd, ratio, disorder


_OF_GRAPHS = (
    _declare("voronoi_area", "Area of a Voronoi cell", "µm²"),
    _declare("voronoi_perimeter", "Perimeter of a Voronoi cell", "µm"),
    _declare("voronoi_chord", "Distance between two vertices of a Voronoi cell", "µm"),
    _declare("delaunay_side", "Side of a Delaunay triangle", "µm"),
    _declare("delaunay_area", "Area of a Delaunay triangle", "µm²"),
    _declare("mst_edge", "Edge of the minimum spanning tree", "µm"),
)
_OF_NEIGHBOURS = (
    *(_declare(f"nearest_{k}_distance", f"Summed distance to the {k} nearest nuclei", "µm") for k in RANKS),
    *(_declare(f"neighbours_{r:.0f}um", f"Number of other nuclei within {r:.0f} µm", "") for r in RADII_UM),
)
FEATURES = (
    _declare("voronoi_total_area", "Total area of the Voronoi cells", "µm²"),
    *(feature for quantity in _OF_GRAPHS for feature in _with_ratio(quantity)),
    _declare("nuclear_density", "Nuclei per area of tissue", "1/mm²"),
    *summaries(_OF_NEIGHBOURS),
)


def measure_architecture(
    points_um: np.ndarray, *, bounds_um: Bounds, tissue: Mask, settings: ArchitectureSettings
) -> np.ndarray:
    """`FEATURES` of the nuclei (n × 2: x, y) of one FOV (left, top, right, bottom). What is undefined is NaN."""
    points = np.array(points_um, np.float64, order="C")
    if points.size and (points.shape[1:] != (2,) or not np.isfinite(points).all()):
        raise InputError("Nuclear positions must be an n × 2 array of finite x and y in microns.")
    left, top, right, bottom = map(float, bounds_um)
    bounds = left, top, right, bottom
    field = Field.on_tissue(bounds, tissue) if settings.trim else Field.whole(bounds)

    graphs, neighbours = np.zeros((len(_OF_GRAPHS), 5)), np.zeros((len(_OF_NEIGHBOURS), 5))
    if points.size:
        neighbourhood = Neighbourhood(points)
        neighbours = _tally_neighbours(neighbourhood, field, settings.trim)
        if len(distinct := neighbourhood.distinct()) > 1:
            graphs = _tally_graphs(Triangulation(distinct), field, settings.trim)

    cells, total_area = graphs[0, :2]
    tissue_mm2 = tissue.area_um2(*bounds) / 1e6
    statistics = finalise(np.concatenate([graphs, neighbours])[:, :3]).reshape(-1, 3)
    mean, sd, disorder = statistics[: len(graphs)].T
    ratio = graphs[:, 3] / np.where(graphs[:, 4] > 0, graphs[:, 4], np.nan)
    return np.concatenate(
        [
            [total_area if cells else np.nan],
            np.array([mean, sd, ratio, disorder]).T.ravel(),
            [len(points) / tissue_mm2 if tissue_mm2 else np.nan],
            statistics[len(graphs) :].ravel(),
        ]
    )


def _tally_graphs(mesh: Triangulation, field: Field, trim: bool) -> np.ndarray:
    closed = np.ones(len(mesh.points), bool)
    closed[mesh.ends[~field.holds(mesh.centres, mesh.flanks)]] = False  # a cell's wall joins two circumcentres
    faces, tree = np.isfinite(mesh.areas), mesh.span()
    if trim:
        held = field.holds(mesh.points, mesh.ends)
        tree = tree[held[tree]]
        # A sliver along an edge crosses no glass, but exists only because nothing lies beyond: its centre is outside.
        faces = field.holds(mesh.centres, np.arange(len(faces), dtype=np.int32).repeat(2).reshape(-1, 2))
        faces[mesh.flanks[~held]] = False
    sides = faces[mesh.flanks[:, 0]] | faces[mesh.flanks[:, 1]]
    found = *mesh.measure_cells(closed), mesh.lengths[sides], mesh.areas[faces], mesh.lengths[tree]
    return np.array([_tally(values, np.ones(len(values))) for values in found])


def _tally_neighbours(neighbourhood: Neighbourhood, field: Field, trim: bool) -> np.ndarray:
    distances, counts = neighbourhood.search()
    shares = np.ones_like(counts)
    if trim:
        # Both are scaled to a whole disc: a distance becomes the radius of a disc as large as the tissue within it.
        distances *= np.sqrt(field.shares(neighbourhood.points, distances))
        shares = field.shares(neighbourhood.points, shares * np.array(RADII_UM)[:, None])
    sums = [distances[:rank].sum(axis=0) for rank in RANKS]
    # A count from part of a disc is noisier, so it weighs less.
    return np.array(
        [_tally(values, np.ones(len(values))) for values in sums]
        + [_tally(count / share, share**2) for count, share in zip(counts, shares, strict=True)]
    )


@kernel
def _tally(values: np.ndarray, weights: np.ndarray) -> tuple[float, float, float, float, float]:
    """The three moments, the least and the greatest."""
    count = total = squares = greatest = 0.0
    least = math.inf
    for index in range(len(values)):
        value, weight = values[index], weights[index]
        count, total, squares = count + weight, total + weight * value, squares + weight * value * value
        least, greatest = min(least, value), max(greatest, value)
    return count, total, squares, least, greatest

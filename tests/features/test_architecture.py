from itertools import combinations

import numpy as np
import pytest
import shapely
from scipy import ndimage, sparse
from scipy.spatial import Delaunay, KDTree, Voronoi
from scipy.spatial.distance import pdist, squareform

from hgdist.errors import InputError
from hgdist.features.architecture import FEATURES, measure_architecture
from hgdist.features.field import Field
from hgdist.features.graphs import Triangulation
from hgdist.imaging.geometry import Mask
from hgdist.settings.grade import ArchitectureSettings

NAMES = [feature.name for feature in FEATURES]
FULL = Mask(np.ones((1000, 1000), bool), 4.0)
both_ways = pytest.mark.parametrize("trim", [False, True])


def measure(points, bounds=(0, 0, 300, 300), tissue=FULL, *, trim):
    values = measure_architecture(points, bounds_um=bounds, tissue=tissue, settings=ArchitectureSettings(trim=trim))
    assert values.dtype == np.float64
    assert not np.isinf(values).any()
    return dict(zip(NAMES, values, strict=True))


def describe(name, values, weights=None, *, ratio=False):
    values = np.asarray(values, float)
    mean = np.average(values, weights=weights)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    found = {f"{name}_mean": mean, f"{name}_sd": sd, f"{name}_disorder": sd / (mean + sd) if sd else 0}
    return found | ({f"{name}_min_max": values.min() / values.max()} if ratio else {})


def region_of(bounds, tissue):
    rows, columns = np.nonzero(~tissue.pixels)
    glass = shapely.box(*np.array([columns, rows, columns + 1, rows + 1]) * tissue.mpp)
    region = shapely.box(*bounds).difference(shapely.union_all(glass))
    shapely.prepare(region)
    return region


def plain_architecture(points, bounds, tissue, *, trim):
    """The twin, for points in general position: Qhull, shapely, and the whole matrix of distances."""
    region = region_of(bounds, tissue)
    allowed = region if trim else shapely.box(*bounds)
    apart = squareform(pdist(points))

    def stays(a, b):
        return not trim or region.covers(shapely.LineString(points[[a, b]]))

    def centre(corners):
        return np.linalg.solve(2 * (corners[1:] - corners[0]), (corners[1:] ** 2 - corners[0] ** 2).sum(axis=1))

    voronoi = Voronoi(points)
    cells = [shapely.Polygon(voronoi.vertices[cell]) for cell in voronoi.regions if cell and -1 not in cell]
    cells = [cell for cell in cells if allowed.covers(cell.exterior)]
    triangles = [
        sorted(corners)
        for corners in Delaunay(points).simplices
        if all(stays(*side) for side in combinations(corners, 2))
        and (not trim or region.covers(shapely.Point(centre(points[corners]))))
    ]
    tree = zip(*sparse.csgraph.minimum_spanning_tree(apart).nonzero(), strict=True)
    graphs = {
        "voronoi_area": shapely.area(cells),
        "voronoi_perimeter": shapely.length(cells),
        "voronoi_chord": np.concatenate([pdist(cell.exterior.coords[:-1]) for cell in cells]),
        "delaunay_side": [apart[side] for side in {s for corners in triangles for s in combinations(corners, 2)}],
        "delaunay_area": shapely.area(shapely.polygons(points[np.array(triangles)])),
        "mst_edge": [apart[edge] for edge in tree if stays(*edge)],
    }
    found = {"voronoi_total_area": sum(graphs["voronoi_area"]), "nuclear_density": len(points) / region.area * 1e6}
    for name, values in graphs.items():
        found |= describe(name, values, ratio=True)

    def share(radii):
        discs = shapely.buffer(shapely.points(points), radii, quad_segs=6)
        return shapely.area(shapely.intersection(discs, region)) / shapely.area(discs) if trim else np.ones(len(points))

    nearest = np.sort(apart, axis=1)[:, 1:8].T
    summed = np.cumsum([distances * np.sqrt(share(distances)) for distances in nearest], axis=0)
    for k in (3, 5, 7):
        found |= describe(f"nearest_{k}_distance", summed[k - 1])
    for radius in (10, 20, 30, 40, 50):
        seen = share(radius)
        found |= describe(f"neighbours_{radius}um", ((apart <= radius).sum(axis=1) - 1) / seen, seen**2)
    return found


def holed_tissue(rng, mpp=6.5):
    noise = ndimage.gaussian_filter(rng.normal(size=(70, 90)), 3)
    return Mask(noise > np.quantile(noise, 0.15), mpp)


def scatter(rng, count, bounds, kind="random"):
    points = rng.uniform(bounds[:2], bounds[2:], (count, 2))
    if kind == "clustered":
        points = points[rng.integers(count // 20, size=count)] + rng.normal(0, 14, (count, 2))
    if kind == "spaced":
        points = np.delete(points, KDTree(points).query_pairs(7, output_type="ndarray")[:, 1], axis=0)
    return points[((points > bounds[:2]) & (points < bounds[2:])).all(axis=1)]


def test_the_catalogue_is_table_one():
    assert len(set(NAMES)) == 50
    groups = [name.split("_")[0] for name in NAMES]
    assert [groups.count(group) for group in dict.fromkeys(groups)] == [13, 8, 4, 1, 9, 15]


@both_ways
@pytest.mark.parametrize(("count", "kind"), [(300, "random"), (400, "clustered"), (60, "random"), (500, "spaced")])
def test_equals_its_plain_twin(count, kind, trim):
    rng, bounds = np.random.default_rng(count), (130.0, 70.0, 480.0, 370.0)
    tissue, points = holed_tissue(rng), scatter(rng, count, bounds, kind)
    points = points[tissue.at(*points.T)]
    found, expected = measure(points, bounds, tissue, trim=trim), plain_architecture(points, bounds, tissue, trim=trim)
    for name in NAMES:
        sampled = trim and name.startswith(("nearest", "neighbours"))  # shares of discs come from 64 points
        assert found[name] == pytest.approx(expected[name], rel=0.02 if sampled else 1e-7), name


def test_a_rhombus_around_a_centre_by_hand():
    # Four right triangles with sides 6, 8 and 10. Only the centre's cell is bounded: a rectangle of 8 by 6.
    found = measure([(50, 50), (58, 50), (42, 50), (50, 56), (50, 44)], (0, 0, 100, 100), trim=False)
    expected = {
        "voronoi_total_area": 48,
        "nuclear_density": 500,
        **describe("voronoi_area", [48], ratio=True),
        **describe("voronoi_perimeter", [28], ratio=True),
        **describe("voronoi_chord", [6, 6, 8, 8, 10, 10], ratio=True),
        **describe("delaunay_side", [6, 6, 8, 8, 10, 10, 10, 10], ratio=True),
        **describe("delaunay_area", [24] * 4, ratio=True),
        "mst_edge_mean": 7,
        "mst_edge_sd": 1,
        "mst_edge_min_max": 0.75,
        "mst_edge_disorder": 0.125,
        **describe("nearest_3_distance", [6 + 6 + 8, 8 + 10 + 10, 8 + 10 + 10, 6 + 10 + 10, 6 + 10 + 10]),
        **describe("neighbours_10um", [4, 3, 3, 3, 3]),
        **describe("neighbours_20um", [4] * 5),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert np.isnan(found["nearest_5_distance_mean"])


@both_ways
@pytest.mark.parametrize("turn", [0, 0.3])
def test_a_lattice_of_cocircular_points_has_square_cells(turn, trim):
    places = (np.argwhere(np.ones((9, 9))) - 4) @ [12, 12j] * np.exp(1j * turn) + 90_150 + 90_150j
    found = measure(np.c_[places.real, places.imag], (90_000, 90_000, 90_300, 90_300), trim=trim)
    expected = {
        "voronoi_total_area": 49 * 144,
        "voronoi_perimeter_mean": 48,
        **describe("voronoi_chord", [12] * 4 + [12 * 2**0.5] * 2, ratio=True),
        **describe("delaunay_side", [12] * 144 + [12 * 2**0.5] * 64, ratio=True),
        **describe("delaunay_area", [72], ratio=True),
        **describe("mst_edge", [12], ratio=True),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@both_ways
@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (0.6, 0.8)])
def test_collinear_points_have_a_tree_and_no_triangles(direction, trim):
    found = measure(50.1 + np.outer(np.arange(12) * 11, direction), trim=trim)
    assert (found["mst_edge_mean"], found["mst_edge_min_max"]) == pytest.approx((11, 1))
    assert [name for name in NAMES if np.isnan(found[name])] == NAMES[:21]


@both_ways
@pytest.mark.parametrize("count", range(9))
def test_few_points_leave_undefined_exactly_what_they_must(count, trim):
    turns = 2.4 * np.arange(count)
    found = measure(150 + 8 * np.sqrt(np.arange(count) + 1)[:, None] * np.c_[np.cos(turns), np.sin(turns)], trim=trim)
    least = {"nuclear": 0, "neighbours": 1, "mst": 2, "delaunay": 3, "nearest_3": 4, "nearest_5": 6, "nearest_7": 8}
    for start, needed in least.items():
        assert {np.isnan(found[name]) for name in NAMES if name.startswith(start)} == {count < needed}, start
    assert found["nuclear_density"] == pytest.approx(count / 0.09)
    assert count > 3 or np.isnan([found[name] for name in NAMES[:13]]).all()


def test_coincident_nuclei_are_one_vertex_but_two_neighbours():
    points = scatter(np.random.default_rng(0), 200, (0, 0, 300, 300))
    once, twice = measure(points, trim=False), measure(np.r_[points, points], trim=False)
    assert [twice[name] for name in NAMES[:25]] == pytest.approx([once[name] for name in NAMES[:25]])
    assert twice["nuclear_density"] == 2 * once["nuclear_density"]
    assert twice["neighbours_20um_mean"] == pytest.approx(2 * once["neighbours_20um_mean"] + 1)
    heap = measure(np.full((9, 2), 150), trim=True)
    assert (heap["nearest_7_distance_mean"], heap["neighbours_10um_mean"]) == (0, 8)
    assert np.isnan(heap["mst_edge_mean"])


@both_ways
def test_order_and_type_of_awkward_points_change_no_bit(trim):
    rng = np.random.default_rng(1)
    for _ in range(100):
        tissue = holed_tissue(rng)
        points = rng.integers(0, rng.integers(1, 14, 2), (rng.integers(1, 90), 2)) * rng.integers(1, 24)
        found = measure(points, tissue=tissue, trim=trim)
        shuffled = np.asfortranarray(rng.permutation(points), np.float32)
        np.testing.assert_equal(measure(shuffled, tissue=tissue, trim=trim), found)
        shares = [value for name, value in found.items() if name.endswith(("min_max", "disorder"))]
        assert all(np.isnan(value) or 0 <= value <= 1 for value in shares)


def test_triangles_fill_the_hull_and_the_tree_is_minimal_however_awkward_the_points():
    rng = np.random.default_rng(2)
    for trial in range(200):
        points = rng.integers(0, rng.integers(2, 9, 2), (rng.integers(5, 60), 2)) * 7.3
        if trial % 2:
            points = rng.random(points.shape) * (4000, 10.0 ** rng.integers(-1, 3))
        points = np.unique(points, axis=0)
        mesh = Triangulation(points)
        assert np.nansum(mesh.areas) == pytest.approx(shapely.MultiPoint(points).convex_hull.area)
        tree = sparse.csgraph.minimum_spanning_tree(squareform(pdist(points)))
        np.testing.assert_allclose(np.sort(mesh.lengths[mesh.span()]), np.sort(tree.data))


@both_ways
def test_moving_or_mirroring_the_field_changes_nothing(trim):
    rng = np.random.default_rng(3)
    tissue, points = holed_tissue(rng, 4.0), scatter(rng, 400, (0, 0, 360, 280))
    found = measure(points, (0, 0, 360, 280), tissue, trim=trim)
    far = Mask(np.pad(tissue.pixels, ((500, 9), (2000, 9))), 4.0)
    assert measure(points + np.array([8000, 2000]), (8000, 2000, 8360, 2280), far, trim=trim) == pytest.approx(found)
    mirrored = measure(points[:, ::-1], (0, 0, 280, 360), Mask(tissue.pixels.T, 4.0), trim=trim)
    assert [mirrored[name] for name in NAMES[:26]] == pytest.approx([found[name] for name in NAMES[:26]])


@pytest.mark.parametrize("kind", ["random", "spaced", "clustered"])
def test_two_needle_cores_and_a_full_field_give_like_architecture(kind):
    bounds = (0, 0, 4000, 4000)
    points = scatter(np.random.default_rng(4), 80_000, bounds, kind)
    y, x = np.mgrid[2:4000:4, 2:4000:4]
    cores = Mask((abs(x - 800 - 0.1 * y) < 300) | (abs(x - 3000) < 300), 4.0)
    in_cores = points[cores.at(*points.T)]
    full = measure(points, bounds, trim=True)
    trimmed, untrimmed = (measure(in_cores, bounds, cores, trim=trim) for trim in (True, False))
    # A total grows with the tissue, and a min/max ratio is set by two values of thousands.
    for name in (name for name in NAMES if not name.endswith(("total_area", "min_max"))):
        assert trimmed[name] == pytest.approx(full[name], rel=0.07 if kind == "clustered" else 0.04), name
    assert untrimmed["delaunay_area_disorder"] > 1.2 * full["delaunay_area_disorder"]


def test_edge_correction_recovers_a_poisson_pattern_in_narrow_strips():
    density, bounds = 0.005, (0, 0, 2000, 2000)
    strips = Mask(np.tile(np.arange(500) % 40 < 20, (500, 1)), 4.0)
    points = scatter(np.random.default_rng(5), 20_000, bounds)
    points = points[strips.at(*points.T)]
    found, biased = (measure(points, bounds, strips, trim=trim) for trim in (True, False))
    nearest_7 = np.cumprod(1 + 0.5 / np.arange(1, 7)).sum() + 1  # E[dₖ₊₁] = E[dₖ]·(1 + 1/2k), E[d₁] = 1/(2√λ)
    for name, expected in (
        ("neighbours_50um_mean", density * np.pi * 50**2),
        ("nearest_7_distance_mean", nearest_7 / (2 * density**0.5)),
    ):
        assert found[name] == pytest.approx(expected, rel=0.025)
        assert biased[name] != pytest.approx(expected, rel=0.04)


def test_a_field_holds_the_lines_and_discs_that_shapely_says_it_does():
    rng, bounds = np.random.default_rng(6), (33.0, 41.0, 520.0, 400.0)
    tissue = holed_tissue(rng)
    field, region = Field.on_tissue(bounds, tissue), region_of(bounds, tissue)
    starts = rng.uniform(20, 530, (3000, 2))
    steps = rng.normal(0, 25, (3000, 2)) * rng.integers(0, 2, (3000, 2)).clip([[0, 1], [1, 0]] * 1500)
    points, ends = np.r_[starts, starts + steps], np.arange(6000, dtype=np.int32).reshape(2, -1).T.copy()
    np.testing.assert_equal(field.holds(points, ends), shapely.covers(region, shapely.linestrings(points[ends])))
    centres, radii = starts[shapely.contains_xy(region, *starts.T)][:200], rng.uniform(3, 80, 200)
    discs = shapely.buffer(shapely.points(centres), radii)
    errors = field.shares(centres, radii[None])[0] - shapely.area(shapely.intersection(discs, region)) / shapely.area(
        discs
    )
    assert abs(errors).max() < 0.08
    assert abs(errors.mean()) < 0.005


@both_ways
def test_a_field_without_tissue_has_no_density(trim):
    glass = Mask(np.zeros((80, 80), bool), 4.0)
    assert np.isnan(measure([(10, 10), (20, 30), (40, 5)], tissue=glass, trim=trim)["nuclear_density"])


@pytest.mark.parametrize("points", [[(1, np.nan)], [(np.inf, 1)], [(1, 2, 3)], [1, 2]])
def test_bad_points_are_refused(points):
    with pytest.raises(InputError, match="n × 2"):
        measure(points, trim=True)

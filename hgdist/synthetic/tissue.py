"""Made-up breast tissue. It exercises the pipeline, and says nothing about real tumours."""

import cv2
import numpy as np

from hgdist.synthetic.canvas import HEMATOXYLIN_DAB, HEMATOXYLIN_EOSIN, LEVELS, Canvas, Cells, mottle

Seed = int | np.random.Generator

GLAND_PITCH_UM = 88
# By HER2 score: the membrane's density, and the share of it that is stained.
MEMBRANE_DENSITY = (0.0, 0.6, 1.2, 2.3)
MEMBRANE_SHARE = (0.0, 0.45, 0.85, 1.0)


def draw_he(
    severity: float = 0.5,
    *,
    side_um: float = 500,
    mpp: float = 0.5,
    seed: Seed = 0,
    margin_um: float = 30,
    variation: float = 1,
) -> np.ndarray:
    """Invasive carcinoma in H&E: tubules of small even nuclei at severity 0, sheets of large coarse ones at 1.

    Glass of about `margin_um` surrounds it. With `variation` 0, every seed has the same stains.
    """
    canvas = Canvas(side_um, mpp, np.random.default_rng(seed), margin_um=margin_um)
    rng = canvas.rng
    arrangement, size, chromatin = np.clip(severity + rng.normal(0, 0.05, 3), 0, 1)
    _lay_stroma(canvas)
    centres = _gland_centres(canvas)
    solid = rng.permutation(np.linspace(0, 1, len(centres))) < arrangement
    tubules = _ellipses(rng, centres[~solid], 25, 0.13, 1.4)
    sheets = _ellipses(rng, centres[solid], 46, 0.15, 1.5)
    tumour, free = canvas.blank(), canvas.blank()
    _lay_epithelium(canvas, tumour, tubules.grow(9), sheets.grow(6))
    _clear(canvas, tubules.grow(-11))
    canvas.paint(free, sheets, 1)
    canvas.paint(free, tubules.grow(6), 0)
    radius = 3.8 + 0.9 * size
    points = np.concatenate([_line_up(tubules, 2 * radius + 3.5, rng), canvas.scatter(16000, free)])
    points = points[canvas.at(canvas.tissue, points) > 0]
    nuclei = _ellipses(rng, points, radius, 0.07 + 0.1 * size, 1.25 + 0.15 * size).spaced(1.6)
    _add_nuclei(canvas, nuclei, tumour, density=1.9, coarseness=chromatin)
    return canvas.render(HEMATOXYLIN_EOSIN, variation)


def draw_duct(
    severity: float = 0.5, *, side_um: float = 180, mpp: float = 0.25, seed: Seed = 0, variation: float = 1
) -> np.ndarray:
    """A filled duct in H&E: streaming oval nuclei and slits at severity 0 (UDH), round ones and holes at 1 (DCIS)."""
    canvas = Canvas(side_um, mpp, np.random.default_rng(seed), margin_um=0)
    rng = canvas.rng
    shape, size, chromatin = np.clip(severity + rng.normal(0, 0.08, 3), 0, 1)
    _lay_stroma(canvas)
    duct = _ellipses(rng, np.full((1, 2), side_um / 2), 0.49 * side_um, 0.02, 1.15)
    tumour, free = canvas.blank(), canvas.blank()
    _lay_epithelium(canvas, tumour, duct)
    canvas.paint(free, duct.grow(-6), 1)
    count = max(3, round(side_um**2 / 7000))
    places = side_um * rng.uniform(0.2, 0.8, (count, 2))
    lumens = Cells.of(places, rng.uniform(9, 13, count), np.full(count, 4 - 3 * shape), rng.uniform(0, 180, count))
    _clear(canvas, lumens)
    canvas.paint(free, lumens.grow(5), 0)
    points = canvas.scatter(22000, free)
    nuclei = _ellipses(rng, points, 3.9 + 1.0 * size, 0.13 - 0.05 * shape, 1.9 - 0.7 * shape)
    stream = canvas.at(canvas.noise(60), points) + rng.normal(0, 10 + 60 * shape, len(points))
    nuclei = Cells(points, nuclei.radii_um, stream).spaced(1.8)
    _add_nuclei(canvas, nuclei, tumour, density=1.75 + 0.2 * chromatin, coarseness=chromatin)
    return canvas.render(HEMATOXYLIN_EOSIN, variation)


def draw_ihc(
    score: float = 3,
    dab: float = 1,
    *,
    side_um: float = 512,
    mpp: float = 0.5,
    seed: Seed = 0,
    margin_um: float = 20,
    variation: float = 1,
) -> np.ndarray:
    """HER2 IHC with brown membranes for a score from 0 to 3, fractions included. `dab` scales the brown alone."""
    canvas = Canvas(side_um, mpp, np.random.default_rng(seed), margin_um=margin_um)
    rng = canvas.rng
    density, share = (np.interp(score, range(4), values) for values in (MEMBRANE_DENSITY, MEMBRANE_SHARE))
    tumour, stained = canvas.blank(), canvas.blank()
    canvas.paint(tumour, _ellipses(rng, _gland_centres(canvas), 44, 0.15, 1.5), 0.3)
    nuclei = _ellipses(rng, canvas.scatter(9000, tumour), 4.2, 0.1, 1.3).spaced(5)
    bodies = nuclei.grow(3.4)
    canvas.nuclear = mottle(cv2.max(tumour, canvas.blank() + 24), canvas.noise(2.5), 0.35)
    canvas.paint(canvas.second, bodies, 0.09 * density**2)
    canvas.paint(canvas.second, nuclei, 0)
    arcs = 360 * np.clip(share + rng.normal(0, 0.12, len(nuclei)), 0, 1)
    canvas.paint(canvas.second, bodies, density * rng.lognormal(0, 0.2, len(nuclei)), arcs)
    canvas.paint(stained, nuclei, rng.normal(1.2, 0.12, len(nuclei)))
    canvas.paint(stained, _spindles(canvas, tumour == 0), 1.2)
    grain = canvas.noise(1.2)
    canvas.nuclear = cv2.max(canvas.nuclear, mottle(stained, grain, 0.3))
    canvas.second = mottle(canvas.second, grain, 0.25) + (canvas.second == 0) * np.uint8(3)
    return canvas.render(HEMATOXYLIN_DAB, variation, dab)


def _ellipses(rng: np.random.Generator, centres: np.ndarray, radius_um: float, spread: float, aspect: float) -> Cells:
    count = len(centres)
    aspects = 1 + (aspect - 1) * rng.uniform(0.3, 1.7, count)
    return Cells.of(centres, radius_um * rng.lognormal(0, spread, count), aspects, rng.uniform(0, 360, count))


def _gland_centres(canvas: Canvas) -> np.ndarray:
    """A shaken honeycomb over the tissue."""
    count = max(1, round(canvas.side_um / GLAND_PITCH_UM))
    rows, columns = np.indices((count, count)).reshape(2, -1)
    grid = np.column_stack([columns + 0.3 + 0.4 * (rows % 2), rows + 0.5])
    centres = (grid + canvas.rng.uniform(-0.1, 0.1, grid.shape)) * canvas.side_um / count
    return centres[canvas.at(canvas.tissue, centres) > 0]


def _line_up(rings: Cells, pitch_um: float, rng: np.random.Generator) -> np.ndarray:
    """Evenly spaced points around each ring."""
    points = [np.empty(0, complex)]
    for (x, y), (long, short), degrees in zip(rings.centres_um, rings.radii_um, rings.degrees, strict=True):
        angles = np.linspace(0, 2 * np.pi, int(np.pi * (long + short) / pitch_um), endpoint=False)
        ring = long * np.cos(angles) + 1j * short * np.sin(angles)
        points.append(complex(x, y) + ring * np.exp(1j * np.radians(degrees)))
    flat = np.concatenate(points)
    return np.column_stack([flat.real, flat.imag]) + rng.normal(0, 0.7, (len(flat), 2))


def _lay_stroma(canvas: Canvas) -> None:
    """Collagen: streaks that run one way here and the other way there."""
    along = cv2.compare(canvas.noise(70), 128, cv2.CMP_GT)  # type: ignore[call-overload]
    fibres = cv2.copyTo(canvas.noise(14, 1.6), along, canvas.noise(1.6, 14))
    canvas.second = mottle(mottle(canvas.blank() + round(0.58 * LEVELS), fibres, 0.6), canvas.noise(30), 0.25)
    canvas.nuclear += round(0.14 * LEVELS)


def _lay_epithelium(canvas: Canvas, tumour: np.ndarray, *nests: Cells) -> None:
    for cells in nests:
        canvas.paint(tumour, cells, 0.5)
    cytoplasm = mottle(tumour, canvas.noise(1.6), 0.3)
    cv2.copyTo(cytoplasm, tumour, canvas.second)
    cv2.copyTo(cytoplasm, tumour, canvas.nuclear)


def _clear(canvas: Canvas, lumens: Cells) -> None:
    lumens = lumens.take(lumens.radii_um.min(axis=1, initial=np.inf) > 0)
    canvas.paint(canvas.second, lumens, 0.03)
    canvas.paint(canvas.nuclear, lumens, 0.01)


def _spindles(canvas: Canvas, stroma: np.ndarray) -> Cells:
    return _ellipses(canvas.rng, canvas.scatter(450, stroma), 2.6, 0.12, 4.5).spaced(8)


def _add_nuclei(canvas: Canvas, nuclei: Cells, tumour: np.ndarray, *, density: float, coarseness: float) -> None:
    """Tumour nuclei with a dark rim, chromatin and nucleoli; lymphocytes and spindle cells in the stroma."""
    rng, stained, stroma = canvas.rng, canvas.blank(), tumour == 0
    densities = rng.normal(density, 0.12, len(nuclei))
    canvas.paint(stained, nuclei, densities)
    canvas.paint(stained, nuclei.grow(-1), densities * (0.92 - 0.16 * coarseness))
    marked = nuclei.centres_um[rng.random(len(nuclei)) < coarseness]
    canvas.paint(stained, _ellipses(rng, marked + rng.normal(0, 0.7, marked.shape), 0.9, 0.2, 1.1), 2.5)
    stained = mottle(stained, canvas.noise(1.1), 0.22 + 0.23 * coarseness)
    canvas.paint(stained, _spindles(canvas, stroma), 1.6)
    patches = stroma & (canvas.noise(80) > 160)
    lymphocytes = _ellipses(rng, canvas.scatter(rng.uniform(1000, 3000), patches), 2.4, 0.06, 1.1).spaced(1.5)
    canvas.paint(stained, lymphocytes, 2.55)
    canvas.paint(canvas.second, lymphocytes, 1.1)
    canvas.nuclear = cv2.max(canvas.nuclear, stained)

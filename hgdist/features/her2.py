"""The features that Mukundan (2019) measures on a tile of a HER2 IHC slide. Percentages are of pixels, not of cells."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from hgdist.features.dab import SATURATIONS, Staining, find_staining
from hgdist.features.feature import HER2_PAPER, Feature
from hgdist.features.lbp import PATTERNS, count_patterns
from hgdist.features.srgb import BLUENESS, LINEAR, LUMINANCE
from hgdist.jit import kernel
from hgdist.settings.tiles import Her2Settings

MIN_FOCAL_TILES = 3


def _feature(name: str, family: str, meaning: str, unit: str = "") -> Feature:
    return Feature(name, family, meaning, unit, paper=HER2_PAPER)


# In the order in which `measure_tile` finds them.
_MEASURED = (
    *(
        _feature(f"curve_s{s}", "curve", f"Pixels of the region that are brown and over {s}% saturated", "%")
        for s in SATURATIONS
    ),
    *(
        _feature(f"lbp_u{u}_s{s}", "lbp", f"Share of the region with uniform pattern U{u} in stain over {s}% saturated")
        for u in range(PATTERNS)
        for s in SATURATIONS
    ),
    _feature("connectedness", "connectedness", "The largest connected patch of stain, against the region", "%"),
    _feature("b_entropy", "histogram", "Entropy of the tissue's blue-to-yellow (b*) histogram", "bits"),
    _feature("b_energy", "histogram", "Energy, Σp², of the tissue's blue-to-yellow (b*) histogram"),
    _feature("curve_area", "curve", "Area under the characteristic curve, from 0 to 40", "% × saturation"),
    *(
        _feature(f"lbp_u{u}_{part}", "lbp", f"{part.title()} of the line fitted to U{u}'s share against saturation")
        for u in range(PATTERNS)
        for part in ("slope", "intercept")
    ),
    _feature("roi_share", "region", "Share of the tile that is region of interest or the nuclei within it"),
)
# The paper keeps 10 and 5 of the 21 thresholds without saying which. These are spread evenly from end to end.
CURVE_SATURATIONS = (10, 14, 18, 24, 28, 32, 36, 42, 46, 50)
LBP_SATURATIONS = (10, 20, 30, 40, 50)
_REDUCED = {
    *(f"curve_s{s}" for s in CURVE_SATURATIONS),
    *(f"lbp_u{u}_s{s}" for u in range(5) for s in LBP_SATURATIONS),
    *("connectedness", "b_entropy", "b_energy"),
}
_ORDER = np.argsort([feature.name not in _REDUCED for feature in _MEASURED], kind="stable")
ALL = tuple(_MEASURED[i] for i in _ORDER)
FEATURES = ALL[: len(_REDUCED)]

_THRESHOLDS = np.array(SATURATIONS) / 100
# Values at the thresholds, times this, give their least-squares slope and intercept.
_LINE = np.linalg.pinv(np.vander(_THRESHOLDS, 2)).T
# What each level of each channel adds to Y (the low half of a word) and to Z (the high half), in steps of 2⁻¹⁵.
_Y, _Z = (np.rint(np.outer(weights, LINEAR) * 2**15).astype(np.uint32).ravel() for weights in (LUMINANCE, BLUENESS))
_Y_AND_Z = _Y | _Z << 16
_LIGHT = np.arange(2**15 + 4) / 2**15
_LAB_CURVE = 200 * np.where(_LIGHT > (6 / 29) ** 3, np.cbrt(_LIGHT), _LIGHT * (29 / 6) ** 2 / 3 + 4 / 29).astype("f4")


def measure_tile(
    rgb: np.ndarray, inside: np.ndarray, glass: Sequence[float], settings: Her2Settings, *, mpp: float = 0.5
) -> np.ndarray:
    """The columns of ALL. Only pixels under `inside` count. With no tissue, `roi_share` is 0 and the rest is NaN."""
    staining = find_staining(rgb, inside, glass, settings, mpp=mpp)
    size = _region_size(staining.region, staining.tissue, settings)
    if not size:
        return np.append(np.full(len(ALL) - 1, np.nan), 0)
    at_stage = _histogram(staining.stages, len(SATURATIONS) + 1)
    curve = 100 * np.cumsum(at_stage[::-1])[-2::-1] / size
    patterns = count_patterns(staining.balanced, staining.stages, staining.region)
    patterns = patterns / (_region_size(staining.region[1:-1, 1:-1], staining.tissue[1:-1, 1:-1], settings) or np.nan)
    connectedness = 100 * _largest_patch(staining.stages) / size
    # Against a quarter of a tile at least, so that a sliver at the image's edge does not count as a tile.
    share = np.count_nonzero(staining.tissue) / max(inside.size, settings.tile_px**2 / 4)
    singles = [connectedness, *_b_statistics(staining), np.trapezoid(curve, _THRESHOLDS)]
    return np.concatenate([curve, patterns.ravel(), singles, (patterns @ _LINE).ravel(), [share]])[_ORDER]


def stain_masks(
    rgb: np.ndarray, inside: np.ndarray, glass: Sequence[float], settings: Her2Settings, *, mpp: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """The region of interest, and its pixels that are stained at the lowest saturation."""
    staining = find_staining(rgb, inside, glass, settings, mpp=mpp)
    return staining.region, staining.stages > 0


def _region_size(region: np.ndarray, tissue: np.ndarray, settings: Her2Settings) -> float:
    """A heavy counterstain turns cytoplasm blue too. A few brown specks must not then be most of the region."""
    return max(float(np.count_nonzero(region)), (1 - settings.max_nuclear_share) * float(np.count_nonzero(tissue)))


def _largest_patch(stages: np.ndarray) -> int:
    count, patches = cv2.connectedComponents(stages, connectivity=8)
    return int(_histogram(patches, count)[1:].max(initial=0))


def _b_statistics(staining: Staining) -> tuple[float, float]:
    bins = np.empty(staining.tissue.shape, np.uint8)
    _b_bins(staining.balanced.reshape(-1), _Y_AND_Z, _LAB_CURVE, bins.reshape(-1))
    counts = _histogram(bins * staining.tissue, 256)[1:]  # no colour has the first bin's b*
    shares = counts[counts > 0] / counts.sum()
    return float(shares @ np.log2(1 / shares)), float(shares @ shares)


@kernel
def _b_bins(flat: np.ndarray, shares: np.ndarray, curve: np.ndarray, bins: np.ndarray) -> None:
    for i in range(len(bins)):
        both = np.uint32(shares[flat[3 * i]] + shares[256 + flat[3 * i + 1]] + shares[512 + flat[3 * i + 2]])
        bins[i] = np.int32(curve[both & 0xFFFF] - curve[both >> 16] + np.float32(128.5))


def _histogram(picture: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros((4, size), np.int64)
    _count(picture.reshape(-1), counts)
    return counts.sum(axis=0)


@kernel
def _count(values: np.ndarray, counts: np.ndarray) -> None:
    """Into four rows by turns, so that a run of one value does not wait on one counter."""
    for i in range(len(values)):
        counts[i & 3, np.uint32(values[i])] += 1


def count_focal(tiles: Any, share: float) -> Any:
    """How many of a piece's tiles count as its most stained. It may be more than it has."""
    return np.maximum(np.ceil(share * tiles - 1e-9), MIN_FOCAL_TILES)

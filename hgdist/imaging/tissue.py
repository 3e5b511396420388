"""Which parts of a slide are usable tissue. Grain tells tissue from glass, so tints and pale stains do not matter."""

from typing import NamedTuple

import cv2
import numpy as np

from hgdist.imaging.geometry import Mask
from hgdist.imaging.overview import OVERVIEW_MPP, Overview, detail_level
from hgdist.imaging.quality import DIMMEST_GLASS
from hgdist.imaging.stains import Triple, by_channel
from hgdist.settings.profile import ProfileSettings

GLASS_MAX_SATURATION = 0.15
GLASS_MIN_PIXELS = 12
USUAL_GLASS = 235
FOCUS_WINDOW_UM = 104
# Focus is judged only where there is this much coarse detail, in optical density.
FOCUS_MIN_DETAIL = 0.003
BORDER_MIN_WIDTH_UM = 24
# The soft rim of a mark or a blurred patch goes with it.
RIM_UM = 24
# A speck is stained if some pixel's channels differ by this much.
STAINED_CHROMA = 40
# In a tiny picture, what fills more than this share is no speck.
DUST_MAX_SHARE = 0.02


class Found(NamedTuple):
    tissue: Mask
    glass: Triple | None
    """None where tissue fills the picture."""
    areas_mm2: dict[str, float]


def find_tissue(overview: Overview, settings: ProfileSettings) -> Found:
    rgb = overview.rgb
    rough = cv2.blur(overview.fine, (3, 3)) >= detail_level(settings.min_roughness)
    glass = _glass(rgb, ~rough)
    white = glass or brightest(rgb.reshape(-1, 3)[:: rgb.size // 300_000 + 1], USUAL_GLASS)
    dense = _denser(rgb, white, settings.solid_density)
    matter = _fill_gaps(dense | (rough & _denser(rgb, white, settings.min_density)), settings)
    border, pen = _marks(rgb, white, settings)
    left_out = {"border": border, "pen": pen}
    rest = matter & ~border & ~pen
    left_out["blur"] = rest & _blurred(overview, dense, rest, settings)
    rest &= ~left_out["blur"]
    left_out["dust"] = _dust(rgb, rest, settings)
    parts = {"tissue": rest & ~left_out["dust"]} | {name: part & matter for name, part in left_out.items()}
    areas = {f"{name}_mm2": int(part.sum()) * OVERVIEW_MPP**2 / 1e6 for name, part in parts.items()}
    return Found(Mask(parts["tissue"], OVERVIEW_MPP), glass, areas)


def brightest(pixels: np.ndarray, floor: int) -> Triple:
    """The glass of a picture that shows none: its brightest gaps, but no darker than the floor."""
    return tuple(np.maximum(np.percentile(pixels, 99.9, axis=0), floor).tolist())


def split_pieces(tissue: Mask, settings: ProfileSettings) -> np.ndarray:
    """An int32 picture on the mask's grid: 0 off tissue, and 1 to n for the separate pieces."""
    groups, areas, _ = _parts(_morph(tissue.pixels, cv2.MORPH_DILATE, settings.piece_gap_um, tissue.mpp))
    large = np.bincount(groups[tissue.pixels], minlength=len(areas)) * tissue.mpp**2 > settings.min_piece_mm2 * 1e6
    if not large.any():
        return tissue.pixels.astype(np.int32)
    return cv2.distanceTransformWithLabels((~large)[groups].view(np.uint8), cv2.DIST_L2, 3)[1] * tissue.pixels


def _glass(rgb: np.ndarray, smooth: np.ndarray) -> Triple | None:
    step = int(np.sqrt(smooth.size / 250_000)) + 1
    pixels = rgb[::step, ::step][smooth[::step, ::step]]
    low, high = by_channel(pixels).min(axis=0), by_channel(pixels).max(axis=0)
    clear = (low >= DIMMEST_GLASS) & (low >= high * (1 - GLASS_MAX_SATURATION))
    # Scanners fill what they skipped with one flat colour, mostly white, which says nothing of the glass.
    scanned = clear & (low < 255)
    chosen = pixels[scanned if scanned.sum() > 0.05 * clear.sum() else clear]
    return tuple(np.median(chosen, axis=0).tolist()) if len(chosen) >= GLASS_MIN_PIXELS else None


def _denser(rgb: np.ndarray, glass: Triple, density: float) -> np.ndarray:
    return cv2.inRange(rgb, np.ceil(np.array(glass) * 10**-density), np.full(3, 255.0)) == 0


def _fill_gaps(matter: np.ndarray, settings: ProfileSettings) -> np.ndarray:
    closed = _morph(matter, cv2.MORPH_CLOSE, settings.max_gap_um + OVERVIEW_MPP)
    holes, areas_um2, at_edge = _parts(~closed, connectivity=4)
    return closed | ((areas_um2 <= settings.max_hole_um2) & ~at_edge)[holes]


def _marks(rgb: np.ndarray, glass: Triple, settings: ProfileSettings) -> tuple[np.ndarray, np.ndarray]:
    """Black borders, and pen: wide patches of a colour that no stain gives, and their course across the tissue."""
    colours = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR555).view(np.uint16)[..., 0]
    is_black, is_ink, may_be_ink = _ink_tables(glass)
    parts, _, at_edge = _parts(_morph(is_black[colours], cv2.MORPH_OPEN, BORDER_MIN_WIDTH_UM))
    border = _morph(at_edge[parts], cv2.MORPH_DILATE, 2 * RIM_UM)
    del parts
    pen = _morph(is_ink[colours] & ~border, cv2.MORPH_OPEN, settings.min_pen_width_um)
    if pen.any():
        parts, areas, _ = _parts(_morph(may_be_ink[colours] & ~border, cv2.MORPH_OPEN, settings.min_pen_width_um))
        pen = (np.bincount(parts[pen], minlength=len(areas)) > 0)[parts]
    return border, _morph(pen, cv2.MORPH_DILATE, 2 * RIM_UM) & ~border


def _ink_tables(glass: Triple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each colour of five bits a channel: is it a border's black, is it ink, and might it be ink over tissue?"""
    light = (np.indices((32, 32, 32), np.float32).reshape(3, -1) * 8 + 4) / np.array(glass, np.float32)[:, None]
    red, green, blue = light
    high, low = light.max(axis=0), light.min(axis=0)
    greenish = (red < 0.7) & (green > 1.2 * red + 0.03)
    deep_blue = (blue > 0.25) & (red < 0.4 * blue) & (green > 0.9 * red)
    bright_red = (red > 0.5) & (red > 2.8 * np.maximum(green, blue)) & (blue > 0.8 * green)
    grey = (high < 0.45) & (high - low < 0.04 + 0.15 * high)
    ink = greenish | deep_blue | bright_red | grey | (high < 0.12)
    over_tissue = ((red < 0.2) & (blue > 2 * red)) | ((np.maximum(green, blue) < 0.25) & (red > 1.5 * blue))
    return (high < 0.15) & (high - low < 0.05), ink, ink | over_tissue


def _blurred(overview: Overview, dense: np.ndarray, matter: np.ndarray, settings: ProfileSettings) -> np.ndarray:
    """Where coarse detail has lost its fine detail, or dense stain has no detail at all."""
    if not settings.min_focus:
        return np.zeros_like(matter)
    side, level = round(FOCUS_WINDOW_UM / OVERVIEW_MPP), detail_level(FOCUS_MIN_DETAIL)
    fine, coarse = (cv2.blur(picture, (side, side)) for picture in (overview.fine, overview.coarse))
    soft = (coarse >= level) & (fine < cv2.convertScaleAbs(coarse, alpha=np.sqrt(settings.min_focus)))
    featureless = dense & ~_morph(cv2.blur(overview.fine, (3, 3)) >= level, cv2.MORPH_DILATE, FOCUS_WINDOW_UM)
    wide = _morph(soft | featureless, cv2.MORPH_OPEN, FOCUS_WINDOW_UM / 2)
    return _morph(matter & wide, cv2.MORPH_DILATE, 2 * RIM_UM)


def _dust(rgb: np.ndarray, matter: np.ndarray, settings: ProfileSettings) -> np.ndarray:
    parts, areas_um2, _ = _parts(matter)
    dust = areas_um2 <= min(settings.max_dust_um2, DUST_MAX_SHARE * matter.size * OVERVIEW_MPP**2)
    dust[0] = False
    specks = dust[parts]
    dust[parts[specks][np.ptp(rgb[specks], axis=1) >= STAINED_CHROMA]] = False
    return dust[parts]


def _parts(mask: np.ndarray, connectivity: int = 8) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The label picture of a mask's connected parts, their areas in µm², and which touch the picture's edge."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=connectivity)
    corners, sizes = stats[:, :2], stats[:, 2:4]
    at_edge = ((corners == 0) | (corners + sizes == mask.shape[::-1])).any(axis=1)
    at_edge[0] = False
    return labels, stats[:, cv2.CC_STAT_AREA] * OVERVIEW_MPP**2, at_edge


def _morph(mask: np.ndarray, operation: int, width_um: float, mpp: float = OVERVIEW_MPP) -> np.ndarray:
    """Morphology with a square of about this width."""
    side = min(int(width_um / mpp / 2), max(mask.shape)) * 2 + 1
    square = cv2.getStructuringElement(cv2.MORPH_RECT, (side, side))
    return cv2.morphologyEx(np.ascontiguousarray(mask).view(np.uint8), operation, square).view(bool)

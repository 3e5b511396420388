"""What is learnt once about a whole slide, so that no chunk decides anything for itself."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import cv2
import numpy as np

from hgdist.imaging.calibration import MIN_PIXELS, calibrate, nuclear_threshold
from hgdist.imaging.geometry import Box, Mask
from hgdist.imaging.overview import detail, read_overview
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.quality import list_warnings, require_brightfield_colour
from hgdist.imaging.stains import STANDARD, Stains, Triple, darkness, hematoxylin
from hgdist.imaging.tissue import brightest, find_tissue
from hgdist.settings.profile import ProfileSettings

PROFILE_VERSION = 4
SAMPLE_MPP = 1.0
SAMPLE_BOXES = 32
SAMPLE_SIDE_PX = 256
SAMPLE_PIXELS = 50_000
THUMBNAIL_PX = 512
# Where tissue fills the picture, its brightest gaps stand for the glass, down to this level.
GAP_FLOOR = 200


@dataclass(frozen=True)
class Profile:
    tissue: Mask
    """Usable tissue: no pen, black borders, dust or blur."""
    thumbnail: np.ndarray
    stains: Stains = STANDARD
    normalises: bool = False
    """Whether `normalise` changes this slide's pixels."""
    hematoxylin_threshold: float = 0.3
    """Nuclei hold more than this of `hematoxylin(rgb, profile)`."""
    darkness_threshold: float = 0.15
    """Nuclei exceed this in `darkness(rgb, profile)`."""
    quality: dict[str, float | str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def glass(self) -> Triple:
        return self.stains.glass

    @property
    def normalised(self) -> "Profile":
        """The profile that describes the pixels that `normalise` returns."""
        return replace(self, stains=STANDARD, normalises=False) if self.normalises else self

    def to_record(self) -> dict[str, Any]:
        """One flat table row: the quality measures by name, pictures as PNG, and the rest as JSON."""
        calibration = {
            name: getattr(self, name) for name in ("normalises", "hematoxylin_threshold", "darkness_threshold")
        }
        return self.quality | {
            "warnings": "\n".join(self.warnings),
            "calibration": json.dumps(calibration | {"stains": asdict(self.stains), "quality": list(self.quality)}),
            "tissue_mpp": self.tissue.mpp,
            "tissue_png": _encode(self.tissue.pixels.astype(np.uint8), cv2.IMWRITE_PNG_BILEVEL, 1),
            "thumbnail_png": _encode(cv2.cvtColor(self.thumbnail, cv2.COLOR_RGB2BGR)),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Profile":
        calibration = json.loads(record["calibration"])
        return cls(
            tissue=Mask(_decode(record["tissue_png"]) > 0, float(record["tissue_mpp"])),
            thumbnail=cv2.cvtColor(_decode(record["thumbnail_png"]), cv2.COLOR_BGR2RGB),
            stains=Stains(**{name: values and tuple(values) for name, values in calibration.pop("stains").items()}),
            quality={name: record[name] for name in calibration.pop("quality")},
            warnings=tuple(record["warnings"].splitlines()),
            **calibration,
        )


def profile_slide(pyramid: Pyramid, settings: ProfileSettings, *, stain: Literal["he", "ihc"]) -> Profile:
    """Find a slide's tissue and calibrate its stains."""
    overview = read_overview(pyramid)
    tissue, glass, areas = find_tissue(overview, settings)
    pixels, sharpness = _sample(pyramid, tissue)
    require_brightfield_colour(overview.rgb, pixels)
    enough = len(pixels) >= MIN_PIXELS
    glass = glass or (brightest(pixels, GAP_FLOOR) if enough else STANDARD.glass)
    stains, measures = calibrate(pixels, glass, stain=stain, settings=settings)
    quality = areas | measures | {"sharpness": sharpness, "glass_brightness": sum(glass) / 3}
    profile = Profile(
        tissue,
        _thumbnail(overview.rgb),
        stains,
        normalises=settings.normalise and stain == "he",
        quality=quality,
        warnings=list_warnings(quality, stain),
    )
    if not enough:
        return profile
    faintest = np.rint(glass * 10 ** -(settings.min_nuclear_contrast * stains.basis[:1])).astype(np.uint8)
    by_hematoxylin, by_darkness = (
        nuclear_threshold(measure(pixels, profile), max(measure(faintest, profile).item(), 1e-3))
        for measure in (hematoxylin, darkness)
    )
    return replace(profile, hematoxylin_threshold=by_hematoxylin, darkness_threshold=by_darkness)


def _sample(pyramid: Pyramid, tissue: Mask) -> tuple[np.ndarray, float]:
    """Tissue pixels from boxes spread evenly over the tissue, and their ratio of fine to coarse detail."""
    whole = Box.of(pyramid.grid.shape_at(SAMPLE_MPP))
    boxes = _sample_boxes(tissue, whole)
    parts, details = [np.empty((0, 3), np.uint8)], np.zeros(2)
    for box in boxes:
        rgb, inside = pyramid.read(SAMPLE_MPP, box, quick=True), tissue.sample(box, SAMPLE_MPP)
        parts.append(rgb.reshape(-1, 3)[np.flatnonzero(inside)[:: rgb.size // 3 * len(boxes) // SAMPLE_PIXELS | 1]])
        details += [picture.sum(where=inside) for picture in detail(rgb)]
    return np.concatenate(parts), float(details[0] / details[1]) ** 2 if details[1] else math.nan


def _sample_boxes(tissue: Mask, whole: Box) -> list[Box]:
    side = round(SAMPLE_SIDE_PX * SAMPLE_MPP / tissue.mpp)
    cells = Box.of(tissue.pixels.shape).tiles(side)
    running = np.cumsum([np.count_nonzero(tissue.pixels[cell.slices]) for cell in cells])
    picks = np.searchsorted(running, (np.arange(SAMPLE_BOXES) + 0.5) / SAMPLE_BOXES * running[-1])
    corners = [
        (cells[i].top // side * SAMPLE_SIDE_PX, cells[i].left // side * SAMPLE_SIDE_PX) for i in np.unique(picks)
    ]
    boxes = [Box(top, left, top + SAMPLE_SIDE_PX, left + SAMPLE_SIDE_PX).clip(whole) for top, left in corners]
    return [box for box in boxes if running[-1] and min(box.shape)]


def _thumbnail(rgb: np.ndarray) -> np.ndarray:
    scale = min(1, THUMBNAIL_PX / max(rgb.shape[:2]))
    return cv2.resize(rgb, [max(1, round(side * scale)) for side in rgb.shape[1::-1]], interpolation=cv2.INTER_AREA)


def _encode(picture: np.ndarray, *options: int) -> bytes:
    return cv2.imencode(".png", picture, options)[1].tobytes()


def _decode(png: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED))

"""What is learnt once about a whole slide, so that no chunk decides anything for itself."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import cv2
import numpy as np

from hgdist.imaging.calibration import MIN_PIXELS, calibrate, otsu
from hgdist.imaging.geometry import Box, Mask
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.stains import STANDARD, Stains, Triple, hematoxylin, normalise
from hgdist.imaging.tissue import find_tissue, read_overview, split_pieces
from hgdist.settings.profile import ProfileSettings

__all__ = ["PROFILE_VERSION", "SAMPLE_MPP", "Profile", "profile_slide", "split_pieces"]

PROFILE_VERSION = 1
SAMPLE_MPP = 1.0
SAMPLE_BOXES = 24
SAMPLE_SIDE_PX = 256
SAMPLE_PIXELS = 100_000
THUMBNAIL_PX = 512


@dataclass(frozen=True)
class Profile:
    tissue: Mask
    """Usable tissue: no pen, black borders, dust or blur."""
    thumbnail: np.ndarray
    stains: Stains = STANDARD
    normalises: bool = False
    """Whether `normalise` changes this slide's pixels."""
    hematoxylin_threshold: float = 0.4
    """Nuclei hold more than this of `hematoxylin(rgb, profile)`."""
    value_threshold: float = 160.0
    """Nuclei are darker than this in the V of HSV of `normalise(rgb, profile)`."""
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
        calibration = {name: getattr(self, name) for name in ("normalises", "hematoxylin_threshold", "value_threshold")}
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
            stains=Stains(**{name: tuple(values) for name, values in calibration.pop("stains").items()}),
            quality={name: record[name] for name in calibration.pop("quality")},
            warnings=tuple(record["warnings"].splitlines()),
            **calibration,
        )


def profile_slide(pyramid: Pyramid, settings: ProfileSettings, *, stain: Literal["he", "ihc"]) -> Profile:
    """Find a slide's tissue and calibrate its stains."""
    overview = read_overview(pyramid)
    tissue, glass, areas = find_tissue(overview, settings)
    pixels = _sample(pyramid, tissue)
    glass = glass or STANDARD.glass
    stains, source = calibrate(pixels, glass, stain=stain, estimate=settings.estimate_stains)
    quality = {"tissue_mm2": float(tissue.pixels.sum()) * tissue.mpp**2 / 1e6, **areas, "stain_vectors": source}
    profile = Profile(tissue, _thumbnail(overview.rgb), stains, settings.normalise and stain == "he", quality=quality)
    if len(pixels) < MIN_PIXELS:
        return profile
    return replace(
        profile,
        hematoxylin_threshold=otsu(hematoxylin(pixels, profile)),
        value_threshold=otsu(normalise(pixels, profile).max(axis=1)),
    )


def _sample(pyramid: Pyramid, tissue: Mask) -> np.ndarray:
    whole = Box.of(pyramid.grid.shape_at(SAMPLE_MPP))
    boxes = [box for box in whole.tiles(SAMPLE_SIDE_PX) if tissue.sample(box, SAMPLE_MPP).any()]
    boxes = boxes[:: len(boxes) // SAMPLE_BOXES + 1]
    parts = [pyramid.read(SAMPLE_MPP, box, quick=True)[tissue.sample(box, SAMPLE_MPP)] for box in boxes]
    pixels = np.concatenate([np.empty((0, 3), np.uint8), *parts])
    return pixels[:: len(pixels) // SAMPLE_PIXELS + 1]


def _thumbnail(rgb: np.ndarray) -> np.ndarray:
    scale = min(1, THUMBNAIL_PX / max(rgb.shape[:2]))
    return cv2.resize(rgb, [max(1, round(side * scale)) for side in rgb.shape[1::-1]], interpolation=cv2.INTER_AREA)


def _encode(picture: np.ndarray, *options: int) -> bytes:
    return cv2.imencode(".png", picture, options)[1].tobytes()


def _decode(png: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED))

"""Pictures of tissue, and what is drawn on them. OpenCV does it all, so it needs no compiled kernel."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from hgdist.imaging.geometry import Box
from hgdist.nuclei.segmenter import TYPES
from hgdist.report.palette import BLACK, BLUE, TYPE_COLOURS, VERMILION, Colour
from hgdist.store.slide import StoredSlide

if TYPE_CHECKING:  # the viewer starts without it
    import pandas as pd

SUBPIXEL_BITS = 4
# Outlines of nuclei whose centroids lie this far outside a picture may still reach into it.
NUCLEUS_REACH_UM = 25
HEAT_OPACITY = 0.75
PLACE = ("x_um", "y_um", "width_um", "height_um")
VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(256, 3)[:, ::-1]


class Bounds(NamedTuple):
    """In microns from the slide's corner."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def of(cls, slide: StoredSlide) -> "Bounds":
        return cls(0, 0, *slide.grid.extent_um[::-1])

    def square(self, x: float, y: float, side: float) -> "Bounds":
        """The square nearest to this centre that lies within these bounds, cut where they are too small for it."""
        left = max(self.left, min(x - side / 2, self.right - side))
        top = max(self.top, min(y - side / 2, self.bottom - side))
        return Bounds(left, top, min(left + side, self.right), min(top + side, self.bottom))

    def around(self, fields: "pd.DataFrame") -> "Bounds":
        """The part that holds these fields, with a margin."""
        x, y, width, height = (fields[name] for name in PLACE)
        left, top, right, bottom = x.min(), y.min(), (x + width).max(), (y + height).max()
        margin = max(0.05 * max(right - left, bottom - top), width.max())
        low, high = (
            np.maximum(self[:2], (left - margin, top - margin)),
            np.minimum(self[2:], (right + margin, bottom + margin)),
        )
        return Bounds(*low, *high)

    @property
    def side(self) -> float:
        return max(self.right - self.left, self.bottom - self.top)


class Scale(NamedTuple):
    """What the colours of a heat map mean."""

    title: str
    low: float
    high: float
    names: tuple[str, ...] = ()
    """Words to spread along it in place of numbers."""

    @classmethod
    def around(cls, title: str, values: "pd.Series") -> "Scale":
        known = values[np.isfinite(values)]
        low, high = known.quantile([0.02, 0.98]) if len(known) else (0, 1)
        return cls(title, low, high if high > low else low + max(abs(low), 1))

    @property
    def ticks(self) -> tuple[str, ...]:
        numbers = np.linspace(self.low, self.high, 3)
        return self.names or tuple(f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" for value in numbers)


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray
    box: Box
    """Where it lies on the slide's grid at `mpp`."""
    mpp: float
    legend: dict[str, Colour] = field(default_factory=dict)
    scale: Scale | None = None
    marks: tuple[tuple[float, float, str], ...] = ()
    """Short texts, each at its x and y in microns."""

    @property
    def bounds(self) -> Bounds:
        top, left, bottom, right = (edge * self.mpp for edge in self.box)
        return Bounds(left, top, right, bottom)

    @property
    def bar_um(self) -> float:
        """A round length for the scale bar, at most a quarter of the width."""
        quarter = self.box.shape[1] * self.mpp / 4
        decade = 10.0 ** math.floor(math.log10(quarter))
        return max(step * decade for step in (1, 2, 5) if step * decade <= quarter * 1.001)

    def with_lines(self, rings: list[np.ndarray], colour: Colour, name: str, thickness: int = 2) -> "Picture":
        """Closed lines through x and y in microns."""
        if not rings:
            return self
        ends = np.cumsum([len(ring) for ring in rings])
        points = np.split(fixed_point(np.concatenate(rings), self.box, self.mpp), ends[:-1])
        rgb = cv2.polylines(self.rgb.copy(), points, True, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
        return replace(self, rgb=rgb, legend=self.legend | {name: colour})

    def with_frames(self, fields: list[Bounds], name: str) -> "Picture":
        corners = [np.array(bounds)[[[0, 1], [2, 1], [2, 3], [0, 3]]] for bounds in fields]
        return self.with_lines(corners, BLACK, name)

    def in_grey(self) -> "Picture":
        return replace(self, rgb=cv2.cvtColor(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB))

    def to_jpeg(self, quality: int = 80) -> bytes:
        # Full-resolution colour keeps thin outlines in their hue.
        sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444 if self.legend else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
        return cv2.imencode(".jpg", cv2.cvtColor(self.rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def fixed_point(points_um: np.ndarray, box: Box, mpp: float) -> np.ndarray:
    """x and y as OpenCV draws them in a box: from the centre of its first pixel, with SUBPIXEL_BITS."""
    return np.rint((points_um / mpp - (box.left + 0.5, box.top + 0.5)) * 2**SUBPIXEL_BITS).astype(np.int32)


def read_picture(slide: StoredSlide, bounds: Bounds, side_px: int) -> Picture:
    """The tissue as scanned, with about `side_px` pixels along its longer side."""
    mpp, grid = bounds.side / side_px, slide.grid
    top, left, bottom, right = (round(edge / mpp) for edge in (bounds.top, bounds.left, bounds.bottom, bounds.right))
    box = Box(top, left, max(bottom, top + 1), max(right, left + 1))
    level = max(grid.level_for(mpp, quick=True), slide.image.base)
    step = mpp / (grid.mpp * 2**level)
    source = Box(*(int(edge * step) for edge in box)).grow(3).clip(Box.of(grid.level_shape(level)))
    rgb = slide.image.read_level(level, source)
    rgb = cv2.blur(rgb, (3, 3)) if step > 2 else rgb
    x, y = (box.left + 0.5) * step - 0.5 - source.left, (box.top + 0.5) * step - 0.5 - source.top
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if step < 1 else cv2.INTER_LINEAR)
    move = np.array([[step, 0, x], [0, step, y]])
    return Picture(cv2.warpAffine(rgb, move, box.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE), box, mpp)


def with_nuclei(picture: Picture, slide: StoredSlide) -> Picture:
    reach = np.array([-1, -1, 1, 1]) * NUCLEUS_REACH_UM
    nuclei = slide.nuclei(Bounds(*(picture.bounds + reach)))
    rings = np.split(nuclei.vertices_on_slide(), nuclei.starts[1:-1])
    for code, name in enumerate(TYPES):
        of_type = [rings[number] for number in np.flatnonzero(nuclei.types == code)]
        picture = picture.with_lines(of_type, TYPE_COLOURS[name], name, thickness=2 if picture.mpp < 0.42 else 1)
    return picture


def with_tissue(picture: Picture, slide: StoredSlide) -> Picture:
    """The edge of the usable tissue, and of what someone drew."""
    tissue = slide.profile.tissue.sample(picture.box, picture.mpp).astype(np.uint8)
    contours, _ = cv2.findContours(tissue, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corner = np.array([picture.box.left, picture.box.top]) + 0.5
    picture = picture.with_lines([(ring[:, 0] + corner) * picture.mpp for ring in contours], BLUE, "usable tissue", 1)
    return picture.with_lines(slide.region.rings(), VERMILION, "drawn region") if slide.region else picture


def with_heat(picture: Picture, slide: StoredSlide, fields: "pd.DataFrame", scale: Scale) -> Picture:
    """Colour the tissue of each field (x_um, y_um, width_um, height_um, value), on the slide in grey."""
    grey = picture.in_grey().rgb
    heat = grey.copy()
    values = fields["value"].to_numpy(float)
    known = np.isfinite(values)
    shades = (np.clip((values[known] - scale.low) / (scale.high - scale.low), 0, 1) * 255).astype(int)
    x, y, width, height = (fields[name].to_numpy(float)[known] / picture.mpp for name in PLACE)
    corners = np.rint([x, y, x + width, y + height]).astype(int).T - np.tile((picture.box.left, picture.box.top), 2)
    for (left, top, right, bottom), colour in zip(corners.tolist(), VIRIDIS[shades].tolist(), strict=True):
        cv2.rectangle(heat, (left, top, right - left, bottom - top), colour, cv2.FILLED)
    measured = slide.profile.tissue.sample(picture.box, picture.mpp)
    measured &= slide.region.paint(picture.box, picture.mpp) if slide.region else True
    cv2.copyTo(grey, (~measured).view(np.uint8), heat)
    return replace(picture, rgb=cv2.addWeighted(heat, HEAT_OPACITY, grey, 1 - HEAT_OPACITY, 0), scale=scale)

"""Stain densities on a square of glass, and the brushes that all synthetic tissue is painted with."""

from dataclasses import dataclass

import cv2
import numpy as np

Stains = tuple[tuple[float, float, float], tuple[float, float, float]]

# Each stain's optical density in red, green and blue. As a counterstain, hematoxylin is bluer.
HEMATOXYLIN_EOSIN: Stains = ((0.65, 0.72, 0.29), (0.12, 0.91, 0.38))
HEMATOXYLIN_DAB: Stains = ((0.74, 0.6, 0.3), (0.3, 0.57, 0.77))

LEVELS = 100  # Densities are held as bytes, at this many steps to the unit.
_SHIFT = 4  # OpenCV draws at fractions of a pixel, given in this many bits.


@dataclass(frozen=True)
class Cells:
    """Elliptical nuclei. `radii_um` holds each one's long and short half axis."""

    centres_um: np.ndarray
    radii_um: np.ndarray
    degrees: np.ndarray

    @classmethod
    def of(cls, centres_um: np.ndarray, radius_um: np.ndarray, aspect: np.ndarray, degrees: np.ndarray) -> "Cells":
        return cls(centres_um, radius_um[:, None] * np.sqrt(np.column_stack([aspect, 1 / aspect])), degrees)

    def __len__(self) -> int:
        return len(self.degrees)

    def take(self, chosen: np.ndarray) -> "Cells":
        return Cells(self.centres_um[chosen], self.radii_um[chosen], self.degrees[chosen])

    def grow(self, margin_um: float | np.ndarray) -> "Cells":
        return Cells(self.centres_um, self.radii_um + margin_um, self.degrees)

    def spaced(self, gap_um: float) -> "Cells":
        """Without each nucleus that comes too close to an earlier one."""
        from scipy.spatial import KDTree

        reach = self.radii_um.mean(axis=1) + gap_um / 2
        pairs = KDTree(self.centres_um).query_pairs(2 * reach.max(initial=0), output_type="ndarray")
        distances = np.hypot(*(self.centres_um[pairs[:, 0]] - self.centres_um[pairs[:, 1]]).T)
        kept = [True] * len(self)
        for first, second in sorted(pairs[distances < reach[pairs].sum(axis=1)].tolist()):
            kept[second] &= not kept[first]
        return self.take(np.flatnonzero(kept))


class Canvas:
    """Two pictures of density: hematoxylin, and a second stain."""

    def __init__(self, side_um: float, mpp: float, rng: np.random.Generator, *, margin_um: float) -> None:
        self.side_um, self.mpp, self.rng = side_um, mpp, rng
        self.side = round(side_um / mpp)
        self.nuclear, self.second = self.blank(), self.blank()
        self.tissue = self.blank() if margin_um else self.blank() + 1
        if margin_um:
            angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
            rays = np.column_stack([np.cos(angles), np.sin(angles)])
            waves = sum(np.sin(count * angles + rng.uniform(0, 7)) for count in (3, 7, 13))
            reach = (side_um / 2 - margin_um * (1 + waves / 6)) / np.linalg.norm(rays, 8, axis=1)
            cv2.fillPoly(self.tissue, [((side_um / 2 + rays * reach[:, None]) / mpp).astype(np.int32)], 1)

    def blank(self) -> np.ndarray:
        return np.zeros((self.side, self.side), np.uint8)

    def noise(self, width_um: float, height_um: float | None = None) -> np.ndarray:
        """Smooth random bytes, with blobs of about this size."""
        shape = [max(2, min(self.side, round(self.side_um / size))) for size in (height_um or width_um, width_um)]
        coarse = np.frombuffer(self.rng.bytes(shape[0] * shape[1]), np.uint8).reshape(shape)
        return cv2.resize(coarse, (self.side, self.side), interpolation=cv2.INTER_LINEAR)

    def at(self, picture: np.ndarray, points_um: np.ndarray) -> np.ndarray:
        columns, rows = np.clip(points_um / self.mpp, 0, self.side - 1).astype(int).T
        return picture[rows, columns]

    def scatter(self, per_mm2: float, where: np.ndarray) -> np.ndarray:
        """Random points on the tissue, where a picture is not zero."""
        points = self.rng.uniform(0, self.side_um, (round(per_mm2 * self.side_um**2 / 1e6), 2))
        return points[(self.at(where, points) > 0) & (self.at(self.tissue, points) > 0)]

    def paint(
        self, picture: np.ndarray, cells: Cells, density: float | np.ndarray, arc: np.ndarray | None = None
    ) -> None:
        """Fill each ellipse or, given arcs in degrees, draw that much of its edge."""
        scale = 2**_SHIFT / self.mpp
        levels = np.clip(np.broadcast_to(density, len(cells)) * LEVELS, 0, 255)
        ends = np.full(len(cells), 360) if arc is None else arc
        table = np.column_stack([cells.centres_um * scale, cells.radii_um * scale, cells.degrees, ends, levels])
        thickness = cv2.FILLED if arc is None else max(1, round(1 / self.mpp))
        for x, y, long, short, degrees, end, level in table.astype(int).tolist():
            cv2.ellipse(picture, (x, y), (long, short), degrees, 0, end, level, thickness, cv2.LINE_8, _SHIFT)

    def render(self, stains: Stains, variation: float, strength: float = 1) -> np.ndarray:
        """The RGB image under a scanner's blur. `variation` scales how far stains and glass differ between slides."""
        glass = 243 + variation * self.rng.uniform(-3, 3, 3)
        tables = []
        for colour, gain in zip(stains, (1, strength), strict=True):
            hue = np.array(colour) + variation * self.rng.normal(0, 0.02, 3)
            density = np.arange(256) / LEVELS * gain * np.exp(variation * self.rng.normal(0, 0.1))
            tables.append(255 * np.exp(-np.outer(hue.clip(0), density)))
        first, other = (self._soften(picture) for picture in (self.nuclear, self.second))
        planes = [
            cv2.multiply(cv2.LUT(first, _bytes(one)), cv2.LUT(other, _bytes(two * white / 255)), scale=1 / 255)
            for one, two, white in zip(*tables, glass, strict=True)
        ]
        return cv2.merge(planes)

    def _soften(self, picture: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(cv2.multiply(picture, self.tissue), (0, 0), 0.38 / self.mpp)


def mottle(picture: np.ndarray, noise: np.ndarray, amount: float) -> np.ndarray:
    """Multiply a picture by 1 ± amount, following the noise."""
    factors = _bytes(128 * (1 + amount * np.linspace(-1, 1, 256)))
    return cv2.multiply(picture, cv2.LUT(noise, factors), scale=1 / 128)


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.clip(values.round(), 0, 255).astype(np.uint8)

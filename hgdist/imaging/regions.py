"""The part of a slide that someone drew."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from hgdist.imaging.geometry import Box

SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Region:
    shape: Any
    """Shapely polygons, in microns from the slide's corner."""

    def contains(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        import shapely

        shapely.prepare(self.shape)
        return shapely.contains_xy(self.shape, x_um, y_um)

    def rings(self) -> list[np.ndarray]:
        """The x and y of each outline and hole."""
        import shapely

        return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(self.shape))]

    def paint(self, box: Box, mpp: float) -> np.ndarray:
        """Which pixels of a box it covers."""
        picture = np.zeros(box.shape, np.uint8)
        corner = np.array([box.left, box.top]) << SUBPIXEL_BITS
        rings = [(np.rint((ring / mpp - 0.5) * 2**SUBPIXEL_BITS) - corner).astype(np.int32) for ring in self.rings()]
        cv2.fillPoly(picture, rings, 1, shift=SUBPIXEL_BITS)
        return picture.view(bool)

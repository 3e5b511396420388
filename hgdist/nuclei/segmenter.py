"""What every segmenter is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from hgdist.imaging.profile import Profile

TYPES = ("epithelial", "lymphocyte", "stromal", "other")
EPITHELIAL, LYMPHOCYTE, STROMAL, OTHER = range(len(TYPES))
# A segmenter's pixels start at a multiple of this on the slide's grid, so strides and tiles line up between chunks.
ALIGNMENT_PX = 16


class Segmentation(NamedTuple):
    labels: np.ndarray
    """int32 picture: 0 is background, and nuclei are 1 to n, each one connected piece."""
    types: np.ndarray
    """uint8 indices into TYPES; entry i belongs to label i + 1."""

    @classmethod
    def untyped(cls, labels: np.ndarray) -> "Segmentation":
        """Any picture of whole numbers, renumbered from 1, with every nucleus taken as epithelial."""
        numbers = np.unique(labels[labels > 0])
        renumbered = np.where(labels > 0, np.searchsorted(numbers, labels) + 1, 0)
        return cls(renumbered.astype(np.int32), np.full(len(numbers), EPITHELIAL, np.uint8))


@dataclass(frozen=True)
class Segmenter:
    """Finds nuclei in RGB pixels at `mpp`. No nucleus may depend on pixels over `halo_um` from its centroid."""

    name: str
    version: int
    mpp: float
    halo_um: float
    parameters: dict[str, Any]
    """All else that the result depends on, as JSON values; part of its key in the store."""
    segment: Callable[[np.ndarray, "Profile"], Segmentation]

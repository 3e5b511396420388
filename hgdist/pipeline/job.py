"""One slide's work, as its tasks see it, and what a worker keeps of a slide between tasks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product

import cv2
import numpy as np

from hgdist.imaging.geometry import Box, Mask
from hgdist.imaging.profile import Profile
from hgdist.imaging.regions import Region
from hgdist.imaging.tissue import split_pieces
from hgdist.pipeline.recipe import PROFILES, REGIONS, Extraction, Recipe
from hgdist.settings.profile import ProfileSettings
from hgdist.store.image import Image
from hgdist.store.result import Record, Result
from hgdist.store.root import Store
from hgdist.store.runs import IMAGE, Entry
from hgdist.store.slide import load_profile, load_region

# A task gets one core. Dask sees to the other libraries through the environment.
cv2.setNumThreads(1)


@dataclass(frozen=True)
class Job:
    store: Store
    extraction: Extraction
    entry: Entry
    recipe_index: int = 0

    @property
    def recipe(self) -> Recipe:
        return self.extraction.recipes[self.recipe_index]

    def stage(self, table: str) -> str:
        return table if table in (IMAGE, PROFILES, REGIONS) else table + self.recipe.variant

    def result(self, table: str) -> Result:
        return self.store.result(self.entry.results[self.stage(table)])

    def needs(self, table: str) -> bool:
        return self.stage(table) in self.entry.todo

    def covering(self, chunk: tuple[int, int], side_um: float) -> Iterable[tuple[int, int]]:
        """The squares of another grid that a chunk touches."""
        ratio = self.recipe.chunk_um / side_um
        rows, columns = (range(math.floor(place * ratio), math.ceil((place + 1) * ratio)) for place in chunk)
        return product(rows, columns)

    @property
    def slide(self) -> "Slide":
        regions = self.result(REGIONS) if REGIONS in self.entry.results else None
        return _load_slide(self.result(IMAGE), self.result(PROFILES), regions, self.extraction.settings.profile)


@dataclass(frozen=True)
class Slide:
    image: Image
    profile: Profile
    region: Region | None
    settings: ProfileSettings
    _areas: dict[float, np.ndarray] = field(default_factory=dict)

    @cached_property
    def tissue(self) -> Mask:
        """Usable tissue inside the drawn regions."""
        tissue = self.profile.tissue
        if self.region is None:
            return tissue
        return Mask(tissue.pixels & self.region.paint(Box.of(tissue.pixels.shape), tissue.mpp), tissue.mpp)

    @cached_property
    def pieces(self) -> Mask:
        """The number of each separate piece of tissue, from 1."""
        return Mask(split_pieces(self.tissue, self.settings), self.tissue.mpp)

    def tissue_by_square(self, side_um: float) -> np.ndarray:
        """The tissue area of each square of a grid from the slide's corner."""
        if side_um not in self._areas:
            self._areas[side_um] = self.tissue.areas_um2(side_um, self.image.grid.extent_um)
        return self._areas[side_um]


@lru_cache(maxsize=3)
def _load_slide(image: Result, profile: Result, regions: Result | None, settings: ProfileSettings) -> Slide:
    region = load_region(regions) if regions else None
    return Slide(Image.from_record(image, image.record()), load_profile(profile), region, settings)


def commit(job: Job, table: str, parts: Iterable[Record]) -> Record:
    return job.result(table).commit(parts)

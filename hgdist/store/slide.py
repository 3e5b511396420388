"""Reading back one slide."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hgdist.errors import InputError
from hgdist.imaging.geometry import Box
from hgdist.imaging.profile import Profile
from hgdist.imaging.pyramid import Grid
from hgdist.imaging.regions import Region
from hgdist.nuclei.outlines import Nuclei
from hgdist.store.image import Image
from hgdist.store.parquet import WHOLE, nuclei_from_table, part_position, read_part
from hgdist.store.result import Result
from hgdist.store.root import Store
from hgdist.store.runs import IMAGE, Entry

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd

READ_CHUNK_PX = 2048


def load_profile(result: Result) -> Profile:
    return Profile.from_record(read_part(result, WHOLE).to_pylist()[0])


def load_region(result: Result) -> Region:
    import shapely

    return Region(shapely.from_wkb(read_part(result, WHOLE)["wkb"][0].as_py()))


@dataclass(frozen=True)
class StoredSlide:
    store: Store
    entry: Entry
    stages: dict[str, dict[str, Any]]
    """How the run that measured it made each result."""

    @property
    def id(self) -> str:
        return self.entry.slide

    def has(self, table: str) -> bool:
        return table in self.entry.results

    def result(self, table: str) -> Result:
        if not self.has(table):
            raise InputError(f"Slide {self.id!r} has no {table}. It has: {', '.join(self.entry.results)}.")
        return self.store.result(self.entry.results[table])

    @cached_property
    def image(self) -> Image:
        return Image.from_record(self.result(IMAGE), self.result(IMAGE).record())

    @property
    def grid(self) -> Grid:
        return self.image.grid

    @cached_property
    def profile(self) -> Profile:
        return load_profile(self.result("profiles"))

    @cached_property
    def region(self) -> Region | None:
        return load_region(self.result("regions")) if self.has("regions") else None

    def read(self, mpp: float | None = None) -> "da.Array":
        """Rows × columns × RGB bytes, by default at the finest resolution stored."""
        import dask.array as da

        finest = self.grid.mpp * 2**self.image.base
        if mpp is not None and not mpp >= finest / 2:
            raise InputError(f"Slide {self.id!r} is stored at {finest:g} µm/px, and cannot be read at {mpp}.")
        shape = self.grid.shape_at(mpp) if mpp else self.grid.level_shape(self.image.base)
        chunks = da.core.normalize_chunks((READ_CHUNK_PX, READ_CHUNK_PX, 3), (*shape, 3))
        meta = np.empty((0, 0, 0), np.uint8)
        return da.map_blocks(_BlockReader(self.image, mpp), chunks=chunks, dtype=np.uint8, meta=meta)

    def nuclei(self, bounds_um: tuple[float, float, float, float]) -> Nuclei:
        """The nuclei whose centroids lie within left, top, right and bottom."""
        left, top, right, bottom = bounds_um
        side, result = self.stages["nuclei"]["chunk_um"], self.result("nuclei")
        parts = []
        for name in self._nuclei_parts:
            row, column = part_position(name)
            if top // side <= row <= bottom // side and left // side <= column <= right // side:
                part = nuclei_from_table(read_part(result, name))
                inside = (left <= part.x_um) & (part.x_um < right) & (top <= part.y_um) & (part.y_um < bottom)
                parts.append(part.take(inside))
        return Nuclei.concatenate(parts)

    def table(self, name: str) -> "pd.DataFrame":
        """This slide's rows of one table."""
        from hgdist.store.tables import read_table

        return read_table(self.store, [self.entry], name, self.stages).compute(scheduler="sync")

    @cached_property
    def _nuclei_parts(self) -> list[str]:
        return sorted(self.result("nuclei").record().objects)


@dataclass(frozen=True)
class _BlockReader:
    image: Image
    mpp: float | None

    def __call__(self, block_info: dict) -> np.ndarray:
        (top, bottom), (left, right), _ = block_info[None]["array-location"]
        box = Box(top, left, bottom, right)
        return self.image.pyramid().read(self.mpp, box) if self.mpp else self.image.read_level(self.image.base, box)

"""A slide's pixels as an OME-Zarr 0.5 pyramid."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hgdist import files
from hgdist.imaging.geometry import Box
from hgdist.imaging.pyramid import Grid, Pyramid
from hgdist.imaging.resample import halve
from hgdist.store.result import Record, Result
from hgdist.store.shards import array_metadata, encode_shard, read_shard

BLOCK_PX = 4096
# Shards halve with the levels, so one writer makes four levels from a block without reading anything back.
LEVELS_PER_TIER = 4


def grid_of(facts: dict[str, Any]) -> Grid:
    return Grid(facts["height"], facts["width"], facts["mpp"])


@dataclass(frozen=True)
class Image:
    """Levels `base` and up of a slide. Level 0 has the source's own pixels."""

    result: Result
    grid: Grid
    base: int
    sizes: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_record(cls, result: Result, record: Record) -> "Image":
        return cls(result, grid_of(record.facts), record.facts["base_level"], record.objects)

    @property
    def levels(self) -> range:
        return range(self.base, self.grid.top_level + 1)

    @property
    def tiers(self) -> range:
        """The levels at which blocks are written."""
        return self.levels[::LEVELS_PER_TIER]

    def blocks(self, tier: int) -> list[Box]:
        return Box.of(self.grid.level_shape(tier)).tiles(BLOCK_PX)

    def write_block(self, tier: int, block: Box, rgb: np.ndarray) -> Record:
        shards = {}
        for level in range(tier, min(tier + LEVELS_PER_TIER, self.levels.stop)):
            rgb = halve(rgb) if level > tier else rgb
            name = self._shard_name(level, block.top // BLOCK_PX, block.left // BLOCK_PX)
            shards[name] = encode_shard(rgb, self._shard_px(level))
        return self.result.put_all(shards)

    def commit(self, facts: dict[str, Any], shards: Iterable[Record]) -> Record:
        arrays = self.result.put_all({f"{level - self.base}/zarr.json": self._metadata(level) for level in self.levels})
        about = Record(facts=vars(self.grid) | {"base_level": self.base} | facts)
        return self.result.commit([*shards, arrays, about], ome=self._ome_metadata())

    def read_level(self, level: int, box: Box) -> np.ndarray:
        out = np.empty((*box.shape, 3), np.uint8)
        side = self._shard_px(level)

        def read(shard: Box) -> None:
            name, part = self._shard_name(level, shard.top // side, shard.left // side), shard.clip(box)
            target = out[part.within(box).slices]
            read_shard(self.result, name, size=self.sizes[name], shard_px=side, box=part.within(shard), out=target)

        files.side_by_side(self.result.url, read, box.cells(side))
        return out

    def pyramid(self) -> Pyramid:
        return Pyramid(self.grid, self.read_level, self.base)

    def _shard_px(self, level: int) -> int:
        return BLOCK_PX >> (level - self.base) % LEVELS_PER_TIER

    def _shard_name(self, level: int, row: int, column: int) -> str:
        return f"{level - self.base}/c/0/{row}/{column}"

    def _metadata(self, level: int) -> bytes:
        return json.dumps(array_metadata(self.grid.level_shape(level), self._shard_px(level))).encode()

    def _ome_metadata(self) -> dict[str, Any]:
        def dataset(level: int) -> dict[str, Any]:
            mpp = self.grid.mpp * 2**level
            scale = {"type": "scale", "scale": [1.0, mpp, mpp]}
            to_centre = {"type": "translation", "translation": [0.0, mpp / 2, mpp / 2]}
            return {"path": str(level - self.base), "coordinateTransformations": [scale, to_centre]}

        space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
        multiscale = {
            "name": "slide",
            "type": "mean",
            "axes": [{"name": "c", "type": "channel"}, *space],
            "datasets": [dataset(level) for level in self.levels],
        }
        window = {"min": 0, "max": 255, "start": 0, "end": 255}
        colours = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}
        channels = [{"label": name, "color": code, "active": True, "window": window} for name, code in colours.items()]
        return {"version": "0.5", "multiscales": [multiscale], "omero": {"channels": channels}}

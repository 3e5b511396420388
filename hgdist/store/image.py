"""A slide's pixels as an OME-Zarr 0.5 pyramid."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hgdist.imaging.geometry import Box
from hgdist.imaging.pyramid import Grid, Pyramid
from hgdist.imaging.resample import halve
from hgdist.store.result import Record, Result
from hgdist.store.shards import array_metadata, encode_shard, read_shard

BLOCK_PX = 4096
# Shards halve with the levels, so one writer makes four levels from a block without reading anything back.
LEVELS_PER_TIER = 4


@dataclass(frozen=True)
class Image:
    """Levels `base` and up of a slide. Level 0 has the source's own pixels."""

    result: Result
    grid: Grid
    base: int
    sizes: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_record(cls, result: Result, record: Record) -> "Image":
        facts = record.facts
        return cls(result, Grid(facts["height"], facts["width"], facts["mpp"]), facts["base_level"], record.objects)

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
        written = []
        for level in range(tier, min(tier + LEVELS_PER_TIER, self.levels.stop)):
            rgb = halve(rgb) if level > tier else rgb
            name = self._shard_name(level, block.top // BLOCK_PX, block.left // BLOCK_PX)
            written.append(self.result.put(name, encode_shard(rgb, self._shard_px(level))))
        return Record.join(written)

    def commit(self, facts: dict[str, Any], shards: Iterable[Record]) -> Record:
        arrays = [
            self.result.put(
                f"{level - self.base}/zarr.json",
                json.dumps(array_metadata(self.grid.level_shape(level), self._shard_px(level))).encode(),
            )
            for level in self.levels
        ]
        about = Record(facts=vars(self.grid) | {"base_level": self.base} | facts)
        return self.result.commit([*shards, *arrays, about], ome=self._ome_metadata())

    def read_level(self, level: int, box: Box) -> np.ndarray:
        out = np.empty((*box.shape, 3), np.uint8)
        side = self._shard_px(level)
        for shard in box.cells(side):
            name, part = self._shard_name(level, shard.top // side, shard.left // side), shard.clip(box)
            target = out[part.within(box).slices]
            read_shard(self.result, name, size=self.sizes[name], shard_px=side, box=part.within(shard), out=target)
        return out

    def pyramid(self) -> Pyramid:
        """The pixels at any resolution. It remembers its last read, since one task often wants it twice."""
        last: tuple[int, Box, np.ndarray] | None = None

        def read_level(level: int, box: Box) -> np.ndarray:
            nonlocal last
            if last is None or last[0] != level or box.clip(last[1]) != box:
                last = None
                last = level, box, self.read_level(level, box)
            return last[2][box.within(last[1]).slices]

        return Pyramid(self.grid, read_level, self.base)

    def _shard_px(self, level: int) -> int:
        return BLOCK_PX >> (level - self.base) % LEVELS_PER_TIER

    def _shard_name(self, level: int, row: int, column: int) -> str:
        return f"{level - self.base}/c/0/{row}/{column}"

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

"""Zarr 3 shards of RGB pixels.

A shard is its zstd chunks end to end, then an index of their places and its checksum. A reader that knows this
can fetch many chunks at once, and can refuse a missing shard where zarr would fill it in.
"""

from functools import lru_cache, partial
from typing import Any

import cv2
import google_crc32c
import numpy as np
from numcodecs import Zstd

from hgdist.imaging.geometry import Box
from hgdist.store.result import Result

CHUNK_PX = 512
GLASS = 255
ABSENT = 2**64 - 1
CODEC = Zstd(level=1, checksum=True)


def array_metadata(shape: tuple[int, int], shard_px: int) -> dict[str, Any]:
    plain = {"name": "bytes", "configuration": {"endian": "little"}}
    sharding = {
        "chunk_shape": [3, CHUNK_PX, CHUNK_PX],
        "codecs": [plain, {"name": "zstd", "configuration": {"level": CODEC.level, "checksum": CODEC.checksum}}],
        "index_codecs": [plain, {"name": "crc32c"}],
        "index_location": "end",
    }
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [3, *shape],
        "data_type": "uint8",
        "dimension_names": ["c", "y", "x"],
        "fill_value": GLASS,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [3, shard_px, shard_px]}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }


def encode_shard(rgb: np.ndarray, shard_px: int) -> bytes:
    index = np.full((shard_px // CHUNK_PX, shard_px // CHUNK_PX, 2), ABSENT, "<u8")
    planes = np.empty((3, CHUNK_PX, CHUNK_PX), np.uint8)
    chunks, offset, whole = [], 0, Box.of(rgb.shape)
    for box in sorted(whole.tiles(CHUNK_PX), key=partial(_rim_first, whole)):
        height, width = box.shape
        if (height, width) != planes.shape[1:]:
            planes.fill(GLASS)
        cv2.split(rgb[box.slices], list(planes[:, :height, :width]))
        chunks.append(CODEC.encode(planes))
        index[box.top // CHUNK_PX, box.left // CHUNK_PX] = offset, len(chunks[-1])
        offset += len(chunks[-1])
    return b"".join([*chunks, index.tobytes(), _checksum(index.tobytes())])


def _rim_first(shard: Box, chunk: Box) -> tuple[int, int]:
    """Clockwise round the rim, so that a neighbour's halo is one range of bytes. The rest follow row by row."""
    sides = chunk.top == 0, chunk.right == shard.right, chunk.bottom == shard.bottom, chunk.left == 0, True
    side = sides.index(True)
    return side, (chunk.left, chunk.top, -chunk.left, -chunk.top, 0)[side]


def read_shard(image: Result, name: str, *, size: int, shard_px: int, box: Box, out: np.ndarray) -> None:
    """Fill `out` with a box of one shard."""
    planes = np.empty((3, CHUNK_PX, CHUNK_PX), np.uint8)
    cells, side = list(box.cells(CHUNK_PX)), shard_px // CHUNK_PX
    if side == 1:  # all that comes before its index is its one chunk
        places = [[0, size - _index_bytes(side)]]
    else:
        index = _read_index(image, name, size, side)
        places = [index[cell.top // CHUNK_PX, cell.left // CHUNK_PX].tolist() for cell in cells]
    chunks = image.get_ranges(name, [(offset, offset + length) for offset, length in places])
    for cell, chunk in zip(cells, chunks, strict=True):
        try:
            CODEC.decode(chunk, planes)
        except (RuntimeError, ValueError):
            _read_index.cache_clear()  # the repaired shard may lay its chunks out in another order
            raise image.corruption(name) from None
        part = cell.clip(box)
        cv2.merge([plane[part.within(cell).slices] for plane in planes], out[part.within(box).slices])


@lru_cache(maxsize=256)
def _read_index(image: Result, name: str, size: int, side: int) -> np.ndarray:
    data = bytes(image.get_ranges(name, [(size - _index_bytes(side), size)])[0])
    if len(data) != _index_bytes(side) or _checksum(data[:-4]) != data[-4:]:
        raise image.corruption(name)
    return np.frombuffer(data[:-4], "<u8").reshape(side, side, 2)


def _index_bytes(side: int) -> int:
    return side * side * 16 + 4


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")

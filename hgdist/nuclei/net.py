"""The learned segmenter: a small convolutional network, run by ONNX Runtime, that outlines and types nuclei."""

import hashlib
import math
import os
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hgdist.errors import InputError
from hgdist.imaging.geometry import Box
from hgdist.jit import kernel
from hgdist.nuclei.segmenter import Segmentation, Segmenter
from hgdist.nuclei.voting import MPP, Maps, find_peaks, gather, reach_um
from hgdist.settings.net import NetSettings

if TYPE_CHECKING:
    from hgdist.imaging.profile import Profile

VERSION = 1
SHIPPED_WEIGHTS = Path(__file__).with_name("net.onnx")
MAX_WEIGHTS_BYTES = 2**26
# A weights file states the meaning of its input and outputs, and how far a map's cell can see.
FORMAT_KEY, FORMAT, REACH_KEY = "hgdist_format", "1", "hgdist_reach_px"
STRIDE_PX = 8
# Larger tiles waste less on margins but fall out of the processor's cache.
TILE_PX = 1200
# The network's input is (byte - MIDDLE) / SPREAD.
MIDDLE, SPREAD = 176.0, 64.0


def segmenter(settings: NetSettings) -> Segmenter:
    weights = read_weights(settings.weights)
    return Segmenter(
        name="net",
        version=VERSION,
        mpp=MPP,
        halo_um=_reach_px(weights) * MPP + reach_um(settings),
        parameters=settings.model_dump(mode="json") | {"weights": hashlib.sha256(weights).hexdigest()},
        # The segmenter is sent to workers, which have the shipped weights but may not have a lab's own.
        segment=partial(_segment, own_weights=weights if settings.weights else None, settings=settings),
    )


def read_weights(path: str | None) -> bytes:
    """The checked content of a weights file; by default, of the one that comes with hgdist."""
    file = Path(path).expanduser() if path else SHIPPED_WEIGHTS
    try:
        with file.open("rb") as stream:
            weights = stream.read(MAX_WEIGHTS_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read the weights {file}: {error.strerror}. They must be a local file.") from None
    try:
        stated = _session(weights).get_modelmeta().custom_metadata_map.get(FORMAT_KEY)
    except Exception:  # ONNX Runtime's errors share no other base
        stated = None
    if stated is None:
        raise InputError(f"{file} is not a weights file made by `python -m hgdist.nuclei.training`.")
    if stated != FORMAT:
        raise InputError(f"{file} was made by a newer hgdist. Upgrade to use it.")
    return weights


def predict(rgb: np.ndarray, weights: bytes, *, tile_px: int = TILE_PX) -> Maps:
    """The network's maps of a picture. It runs tile by tile, with margins, so the tiles leave no trace."""
    height, width = (_whole_strides(side) for side in rgb.shape[:2])
    whole, margin = Box(0, 0, height, width), _whole_strides(_reach_px(weights))
    cells, types = (np.empty((n, height // step, width // step), np.float32) for n, step in ((7, 2), (3, 4)))
    rgb = np.require(rgb, np.uint8, ["C", "W"])
    for top, bottom in _even_parts(height, tile_px):
        for left, right in _even_parts(width, tile_px):
            tile = Box(top, left, bottom, right)
            seen = tile.grow(margin).clip(whole)
            planes = np.empty((1, 3, *seen.shape), np.float32)
            _fill_planes(rgb, seen.top, seen.left, planes[0])
            outputs = _session(weights).run(None, {"rgb": planes})
            for target, output, step in zip((cells, types), outputs, (2, 4), strict=True):
                target[:, *_coarser(tile, step)] = output[0, :, *_coarser(tile.within(seen), step)]
    return Maps(cells, types, (rgb.shape[0], rgb.shape[1]))


def _segment(rgb: np.ndarray, profile: "Profile", *, own_weights: bytes | None, settings: NetSettings) -> Segmentation:
    maps = predict(rgb, own_weights or SHIPPED_WEIGHTS.read_bytes())
    return gather(maps, find_peaks(maps, settings), settings)[0]


@lru_cache(maxsize=2)
def _session(weights: bytes) -> Any:
    # ONNX Runtime reports to its makers unless told not to, before it is first imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a block of memory for each shape of tile
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


def _reach_px(weights: bytes) -> int:
    return int(_session(weights).get_modelmeta().custom_metadata_map[REACH_KEY])


def _whole_strides(length: float) -> int:
    return math.ceil(length / STRIDE_PX) * STRIDE_PX


def _even_parts(length: int, longest: int) -> list[tuple[int, int]]:
    part = _whole_strides(length / math.ceil(length / longest))
    return [(start, min(start + part, length)) for start in range(0, length, part)]


def _coarser(box: Box, step: int) -> tuple[slice, slice]:
    return Box(*(edge // step for edge in box)).slices


@kernel
def _fill_planes(rgb: np.ndarray, top: int, left: int, planes: np.ndarray) -> None:
    """Copy a tile into the network's input, repeating the picture's last row and column where it runs past them."""
    width = planes.shape[2]
    inside = min(width, rgb.shape[1] - left)
    middle, scale = np.float32(MIDDLE), np.float32(1 / SPREAD)
    for row in range(planes.shape[1]):
        source = rgb[min(top + row, rgb.shape[0] - 1), left:].reshape(-1)
        red, green, blue = planes[0, row], planes[1, row], planes[2, row]
        for x in range(inside):
            red[x] = (np.float32(source[3 * x]) - middle) * scale
            green[x] = (np.float32(source[3 * x + 1]) - middle) * scale
            blue[x] = (np.float32(source[3 * x + 2]) - middle) * scale
        for x in range(inside, width):
            red[x], green[x], blue[x] = red[x - 1], green[x - 1], blue[x - 1]

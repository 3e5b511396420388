"""OME-Zarr 0.4 and 0.5, from any writer."""

import asyncio
import math
import warnings
from typing import Any, NoReturn

import numpy as np
import zarr
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from hgdist.errors import SlideError
from hgdist.files import locate
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import scale
from hgdist.readers.slides.access import call
from hgdist.readers.slides.colour import Colours, check_sample_type, names_fluorophore, rgb_order
from hgdist.readers.slides.slide import (
    COPY_AGAIN,
    GLASS,
    WIDEST_TILE_PX,
    Header,
    Slide,
    check_decoded_size,
    is_photograph,
    several_planes,
)

MOST_IMAGES = 64


class ZarrSlide(Slide):
    """No header is cached, and the chunks are not listed: opening takes a few small reads."""

    def __init__(self, url: str) -> None:
        self.url = url
        with warnings.catch_warnings(action="ignore"):  # about other writers' metadata
            group, metadata = _find_image(url)
            multiscale = metadata["multiscales"][0]
            self.array: Any = group[multiscale["datasets"][0]["path"]]
        self.axes = _name_axes(multiscale, self.array.ndim)
        sizes = dict(zip(self.axes, self.array.shape, strict=True))
        chunks = dict(zip(self.axes, self.array.chunks, strict=True))
        self.chunk_shape = chunks["y"], chunks["x"]
        self.channels = _choose_channels(sizes.get("c", 1), self.array.dtype, metadata)
        colour = len(self.channels) > 1
        self.colours = Colours("rgb" if colour else "grey", 8 * self.array.dtype.itemsize, "straight")
        stated = _read_scale(multiscale, self.axes)
        by_range = max(self.chunk_shape) <= WIDEST_TILE_PX
        self.header = Header(
            sizes["y"], sizes["x"], scale.trust(stated), "ome-zarr", colour, by_range, stated_mpp=stated
        )
        self.last: tuple[Box, np.ndarray] | None = None
        check_sample_type(self.array.dtype)
        check_decoded_size("a chunk", math.prod(self.array.chunks) * self.array.dtype.itemsize)
        if (planes := math.prod(size for axis, size in sizes.items() if axis not in ("c", "y", "x"))) != 1:
            raise several_planes(planes)

    def _read(self, box: Box) -> np.ndarray:
        height, width = self.chunk_shape
        whole_chunks = Box(
            box.top // height * height,
            box.left // width * width,
            min(-(-box.bottom // height) * height, self.header.height),
            min(-(-box.right // width) * width, self.header.width),
        )
        if self.last is None or self.last[0] != whole_chunks:  # large chunks serve several boxes
            self.close()
            self.last = whole_chunks, self._read_samples(whole_chunks)
            if self.header.colour and not self.array.fill_value:
                self._mend_absent_chunks(self.last[1], whole_chunks)
        return self.colours.to_srgb(self.last[1][box.within(whole_chunks).slices].copy())

    def close(self) -> None:
        self.last = None

    def _read_samples(self, box: Box) -> np.ndarray:
        wanted = {"y": box.slices[0], "x": box.slices[1], "c": slice(len(self.channels))}
        try:
            values = self.array[tuple(wanted.get(axis, 0) for axis in self.axes)]
        except (RuntimeError, ValueError) as error:
            raise SlideError(f"a chunk near x={box.left}, y={box.top} is broken ({error}). {COPY_AGAIN}") from None
        kept = [axis for axis in self.axes if axis in wanted]
        if "c" not in kept:
            values, kept = values[None], ["c", *kept]
        planes = values.transpose([kept.index(axis) for axis in "cyx"])
        return np.stack([planes[channel] for channel in self.channels], axis=-1)

    def _mend_absent_chunks(self, samples: np.ndarray, box: Box) -> None:
        """Zarr reads a chunk that was never written as zeros. That is glass, unless only some colours lack it."""
        height, width = self.chunk_shape
        for top in range(0, samples.shape[0], height):
            for left in range(0, samples.shape[1], width):
                chunk = samples[top : top + height, left : left + width, :3]
                if chunk[0, 0].all():
                    continue
                peaks = [int(chunk[..., channel].max()) for channel in range(3)]
                if max(peaks) == 0:
                    chunk[:] = GLASS * 257 if samples.itemsize == 2 else GLASS
                elif min(peaks) == 0 and max(peaks) >> (self.colours.bits - 1):
                    raise SlideError(
                        f"a colour's chunk at x={box.left + left}, y={box.top + top} is missing. {COPY_AGAIN}"
                    )


def _find_image(url: str) -> tuple[Any, dict[str, Any]]:
    try:
        group: Any = zarr.open_group(_Objects(url), mode="r", use_consolidated=False)
    except FileNotFoundError:
        raise SlideError("there is no OME-Zarr image at this path. Check it, and that the copy is complete.") from None
    metadata = _ome_metadata(group)
    if "multiscales" not in metadata and "bioformats2raw.layout" in metadata:
        return _only_scene(group)
    if "multiscales" not in metadata:
        raise SlideError("this Zarr group holds no OME image. Name the group that has the `multiscales` metadata.")
    return group, metadata


def _ome_metadata(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome", dict(group.attrs))


def _only_scene(root: Any) -> tuple[Any, dict[str, Any]]:
    """bioformats2raw numbers a file's images, its label and overview among them."""
    scenes: list[Any] = []
    for number in range(MOST_IMAGES):
        if (group := root.get(str(number))) is None:
            break
        if not is_photograph(_ome_metadata(group)["multiscales"][0].get("name")):
            scenes.append(group)
    if len(scenes) != 1:
        raise SlideError(f"it holds {len(scenes)} images. Name the one to use by its number, as in slide.zarr/0.")
    return scenes[0], _ome_metadata(scenes[0])


def _name_axes(multiscale: dict[str, Any], count: int) -> list[str]:
    axes = multiscale.get("axes") or list("tczyx"[-count:])
    names = [
        axis.lower() if isinstance(axis, str) else "c" if axis.get("type") == "channel" else axis["name"].lower()
        for axis in axes
    ]
    if len(set(names)) != count or not {"x", "y"} <= set(names):
        raise SlideError("its axes do not fit its array, or none are named x and y. Export it again.")
    return names


def _choose_channels(count: int, dtype: np.dtype, metadata: dict[str, Any]) -> list[int]:
    """Red, green, blue and any opacity; or, of grey and fluorescence images, the first channel."""
    channels = metadata.get("omero", {}).get("channels", [])
    shown = [str(channel.get("color", "")).upper() for channel in channels]
    labels = [str(channel.get("label", "")).lower() for channel in channels]
    layout_fits = count == 3 or (count == 4 and labels[3:] in ([], ["a"], ["alpha"]))
    shown_as_rgb = not channels or {"FF0000", "00FF00", "0000FF"} <= set(shown)
    if layout_fits and (dtype == np.uint8 or shown_as_rgb) and not names_fluorophore(labels):
        return [*rgb_order(shown[:3]), 3][:count]
    return [0]


def _read_scale(multiscale: dict[str, Any], axes: list[str]) -> scale.Scale:
    steps = [
        *multiscale["datasets"][0].get("coordinateTransformations", []),
        *multiscale.get("coordinateTransformations", []),
    ]
    factors = [step["scale"] for step in steps if "scale" in step]
    if not factors:
        return None
    x, y = (
        scale.to_microns(math.prod(factor[index] for factor in factors), multiscale["axes"][index].get("unit"))
        for index in (axes.index("x"), axes.index("y"))
    )
    return scale.state(x, y)


class _Objects(Store):
    """A read-only store whose requests are retried like all others, and whose names are never parsed as URLs."""

    supports_writes = supports_deletes = supports_listing = False  # type: ignore[assignment]

    def __init__(self, url: str) -> None:
        super().__init__(read_only=True)
        self.url = url

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Objects) and other.url == self.url

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        start = end = None
        match byte_range:
            case RangeByteRequest():
                start, end = byte_range.start, byte_range.end
            case OffsetByteRequest():
                start = byte_range.offset
            case SuffixByteRequest():
                start = -byte_range.suffix
        filesystem, path = locate(f"{self.url}/{key}")
        try:
            data = await asyncio.to_thread(call, self.url, filesystem.cat_file, path, start=start, end=end)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return prototype.buffer.from_bytes(data)

    def _unused(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError

    get_partial_values = exists = set = delete = list = list_prefix = list_dir = _unused  # type: ignore[assignment]

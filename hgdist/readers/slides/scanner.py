"""Scanner formats that only OpenSlide reads. It needs local files, so a slide in a bucket is copied first."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache

import numpy as np
import openslide

from hgdist.errors import SlideError
from hgdist.files import is_local
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import scale
from hgdist.readers.slides.access import Span, scratch_faults
from hgdist.readers.slides.colour import Colours
from hgdist.readers.slides.mirror import copy_slide, find_pixels
from hgdist.readers.slides.slide import COPY_AGAIN, File, Header, Slide

BAND_ROWS = 512


class ScannerSlide(Slide):
    """From a bucket, all but the pixels is copied on opening, and the rest on the first read."""

    def __init__(self, files: tuple[File, ...], *, colour: bool = True, pixels: Sequence[Span] = ()) -> None:
        self.files, self.url = files, files[0].url
        self.copy, self.hollow = ExitStack(), False
        try:
            if is_local(self.url):
                self.handle, self.colours = _open_local(files)
            else:
                self._open_header({self.url: pixels} if pixels else find_pixels(files))
            self.header = self._read_header(colour)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.copy.close()

    def _open_header(self, holes: Mapping[str, Sequence[Span]]) -> None:
        try:
            self._open_copy(holes)
        except SlideError:
            if not holes:
                raise
            self._open_copy({})  # only the whole file can show that it is at fault

    def _open_copy(self, holes: Mapping[str, Sequence[Span]]) -> None:
        self.close()
        with scratch_faults():
            folder = self.copy.enter_context(tempfile.TemporaryDirectory(prefix="hgdist-"))
        self.handle, self.colours = _open(copy_slide(self.files, folder, holes))
        self.copy.enter_context(self.handle)
        self.hollow = bool(holes)

    def _read_header(self, colour: bool) -> Header:
        properties = self.handle.properties
        stated = scale.state(*(scale.to_microns(properties.get(f"openslide.mpp-{axis}"), "µm") for axis in "xy"))
        width, height = self.handle.dimensions
        return Header(
            height,
            width,
            scale.trust(stated),
            properties["openslide.vendor"],
            colour=colour and "FLUORESCEN" not in properties.get("mirax.GENERAL.SLIDE_TYPE", ""),
            by_range=is_local(self.url),
            bounds_px=(int(properties.get("openslide.bounds-x", 0)), int(properties.get("openslide.bounds-y", 0))),
            icc=self.colours.icc,
            stated_mpp=stated,
        )

    def _read(self, box: Box) -> np.ndarray:
        if self.hollow:
            self._open_copy({})
        rgb = np.empty((*box.shape, 3), np.uint8)
        for top in range(0, len(rgb), BAND_ROWS):
            band = rgb[top : top + BAND_ROWS]
            try:
                region = self.handle.read_region((box.left, box.top + top), 0, (band.shape[1], band.shape[0]))
            except openslide.OpenSlideError as error:
                _open_local.cache_clear()  # a handle fails for good after its first error
                place = f"x={box.left}, y={box.top + top}"
                raise SlideError(f"a tile near {place} is broken or truncated ({error}). {COPY_AGAIN}") from None
            band[:] = self.colours.to_srgb(np.asarray(region))
        return rgb


@lru_cache(maxsize=2)
def _open_local(files: tuple[File, ...]) -> tuple[openslide.OpenSlide, Colours]:
    return _open(files[0].url)


def _open(path: str) -> tuple[openslide.OpenSlide, Colours]:
    try:
        handle = openslide.OpenSlide(path)
    except openslide.OpenSlideUnsupportedFormatError:
        raise SlideError(
            "this is no slide format that hgdist reads, or the file is truncated or damaged. Copy it again, or export "
            "it as a tiled RGB TIFF."
        ) from None
    except openslide.OpenSlideError as error:
        raise SlideError(
            f"OpenSlide cannot open it ({error}). If it is truncated or lacks a file, copy it again; otherwise export "
            "it as a tiled RGB TIFF."
        ) from None
    width, height = handle.dimensions
    profile = handle.color_profile
    return handle, Colours(alpha="straight", profile=profile.tobytes() if profile else None, pixels=height * width)

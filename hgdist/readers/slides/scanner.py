"""Scanner formats that only OpenSlide reads. It needs local files, so a slide in a bucket is copied first."""

import os
import tempfile
from contextlib import ExitStack
from functools import lru_cache

import numpy as np
import openslide

from hgdist.errors import SlideError
from hgdist.files import is_local, redact
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import scale
from hgdist.readers.slides.access import File, download, scratch_faults
from hgdist.readers.slides.colour import Colours
from hgdist.readers.slides.slide import COPY_AGAIN, Header, Slide

BAND_ROWS = 512


class ScannerSlide(Slide):
    def __init__(self, files: tuple[File, ...], *, colour: bool = True) -> None:
        self.files, self.url = files, files[0].url
        with ExitStack() as cleanup:
            if is_local(self.url):
                self.handle, self.colours = _open_local(files)
            else:
                with scratch_faults():
                    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hgdist-"))
                self.handle, self.colours = _open(_copy(files, folder))
                cleanup.enter_context(self.handle)
            properties = self.handle.properties
            stated = scale.state(*(scale.to_microns(properties.get(f"openslide.mpp-{axis}"), "µm") for axis in "xy"))
            width, height = self.handle.dimensions
            self.header = Header(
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
            self.cleanup = cleanup.pop_all()

    def close(self) -> None:
        self.cleanup.close()

    def _read(self, box: Box) -> np.ndarray:
        rgb = np.empty((*box.shape, 3), np.uint8)
        for top in range(0, len(rgb), BAND_ROWS):
            band = rgb[top : top + BAND_ROWS]
            try:
                region = self.handle.read_region((box.left, box.top + top), 0, (band.shape[1], band.shape[0]))
            except openslide.OpenSlideError as error:
                _open_local.cache_clear()  # a handle fails for good after its first error
                place = f"x={box.left}, y={box.top + top}"
                raise SlideError(f"a tile near {place} is broken or cut off ({error}). {COPY_AGAIN}") from None
            band[:] = self.colours.to_srgb(np.asarray(region))
        return rgb


def _copy(files: tuple[File, ...], folder: str) -> str:
    """Copy a slide's files as they lie beside each other, and return the first one's path."""
    source = redact(files[0].url).rpartition("/")[0] + "/"
    targets = [os.path.normpath(os.path.join(folder, redact(file.url).removeprefix(source))) for file in files]
    for file, target in zip(files, targets, strict=True):
        if target.startswith(folder + os.sep):  # an object's key can hold ".."
            download(file, target)
    return targets[0]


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

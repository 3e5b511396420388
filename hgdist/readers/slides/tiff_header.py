"""Which pages of a TIFF are the slide, and what their tags say."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from hgdist.errors import SlideError
from hgdist.readers.slides import scale, tiff_dialects
from hgdist.readers.slides.access import Span, open_file, truncated
from hgdist.readers.slides.colour import CHANNELS, Alpha, Colours, Model, check_sample_type
from hgdist.readers.slides.slide import COPY_AGAIN, WIDEST_TILE_PX, File, Header, several_planes
from hgdist.readers.slides.tiff_tiles import JPEG, JPEG_2000, Tiles

MOST_PAGES = 64
MODELS: dict[int, Model] = {
    PHOTOMETRIC.MINISWHITE: "inverted grey",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
}

_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


@dataclass(frozen=True)
class Layout:
    """All that it takes to read the pixels, with no file open."""

    header: Header
    colours: Colours
    pages: tuple[Tiles, ...]
    """One page, or a page each for red, green and blue."""
    dtype: np.dtype


@dataclass(frozen=True)
class ForOpenSlide:
    """A dialect whose pixels OpenSlide assembles in a way of its own."""

    colour: bool
    pixels: list[Span]


@lru_cache(maxsize=4)
def read_layout(file: File) -> Layout | ForOpenSlide:
    with open_file(file) as stream, _damage_reports() as check:
        try:
            tiff = TiffFile(stream, _multifile=False)  # type: ignore[arg-type]
            pages = [page.aspage() for page in islice(tiff.pages, MOST_PAGES)]
        except tifffile.TiffFileError as error:
            raise SlideError(f"its TIFF header is truncated or damaged ({error}). {COPY_AGAIN}") from None
        if not pages:
            raise SlideError(f"the file is truncated: its TIFF directory lies past its end. {COPY_AGAIN}")
        for page in pages:
            _check_complete(page, file)
        image = tiff_dialects.find_image(tiff, pages)
        layout = _lay_out(image) if image else _leave_to_openslide(pages)
        check()
        return layout


def _check_complete(page: TiffPage, file: File) -> None:
    for level in (page, *(page.pages or ())):
        end = max(map(sum, zip(level.dataoffsets, level.databytecounts, strict=False)), default=0)
        if end > file.size:
            raise truncated(file, end)


def _leave_to_openslide(pages: list[TiffPage]) -> ForOpenSlide:
    # A page's first tile is not counted as pixels: OpenSlide may look at it on opening.
    tiles = (tile for page in pages for tile in zip(page.dataoffsets[1:], page.databytecounts[1:], strict=False))
    pixels: list[Span] = []
    for start, size in sorted(tiles):
        first = pixels.pop()[0] if pixels and 0 <= start - pixels[-1][1] <= 1 else start  # tiles may be word-aligned
        pixels.append((first, start + size))
    return ForOpenSlide(not tiff_dialects.is_fluorescent_ndpi(pages[0]), pixels)


def _lay_out(image: tiff_dialects.Image) -> Layout:
    page = image.pages[0]
    header = Header(page.imagelength, page.imagewidth, scale.trust(image.stated), image.format, stated_mpp=image.stated)
    check_sample_type(page.dtype)
    if page.imagedepth > 1:
        raise several_planes(page.imagedepth)
    pages = tuple(Tiles.of(page) for page in image.pages)
    colours = _read_colours(image)
    by_range = bool(page.tilewidth) and max(pages[0].shape) <= WIDEST_TILE_PX
    header = replace(header, colour=image.colour and colours.is_colour, by_range=by_range, icc=colours.icc)
    return Layout(header, colours, pages, np.dtype(np.uint16 if page.bitspersample > 8 else np.uint8))


def _read_colours(image: tiff_dialects.Image) -> Colours:
    page = image.pages[0]
    model = "rgb" if len(image.pages) == 3 else MODELS.get(page.photometric)
    if page.photometric == PHOTOMETRIC.YCBCR and page.planarconfig == 1 and page.compression in (*JPEG, *JPEG_2000):
        model = "rgb"  # once decoded
    if model is None or page.samplesperpixel * len(image.pages) < CHANNELS[model]:
        name = getattr(page.photometric, "name", page.photometric)
        packing = COMPRESSION(page.compression).name
        raise SlideError(f"its colour model ({name}, compression {packing}) is not read. Export an 8-bit RGB TIFF.")
    alpha: Alpha = None
    if page.samplesperpixel == CHANNELS[model] + 1:
        kinds: dict[int, Alpha] = {EXTRASAMPLE.ASSOCALPHA: "premultiplied", EXTRASAMPLE.UNASSALPHA: "straight"}
        alpha = kinds.get(next(iter(page.extrasamples), 0), "premultiplied" if model == "rgb" else None)
    palette = None
    if model == "palette":
        table = np.asarray(page.colormap).T
        palette = np.ascontiguousarray(table >> 8 if table.max() > 255 else table, np.uint8)
    bits = page.bitspersample
    if bits == 16:  # cameras put 10 to 14 bits in 16
        declared = image.significant_bits or int(np.max(page.tags.valueof("MaxSampleValue", 0))).bit_length()
        bits = declared if 8 <= declared < 16 else 16
    return Colours(model, bits, alpha, palette, page.iccprofile, page.imagelength * page.imagewidth)


@contextmanager
def _damage_reports() -> Iterator:
    """tifffile logs the tags and pages that it skips, and goes on. Yields a function that fails if it skipped any."""
    complaints: list[str] = []

    def check() -> None:
        if any(re.search("invalid (value|page) offset|corrupted (tag list|IFD)", text) for text in complaints):
            raise SlideError(f"the file is truncated or damaged: its header points past its end. {COPY_AGAIN}")

    token = _complaints.set(complaints)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield check
    except Exception:
        check()  # the likelier cause
        raise
    finally:
        _complaints.reset(token)


def _collect(record: logging.LogRecord) -> bool:
    if (complaints := _complaints.get()) is not None:
        complaints.append(record.getMessage())
    return complaints is None


logging.getLogger("tifffile").addFilter(_collect)

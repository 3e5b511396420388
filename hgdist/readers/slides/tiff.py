"""TIFF and its dialects, read by range: only the tiles under a box are fetched and decoded."""

import tempfile
from collections.abc import Iterator
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from hgdist.errors import HgdistError, SlideError
from hgdist.files import is_local
from hgdist.imaging.geometry import Box
from hgdist.readers.slides.access import Span, read_ranges, scratch_faults
from hgdist.readers.slides.slide import COPY_AGAIN, GLASS, File, Slide, faults
from hgdist.readers.slides.tiff_header import ForOpenSlide, Layout, read_layout
from hgdist.readers.slides.tiff_tiles import Tiles

PREFETCH_BYTES = 2**26
BAND_PIXELS = 2**23


class Piece(NamedTuple):
    """One tile: its number, its place in the image, the first sample that it holds, and its bytes in the file."""

    number: int
    box: Box
    sample: int
    span: Span


def open_tiff(files: tuple[File, ...]) -> Slide:
    layout = read_layout(files[0])
    if isinstance(layout, ForOpenSlide):
        from hgdist.readers.slides.scanner import ScannerSlide

        return ScannerSlide(files, colour=layout.colour, pixels=layout.pixels)
    return (TiledSlide if layout.header.by_range else StripedSlide)(files, layout)


class TiledSlide(Slide):
    def __init__(self, files: tuple[File, ...], layout: Layout) -> None:
        self.files, self.url, self.layout, self.header = files, files[0].url, layout, layout.header
        self.fetched: dict[Span, memoryview] = {}

    def prefetch(self, box: Box) -> None:
        self.fetched = {}
        if is_local(self.url) or not self.header.by_range:
            return
        box = box.clip(Box(0, 0, self.header.height, self.header.width))
        spans = [piece.span for page in self.layout.pages for piece in _pieces(page, box)]
        if sum(end - start for start, end in spans) <= PREFETCH_BYTES:
            with faults(self.url):
                self.fetched = self._fetch(spans)

    def close(self) -> None:
        self.fetched = {}

    def _fetch(self, spans: list[Span]) -> dict[Span, memoryview]:
        held = {span: self.fetched[span] for span in spans if span in self.fetched}
        absent = [span for span in spans if span[1] > span[0] and span not in held]
        return held | dict(zip(absent, read_ranges(self.files[0], absent), strict=True))

    def _read(self, box: Box) -> np.ndarray:
        pages = self.layout.pages
        depth = len(pages[0].offsets) * pages[0].samples
        samples = np.empty((*box.shape, len(pages) * depth), self.layout.dtype)
        unscanned: list[Box] = []
        for index, page in enumerate(pages):
            pieces = list(_pieces(page, box))
            unscanned += [piece.box.clip(box).within(box) for piece in pieces if piece.span[0] == piece.span[1]]
            target = samples[..., index * depth : (index + 1) * depth]
            self._decode(page, [piece for piece in pieces if piece.span[0] < piece.span[1]], box, target)
        for gap in unscanned:
            samples[gap.slices] = 0
        rgb = self.layout.colours.to_srgb(samples)
        for gap in unscanned:
            rgb[gap.slices] = GLASS
        return rgb

    def _decode(self, page: Tiles, pieces: list[Piece], box: Box, target: np.ndarray) -> None:
        data = self._fetch([piece.span for piece in pieces])
        decoded = page.decode([(piece.number, data[piece.span]) for piece in pieces])
        for piece in pieces:
            part = piece.box.clip(box)
            try:
                tile = next(decoded)[part.within(piece.box).slices]
                if tile.shape != (*part.shape, page.samples):
                    raise ValueError("it has the wrong size")
            except (HgdistError, MemoryError):
                raise
            except Exception as error:
                place = f"x={piece.box.left}, y={piece.box.top}"
                raise SlideError(f"the tile or strip at {place} is broken ({error}). {COPY_AGAIN}") from None
            target[part.within(box).slices][..., piece.sample : piece.sample + page.samples] = tile


class StripedSlide(TiledSlide):
    """Strips span the image, so they are decoded once, into an unnamed temporary file that boxes are cut from."""

    def close(self) -> None:
        if spool := vars(self).pop("_spool", None):
            spool.close()

    def _read(self, box: Box) -> np.ndarray:
        if box.shape[1] == self.header.width and box.shape[0] == self.header.height:
            return self._read_all()
        width = self.header.width
        rows = np.memmap(self._spool, np.uint8, "r", offset=box.top * width * 3, shape=(box.shape[0], width, 3))
        return np.array(rows[:, box.left : box.right])

    def _read_all(self) -> np.ndarray:
        rgb = np.empty((self.header.height, self.header.width, 3), np.uint8)
        for band in self._bands():
            rgb[band.slices] = super()._read(band)
        return rgb

    def _bands(self) -> Iterator[Box]:
        height, width, strip = self.header.height, self.header.width, self.layout.pages[0].shape[0]
        rows = strip * max(1, BAND_PIXELS // (strip * width))
        return (Box(top, 0, min(top + rows, height), width) for top in range(0, height, rows))

    @cached_property
    def _spool(self) -> IO[bytes]:
        with scratch_faults():
            spool = tempfile.TemporaryFile(prefix="hgdist-")  # noqa: SIM115
        for band in self._bands():
            rgb = super()._read(band)
            with scratch_faults():
                spool.write(rgb.data)
                spool.flush()
        return spool


def _pieces(page: Tiles, box: Box) -> Iterator[Piece]:
    height, width = page.shape
    planes, rows, columns = page.offsets.shape
    first, last = box.left // width, -(-box.right // width)
    for plane in range(planes):
        for row in range(box.top // height, -(-box.bottom // height)):
            offsets, sizes = page.offsets[plane, row, first:last].tolist(), page.sizes[plane, row, first:last].tolist()
            for column, (offset, size) in enumerate(zip(offsets, sizes, strict=True), first):
                place = Box(row * height, column * width, (row + 1) * height, (column + 1) * width)
                yield Piece((plane * rows + row) * columns + column, place, plane, (offset, offset + size))

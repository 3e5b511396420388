"""The tiles or strips of one TIFF page, and decoders that fail rather than fill in."""

import os
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from hgdist.errors import SlideError
from hgdist.readers.slides.access import scratch_faults
from hgdist.readers.slides.slide import COPY_AGAIN, check_decoded_size

# Takes numbered tiles and yields each as rows × columns × samples, valid until the next.
Decoder = Callable[[Sequence[tuple[int, memoryview]]], Iterator[np.ndarray]]

JPEG = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
JPEG_2000 = (33003, 33004, 33005, 34712)
APERIO_YCBCR = 33003
RAW_STRIP_BYTES = 2**22


@dataclass(frozen=True, eq=False)
class Tiles:
    """A strip is a tile as wide as the image."""

    shape: tuple[int, int]
    samples: int
    """Samples in each tile: all of the pixel's, or one if the page is planar."""
    offsets: np.ndarray
    """Planes × rows × columns, like the sizes. A size of 0 marks a tile that was not scanned."""
    sizes: np.ndarray
    decode: Decoder

    @classmethod
    def of(cls, page: tifffile.TiffPage) -> "Tiles":
        planar = page.planarconfig == PLANARCONFIG.SEPARATE
        planes, samples = (page.samplesperpixel, 1) if planar else (1, page.samplesperpixel)
        shape = (page.tilelength, page.tilewidth) if page.tilewidth else (page.rowsperstrip, page.imagewidth)
        offsets, sizes = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
        grid = (
            (planes, -(-page.imagelength // shape[0]), -(-page.imagewidth // shape[1])) if min(shape) > 0 else (0,) * 3
        )
        if not 0 < grid[0] * grid[1] * grid[2] == len(offsets) == len(sizes) or min(offsets.min(), sizes.min()) < 0:
            raise SlideError(f"the header is damaged: its list of tiles does not fit the image's size. {COPY_AGAIN}")
        offsets, sizes = offsets.reshape(grid), sizes.reshape(grid)
        if not page.tilewidth and not sizes.all():
            raise SlideError(f"the file is incomplete: some of its strips were never written. {COPY_AGAIN}")
        if not sizes.any() or (sizes[offsets == 0] > 0).any():
            raise SlideError(f"the file is incomplete: its tiles were never written. {COPY_AGAIN}")
        if (
            page.compression == COMPRESSION.NONE
            and grid[1] == 1
            and not page.tilewidth
            and page.bitspersample in (8, 16)
        ):
            return _cut_raw_strip(page, offsets, samples)
        check_decoded_size("a tile or strip", shape[0] * shape[1] * samples * -(-page.bitspersample // 8))
        return cls(shape, samples, offsets, sizes, _choose_decoder(page, (*shape, samples)))


def _cut_raw_strip(page: tifffile.TiffPage, offsets: np.ndarray, samples: int) -> Tiles:
    """An uncompressed image in one strip, as many strips, so that it need not fit in memory."""
    dtype = np.dtype(f"{page.parent.byteorder}u{page.bitspersample // 8}")
    height, width = page.imagelength, page.imagewidth
    row_bytes = width * samples * dtype.itemsize
    rows = max(1, RAW_STRIP_BYTES // row_bytes)
    tops = np.arange(0, height, rows)[:, None]
    starts = offsets + tops * row_bytes
    sizes = np.broadcast_to(np.minimum(rows, height - tops) * row_bytes, starts.shape)

    def decode(tiles: Sequence[tuple[int, memoryview]]) -> Iterator[np.ndarray]:
        return (np.frombuffer(data, dtype).reshape(-1, width, samples) for _, data in tiles)

    return Tiles((rows, width), samples, starts, sizes, decode)


def _choose_decoder(page: tifffile.TiffPage, shape: tuple[int, int, int]) -> Decoder:
    if page.compression in JPEG and page.bitspersample == 8 and shape[2] in (1, 3, 4):
        return _jpeg_decoder(page, shape)
    if page.compression == APERIO_YCBCR and page.is_svs:
        return lambda tiles: _decode_with_openslide(tiles, shape)
    if page.compression in JPEG_2000:
        return lambda tiles: (np.atleast_3d(imagecodecs.jpeg2k_decode(_check_j2k(data, shape))) for _, data in tiles)
    if page.compression in (*JPEG, COMPRESSION.OJPEG) or page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise SlideError(f"its compression ({name}, {page.bitspersample} bits) is not read. Export an 8-bit RGB TIFF.")
    decode = page.decode
    return lambda tiles: (decode(bytes(data), number)[0][0] for number, data in tiles)  # type: ignore[index]


def _jpeg_decoder(page: tifffile.TiffPage, shape: tuple[int, int, int]) -> Decoder:
    # TIFF keeps the colour space and the tables outside the tiles. An Adobe marker passes the first on to libjpeg.
    ycbcr = page.photometric == PHOTOMETRIC.YCBCR and shape[2] == 3
    start = b"\xff\xd8\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + bytes([ycbcr])
    ndpi_header = page.jpegheader  # NDPI's tiles are the restart intervals of one JPEG
    start += ndpi_header[2:] if ndpi_header else (page.jpegtables or b"").rstrip(b"\0")[2:-2]
    space = {1: "gray", 3: "rgb", 4: "cmyk"}[shape[2]]

    def decode(tiles: Sequence[tuple[int, memoryview]]) -> Iterator[np.ndarray]:
        buffer = np.empty(shape, np.uint8)
        for _, data in tiles:
            if not ndpi_header and data[:2] != b"\xff\xd8":
                raise ValueError("it does not start as a JPEG does")
            stream = b"".join((start, data[:-2], b"\xff\xd9")) if ndpi_header else start + data[2:]
            # Strict, since libjpeg would otherwise paint what is missing grey and say nothing.
            yield simplejpeg.decode_jpeg(stream, space, buffer=buffer, strict=True)

    return decode


def _check_j2k(data: memoryview, shape: tuple[int, int, int]) -> bytes:
    """OpenJPEG takes zeros for data, and allocates whatever a header asks for."""
    stream = bytes(data).rstrip(b"\0")
    start = stream.find(b"\xff\x4f\xff\x51")
    if start < 0 or b"\xff\xd9" not in stream[-16:] or bytes(512) in stream:
        raise ValueError("its JPEG 2000 data is incomplete")
    right, bottom, left, top = struct.unpack_from(">4I", stream, start + 8)
    if bottom - top > shape[0] or right - left > shape[1]:
        raise ValueError("its JPEG 2000 header claims more than a tile")
    return stream


def _decode_with_openslide(
    tiles: Sequence[tuple[int, memoryview]], shape: tuple[int, int, int]
) -> Iterator[np.ndarray]:
    """Other decoders round Aperio's YCbCr JPEG 2000 differently, so OpenSlide gets these tiles as a small slide."""
    import openslide

    height, width, _ = shape
    try:
        streams = [_check_j2k(data, shape) for _, data in tiles]
    except ValueError:
        if len(tiles) == 1:
            raise
        for tile in tiles:  # one by one, so that the error comes in the broken one's turn
            yield from _decode_with_openslide([tile], shape)
        return
    with scratch_faults(), tempfile.TemporaryDirectory(prefix="hgdist-") as folder:
        path = os.path.join(folder, "tiles.svs")
        layout = {"shape": (height * len(tiles), width, 3), "dtype": np.uint8, "tile": (height, width)}
        tifffile.imwrite(path, iter(streams), compression=APERIO_YCBCR, description="Aperio", metadata=None, **layout)  # type: ignore[arg-type]
        with openslide.OpenSlide(path) as column:
            for row in range(len(tiles)):
                yield np.asarray(column.read_region((0, row * height), 0, (width, height)))[..., :3]

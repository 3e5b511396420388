"""Local copies of slides in a bucket, for OpenSlide: whole or, for the header, with holes for the pixels."""

import configparser
import os
import posixpath
import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from hgdist.errors import SlideError
from hgdist.files import REQUEST_BYTES, redact
from hgdist.readers.slides.access import Span, open_file, read_ranges, scratch_faults
from hgdist.readers.slides.members import suffix
from hgdist.readers.slides.slide import File

BATCH_BYTES = 4 * REQUEST_BYTES
DICOM_MARGIN_BYTES = 2**12


def copy_slide(files: tuple[File, ...], folder: str, holes: Mapping[str, Sequence[Span]]) -> str:
    """Copy files as they lie beside each other, but for the holes of each URL. Returns the first one's path."""
    source = redact(files[0].url).rpartition("/")[0] + "/"
    targets = [os.path.normpath(os.path.join(folder, redact(file.url).removeprefix(source))) for file in files]
    for file, target in zip(files, targets, strict=True):
        if target.startswith(folder + os.sep):  # an object's key can hold ".."
            _copy(file, target, holes.get(file.url, ()))
    return targets[0]


def _copy(file: File, target: str, holes: Sequence[Span]) -> None:
    with scratch_faults():
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(target, "wb") as copy:
            copy.truncate(file.size)
    for batch in _batches(file.size, holes):
        parts = read_ranges(file, batch)
        with scratch_faults(), open(target, "r+b") as copy:
            for (start, _), part in zip(batch, parts, strict=True):
                copy.seek(start)
                copy.write(part)


def _batches(size: int, holes: Sequence[Span]) -> Iterator[list[Span]]:
    """What lies between the holes, in groups that fit in memory."""
    batches = defaultdict(list)
    position = 0
    for start, end in [*sorted(holes), (size, size)]:
        for first in range(position, min(start, size), REQUEST_BYTES):
            batches[first // BATCH_BYTES].append((first, min(first + REQUEST_BYTES, start, size)))
        position = max(position, end)
    return iter(batches.values())


def find_pixels(files: tuple[File, ...]) -> dict[str, Sequence[Span]]:
    """The bytes of each file that are known to hold pixels alone."""
    if suffix(files[0].url) == ".dcm":
        return {file.url: _dicom_pixels(file) for file in files}
    if suffix(files[0].url) == ".mrxs":
        with suppress(configparser.Error, struct.error, LookupError):  # OpenSlide will say what is wrong
            return _mirax_pixels(files)
    if suffix(files[0].url) == ".czi":
        with suppress(struct.error, SlideError):
            return {files[0].url: _czi_pixels(files[0])}
    return {}


def _dicom_pixels(file: File) -> list[Span]:
    from pydicom import dcmread

    with open_file(file) as stream, warnings.catch_warnings(action="ignore"), suppress(Exception):
        dcmread(stream, stop_before_pixels=True)  # type: ignore[arg-type]
        return [(stream.tell() + DICOM_MARGIN_BYTES, file.size)]
    return []


def _czi_pixels(file: File) -> list[Span]:
    """A CZI is a run of segments. The first says where the metadata and the lists of tiles and attachments are."""

    def segment(start: int) -> memoryview:
        [size] = struct.unpack("<16xQ8x", read_ranges(file, [(start, start + 32)])[0])
        return read_ranges(file, [(start + 32, start + 32 + size)])[0]

    if read_ranges(file, [(0, 10)])[0] != b"ZISRAWFILE":
        return []
    tiles_at, metadata_at, attachments_at = struct.unpack_from("<52x2Q4xQ", segment(0))
    kept = {0, tiles_at, metadata_at, attachments_at, file.size}
    if attachments_at:
        listed = segment(attachments_at)
        [count] = struct.unpack_from("<I", listed)
        kept |= {struct.unpack_from("<12xQ", listed, 256 + 128 * number)[0] for number in range(count)}
    listed, entry, tiles = segment(tiles_at), 128, set()
    for _ in range(*struct.unpack_from("<I", listed)):
        start, dimensions = struct.unpack_from("<6xQ14xI", listed, entry)
        tiles.add(start)
        entry += 32 + 20 * dimensions
    return [(start, end) for start, end in pairwise(sorted(tiles | kept)) if start not in kept]


def _mirax_pixels(files: tuple[File, ...]) -> dict[str, Sequence[Span]]:
    """Index.dat has, for each zoom level, a linked list of pages of (image, offset, length, file number)."""
    named = {posixpath.basename(file.url): file for file in files[1:]}

    def read(name: str) -> memoryview:
        return read_ranges(named[name], [(0, named[name].size)])[0] if named[name].size else memoryview(b"")

    settings = configparser.ConfigParser(interpolation=None, strict=False)
    settings.read_string(str(read("Slidedat.ini"), "utf-8-sig", "replace"))
    index = read(settings["HIERARCHICAL"]["INDEXFILE"])
    [levels_at] = struct.unpack_from("<I", index, len("01.02") + len(settings["GENERAL"]["SLIDE_ID"]))
    spans = defaultdict(list)
    seen = {0}
    for page in struct.unpack_from(f"<{settings['HIERARCHICAL']['HIER_0_COUNT']}I", index, levels_at):
        while page not in seen:
            seen.add(page)
            count, following = struct.unpack_from("<2I", index, page)
            for _, start, length, number in struct.iter_unpack("<4I", index[page + 8 : page + 8 + 16 * count]):
                spans[number].append((start, start + length))
            page = following
    return {named[settings["DATAFILE"][f"FILE_{number}"]].url: found for number, found in spans.items()}

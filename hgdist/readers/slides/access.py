"""Bytes of a slide's files, on disk or in a bucket. Names are taken literally, never as patterns."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any, TypeVar

from hgdist.errors import SlideError, StoreError
from hgdist.files import fetch_ranges, is_local, locate, patiently
from hgdist.readers.slides.slide import COPY_AGAIN, File

T = TypeVar("T")
Span = tuple[int, int]

BLOCK_BYTES = 2**17
SMALL_BYTES = 2**20  # Fetching this much takes less time than one more request.


def call(url: str, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call a file system. A local fault is the slide's own; a bucket's is waited out, or ends as a StoreError."""
    return action(*arguments, **options) if is_local(url) else patiently(url, action, *arguments, **options)


def stat(url: str) -> File:
    filesystem, path = locate(url)
    info = call(url, filesystem.info, path)
    if info["type"] == "directory":
        raise SlideError("this is a folder, not a slide. Name the slide's own file; an OME-Zarr's name ends in .zarr.")
    return _describe(url, info)


def list_files(folder: str, *, deep: bool) -> list[File]:
    filesystem, path = locate(folder)
    if deep:
        found = call(folder, filesystem.find, path, detail=True).values()
    else:
        found = call(folder, filesystem.ls, path or "/", detail=True)
    urls = ((folder + info["name"].removeprefix(path), info) for info in found)
    return sorted(
        _describe(url, info) for url, info in urls if (os.path.isfile(url) if is_local(url) else info["type"] == "file")
    )


def _describe(url: str, info: dict[str, Any]) -> File:
    if is_local(url):
        status = os.stat(url)
        return File(url, status.st_size, str(status.st_mtime_ns))
    version = next((info[key] for key in ("ETag", "etag", "LastModified", "mtime", "created") if info.get(key)), "")
    return File(url, info["size"], str(version).strip('"'))


def truncated(file: File, needed: int) -> SlideError:
    return SlideError(f"the file is truncated: it has {file.size:,} bytes and refers to {needed:,}. {COPY_AGAIN}")


def changed() -> SlideError:
    return SlideError("the file changed while it was being read. Run again once it is complete.")


def read_ranges(file: File, ranges: Sequence[Span]) -> list[memoryview]:
    """The bytes of each (start, end), whole."""
    if (end := max((end for _, end in ranges), default=0)) > file.size:
        raise truncated(file, end)
    kept = file.size if file.size <= SMALL_BYTES else BLOCK_BYTES
    if 0 < end <= kept and not is_local(file.url):
        beginning = _fetch_beginning(file, kept)
        return [beginning[start:end] for start, end in ranges]
    return _fetch(file, ranges)


@lru_cache(maxsize=8)
def _fetch_beginning(file: File, size: int) -> memoryview:
    """One request serves a file's signature, the start of its header and, if it is small, its pixels."""
    return _fetch(file, [(0, size)])[0]


def _fetch(file: File, ranges: Sequence[Span]) -> list[memoryview]:
    answers = call(file.url, fetch_ranges, file.url, ranges)
    if [len(answer) for answer in answers] != [end - start for start, end in ranges]:
        raise changed()
    return answers


@contextmanager
def scratch_faults() -> Iterator[None]:
    """A full or read-only temporary folder is no fault of the slide."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"The temporary folder cannot be written ({error}). Free space, or set TMPDIR.") from None


@contextmanager
def open_file(file: File) -> Iterator[IO[bytes]]:
    """A file object for a library to parse a header from."""
    if is_local(file.url):
        with open(file.url, "rb") as stream:
            yield stream
        return
    with _RemoteFile(file) as remote:
        try:
            yield remote  # type: ignore[misc]
        finally:
            remote.blocks.clear()
            if remote.fault:  # parsers swallow errors, and would call the file damaged
                raise remote.fault


class _RemoteFile(io.RawIOBase):
    """Reads in whole blocks and keeps them, since headers are read in many small, scattered pieces."""

    def __init__(self, file: File) -> None:
        self.file, self.name, self.position = file, file.url, 0
        self.blocks: dict[int, memoryview] = {}
        self.fault: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = int(offset) + (0, self.position, self.file.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        if self.fault:
            raise self.fault
        target = memoryview(buffer).cast("B")
        start, end = self.position, min(self.position + len(target), self.file.size)
        if start >= end:
            return 0
        firsts = range(start - start % BLOCK_BYTES, end, BLOCK_BYTES)
        absent = [first for first in firsts if first not in self.blocks]
        try:
            fetched = read_ranges(self.file, [(first, min(first + BLOCK_BYTES, self.file.size)) for first in absent])
        except Exception as error:
            self.fault = error
            raise
        self.blocks.update(zip(absent, fetched, strict=True))
        for first in firsts:
            low, high = max(first, start), min(first + BLOCK_BYTES, end)
            target[low - start : high - start] = self.blocks[first][low - first : high - first]
        self.position = end
        return end - start

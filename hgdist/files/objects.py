"""Reading, writing and removing objects. A write is whole or absent."""

import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hgdist.errors import HgdistError, InputError, StoreError
from hgdist.files.calls import explain, patiently
from hgdist.files.urls import is_local, locate, redact

PARTIAL_SUFFIX = ".partial"
# Ranges this close share a request: one more request costs more than the bytes between them.
LOCAL_GAP_BYTES, REMOTE_GAP_BYTES = 2**12, 3 * 2**19
REQUEST_BYTES = 2**24


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    filesystem, path = locate(url)
    return patiently(url, filesystem.cat_file, path, start=start, end=end)


def read_limited(url: str, most_mb: int, fault: type[HgdistError] = InputError) -> bytes:
    """A whole file that a user named, or a quick refusal if it is absent or too large."""
    filesystem, path = locate(url)
    name = redact(url)
    if is_local(url) and os.path.exists(url) and not os.access(url, os.R_OK):
        raise fault(f"{name}: no permission to read it.")
    try:
        details = patiently(url, filesystem.info, path)
        if details["type"] == "directory":
            raise fault(f"{name} is a folder, where a file is needed.")
        if (details["size"] or 0) > most_mb * 2**20:
            raise fault(f"{name} is larger than the limit of {most_mb} MB for this kind of file.")
        return read_bytes(url)
    except FileNotFoundError:
        raise fault(f"{name}: no such file.") from None


def fetch_ranges(url: str, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
    """The bytes of each (start, end), fetched side by side in few requests. It raises the file system's own errors."""
    gap = LOCAL_GAP_BYTES if is_local(url) else REMOTE_GAP_BYTES
    starts: list[int] = []
    ends: list[int] = []
    request_of = {}
    for start, end in sorted(ranges):
        if starts and start - ends[-1] <= gap and end - starts[-1] <= REQUEST_BYTES:
            ends[-1] = max(ends[-1], end)
        else:
            starts.append(start)
            ends.append(end)
        request_of[start, end] = len(starts) - 1
    filesystem, path = locate(url)
    answers = filesystem.cat_ranges([path] * len(starts), starts, ends) if starts else []
    for answer in answers:
        if isinstance(answer, BaseException):  # fsspec returns them
            raise answer
    places = ((request_of[start, end], start, end) for start, end in ranges)
    return [memoryview(answers[i])[start - starts[i] : end - starts[i]] for i, start, end in places]


def write_bytes(url: str, data: bytes) -> None:
    """Write a whole object or nothing."""
    filesystem, path = locate(url)
    patiently(url, _replace_file if is_local(url) else filesystem.pipe_file, path, data)


def _replace_file(path: str, data: bytes) -> None:
    with _replacing(path) as partial:
        partial.write_bytes(data)


@contextmanager
def _replacing(path: str) -> Iterator[Path]:
    partial = Path(f"{path}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing(url: str) -> Iterator[BinaryIO]:
    """A file too large to hold in memory. It appears at the URL, whole, when the block ends well."""
    try:
        if is_local(url):
            with _replacing(url) as partial, partial.open("wb") as file:
                yield file
        else:
            filesystem, path = locate(url)
            with tempfile.TemporaryDirectory() as folder:
                with Path(folder, "upload").open("wb") as file:
                    yield file
                patiently(url, filesystem.put_file, file.name, path)
    except OSError as error:
        raise StoreError(redact(f"Cannot write {url}: {explain(error, url)}"), url) from None


def remove(urls: list[str]) -> None:
    for url in urls:
        filesystem, path = locate(url)
        with suppress(FileNotFoundError):
            patiently(url, filesystem.rm_file, path)


def remove_empty_folders(url: str) -> None:
    """A bucket has no folders, and the walk finds none."""
    for folder, _, _ in os.walk(url, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)

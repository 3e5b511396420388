"""Paths and URLs through fsspec, so that local disk and S3 share all code."""

import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import fsspec
import tenacity

from hgdist.errors import InputError, StoreError

T = TypeVar("T")

PARTIAL_SUFFIX = ".partial"
PATIENCE_S = ContextVar("patience", default=90)
# Ranges this close share a request: one more request costs more than the bytes between them.
LOCAL_GAP_BYTES, REMOTE_GAP_BYTES = 2**12, 2**19
REQUEST_BYTES = 2**24
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
PASSING_CODES = ("RequestTimeout", "IncompleteBody")


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(url: str | os.PathLike[str]) -> str:
    """A URL or absolute path that means the same in every process."""
    text = os.fspath(url).removeprefix("file://")
    return os.path.abspath(os.path.expanduser(text)) if is_local(text) else text.rstrip("/")


def redact(text: str) -> str:
    """The text without the passwords and signed queries of any URL in it."""
    return re.sub(r"(https?://[^\s?]+)\?\S+", r"\1", re.sub(r"://[^/\s@]+@", "://", text))


def safe_name(text: str) -> str:
    """A file name for any text: what paths, URLs or Windows give a meaning is percent-encoded."""
    name = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^\.|[. ]$', lambda found: f"%{ord(found[0]):02X}", text)
    return name if len(name.encode()) <= 160 else name[:32] + hashlib.sha256(text.encode()).hexdigest()[:24]


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a URL and the path on it. Names are taken literally: never pass them to a glob."""
    if is_local(url):
        return fsspec.filesystem("file"), url
    protocol = url.partition("://")[0]
    # Cached listings would hide what other processes wrote.
    options: dict[str, Any] = {"use_listings_cache": False}
    if protocol == "s3":
        options["max_concurrency"] = 1  # or each read first asks for the object's size
    try:
        filesystem = fsspec.filesystem(protocol, **options)
    except (ValueError, ImportError) as error:
        raise InputError(redact(f"Cannot open {url}: {error}")) from None
    return filesystem, filesystem._strip_protocol(url)


def patiently(url: str, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call a file system, waiting out passing faults. Lasting ones, but for a missing file, become a StoreError."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_passing),
        wait=tenacity.wait_random_exponential(0.2, max=8),
        stop=tenacity.stop_after_delay(PATIENCE_S.get()),
        reraise=True,
    )
    try:
        return action(*arguments, **options) if is_local(url) else retrying(action, *arguments, **options)
    except FileNotFoundError:
        raise
    except Exception as error:
        raise StoreError(redact(f"{url}: {_explain(error, url)}"), url) from None


@contextmanager
def impatience() -> Iterator[None]:
    """Do not wait out faults: for a first contact, where silence more likely means a wrong address, or a last one."""
    token = PATIENCE_S.set(0)
    try:
        yield
    finally:
        PATIENCE_S.reset(token)


def _is_passing(error: BaseException) -> bool:
    import aiohttp
    from botocore import exceptions as boto

    cause = error.__cause__ or error
    if isinstance(cause, boto.ClientError):
        status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status in PASSING_STATUSES or cause.response["Error"].get("Code") in PASSING_CODES
    broken = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, aiohttp.ClientPayloadError)
    return isinstance(error, (*broken, aiohttp.ClientConnectionError, ConnectionError, TimeoutError))


def _explain(error: Exception, url: str) -> str:
    cause = str(getattr(error, "strerror", None) or error).rstrip(".")
    if not is_local(url) and (isinstance(error, PermissionError) or "Credentials" in type(error).__name__):
        return f"{cause}. Check the AWS credentials (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE)."
    return f"{cause}."


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    filesystem, path = locate(url)
    return patiently(url, filesystem.cat_file, path, start=start, end=end)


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
        raise StoreError(redact(f"Cannot write {url}: {_explain(error, url)}"), url) from None


def list_sizes(url: str) -> dict[str, int]:
    """Every object under a folder, by its relative name."""
    filesystem, path = locate(url)
    found = patiently(url, filesystem.find, path, detail=True)
    return {name[len(path) + 1 :]: info["size"] for name, info in found.items()}


def list_by_folder(url: str) -> dict[str, dict[str, int]]:
    """The same listing, split by the folders directly under the URL."""
    folders: dict[str, dict[str, int]] = {}
    for path, size in sorted(list_sizes(url).items()):
        folder, _, name = path.partition("/")
        folders.setdefault(folder, {})[name] = size
    return folders


def list_names(url: str) -> list[str]:
    """What lies directly in a folder."""
    filesystem, path = locate(url)
    try:
        names = patiently(url, filesystem.ls, path, detail=False)
    except FileNotFoundError:
        return []
    return sorted(filter(None, (name[len(path) :].strip("/") for name in names)))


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

"""Paths and URLs through fsspec, so that local disk and S3 share all code."""

import os
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import fsspec
import tenacity

from hgdist.errors import StoreError

T = TypeVar("T")

PARTIAL_SUFFIX = ".partial"
PATIENCE_S = 90


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(url: str | os.PathLike[str]) -> str:
    """A URL or absolute path that means the same in every process."""
    text = os.fspath(url).removeprefix("file://")
    return os.path.abspath(os.path.expanduser(text)) if is_local(text) else text.rstrip("/")


def redact(text: str) -> str:
    """The text without the passwords and signed queries of any URL in it."""
    return re.sub(r"(https?://[^\s?]+)\?\S+", r"\1", re.sub(r"://[^/\s@]+@", "://", text))


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a URL and the path on it. Names are taken literally: never pass them to a glob."""
    if is_local(url):
        return fsspec.filesystem("file"), url
    protocol = url.partition("://")[0]
    # Cached listings would hide what other processes wrote.
    filesystem = fsspec.filesystem(protocol, use_listings_cache=False)
    return filesystem, filesystem._strip_protocol(url)


def patiently(url: str, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call a file system, waiting out passing faults. Lasting ones, but for a missing file, become a StoreError."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_passing),
        wait=tenacity.wait_random_exponential(0.2, max=8),
        stop=tenacity.stop_after_delay(PATIENCE_S),
        reraise=True,
    )
    try:
        return action(*arguments, **options) if is_local(url) else retrying(action, *arguments, **options)
    except FileNotFoundError:
        raise
    except Exception as error:
        raise StoreError(redact(f"{url}: {error}")) from None


def _is_passing(error: BaseException) -> bool:
    return not isinstance(error, FileNotFoundError | PermissionError)


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    filesystem, path = locate(url)
    return patiently(url, filesystem.cat_file, path, start, end)


def write_bytes(url: str, data: bytes) -> None:
    """Write a whole object or nothing."""
    filesystem, path = locate(url)
    patiently(url, _replace_file if is_local(url) else filesystem.pipe_file, path, data)


def _replace_file(path: str, data: bytes) -> None:
    partial = Path(f"{path}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

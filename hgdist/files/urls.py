"""What a path or URL means."""

import hashlib
import os
import re
from typing import Any

import fsspec

from hgdist.errors import InputError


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

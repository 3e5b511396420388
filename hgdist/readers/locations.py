"""Where a cohort's files are: resolving what was typed, checking that it exists and searching folders."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from hgdist import files
from hgdist.errors import InputError, StoreError

SECRET = re.compile(r"://[^/@]*(:.*)?@|^https?://.*\?", re.IGNORECASE)
FEW = 32  # Up to this many objects or folders are asked for one by one; for more, their common prefix is listed.


def resolve(typed: str | os.PathLike[str], folder: str = "") -> str:
    """The absolute URL of a path that is relative to a folder, by default the working one."""
    text = os.fspath(typed).removeprefix("file://")
    if "\0" in text:
        raise InputError("a path holds a NUL character")
    if not files.is_local(text):
        if SECRET.search(text):
            raise InputError("a URL holds a password or a signed query. Give credentials through the environment.")
        try:
            files.locate(text)
        except (ValueError, ImportError):
            raise InputError(f"cannot open {text.partition('://')[0]}:// URLs. Use a path or s3://.") from None
        return files.absolute(text)
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise InputError(f"{text} is on a Windows drive. Give its path on this computer, or relative to the table.")
    text = os.path.expanduser(text.replace("\\", "/"))
    protocol, mark, path = folder.rpartition("://")
    if mark and not text.startswith("/"):
        return f"{protocol}://{posixpath.normpath(f'{path}/{text}')}"
    return files.absolute(os.path.join(folder, text))


def is_folder(url: str) -> bool:
    filesystem, path = files.locate(url)
    return files.patiently(url, filesystem.isdir, path)


def find_absent(urls: Iterable[str]) -> set[str]:
    """Those of the URLs that name nothing. Thousands in one bucket take a request for every thousand objects."""
    buckets = defaultdict(list)
    absent = set()
    for url in set(urls):
        if re.match("s3://[^/]+/", url):
            buckets[url.split("/")[2]].append(url)
        elif not _exists(url):
            absent.add(url)
    for members in buckets.values():
        listed = _find_listed(members) if len(members) > FEW else None
        absent |= {url for url in members if not (_exists(url) if listed is None else url in listed)}
    return absent


def respell_accents(urls: Iterable[str]) -> dict[str, str]:
    """The real name of each file whose accents are encoded the other way, as after a copy from macOS."""
    absent = find_absent(url for url in urls if not url.isascii())
    others = {unicodedata.normalize(form, url): url for url in absent for form in ("NFC", "NFD")}
    return {others[url]: url for url in others.keys() - find_absent(others)}


def _exists(url: str) -> bool:
    if files.is_local(url):
        return os.path.exists(url)
    filesystem, path = files.locate(url)
    try:
        return bool(files.patiently(url, filesystem.info, path))
    except FileNotFoundError:
        return False


def _find_listed(urls: list[str]) -> set[str] | None:
    """Those of one bucket's URLs that are objects or folders, or None if the keys may read but not list."""
    wanted, found = set(urls), set()
    folders = {posixpath.dirname(url.removeprefix("s3://")) for url in urls}
    try:
        if len(folders) <= FEW:
            return wanted & {f"s3://{path}/{name}" for path in folders for name in files.list_names(f"s3://{path}")}
        top = f"s3://{posixpath.commonpath(list(folders))}"
        for name, _ in files.walk_sizes(top):
            found |= wanted.intersection(accumulate([top, *name.split("/")], "{}/{}".format))
    except StoreError:  # Any other cause will show when the objects are asked for one by one.
        return None
    return found


def find_slides(folder: str, suffixes: tuple[str, ...]) -> list[str]:
    """The slides at any depth, without hidden files, hgdist's own outputs or the parts of other slides."""
    names = {re.sub(r"(?i)(\.zarr)/.*", r"\1", name) for name in _walk(folder)}
    stores = tuple(name.removesuffix("hgdist.json") for name in names if name.endswith("/hgdist.json"))
    parts = tuple(name[: -len(".mrxs")] + "/" for name in names if name.lower().endswith(".mrxs"))
    return [
        f"{folder}/{name}"
        for name in sorted(names)
        if name.lower().endswith(suffixes)
        and not name.startswith(stores + parts)
        and not re.search(r"(^|/)(\.|__MACOSX/)|\.labels\.tif$", name)
    ]


def _walk(folder: str) -> Iterator[str]:
    """Paths from the folder. A local Zarr is not entered, since it may hold millions of files."""
    if not files.is_local(folder):
        yield from (name for name, _ in files.walk_sizes(folder))
        return
    seen = set()
    for parent, children, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            children.clear()
            continue
        seen.add(real)
        zarrs = [child for child in children if child.lower().endswith(".zarr")]
        children[:] = sorted(child for child in children if child not in zarrs and not child.startswith("."))
        yield from (os.path.relpath(os.path.join(parent, name), folder).replace(os.sep, "/") for name in names + zarrs)


def _refuse_unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}. Make it readable, or list the slides in a table.")

"""What a folder holds. One that does not exist holds nothing."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hgdist.files.calls import patiently
from hgdist.files.urls import locate


def walk_sizes(url: str) -> Iterator[tuple[str, int]]:
    """The relative name and size of every object under a folder. It is listed only as far as this is read."""
    filesystem, path = locate(url)
    if url.startswith("s3://"):
        for prefix, page in _pages(url):
            yield from ((found["Key"].removeprefix(prefix), found["Size"]) for found in page.get("Contents", ()))
        return
    for _, _, found in filesystem.walk(path, detail=True):
        yield from ((info["name"][len(path) + 1 :], info["size"]) for info in found.values())


def list_sizes(url: str) -> dict[str, int]:
    return dict(walk_sizes(url))


def list_by_folder(url: str) -> dict[str, dict[str, int]]:
    """The same listing, split by the folders directly under the URL."""
    folders: dict[str, dict[str, int]] = {}
    for path, size in sorted(walk_sizes(url)):
        folder, _, name = path.partition("/")
        folders.setdefault(folder, {})[name] = size
    return folders


def list_names(url: str) -> list[str]:
    """What lies directly in a folder."""
    filesystem, path = locate(url)
    names: list[str] = []
    if url.startswith("s3://"):
        for prefix, page in _pages(url, Delimiter="/"):
            names += [found["Key"].removeprefix(prefix) for found in page.get("Contents", ())]
            names += [found["Prefix"].removeprefix(prefix) for found in page.get("CommonPrefixes", ())]
    else:
        with suppress(FileNotFoundError):
            names = [name[len(path) :] for name in patiently(url, filesystem.ls, path, detail=False)]
    return sorted({name.strip("/") for name in names} - {""})


def _pages(url: str, **options: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """s3fs's own listings take quadratic time in the number of folders, and look above a folder that is empty."""
    filesystem, path = locate(url)
    bucket, key, _ = filesystem.split_path(path)
    prefix = f"{key}/".lstrip("/")
    with suppress(FileNotFoundError):
        while True:
            page = patiently(url, filesystem.call_s3, "list_objects_v2", Bucket=bucket, Prefix=prefix, **options)
            yield prefix, page
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

"""Which files make up a slide."""

import posixpath
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from hgdist.errors import SlideError
from hgdist.files import absolute, redact
from hgdist.readers.slides.access import list_files, open_file, stat
from hgdist.readers.slides.slide import File, faults

SERIES_UID = 0x0020000E
INDEX_SUFFIXES = (".mrxs", ".vms", ".vmu", ".dcm")


def suffix(url: str) -> str:
    return posixpath.splitext(redact(url))[1].lower()


def is_zarr(url: str) -> bool:
    """Whether this is an OME-Zarr folder, or a numbered image inside one."""
    return re.search(r"\.zarr(/\d+)?$", url, re.IGNORECASE) is not None


def fingerprint(url: str) -> list[tuple[str, int, str]]:
    """The name, size and ETag or modification time of each file of a slide. Moving its folder changes none."""
    url = absolute(url)
    folder = url.rpartition("/")[0] + "/"
    with faults(url):
        return sorted(
            (redact(file.url).removeprefix(redact(folder)), file.size, file.version) for file in list_members(url)
        )


def distinct_slides(urls: Iterable[str]) -> list[str]:
    """The files found in a folder, without those that are part of another, such as a DICOM slide's further levels."""
    urls = list(urls)
    parts: set[str] = set()
    for url in urls:
        if suffix(url) in INDEX_SUFFIXES and absolute(url) not in parts:
            with suppress(SlideError), faults(url):  # it stays in the list, and fails alone
                parts.update(file.url for file in list_members(absolute(url))[1:])
    return [url for url in urls if absolute(url) not in parts]


def list_members(url: str) -> tuple[File, ...]:
    """The files of a slide, the named one first."""
    if is_zarr(url):
        if files := list_files(url, deep=True):
            return tuple(files)
        raise FileNotFoundError(url)
    main = stat(url)
    find = {".mrxs": _mirax_data, ".vms": _hamamatsu_data, ".vmu": _hamamatsu_data, ".dcm": _dicom_siblings}
    return (main, *find[suffix(url)](main)) if suffix(url) in find else (main,)


def _mirax_data(main: File) -> list[File]:
    folder = posixpath.splitext(main.url)[0]
    files = list_files(folder, deep=True)
    if not any(file.url.endswith("/Slidedat.ini") for file in files):
        raise SlideError(
            f"a MIRAX slide's pixels are in the folder '{posixpath.basename(folder)}' beside it, which is missing or "
            "lacks Slidedat.ini. Copy the whole folder too."
        )
    return files


def _hamamatsu_data(main: File) -> list[File]:
    with open_file(main) as stream:
        index = stream.read(2**16).decode(errors="replace")
    names = {name.strip() for name in re.findall(r"^(?:\w+File[(\d,)]*|MacroImage)\s*=(.*)$", index, re.MULTILINE)}
    return [file for file in _siblings(main) if posixpath.basename(file.url) in names]


def _dicom_siblings(main: File) -> list[File]:
    series = _dicom_series(main)
    candidates = (file for file in _siblings(main) if suffix(file.url) in (".dcm", ""))
    return [file for file in candidates if _dicom_series(file) == series] if series else []


def _siblings(main: File) -> list[File]:
    return [file for file in list_files(main.url.rpartition("/")[0], deep=False) if file.url != main.url]


@lru_cache(maxsize=2**14)
def _dicom_series(file: File) -> bytes | None:
    from pydicom.filereader import read_partial

    with open_file(file) as stream, warnings.catch_warnings(action="ignore"), suppress(Exception):
        start = read_partial(stream, stop_when=lambda tag, *_: tag > SERIES_UID)  # type: ignore[arg-type]
        return start.get_item(SERIES_UID).value
    return None  # not DICOM, so no part of a DICOM slide

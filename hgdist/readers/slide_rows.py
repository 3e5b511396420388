"""The columns of a cohort that are about files: paths, ids and scales."""

import os
import re
import unicodedata
from collections import defaultdict

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from hgdist import files
from hgdist.errors import InputError
from hgdist.readers import locations
from hgdist.readers.columns import sample
from hgdist.readers.sheet import Sheet, convert, fill
from hgdist.readers.spelling import is_unknown
from hgdist.settings.root import Mpp

_MPP: TypeAdapter[float] = TypeAdapter(Mpp)


def resolve_paths(sheet: Sheet, folder: str) -> None:
    """Make the paths absolute. A row without a usable slide is a problem, and goes no further."""
    for name in ("slide", "roi"):
        urls = []
        for row, cell in sheet.column(name).items():
            url = ""
            try:
                if cell and not (name == "roi" and _is_blank(cell)):
                    url = locations.resolve(cell.strip('"'), folder)  # Windows quotes a path that is copied.
                elif name == "slide":
                    sheet.problems.append(f"{row}: the slide is blank. Name its file, or remove the row")
            except InputError as error:
                sheet.problems.append(f"{row}: {error}")
            urls.append(url)
        real = locations.respell_accents(urls)
        sheet.frame[name] = pd.Series([real.get(url, url) for url in urls], index=sheet.frame.index, dtype=object)
    sheet.frame = sheet.frame[sheet.frame["slide"] != ""].copy()


def _is_blank(cell: str) -> bool:
    return is_unknown(cell) or cell == "-"


def check_files(sheet: Sheet) -> None:
    slides, regions = sheet.column("slide"), sheet.column("roi")
    absent = locations.find_absent({*slides, *regions} - {""})
    sheet.complain(slides[slides.isin(absent)], lambda url: f"no such slide: {url}")
    sheet.complain(regions[regions.isin(absent)], lambda url: f"no such annotation file: {url}")


def name_slides(sheet: Sheet) -> pd.Series:
    """Give each row an id of its own. Returns the id that all rows of each row's file share."""
    slides, regions, typed = sheet.column("slide"), sheet.column("roi"), sheet.column("id")
    real_slides, real_regions = convert(slides, _real), convert(regions, _real)
    names = convert(slides, _shortest_names(set(slides)).__getitem__)
    region_names = convert(regions, _shortest_names(set(regions)).__getitem__)
    ids = fill(typed, names.where(~slides.duplicated(keep=False) | (regions == ""), names + "_" + region_names))
    by_file, by_id = defaultdict(list), defaultdict(list)
    for row, slide, region, name in zip(slides.index, real_slides, real_regions, ids, strict=True):
        by_file[slide, region].append(row)
        if len(by_file[slide, region]) == 1:
            by_id[name].append(row)
    for (slide, _), rows in by_file.items():
        if len(rows) > 1:
            sheet.problems.append(f"{sample(rows)}: {slide} is listed more than once with the same region. Keep one")
    for name, rows in by_id.items():
        if len(rows) > 1:
            sheet.problems.append(f"{sample(rows)}: each has the id {name}. Give every slide an id of its own")
    sheet.frame["id"] = ids
    return ids.where(~real_slides.duplicated(keep=False), names.groupby(real_slides).transform("min"))


def _real(url: str) -> str:
    return os.path.realpath(url) if url and files.is_local(url) else url


def _shortest_names(urls: set[str]) -> dict[str, str]:
    """Each file's stem or, for those that share one, the least of its path that tells them apart."""
    groups = defaultdict(list)
    for url in urls:
        groups[_name(url, 1, suffix=False)].append(url)
    names: dict[str, str] = {}
    for group in groups.values():
        depths = range(1, max(url.count("/") for url in group) + 2)
        for suffix, depth in [(suffix, depth) for suffix in (False, True) for depth in depths]:
            names |= {url: _name(url, depth, suffix=suffix) for url in group}
            if len({names[url] for url in group}) == len(group):
                break
    return names


def _name(url: str, depth: int, *, suffix: bool) -> str:
    path = url if suffix else re.sub(r"(?i)(?<=[^/])(\.ome)?\.[a-z0-9]+$", "", url)
    return unicodedata.normalize("NFC", "_".join(re.split(r"[/\\]", path)[-depth:])).strip()


def read_scales(sheet: Sheet) -> None:
    """Turn the mpp column into numbers. No scale reaches a thousand, so a comma is a decimal one."""

    def scale(cell: str) -> float | None:
        if _is_blank(cell):
            return np.nan
        try:
            return _MPP.validate_python(re.sub(r"\s*([µμu]m(/px|/pixel)?|mpp)$", "", cell).replace(",", "."))
        except ValidationError:
            return None

    cells = sheet.column("mpp")
    scales = convert(cells, scale)
    wrong = [value is None for value in scales]
    sheet.complain(cells[wrong], lambda cell: f"mpp is {cell!r}, not microns per pixel between 0.05 and 50")
    sheet.frame["mpp"] = scales.astype(float)

"""The cells of an Excel workbook, as the text that was typed into them."""

import datetime
import io
import re
import warnings
import zipfile
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from hgdist.errors import InputError

MAX_UNPACKED_MB = 256
MAX_CELLS = 10_000_000
UNCALCULATED = "#UNCALCULATED!"


class Date(str):
    """A cell that Excel holds as a date, which is also what it makes of an id such as 1-2."""


def read_sheets(data: bytes, name: str) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # It tells of styles and extensions that it skips.
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_MB * 2**20:
                raise InputError(f"{name} unpacks to over the limit of {MAX_UNPACKED_MB} MB. Save it as CSV.")
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return {
                sheet.title: _read_sheet(sheet, archive.read(sheet._worksheet_path), name)
                for sheet in book.worksheets
                if sheet.sheet_state == "visible"
            }
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, zlib, the XML parser or openpyxl.
        raise InputError(f"{name} is not a readable .xlsx workbook ({error}). Save it again as .xlsx or CSV.") from None


def _read_sheet(sheet: Any, xml: bytes, name: str) -> list[list[str]]:
    sheet.reset_dimensions()  # Some writers declare a wrong size, which would cut rows off.
    rows, cells = [], 0
    for row in sheet.iter_rows():
        rows.append([_as_typed(cell) for cell in row])
        if (cells := cells + len(row) + 1) > MAX_CELLS:
            raise InputError(f"{name} has more than the limit of {MAX_CELLS:,} cells in a sheet. Save it as CSV.")
    # In its streaming mode openpyxl shows neither merged cells nor formulas that were saved without a result.
    for place in re.findall(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>', xml):
        column, row, _, _ = range_boundaries(place.decode())
        rows[row - 1][column - 1] = UNCALCULATED
    for area in re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        column, first, _, last = range_boundaries(area.decode())
        for below in rows[first:last]:
            if any(below) and column <= len(rows[first - 1]):
                below.extend([""] * (column - len(below)))
                below[column - 1] = rows[first - 1][column - 1]
    return rows


def _as_typed(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return Date(str(value).removesuffix(" 00:00:00"))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return str(value)

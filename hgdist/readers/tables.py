"""Tables as people save them, read as text so that nothing is reinterpreted; and CSV that is safe to open."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np
import pandas as pd

from hgdist.errors import InputError, list_problems
from hgdist.files import read_limited
from hgdist.readers import locations
from hgdist.readers.columns import sample

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")
MAX_MB = 512
MAX_ROWS = 1_000_000
MAX_CELLS = 250_000_000
HEADER_ROWS = 50  # The header is looked for among this many rows.

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_FORMULA = re.compile(rf"(?!{NUMBER}\Z)'*\s*[=+\-@\t]")
_INVISIBLE = " \t\r\n\xa0\u2007\u202f\u200b\u200e\u200f\u2060\u3000\ufeff"

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame
HeaderScore = Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    """Text, with "" for blanks, or floats where the source had them. The index names each row for messages."""
    name: str
    folder: str = ""
    """What its paths are relative to."""
    delimiter: str = ""
    dates: frozenset[tuple[str, str]] = frozenset()
    """The rows and headers of the cells that Excel holds as dates."""


def read_table(source: TableSource, *, score: HeaderScore, needs: str, sheet: str | None = None) -> Table:
    """Read a table whose header is the row that scores best; `needs` says what a header must have to score at all."""
    if isinstance(source, pd.DataFrame):
        return Table(_from_frame(source, "The DataFrame", score, needs), "The DataFrame")
    url = locations.resolve(source)
    data, folder = read_limited(url, MAX_MB), os.path.dirname(url)
    if data.startswith(b"PAR1"):
        return Table(_from_frame(_read_parquet(data, url), url, score, needs), url, folder)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{url} is an old .xls workbook, or has a password. Save it as plain .xlsx or CSV.")
    if data.startswith(b"PK\x03\x04"):
        return _read_workbook(data, url, score, needs, sheet)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{url}, line {line}: this is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from None
    delimiter = max(",;\t|", key=lambda mark: _find_header(_split_start(text, mark), score)[0])
    rows = _split(text, delimiter, url)
    return Table(_from_rows(rows, url, score, needs, ragged=False), url, folder, delimiter)


def _split_start(text: str, delimiter: str) -> Iterable[list[str]]:
    for line in islice(io.StringIO(text[: 2**22], newline=None), HEADER_ROWS):
        yield [cell.strip('"\n ') for cell in line.split(delimiter)]


def _split(text: str, delimiter: str, name: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        for row in csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True):
            rows.append([cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell for cell in row])
            _check_size(len(rows) - HEADER_ROWS, 1, name)
    except csv.Error as error:
        raise InputError(f"{name}, row {len(rows) + 1}: {error}. Look for a stray or unclosed quote.") from None
    return rows


def _read_workbook(data: bytes, url: str, score: HeaderScore, needs: str, chosen: str | None) -> Table:
    from hgdist.readers.workbooks import UNCALCULATED, Date, read_sheets

    sheets = read_sheets(data, url)
    likely = [chosen] if chosen in sheets else [name for name, rows in sheets.items() if _find_header(rows, score)[0]]
    if len(likely) > 1:
        raise InputError(f"{url} has several tables: {sample(likely)}. Choose one with --set columns.sheet=NAME.")
    rows = sheets[likely[0]] if likely else next(iter(sheets.values()), [])
    if empty := [f"row {number}" for number, row in enumerate(rows, 1) if UNCALCULATED in row]:
        raise InputError(f"{url}, {sample(empty)}: a formula was saved without its result. Open and save it in Excel.")
    frame = _from_rows(rows, url, score, needs, ragged=True)
    header = [cell.strip(_INVISIBLE) for cell in rows[_find_header(rows, score)[1]]]
    dates = {
        (f"row {number}", column)
        for number, row in enumerate(rows, 1)
        for column, cell in zip(header, row, strict=False)
        if isinstance(cell, Date)
    }
    return Table(frame, url, os.path.dirname(url), dates=frozenset(dates))


def _read_parquet(data: bytes, name: str) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(data))
        _check_size(file.metadata.num_rows, file.metadata.num_columns, name)
        return file.read().to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{name} is not a readable Parquet file: {error}") from None


def _find_header(rows: Iterable[list[str]], score: HeaderScore) -> tuple[int, int]:
    """The best score, and the first row that has it. Of equal rows the fuller wins, which a title is not."""
    ranks = [(score(row), sum(map(bool, row)), -index) for index, row in enumerate(islice(rows, HEADER_ROWS))]
    best, _, index = max(ranks, default=(0, 0, 0))
    return best, -index


def _from_rows(rows: list[list[str]], name: str, score: HeaderScore, needs: str, *, ragged: bool) -> pd.DataFrame:
    start = _find_header(rows, score)[1]
    header = [cell.strip(_INVISIBLE) for cell in rows[start]] if rows else []
    _check_header(header, name, score, needs)
    named = [index for index, cell in enumerate(header) if cell]
    # Blank cells past the header are harmless if every row has them. In one row, they show a stray separator.
    widest = max(len(header), min((len(row) for row in rows[start + 1 :] if any(row)), default=0))
    body, problems = {}, []
    for number, typed in enumerate(rows[start + 1 :], start + 2):
        row = [cell.strip(_INVISIBLE) for cell in typed]
        if not any(row) or row == header:
            continue
        if not ragged and (not named[-1] < len(row) <= widest or any(row[len(header) :])):
            problems.append(f"row {number} has {len(row)} cells, and the header {len(header)}")
        elif any(cells := [row[index] if index < len(row) else "" for index in named]):
            body[f"row {number}"] = cells
    if problems:
        remedy = "Give each row a cell for every column, quote cells that hold the separator, and remove notes"
        raise InputError(list_problems(f"{name} has rows that do not fit its header. {remedy}:", problems))
    _check_size(len(body), len(named), name)
    return pd.DataFrame(list(body.values()), index=list(body), columns=[header[i] for i in named], dtype=object)


def _from_frame(frame: pd.DataFrame, name: str, score: HeaderScore, needs: str) -> pd.DataFrame:
    _check_size(len(frame), len(frame.columns), name)
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    header = [str(column).strip(_INVISIBLE) for column in frame.columns]
    _check_header(header, name, score, needs)
    columns = {
        key: column.to_numpy(float, na_value=np.nan) if column.dtype.kind == "f" else as_text(column).to_numpy(object)
        for key, (_, column) in zip(header, frame.items(), strict=True)
        if key
    }
    typed = pd.DataFrame(columns, index=[f"row {number + 1}" for number in range(len(frame))])
    return typed[(typed.notna() & typed.ne("")).any(axis=1)]


def _check_header(header: list[str], name: str, score: HeaderScore, needs: str) -> None:
    if not any(header):
        raise InputError(f"{name} is empty.")
    if not score(header):
        raise InputError(f"{name} has no header row with {needs}. It starts with: {sample(map(repr, header), 30)}.")
    if twice := [repr(cell) for cell, count in Counter(header).items() if cell and count > 1]:
        raise InputError(f"{name} has more than one column called {sample(twice)}. Rename or remove the others.")


def _check_size(rows: int, columns: int, name: str) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(f"{name} is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells.")


def as_text(column: pd.Series) -> pd.Series:
    """A column as text, with "" for blanks. Whole numbers lose the .0 that pandas gives them beside a blank."""
    cells = [
        "" if blank else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip(_INVISIBLE)
        for cell, blank in zip(column.astype(object), column.isna(), strict=True)
    ]
    return pd.Series(cells, index=column.index, dtype=object)


def to_csv_bytes(frame: pd.DataFrame, *, header: bool = True) -> bytes:
    """CSV in which an apostrophe precedes any text that a spreadsheet would run. `read_table` takes it off again."""
    inert = frame.rename(columns=_make_inert)
    for index, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            inert.isetitem(index, frame.iloc[:, index].astype(object).map(_make_inert).to_numpy(object))
    return inert.to_csv(index=False, header=header, lineterminator="\n").encode()


def _make_inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\r", "\n")  # The csv module leaves a lone carriage return unquoted, which starts a row.
    return f"'{text}" if _FORMULA.match(text) else text

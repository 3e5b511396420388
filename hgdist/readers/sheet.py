"""A table on its way to being checked, and the problems found in it so far."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping

import pandas as pd

from hgdist.errors import InputError, list_problems
from hgdist.readers.columns import match_roles
from hgdist.readers.tables import Table, as_text

_SPREADSHEET_ERROR = r"#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)|#{3,}"
_ROUNDED_ID = r"\d[.,]\d+[Ee]\+\d\d"


class Sheet:
    """It gathers every problem, so that all can be fixed in one go."""

    def __init__(self, table: Table, named: Mapping[str, str | None], label: str) -> None:
        self.name, self.label, self.frame, self.dates = table.name, label, table.frame, set(table.dates)
        self.rename(match_roles(list(table.frame.columns), named, reserved=label))
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.left_out: list[tuple[str, str]] = []

    def rename(self, names: Mapping[str, str]) -> None:
        self.frame = self.frame.rename(columns=names)
        self.dates = {(row, names.get(header, header)) for row, header in self.dates}

    def column(self, name: str) -> pd.Series:
        """A column as text, which is blank if the table has none. Accents get one encoding, except in paths."""
        if name not in self.frame:
            return pd.Series("", index=self.frame.index, dtype=object)
        text = as_text(self.frame[name])
        return text if name in ("slide", "roi") else convert(text, lambda cell: unicodedata.normalize("NFC", cell))

    def complain(self, cells: pd.Series, describe: Callable[[str], str]) -> None:
        self.problems += [f"{row}: {describe(cell)}" for row, cell in cells.items()]

    def check_intact(self, name: str) -> None:
        """Find the cells that a spreadsheet has overwritten."""
        cells = self.column(name)
        spoilt = matches(cells, f"{_SPREADSHEET_ERROR}|{_ROUNDED_ID}" if name != self.label else _SPREADSHEET_ERROR)
        self.complain(cells[spoilt], lambda cell: f"{name} is {cell}, which a spreadsheet put there. Type it as text")
        dates = cells[cells.index.isin([row for row, column in self.dates if column == name])]
        self.complain(dates, lambda cell: f"Excel holds {name} as the date {cell}. Format it as text and type it again")

    def leave_out(self, reasons: pd.Series) -> None:
        """Drop the rows that have a reason, and count them."""
        dropped = reasons[reasons != ""]
        slides = dict.fromkeys(zip(self.frame.loc[dropped.index, "id"], dropped, strict=True))
        self.left_out += slides
        self.notes += [f"Left out {count}: {why}." for why, count in Counter(why for _, why in slides).items()]
        self.frame = self.frame[reasons == ""].copy()

    def raise_problems(self) -> None:
        if problems := list(dict.fromkeys(self.problems)):
            problems.sort(key=lambda problem: int(row[1]) if (row := re.match(r"row (\d+)", problem)) else 0)
            count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
            raise InputError(list_problems(f"{self.name} has {count}:", problems))


def convert(cells: pd.Series, function: Callable[[str], object]) -> pd.Series:
    """Apply a function once to each distinct cell."""
    results = {cell: function(cell) for cell in cells.unique()}
    return pd.Series([results[cell] for cell in cells.to_numpy(object)], index=cells.index, dtype=object)


def look_up(cells: pd.Series, values: Mapping[str, str]) -> pd.Series:
    return convert(cells, lambda cell: values.get(cell, ""))


def matches(cells: pd.Series, pattern: str) -> pd.Series:
    return convert(cells, re.compile(pattern).fullmatch).notna()


def fill(cells: pd.Series, others: pd.Series) -> pd.Series:
    return cells.where(cells != "", others)

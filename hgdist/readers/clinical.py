"""Joining a clinical table to the slides by patient."""

from collections.abc import Collection, Sequence

import pandas as pd

from hgdist.errors import InputError
from hgdist.readers.columns import find_column, fold, roles_in, sample
from hgdist.readers.sheet import Sheet, convert, fill, look_up
from hgdist.readers.spelling import is_unknown, meaning
from hgdist.readers.tables import Table, TableSource, read_table
from hgdist.settings.cohort import Columns


def read_clinical(source: TableSource, columns: Columns) -> Table:
    named = {"patient": columns.labels_patient or columns.patient, "case": columns.case}

    def score(header: Sequence[str]) -> int:
        return int(any(roles_in(header, named)))

    needs = "a patient column (name another header with --set columns.labels_patient=HEADER)"
    table = read_table(source, score=score, needs=needs, sheet=columns.sheet)
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows.")
    return table


def join_clinical(sheet: Sheet, table: Table, columns: Columns, *, needed: Collection[str]) -> None:
    """Add the table's columns. Where its rows disagree, that is a problem in a needed column and a blank in others."""
    named = {role: getattr(columns, role) for role in ("patient", "case", "site")}
    named = {role: name and find_column(table.frame.columns, name) for role, name in named.items()}
    named["patient"] = columns.labels_patient or named["patient"]
    clinical = Sheet(table, named, sheet.label)
    ours, theirs = _keys(sheet, clinical)
    _check_overlap(sheet, clinical, ours, theirs)
    clinical.frame, theirs = clinical.frame[theirs.isin(ours)], theirs[theirs.isin(ours)]
    for header in [name for name in clinical.frame if fold(name) not in ("patient", "case", "slide", "id", "roi")]:
        name = find_column(sheet.frame.columns, header) or header
        matters = fold(name) in map(fold, needed)
        given = _values_by_key(theirs, clinical.column(header), name)
        for key, values in given.items():
            if matters and len(values) > 1:
                found = " and ".join(f"{cell} in {row}" for cell, row in values.values())
                sheet.problems.append(f"{table.name} gives {key} more than one {name}: {found}")
        agreed = {key: next(iter(values.values()))[0] for key, values in given.items() if len(values) == 1}
        joined = look_up(ours, agreed)
        typed = convert(sheet.column(name), lambda cell: "" if is_unknown(cell) else cell)
        for row, mine, other in zip(typed.index, typed, joined, strict=True):
            if matters and mine and other and meaning(name, mine) != meaning(name, other):
                sheet.problems.append(f"{row}: {name} is {mine}, but {other} in {table.name}")
        sheet.frame[name] = fill(typed, joined)


def _values_by_key(keys: pd.Series, cells: pd.Series, name: str) -> dict[str, dict[str, tuple[str, str]]]:
    """For each key, the first cell and row that give each distinct value."""
    given: dict[str, dict[str, tuple[str, str]]] = {key: {} for key in keys}
    for key, (row, cell) in zip(keys, cells.items(), strict=True):
        if not is_unknown(cell):
            given[key].setdefault(meaning(name, cell), (cell, str(row)))
    return given


def _keys(sheet: Sheet, clinical: Sheet) -> tuple[pd.Series, pd.Series]:
    """The key of each row on both sides: the patient, with the case where both tables name the same ones."""
    patients, cases = sheet.column("patient"), sheet.column("case")
    their_patients, their_cases = clinical.column("patient"), clinical.column("case")
    by_case = cases[cases != ""].isin(their_cases).any()
    if "patient" not in clinical.frame:
        return cases if by_case else patients, their_cases
    if by_case:
        ours, theirs = patients + "/" + cases, their_patients + "/" + their_cases
        return ours.str.removesuffix("/"), theirs.str.removesuffix("/")
    return patients, their_patients


def _check_overlap(sheet: Sheet, clinical: Sheet, ours: pd.Series, theirs: pd.Series) -> None:
    absent = list(ours[~ours.isin(theirs)].unique())
    if len(absent) == ours.nunique():
        raise InputError(
            f"No patient of {sheet.name} ({sample(absent, 3)}) is in {clinical.name} ({sample(theirs.unique(), 3)}). "
            "Ids must be written the same way in both."
        )
    if absent:
        sheet.notes.append(f"{len(absent)} patients are not in {clinical.name}: {sample(absent)}.")
    spare = {fold(key).lstrip("0"): key for key in theirs[~theirs.isin(ours)] if key}
    if alike := [f"{key} and {spare[loose]}" for key in absent if (loose := fold(key).lstrip("0")) in spare]:
        sheet.notes.append(f"Ids are matched as typed, so these were not joined: {sample(alike)}.")

"""What cohorts and feature tables share: patients, cases, joined labels and subgroups, checked whole."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from hgdist.errors import InputError, list_problems
from hgdist.readers.columns import describe_choice, find_column, match_roles, require_column, sample
from hgdist.readers.labels import meaning, spell_label
from hgdist.readers.tables import Table, as_text

BARCODE = re.compile(
    r"(?P<patient>TCGA-(?P<site>[0-9A-Z]{2})-[0-9A-Z]{4})-(?P<sample>\d\d)[A-Z]?-\d\d[A-Z]?-(?P<kind>DX|[TBM]S)",
    re.IGNORECASE,
)
SPREADSHEET_ERROR = r"#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|UNCALCULATED!)|#{3,}"
_ROUNDED_ID = r"\d[.,]\d+[Ee]\+\d\d"


class Sheet:
    """A table on its way to being checked. It gathers every problem, so that all can be fixed in one go."""

    def __init__(self, table: Table, named: Mapping[str, str | None], label: str) -> None:
        renames = match_roles(list(table.frame.columns), named, reserved=label)
        self.name, self.label = table.name, label
        self.frame = table.frame.rename(columns=renames)
        self.dates = {(row, renames.get(header, header)) for row, header in table.dates}
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.left_out: list[tuple[str, str]] = []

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
        spoilt = matches(cells, f"{SPREADSHEET_ERROR}|{_ROUNDED_ID}" if name != self.label else SPREADSHEET_ERROR)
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


def matches(cells: pd.Series, pattern: str) -> pd.Series:
    return convert(cells, re.compile(pattern).fullmatch).notna()


def fill(cells: pd.Series, others: pd.Series) -> pd.Series:
    return cells.where(cells != "", others)


def identify(sheet: Sheet, *, barcodes: pd.Series, alone: pd.Series, unit: str) -> None:
    """Give each row its patient: as typed, else from its barcode, else its case, else `alone`."""
    for name in ("id", "patient", "case"):
        sheet.check_intact(name)
    found = convert(barcodes, BARCODE.search)
    patients = fill(sheet.column("patient"), convert(found, lambda code: code["patient"].upper() if code else ""))  # type: ignore[index]
    if found.notna().any():
        sites = convert(found, lambda code: code["site"].upper() if code else "")  # type: ignore[index]
        sheet.frame["site"] = fill(sheet.column("site"), sites)
    blank, cases = patients == "", sheet.column("case")
    if "patient" in sheet.frame:
        sheet.complain(patients[blank], lambda _: "the patient is blank. Name one, so that no fold splits a patient")
    elif (blank & (cases == "")).any():
        sheet.notes.append(f"There is no patient column, so each {unit} is its own patient.")
        sheet.frame["case"] = fill(cases, sheet.column("id").where(blank & (unit == "slide"), ""))
    elif blank.any():
        sheet.notes.append("There is no patient column, so each case is its own patient.")
    sheet.frame["patient"] = fill(fill(patients, cases), alone)
    spellings = defaultdict(list)
    for patient in patients.unique():
        spellings[patient.casefold()].append(patient)
    if alike := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        sheet.notes.append(f"These patients differ only in capitals, and count as different people: {sample(alike)}.")


def name_cases(sheet: Sheet) -> None:
    """Make each case's name unique in the cohort: `left` may be a lesion of many patients."""
    patients = sheet.column("patient")
    cases = fill(sheet.column("case"), patients)
    if len(set(zip(patients, cases, strict=True))) > cases.nunique():
        sheet.notes.append("Some patients share a name in the case column, so cases are named PATIENT/CASE.")
        cases = cases.where(cases == patients, patients + "/" + cases)
    sheet.frame["case"] = cases


def keep_diagnostic(sheet: Sheet, barcodes: pd.Series, *, always: bool) -> None:
    """Leave out frozen and normal TCGA slides. A cohort of nothing else can still be measured, but not studied."""

    def reason(text: str) -> str:
        if code := BARCODE.search(text):
            if int(code["sample"]) >= 10:
                return "normal tissue, by its TCGA barcode"
            return "" if code["kind"].upper() == "DX" else "frozen section, by its TCGA barcode"
        return ""

    reasons = convert(barcodes, reason)
    if (reasons == "").any():
        sheet.leave_out(reasons)
    elif always:
        remedy = "To study them all the same, give --set columns.tcga_diagnostic_only=false"
        raise InputError(f"{sheet.name}: by their TCGA barcodes, all slides are frozen or normal. {remedy}.")


def parse_condition(condition: str) -> tuple[str, bool, str]:
    """The column of COLUMN=VALUE or COLUMN!=VALUE, whether it must equal the value, and the value."""
    if not (parts := re.fullmatch(r"\s*([^=]+?)\s*(!=|==?)\s*(.*?)\s*", condition, re.DOTALL)):
        raise InputError(f"{condition!r} is not a condition. Write COLUMN=VALUE, such as er=positive.")
    return parts[1], parts[2] != "!=", parts[3]


def keep_where(sheet: Sheet, conditions: Sequence[str]) -> None:
    """Keep the rows that meet every condition. Several values for one column are alternatives."""
    groups = defaultdict(list)
    for name, equal, value in map(parse_condition, conditions):
        groups[require_column(sheet.frame.columns, name, "for --where"), equal].append(value)
    present = {column: convert(sheet.column(column), lambda cell: meaning(column, cell)) for column, _ in groups}  # noqa: B023
    for (column, equal), values in groups.items():
        cells = present[column]
        for value in values:
            if not (cells == meaning(column, value)).any():
                found = sample(sorted(set(sheet.column(column)) - {""}), 20)
                raise InputError(f"--where: no row has {value!r} as its {column}. The values are: {found}.")
        kept = cells.isin([meaning(column, value) for value in values]) == equal
        reason = f"{column} is {'not ' if equal else ''}{' or '.join(values)}"
        sheet.leave_out(kept[sheet.frame.index].map({True: "", False: reason}))
    if sheet.frame.empty:
        raise InputError(f"--where: no row meets all of {', '.join(conditions)}.")


def spell_labels(sheet: Sheet, *, labelled: bool) -> pd.Series:
    """Give the label, and a grade beside it, one spelling a class. Returns what is wrong with each row's label."""
    for name in dict.fromkeys(["grade", sheet.label]):
        if header := find_column(sheet.frame.columns, name):
            sheet.frame = sheet.frame.rename(columns={header: name})
    if labelled and sheet.label not in sheet.frame:
        choice = describe_choice(sheet.label, list(sheet.frame.columns))
        sheet.problems.append(f"there is no column {sheet.label!r} to predict. Give --label or --labels. {choice}")
    faults = sheet.column("")
    for name in [name for name in dict.fromkeys(["grade", sheet.label]) if name in sheet.frame]:
        cells = sheet.column(name)
        spelling = spell_label(name, cells)
        classes = convert(cells, lambda cell: spelling.classes.get(cell, cell))  # noqa: B023
        if name == sheet.label and labelled:
            faults = convert(cells, lambda cell: f"{name} {cell!r} {why}" if (why := spelling.faults.get(cell)) else "")  # noqa: B023
        elif spelling.faults:
            sheet.notes.append(f"The {name} column has values that are not understood: {sample(spelling.faults)}.")
        sheet.frame[name] = classes
        sheet.notes += [spelling.note] if spelling.note else []
    return faults


def check_labels(sheet: Sheet, faults: pd.Series, *, labelled: bool) -> None:
    """A label belongs to a case: its rows must agree, and those that are blank take the others' label."""
    if sheet.label not in sheet.frame:
        return
    faults = faults[sheet.frame.index]
    labels, cases = sheet.column(sheet.label), sheet.column("case")
    rows: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row, case, label in zip(labels.index, cases, labels.where(faults == "", ""), strict=True):
        if label:
            rows[case][label].append(row)
    agreed = {case: next(iter(found)) for case, found in rows.items() if len(found) == 1}
    sheet.frame[sheet.label] = fill(labels, convert(cases, lambda case: agreed.get(case, "")))
    if not labelled:
        return
    sheet.check_intact(sheet.label)
    sheet.complain(faults[faults != ""], str)
    for case in [case for case in rows if case not in agreed]:
        found = "; ".join(f"{label} in {sample(places)}" for label, places in rows[case].items())
        sheet.problems.append(f"case {case} has more than one {sheet.label}: {found}. Two lesions need a case column")
    if len(classes := set(labels) - {""}) < 2 and not faults.any():
        sheet.problems.append(f"a study needs two or more classes, and {sheet.label} has {sample(classes) or 'none'}")
    if unknown := cases.nunique() - len(rows):
        sheet.notes.append(f"{unknown} of {cases.nunique()} cases have no {sheet.label}, and are left out of training.")

"""What cohorts and feature tables share: patients, cases, joined labels and subgroups, checked whole."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import pandas as pd

from hgdist.errors import InputError
from hgdist.readers.columns import describe_choice, find_column, require_column, sample
from hgdist.readers.sheet import Sheet, convert, fill, look_up, matches
from hgdist.readers.spelling import meaning, spell_label

BARCODE = re.compile(
    r"(?P<patient>TCGA-(?P<site>[0-9A-Z]{2})-[0-9A-Z]{4})-(?P<sample>\d\d)[A-Z]?-\d\d[A-Z]?-(?P<kind>DX|[TBM]S)",
    re.IGNORECASE,
)


def identify(sheet: Sheet, *, barcodes: pd.Series, alone: pd.Series, unit: str) -> None:
    """Give each row its patient: as typed, else from its barcode, else its case, else `alone`."""
    for name in ("id", "patient", "case"):
        sheet.check_intact(name)
    codes = {text: code for text in barcodes.unique() if (code := BARCODE.search(text))}
    patients, sites = (
        fill(sheet.column(name), look_up(barcodes, {text: code[name].upper() for text, code in codes.items()}))
        for name in ("patient", "site")
    )
    if codes:
        sheet.frame["site"] = sites
    blank, cases = patients == "", sheet.column("case")
    if "patient" in sheet.frame:
        sheet.complain(patients[blank], lambda _: "the patient is blank. Name one, so that no fold splits a patient")
    elif (blank & (cases == "")).any():
        remedy = "If another column has the patients, give --set columns.patient=HEADER"
        sheet.notes.append(f"There is no patient column, so each {unit} is its own patient. {remedy}.")
        sheet.frame["case"] = fill(cases, sheet.column("id").where(blank & (unit == "slide"), ""))
    elif blank.any():
        sheet.notes.append("There is no patient column, so each case is its own patient.")
    sheet.frame["patient"] = fill(fill(patients, cases), alone)
    spellings = defaultdict(list)
    for patient in patients.unique():
        spellings[patient.casefold()].append(patient)
    if alike := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        sheet.notes.append(f"These patients differ only in capitals, and count as different people: {sample(alike)}.")


def check_totals(sheet: Sheet) -> None:
    """Find a spreadsheet's summary rows, which in a table of numbers look like patients."""
    names = sheet.column("patient")
    totals = matches(names, r"(?i)((grand|sub) ?)?totals?:?|(sum|mean|average|median|sd|stdev):?")
    sheet.complain(names[totals], lambda name: f"{name} sums up other rows, and is no patient. Remove the row")


def spell_sites(sheet: Sheet) -> None:
    """One spelling for each site, so that `mgh` is held out with `MGH`."""
    if "site" in sheet.frame:
        sites = sheet.column("site")
        commonest: dict[str, str] = {}
        spelt = {site: commonest.setdefault(site.casefold(), site) for site, _ in Counter(sites).most_common()}
        sheet.frame["site"] = look_up(sites, spelt)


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
    present = {column: convert(sheet.column(column), partial(meaning, column)) for column, _ in groups}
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
    faults = pd.Series("", index=sheet.frame.index, dtype=object)
    for name in dict.fromkeys(["grade", sheet.label]):
        if (header := find_column(sheet.frame.columns, name)) is None:
            continue
        sheet.rename({header: name})
        cells = sheet.column(name)
        spelling = spell_label(name, cells)
        if name == sheet.label and labelled:
            faults = look_up(cells, {cell: f"{name} {cell!r} {why}" for cell, why in spelling.faults.items()})
        elif spelling.faults:
            sheet.notes.append(f"The {name} column has values that are not understood: {sample(spelling.faults)}.")
        sheet.frame[name] = look_up(cells, {cell: cell for cell in spelling.faults} | spelling.classes)
        sheet.notes += [spelling.note] if spelling.note else []
    return faults


def share_labels(sheet: Sheet) -> None:
    """A label belongs to a case, so a blank row takes the one that the case's other rows agree on."""
    if sheet.label in sheet.frame:
        labels = sheet.column(sheet.label)
        agreed = {case: next(iter(found)) for case, found in _rows_by_case(sheet, labels).items() if len(found) == 1}
        sheet.frame[sheet.label] = fill(labels, look_up(sheet.column("case"), agreed))


def check_labels(sheet: Sheet, faults: pd.Series) -> None:
    """Find what would stop a model from being trained on the label."""
    if sheet.label not in sheet.frame:
        choice = describe_choice(sheet.label, list(sheet.frame.columns))
        sheet.problems.append(f"there is no column {sheet.label!r} to predict. Give --label or --labels. {choice}")
        return
    faults, labels = faults[sheet.frame.index], sheet.column(sheet.label)
    sheet.check_intact(sheet.label)
    sheet.complain(faults[faults != ""], str)
    rows = _rows_by_case(sheet, labels.where(faults == "", ""))
    for case in [case for case, found in rows.items() if len(found) > 1]:
        found = "; ".join(f"{label} in {sample(places)}" for label, places in rows[case].items())
        sheet.problems.append(f"case {case} has more than one {sheet.label}: {found}. Two lesions need a case column")
    if len(classes := set(labels) - {""}) < 2 and not faults.any():
        sheet.problems.append(f"a study needs two or more classes, and {sheet.label} has {sample(classes) or 'none'}")
    if (total := sheet.column("case").nunique()) > len(rows):
        sheet.notes.append(f"{total - len(rows)} of {total} cases have no {sheet.label}, and are left out of training.")


def _rows_by_case(sheet: Sheet, labels: pd.Series) -> dict[str, dict[str, list[str]]]:
    rows: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row, case, label in zip(labels.index, sheet.column("case"), labels, strict=True):
        if label:
            rows[case][label].append(row)
    return rows

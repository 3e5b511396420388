"""Which columns of a feature table are features, and their numbers."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from hgdist.errors import InputError
from hgdist.readers.columns import USUAL_HEADERS, could_be, describe_choice, find_column, fold, sample
from hgdist.readers.sheet import Sheet, look_up
from hgdist.readers.spelling import is_unknown, spell_label
from hgdist.readers.tables import NUMBER

PLACES = ("x_um", "y_um", "size_um", "piece")
_NEVER = {"grade", "diagnosis", "her2", "synthetic", "nuclei", "tissueum2", *map(fold, PLACES)}
_BOOKKEEPING = re.compile(
    r"unnamed\d*|(null)?(dask)?index(level\d)?|level\d|row(n(o|r|um|umber|ames?))?|no|nr|#|x|\d|mrn|accession(number)?|"
    r"(sample|specimen|block|core|tile|image|object)(no|nr|number)?|label|class|target|y|outcome|fold|split|batch|"
    r"slides|tiles|fovs|rows|tissuemm2"
)
_IDENTIFIER = re.compile(r"(?i:.*[\W_]id)|.*[a-z](ID|Id)")
_NOT_A_VALUE = re.compile(r"(?i)[+-]?inf(inity)?|none|[-–—]+|#(div/0|num)!")
_DRESSED = re.compile(r"[+-]?\d{1,3}([,.'’\s]\d{3})+([.,]\d+)?|[+-]?[\d.,]+\s?%|\([\d.,]+\)|[\d.,]+-")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")


def split_features(sheet: Sheet, patterns: Sequence[str], *, others: Collection[str], delimiter: str) -> pd.DataFrame:
    """Take the features out of the sheet: the columns that were asked for, or else every numeric measurement."""
    barred = _NEVER | set(map(fold, [sheet.label, *others]))
    free = [
        header
        for header in sheet.frame
        if fold(header) not in barred
        and not header.endswith(" (unused)")
        and not any(could_be(header, role, None) for role in USUAL_HEADERS)
    ]
    chosen = _choose(patterns, free, list(sheet.frame)) if patterns else [name for name in free if _may_measure(name)]
    places = [header for header in PLACES if header in sheet.frame]
    numbers = _read_numbers(sheet, chosen + places, delimiter, insist=bool(patterns))
    sheet.frame = sheet.frame.assign(**{header: numbers.pop(header) for header in places if header in numbers})
    if not patterns:
        labels = label_forms(sheet)
        numbers = {name: values for name, values in numbers.items() if not _gives_away(values, labels)}
        if unused := [header for header in free if header not in numbers]:
            sheet.notes.append(f"These columns are not used as features: {sample(unused, 20)}.")
    _require_some(sheet, numbers)
    sheet.frame = sheet.frame.drop(columns=list(numbers))
    return pd.DataFrame(numbers, index=sheet.frame.index)


def label_forms(sheet: Sheet) -> list[pd.Series]:
    """Each row's label as it stands, and its class. A code may follow either."""
    typed = sheet.column(find_column(sheet.frame.columns, sheet.label) or "")
    return [typed, look_up(typed, spell_label(sheet.label, typed).classes)]


def drop_coded_labels(sheet: Sheet, features: pd.DataFrame, labels: list[pd.Series]) -> pd.DataFrame:
    """Look again, now that labels are joined and rows chosen: at the whole table, and at the rows that are studied."""
    studied = [form[sheet.frame.index] for form in [*labels, sheet.column(sheet.label)]]
    rows = features.index.get_indexer(sheet.frame.index)
    coded = [
        str(name)
        for name, column in features.items()
        if _gives_away(column.to_numpy(), labels) or _gives_away(column.to_numpy()[rows], studied)
    ]
    if coded:
        sheet.notes.append(f"These columns would give {sheet.label} away, and are not features: {sample(coded, 20)}.")
    _require_some(sheet, set(features) - set(coded))
    return features.drop(columns=coded)


def _require_some(sheet: Sheet, features: Collection[object]) -> None:
    if not features and not sheet.problems:
        raise InputError(f"{sheet.name} has no column of numbers to use as a feature.")


def _choose(patterns: Sequence[str], free: list[str], headers: list[str]) -> list[str]:
    chosen = set()
    for pattern in patterns:
        found = [pattern] if pattern in free else [header for header in free if fnmatchcase(header, pattern)]
        if not found and pattern in headers:
            raise InputError(f"feature_columns: {pattern!r} describes the cohort, so it cannot be a feature.")
        if not found:
            raise InputError(f"feature_columns: no column matches {pattern!r}. {describe_choice(pattern, free)}")
        chosen.update(found)
    return [header for header in free if header in chosen]


def _may_measure(header: str) -> bool:
    # Columns called 0, 1, 2 and so on are how pandas writes an array of features.
    return header.isdigit() or not (_BOOKKEEPING.fullmatch(fold(header)) or _IDENTIFIER.fullmatch(header))


def _gives_away(values: np.ndarray, labels: list[pd.Series]) -> bool:
    """Whether a column only numbers the rows, which are often sorted by class, or is the label under a code."""
    given = ~np.isnan(values)
    if given.sum() < 8 or (values[given] % 1).any():
        return False
    return any(_recodes(values[given], form[given]) for form in labels) or bool((np.diff(values) == 1).all())


def _recodes(values: np.ndarray, labels: pd.Series) -> bool:
    unknown = set(filter(is_unknown, labels.unique()))
    pairs = {pair for pair in zip(values, labels.to_numpy(object), strict=True) if pair[1] not in unknown}
    return 1 < len(pairs) == len({value for value, _ in pairs}) == len({label for _, label in pairs})


def _read_numbers(sheet: Sheet, headers: list[str], delimiter: str, *, insist: bool) -> dict[str, np.ndarray]:
    """The numeric columns. One that is mostly numbers is taken to be numeric, so its other cells are problems."""
    numbers = {}
    commas: list[tuple[str, str]] = []
    points: list[tuple[str, str]] = []
    for header in headers:
        column = sheet.frame[header]
        if column.dtype.kind == "f":
            values = column.to_numpy(float)
        else:
            cells = column.to_numpy(object)
            values, wrong = _parse(cells)
            dressed = sum(bool(_DRESSED.fullmatch(cell)) for cell in cells[wrong])
            if not insist and np.isfinite(values).sum() + dressed <= len(wrong) - dressed:
                continue
            sheet.problems += [f"{column.index[at]}: {header} is {cells[at]!r}, not a plain number" for at in wrong]
            typed = cells[np.isfinite(values)]
            commas += [(header, cell) for cell in typed if "," in cell]
            points += [(header, cell) for cell in typed if "." in cell][:1]
        if insist or np.isfinite(values).any():
            numbers[header] = np.where(np.isfinite(values), values, np.nan)
    _check_commas(sheet, commas, points, delimiter)
    if delimiter == ";" and not commas:
        _check_points(sheet, list(numbers))
    return numbers


def _parse(cells: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The cells' values, reading a comma as a decimal one, and the places of those that are neither value nor blank."""
    values, wrong = np.full(len(cells), np.nan), []
    is_number = re.compile(NUMBER).fullmatch
    for place, cell in enumerate(cells):
        if is_number(text := cell.replace(",", ".").replace("−", "-")):
            values[place] = float(text)
        elif not (is_unknown(cell) or _NOT_A_VALUE.fullmatch(cell)):
            wrong.append(place)
    return values, wrong


def _check_commas(sheet: Sheet, commas: list[tuple[str, str]], points: list[tuple[str, str]], delimiter: str) -> None:
    if not commas:
        return
    header, cell = commas[0]
    remedy = "Save the numbers without thousands separators"
    if points:
        other, point = points[0]
        sheet.problems.append(f"{header} has a comma in {cell}, and {other} a point in {point}. {remedy}")
    elif delimiter != ";" and all(_THOUSANDS.fullmatch(text) for _, text in commas):
        sheet.problems.append(f"the comma in {header} = {cell} may mark decimals or thousands. {remedy}")


def _check_points(sheet: Sheet, headers: list[str]) -> None:
    """Where semicolons part the cells, 1.234 beside 987 is a count, unless some other number shows a decimal point."""
    doubtful = []
    for header in headers:
        cells = [cell for cell in sheet.frame[header] if re.fullmatch(NUMBER, cell)]
        pointed = [cell for cell in cells if "." in cell]
        if not all(map(_THOUSANDS.fullmatch, pointed)):
            return
        if 0 < len(pointed) < len(cells):
            doubtful.append(f"{header} = {pointed[0]}")
    if doubtful:
        remedy = "Save the numbers without thousands separators, or with commas between the cells"
        sheet.problems.append(f"the point in {doubtful[0]} may mark decimals or thousands. {remedy}")

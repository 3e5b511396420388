"""Cohorts and feature tables, checked whole before any work starts."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import pandas as pd

from hgdist.errors import InputError
from hgdist.readers import cases, locations, slide_rows
from hgdist.readers.clinical import join_clinical, read_clinical
from hgdist.readers.columns import roles_in, roles_named
from hgdist.readers.feature_columns import PLACES, drop_coded_labels, label_forms, split_features
from hgdist.readers.sheet import Sheet, convert, fill
from hgdist.readers.tables import MAX_ROWS, TABLE_SUFFIXES, Table, TableSource, read_table
from hgdist.settings import Settings
from hgdist.settings.cohort import Columns


@dataclass(frozen=True)
class _Request:
    """The tables as they were read, so that a cohort can be checked again for another label or subgroup."""

    table: Table
    columns: Columns
    from_files: bool = False
    clinical: tuple[Table, ...] = ()
    subgroups: tuple[tuple[str, ...], ...] = ()

    def extend(self, labels: TableSource | None, where: Sequence[str]) -> "_Request":
        clinical = () if labels is None else (read_clinical(labels, self.columns),)
        subgroup = (where,) if isinstance(where, str) else tuple(where)
        return replace(self, clinical=self.clinical + clinical, subgroups=(*self.subgroups, subgroup))

    def condition_columns(self, settings: Settings) -> list[str]:
        conditions = [condition for subgroup in self.subgroups for condition in subgroup]
        return [cases.parse_condition(text)[0] for text in [*conditions, settings.validate_on] if text]


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Slides with their patients and labels. `notes` says what was assumed; `left_out` has slides and reasons."""

    _slides: pd.DataFrame
    notes: tuple[str, ...]
    left_out: pd.DataFrame
    _request: _Request

    def to_pandas(self) -> pd.DataFrame:
        """One row a slide: slide, id, patient, case, mpp and roi, then the table's other columns."""
        return self._slides.copy()

    def __len__(self) -> int:
        return len(self._slides)

    def __repr__(self) -> str:
        return f"<Cohort: {self._summary()}>"

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        return f"<p>Cohort: {self._summary()}</p><ul>{notes}</ul>{self._slides.to_html(max_rows=10, na_rep='')}"

    def _summary(self) -> str:
        return f"{len(self)} slides of {self._slides['patient'].nunique()} patients, {len(self.left_out)} left out"


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Measurements made anywhere. `cases` describes each row of `features`."""

    cases: pd.DataFrame = field(repr=False)
    features: pd.DataFrame = field(repr=False)
    notes: tuple[str, ...]
    left_out: pd.DataFrame = field(repr=False)


CohortSource: TypeAlias = TableSource | Sequence[str | os.PathLike[str]] | Cohort


def read_cohort(
    source: CohortSource,
    settings: Settings | None = None,
    *,
    labels: TableSource | None = None,
    where: Sequence[str] = (),
    labelled: bool = False,
) -> Cohort:
    """Read a table, a DataFrame, a folder or a list of slides. One InputError lists all that is wrong with it.

    `labels` is a clinical table to join by patient, and `where` holds conditions such as "er=positive".
    With `labelled`, the label must be fit to train on.
    """
    settings = settings or Settings.model_validate({})
    request = _open(source, settings).extend(labels, where)
    named = {"slide": None} if request.from_files else roles_named(request.columns)
    sheet = _start(request, named, settings)
    slide_rows.resolve_paths(sheet, request.table.folder)
    if sheet.frame.empty:
        sheet.raise_problems()
    file_ids = slide_rows.name_slides(sheet)
    barcodes = convert(sheet.column("slide"), os.path.basename) + " " + sheet.column("id")
    cases.identify(sheet, barcodes=barcodes, alone=file_ids, unit="slide")
    _join(sheet, request, settings, labelled=labelled)
    _select(sheet, request, barcodes, labelled=labelled)
    slide_rows.check_files(sheet)
    sheet.raise_problems()
    return Cohort(_finish(sheet), tuple(sheet.notes), _left_out(sheet), request)


def read_feature_table(
    source: TableSource, settings: Settings, *, labels: TableSource | None = None, where: Sequence[str] = ()
) -> FeatureTable:
    """Read a table with a row a case, slide or field of view. Its `slide`, if it has one, is a name and not a file."""
    named = roles_named(settings.columns)

    def score(header: Sequence[str]) -> int:
        return len(roles_in(header, named | {settings.label: None}))

    needs = f"a patient column or the label {settings.label!r} (name another with --label)"
    table = read_table(source, score=score, needs=needs, sheet=settings.columns.sheet)
    request = _Request(table, settings.columns).extend(labels, where)
    sheet = _start(request, named, settings)
    others = request.condition_columns(settings)
    features = split_features(sheet, settings.feature_columns, others=others, delimiter=table.delimiter)
    ids = fill(sheet.column("slide"), sheet.column("id"))
    unit = "slide" if ids.any() else "row"
    sheet.frame["id"] = ids
    rows = pd.Series([f"row {number + 1}" for number in range(len(ids))], index=ids.index, dtype=object)
    cases.identify(sheet, barcodes=ids, alone=fill(ids, rows), unit=unit)
    cases.check_totals(sheet)
    _join(sheet, request, settings, labelled=True)
    joined = label_forms(sheet)
    _select(sheet, request, ids, labelled=True)
    sheet.raise_problems()
    if not settings.feature_columns:
        features = drop_coded_labels(sheet, features, joined)
    sheet.frame["slide"], sheet.frame["roi"] = sheet.frame["id"], ""
    features = features.loc[sheet.frame.index].reset_index(drop=True)
    return FeatureTable(_finish(sheet), features, tuple(sheet.notes), _left_out(sheet))


def read_slide_table(source: TableSource, settings: Settings) -> Table:
    """A cohort's table as it was typed. No slide is looked for."""
    columns = settings.columns

    def score(header: Sequence[str]) -> int:
        found = roles_in(header, roles_named(columns) | {settings.label: None})
        return len(found) if "slide" in found else 0

    needs = f"a column {columns.slide or 'slide'!r} (name another header with --set columns.slide=HEADER)"
    return read_table(source, score=score, needs=needs, sheet=columns.sheet)


def _open(source: CohortSource, settings: Settings) -> _Request:
    columns = settings.columns
    if isinstance(source, Cohort):
        chosen = columns.model_dump(exclude_defaults=True)
        return replace(source._request, columns=source._request.columns.model_copy(update=chosen))
    if not isinstance(source, pd.DataFrame):
        urls = [locations.resolve(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
        if not any(url.lower().endswith(TABLE_SUFFIXES) for url in urls):
            return _Request(_list_slides(urls), columns, from_files=True)
        if len(urls) > 1:
            raise InputError("Give one table, or any number of slides and folders. Join a second table with --labels.")
        source = urls[0]
    return _Request(read_slide_table(source, settings), columns)


def _list_slides(urls: list[str]) -> Table:
    from hgdist.readers.slides import SLIDE_SUFFIXES, distinct_slides, is_zarr

    slides = []
    for url in urls:
        if url.lower().endswith(SLIDE_SUFFIXES) or is_zarr(url) or not locations.is_folder(url):
            slides.append(url)
        elif found := locations.find_slides(url, SLIDE_SUFFIXES):
            slides += distinct_slides(found)
        else:
            raise InputError(f"{url} holds no slides. These end in {', '.join(SLIDE_SUFFIXES)}.")
    if len(slides) > MAX_ROWS:
        raise InputError(f"There are more than the limit of {MAX_ROWS:,} slides.")
    rows = [f"slide {number + 1}" for number in range(len(slides))]
    return Table(pd.DataFrame({"slide": slides}, index=rows, dtype=object), "The list of slides")


def _start(request: _Request, named: Mapping[str, str | None], settings: Settings) -> Sheet:
    if request.table.frame.empty:
        raise InputError(f"{request.table.name} has no rows.")
    return Sheet(request.table, named, settings.label)


def _join(sheet: Sheet, request: _Request, settings: Settings, *, labelled: bool) -> None:
    needed = request.condition_columns(settings) + ([settings.label] if labelled else [])
    for table in request.clinical:
        join_clinical(sheet, table, request.columns, needed=needed)


def _select(sheet: Sheet, request: _Request, barcodes: pd.Series, *, labelled: bool) -> None:
    """Read labels while the whole column can tell grades from sums, then choose rows and check those."""
    cases.name_cases(sheet)
    cases.spell_sites(sheet)
    sheet.frame["id"] = fill(sheet.column("id"), sheet.column("case"))
    faults = cases.spell_labels(sheet, labelled=labelled)
    cases.share_labels(sheet)
    if request.columns.tcga_diagnostic_only:
        cases.keep_diagnostic(sheet, barcodes, always=labelled)
    for subgroup in request.subgroups:
        cases.keep_where(sheet, subgroup)
    if labelled:
        cases.check_labels(sheet, faults)
    slide_rows.read_scales(sheet)


def _finish(sheet: Sheet) -> pd.DataFrame:
    first = ["slide", "id", "patient", "case", "mpp", "roi"]
    if not sheet.column("site").any():
        sheet.frame = sheet.frame.drop(columns="site", errors="ignore")
    columns = {}
    for name in dict.fromkeys([*first, *sheet.frame]):
        if name in ("mpp", *PLACES) and sheet.frame[name].dtype.kind == "f":
            whole = name in ("size_um", "piece") and (sheet.frame[name] % 1 == 0).all()
            columns[name] = sheet.frame[name].astype(int if whole else float)
        else:
            text = sheet.column(name).astype(str)
            columns[name] = text.where(text != "")
    return pd.DataFrame(columns).reset_index(drop=True)


def _left_out(sheet: Sheet) -> pd.DataFrame:
    return pd.DataFrame(sheet.left_out, columns=["slide", "reason"], dtype=str)

"""The results of many slides as one Dask DataFrame."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from hgdist import files
from hgdist.features.moments import finalise
from hgdist.store.parquet import WHOLE, as_matrix, read_part
from hgdist.store.result import Result
from hgdist.store.root import Store
from hgdist.store.runs import Entry

T = TypeVar("T")

PARTITION_BYTES = 16 * 2**20
PARTITION_OBJECTS = 64
SUMS = "sums"


@dataclass(frozen=True)
class Source:
    """Some parts of one slide's table."""

    slide: str
    patient: str
    result: Result
    names: tuple[str, ...]
    size: int
    joined: tuple[Result, ...] = ()
    """Tables of features that belong to these rows."""


def read_table(
    store: Store, entries: Sequence[Entry], name: str, stages: dict[str, dict[str, Any]], *, outlines: bool = False
) -> dd.DataFrame:
    """One stage's rows, in the order of the entries. Only the nuclei of a slide may span partitions."""
    joined = [table for table, stage in stages.items() if stage.get("by_nucleus")] if name == "nuclei" else []

    def sources_of(entry: Entry) -> list[Source]:
        result, *others = (store.result(entry.results[table]) for table in (name, *joined))
        sizes = dict(sorted(result.record().objects.items()))
        groups = [(part,) for part in sizes] if name == "nuclei" else [tuple(sizes)] * bool(sizes)
        weight = 16 if joined else 1  # their features outweigh the outlines
        patient = entry.columns["patient"]
        return [
            Source(entry.slide, patient, result, group, weight * sum(map(sizes.__getitem__, group)), tuple(others))
            for group in groups
        ]

    by_slide = files.side_by_side(store.url, sources_of, [entry for entry in entries if name in entry.results])
    sources = [source for found in by_slide for source in found]
    if not sources:
        return dd.from_pandas(pd.DataFrame({"slide": [], "patient": []}, dtype="str"), npartitions=1)
    first = sources[0]
    meta = _read_sources([replace(first, names=first.names[:1])], outlines).iloc[:0]
    partitions = list(_batches(sources, lambda source: source.size))
    return dd.from_map(_read_sources, partitions, outlines=outlines, meta=meta, enforce_metadata=False, label=name)


def read_cases(store: Store, entries: Sequence[Entry], stages: dict[str, dict[str, Any]]) -> dd.DataFrame:
    """One row a case, pooled over its slides."""
    cases: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.state == "done":
            cases.setdefault(entry.columns["case"], []).append(entry)
    pooled = [
        (
            case,
            slides[0].columns["patient"],
            [store.result(e.results[SUMS]) for e in sorted(slides, key=lambda e: e.slide)],
        )
        for case, slides in cases.items()
    ]
    if not pooled:
        return dd.from_pandas(pd.DataFrame({"case": [], "patient": []}, dtype="str"), npartitions=1)
    statistics = tuple(stages[SUMS]["statistics"])
    meta = _pool_cases(pooled[:1], statistics).iloc[:0]
    partitions = list(_batches(pooled, lambda _: 0))
    return dd.from_map(_pool_cases, partitions, statistics=statistics, meta=meta, enforce_metadata=False, label="cases")


def _batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        if batch and (size + size_of(item) > PARTITION_BYTES or len(batch) == PARTITION_OBJECTS):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    yield batch


def _read_sources(sources: list[Source], outlines: bool) -> pd.DataFrame:
    parts = [(source, name) for source in sources for name in source.names]
    tables = files.side_by_side(sources[0].result.url, lambda part: _read_rows(*part, outlines), parts)
    # Dask would turn a column of Python objects into text.
    keep_lists = {pa.list_(pa.field("element", pa.float32())): pd.ArrowDtype(pa.list_(pa.float32()))}.get
    return pa.concat_tables(tables).to_pandas(use_threads=False, types_mapper=keep_lists)


def _read_rows(source: Source, name: str, outlines: bool) -> pa.Table:
    table = read_part(source.result, name)
    for result in source.joined:
        features = read_part(result, name)
        places = np.full(len(table), -1)
        places[features["row"].to_numpy()] = np.arange(len(features))
        features = features.drop_columns("row").take(pa.array(places, mask=places < 0))
        table = pa.table(table.columns + features.columns, table.column_names + features.column_names)
    if "outline" in table.column_names and not outlines:
        table = table.drop_columns("outline")
    slide, patient = (pa.repeat(text, len(table)) for text in (source.slide, source.patient))
    return table.add_column(0, "slide", slide).add_column(1, "patient", patient)


def _pool_cases(cases: list[tuple[str, str, list[Result]]], statistics: tuple[str, ...]) -> pd.DataFrame:
    rows = []
    for _, _, results in cases:
        sums = [read_part(result, WHOLE) for result in results]
        rows.append(
            finalise(np.sum([as_matrix(part, ("count", "sum", "squares")) for part in sums], axis=0), statistics)
        )
    quantities = sums[0]["quantity"].to_pylist()
    names = quantities if statistics == ("mean",) else [f"{q}_{s}" for q in quantities for s in statistics]
    owners = pd.DataFrame([case[:2] for case in cases], columns=["case", "patient"])
    return pd.concat([owners, pd.DataFrame(np.array(rows), columns=names)], axis=1)

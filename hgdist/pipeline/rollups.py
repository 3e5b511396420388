"""Tables with a few rows a slide, made in one pass over the parts of another."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hgdist.features.moments import moments_of
from hgdist.pipeline.graph import Node, task
from hgdist.pipeline.job import Job
from hgdist.pipeline.recipe import Columns, Rollup
from hgdist.store.parquet import WHOLE, as_matrix, read_part, write_part
from hgdist.store.result import Record

Reduction = Callable[..., Columns]


def slide_rollup(table: str, version: int, inputs: tuple[str, ...], reduce: Reduction, **parameters: Any) -> Rollup:
    """`reduce` takes an iterator over the parts of each input, and gives the table's columns."""
    return Rollup(table, version, parameters, inputs, partial(_graph, table, inputs, reduce))


def sum_columns(parts: Iterator[pa.Table], names: Sequence[str]) -> np.ndarray:
    """The count, sum and sum of squares of each named column."""
    return sum((moments_of(as_matrix(part, names)).sum(axis=0) for part in parts), np.zeros((len(names), 3)))


def sums_columns(names: Sequence[str], moments: np.ndarray) -> Columns:
    """The table `sums`, from which cases are pooled."""
    return {"quantity": list(names), "count": moments[:, 0], "sum": moments[:, 1], "squares": moments[:, 2]}


def _graph(
    table: str, inputs: tuple[str, ...], reduce: Reduction, job: Job, _chunks: object, records: list[Node]
) -> list[Node]:
    return [task(reduce_slide, job, table, inputs, reduce, given=records)]


def reduce_slide(job: Job, table: str, inputs: tuple[str, ...], reduce: Reduction, records: list[Record]) -> Record:
    parts = [
        map(partial(read_part, job.result(source)), sorted(record.objects))
        for source, record in zip(inputs, records, strict=True)
    ]
    return write_part(job.result(table), WHOLE, reduce(*parts))

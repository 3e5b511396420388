"""Features of single nuclei, kept one by one or summed on a grid."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hgdist.errors import SlideError
from hgdist.features.feature import Feature
from hgdist.features.moments import add_by_group, moments_of
from hgdist.pipeline.chunk import Chunk
from hgdist.pipeline.recipe import Columns, Measure
from hgdist.store.parquet import pack_rows
from hgdist.store.result import key_of


@dataclass(frozen=True)
class NuclearMeasure:
    """Quantities measured on each analysed nucleus. A study summarises them over FOVs or cases."""

    name: str
    """The name of its table in the store."""
    quantities: tuple[Feature, ...]
    measure: Callable[[Chunk], np.ndarray]
    """Gives nuclei × quantities, or the moments of each nucleus's pixels on a third axis."""
    version: int = 1
    parameters: dict[str, Any] = field(default_factory=dict)
    """All else that the values depend on, as JSON values."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(quantity.name for quantity in self.quantities)

    def by_nucleus(self) -> Measure:
        function = partial(_list_nuclei, self.measure, self.names)
        parameters = self.parameters | {"columns": key_of(self.names), "by_nucleus": True}
        return Measure(self.name, self.version, parameters, function, counted_as="analysed")

    def by_square(self, side_um: int) -> Measure:
        parameters = self.parameters | {"columns": key_of(self.names), "square_um": side_um}
        return Measure(self.name, self.version, parameters, partial(_sum_squares, self.measure, self.names, side_um))


def _values(measure: Callable[[Chunk], np.ndarray], names: tuple[str, ...], chunk: Chunk) -> np.ndarray:
    shape = len(chunk.nuclei), len(names)
    if not len(chunk.nuclei):
        return np.empty(shape)
    values = np.asarray(measure(chunk), np.float64)
    values = values[:, None] if values.ndim == 1 else values
    if values.shape[:2] != shape:
        raise SlideError(f"The measure of {names[0]} gave an array of {values.shape}, not nuclei × quantities {shape}.")
    return values


def _list_nuclei(measure: Callable[[Chunk], np.ndarray], names: tuple[str, ...], chunk: Chunk) -> Columns:
    columns = np.ascontiguousarray(_values(measure, names, chunk).T, np.float32)
    return {"row": chunk.rows, **dict(zip(names, columns, strict=True))}


def _sum_squares(measure: Callable[[Chunk], np.ndarray], names: tuple[str, ...], side_um: int, chunk: Chunk) -> Columns:
    values = _values(measure, names, chunk)
    places = (chunk.nuclei.y_um // side_um).astype(np.int64) << 32 | (chunk.nuclei.x_um // side_um).astype(np.int64)
    squares, square_of = np.unique(places, return_inverse=True)
    moments = add_by_group(values if values.ndim == 3 else moments_of(values), square_of, len(squares))
    return {"row": squares >> 32, "column": squares & 0xFFFFFFFF, "moments": pack_rows(moments)}

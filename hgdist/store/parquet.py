"""Parts of tables, as Parquet objects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hgdist import files
from hgdist.nuclei.outlines import Nuclei
from hgdist.nuclei.segmenter import TYPES
from hgdist.store.result import Record, Result

WHOLE = "part.parquet"


def part_name(row: int, column: int) -> str:
    return f"part-{row:05}-{column:05}.parquet"


def part_position(name: str) -> tuple[int, int]:
    _, row, column = name.removesuffix(".parquet").split("-")
    return int(row), int(column)


def write_part(result: Result, name: str, columns: Mapping[str, Any], /, **facts: Any) -> Record:
    sink = pa.BufferOutputStream()
    table = pa.table(dict(columns))
    options = {"use_dictionary": False, "write_statistics": False, "store_schema": False, "write_page_checksum": True}
    pq.write_table(table, sink, compression="zstd", **options)
    return result.put(name, sink.getvalue().to_pybytes(), **facts)


def read_part(result: Result, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    data = pa.BufferReader(result.get(name))
    try:
        return pq.ParquetFile(data, page_checksum_verification=True).read(columns, use_threads=False)
    except MemoryError:  # Arrow's is an ArrowException too, and no fault of the part
        raise
    except (pa.ArrowException, OSError):
        raise result.corruption(name) from None


def read_parts(result: Result, names: Sequence[str], columns: Sequence[str] | None = None) -> pa.Table:
    return pa.concat_tables(files.side_by_side(result.url, lambda name: read_part(result, name, columns), names))


def as_matrix(table: pa.Table, names: Sequence[str]) -> np.ndarray:
    return np.column_stack([table[name].to_numpy() for name in names])


def pack_rows(values: np.ndarray) -> pa.Array:
    """One column that holds each row of an array whole."""
    width = int(np.prod(values.shape[1:]))
    return pa.ListArray.from_arrays(np.arange(len(values) + 1, dtype=np.int32) * width, values.ravel())


def unpack_rows(column: pa.ChunkedArray) -> np.ndarray:
    return column.combine_chunks().flatten().to_numpy()


def nuclei_to_columns(nuclei: Nuclei) -> dict[str, Any]:
    return {
        "x_um": nuclei.x_um,
        "y_um": nuclei.y_um,
        "type": pa.array(TYPES).take(nuclei.types),
        "area_um2": nuclei.area_um2,
        "cut": nuclei.cut,
        "outline": pa.ListArray.from_arrays((2 * nuclei.starts).astype(np.int32), nuclei.vertices.ravel()),
    }


def type_codes(table: pa.Table) -> np.ndarray:
    import pyarrow.compute as pc

    return pc.index_in(table["type"], pa.array(TYPES)).to_numpy().astype(np.uint8)


def nuclei_from_table(table: pa.Table) -> Nuclei:
    outlines = table["outline"].combine_chunks()
    offsets = outlines.offsets.to_numpy().astype(np.int64)
    return Nuclei(
        **{name: table[name].to_numpy().copy() for name in ("x_um", "y_um", "area_um2", "cut")},
        types=type_codes(table),
        starts=(offsets - offsets[0]) // 2,
        vertices=outlines.flatten().to_numpy().reshape(-1, 2).copy(),
    )

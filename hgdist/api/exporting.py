"""A store's tables as files, a partition at a time."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hgdist import files
from hgdist.api.geojson import SHAPED_TABLES, write_geojson
from hgdist.api.reading import open_store
from hgdist.api.request import Url
from hgdist.errors import InputError
from hgdist.readers.tables import to_csv_bytes


def export(*, store: Url, table: str, out: Url, run: str | None = None, slide: str | None = None) -> int:
    """Write a table as .csv, .parquet or .geojson, for all slides or one. Gives the number of rows."""
    out = files.absolute(out)
    kind = PurePosixPath(out).suffix.lower()
    if kind not in (".csv", ".parquet", ".geojson"):
        raise InputError(f"The name of the file to write must end in .csv, .parquet or .geojson: {files.redact(out)}")
    if kind == ".geojson" and table not in SHAPED_TABLES:
        raise InputError(f"Only {', '.join(SHAPED_TABLES)} have shapes for GeoJSON. Write {table} as .csv or .parquet.")
    results = open_store(store, run=run)
    rows = results.table(table, slide=slide, outlines=kind == ".geojson")
    count = 0

    def partitions() -> Iterator[pd.DataFrame]:
        nonlocal count
        for partition in rows.to_delayed():
            frame = partition.compute(scheduler="sync")
            count += len(frame)
            yield frame

    with files.writing(out) as file:
        if kind == ".geojson":
            write_geojson(file, partitions(), results, table, slide)
        else:
            (_write_csv if kind == ".csv" else _write_parquet)(file, partitions())
    return count


def _write_csv(file: BinaryIO, frames: Iterator[pd.DataFrame]) -> None:
    for number, frame in enumerate(frames):
        file.write(to_csv_bytes(frame, header=not number))


def _write_parquet(file: BinaryIO, frames: Iterator[pd.DataFrame]) -> None:
    first = pa.Table.from_pandas(next(frames), preserve_index=False)
    with pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(pa.Table.from_pandas(frame, first.schema, preserve_index=False))

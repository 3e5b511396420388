"""Nuclei, FOVs and tiles as QuPath's GeoJSON, in the source slide's pixels."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import to_json

from hgdist.api.reading import Results
from hgdist.errors import InputError
from hgdist.report.palette import COLOURS, TYPE_COLOURS
from hgdist.store.parquet import as_matrix, unpack_rows

SHAPED_TABLES = ("nuclei", "fovs", "tiles")
BATCH = 4096
Ring = list[list[float]]
PLACE = {"fovs": ["size_um", "x_um", "y_um"], "tiles": ["piece", "x_um", "y_um"]}


def write_geojson(
    file: BinaryIO, frames: Iterator[pd.DataFrame], results: Results, table: str, only: str | None
) -> None:
    facts = {entry.slide: entry.facts for entry in results.select(table)[1]}
    file.write(b'{"type": "FeatureCollection", "features": [')
    separator = b"\n"
    scores = _read_scores(results, table, only)
    for frame in frames:
        frame = frame if scores is None or frame.empty else frame.join(scores, on=scores.index.names)
        for slide, rows in frame.groupby("slide", sort=False):
            shapes = (_nuclei if table == "nuclei" else _fields)(rows, facts[slide])
            for ring, properties in shapes:
                file.write(separator + to_json(_feature(ring, properties), ensure_ascii=True))
                separator = b",\n"
    file.write(b"\n]}\n")


def _feature(ring: Ring, properties: dict[str, Any]) -> dict[str, Any]:
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _in_pixels(points_um: np.ndarray, slide: dict[str, Any]) -> np.ndarray:
    """QuPath counts them from the corner of the scanned bounds."""
    return (points_um / slide["mpp"] - slide["bounds_px"]).round(2)


def _nuclei(rows: pd.DataFrame, slide: dict[str, Any]) -> Iterator[tuple[Ring, dict[str, Any]]]:
    for start in range(0, len(rows), BATCH):
        batch = pa.Table.from_pandas(rows.iloc[start : start + BATCH], preserve_index=False)
        outlines, centres = batch["outline"].combine_chunks(), as_matrix(batch, ["x_um", "y_um"])
        counts = outlines.value_lengths().to_numpy() // 2
        points = _in_pixels(unpack_rows(batch["outline"]).reshape(-1, 2) + centres.repeat(counts, axis=0), slide)
        rings = np.split(points, counts.cumsum()[:-1])
        for ring, row in zip(rings, batch.drop_columns("outline").to_pylist(), strict=True):
            kind = {"name": row["type"], "color": TYPE_COLOURS[row["type"]]}
            yield ring.tolist(), _properties(row, "detection", kind)


def _fields(rows: pd.DataFrame, slide: dict[str, Any]) -> Iterator[tuple[Ring, dict[str, Any]]]:
    classes = [name for name in rows if name.startswith("p_")]
    for row in rows.to_dict("records"):
        left, top = row["x_um"], row["y_um"]
        right = min(left + (row.get("size_um") or row["width_um"]), slide["width"] * slide["mpp"])
        bottom = min(top + (row.get("size_um") or row["height_um"]), slide["height"] * slide["mpp"])
        scores = np.array([row[name] for name in classes], float)
        best = int(scores.argmax()) if classes and np.isfinite(scores).all() else None
        predicted = None if best is None else {"name": classes[best][2:], "color": COLOURS[best % len(COLOURS)]}
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        yield _in_pixels(corners, slide).tolist(), _properties(row, "tile", predicted)


def _read_scores(results: Results, table: str, slide: str | None) -> pd.DataFrame | None:
    """The latest model's, if there is one and it scores this table's rows."""
    if table == "nuclei":
        return None
    try:
        scores = results.table("scores", slide=slide).compute(scheduler="sync")
    except InputError:
        return None
    fits = PLACE[table][0] in scores
    return scores.set_index(["slide", *PLACE[table]]).filter(regex="^p_") if fits else None


def _properties(row: dict[str, Any], kind: str, classification: dict[str, Any] | None) -> dict[str, Any]:
    numbers = {name: value for name, value in row.items() if type(value) in (int, float) and math.isfinite(value)}
    metadata = {name: row[name] for name in ("slide", "patient")}
    classified = {"classification": classification} if classification else {}
    return {"objectType": kind, **classified, "measurements": numbers, "metadata": metadata}

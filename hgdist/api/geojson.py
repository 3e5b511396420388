"""Nuclei, FOVs and tiles as QuPath's GeoJSON, in the source slide's pixels."""

import json
import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from hgdist.api.reading import Results
from hgdist.errors import InputError
from hgdist.report.palette import COLOURS, TYPE_COLOURS

SHAPED_TABLES = ("nuclei", "fovs", "tiles")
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
            shapes = _nuclei(rows) if table == "nuclei" else _fields(rows, facts[slide])
            for ring_um, properties in shapes:
                file.write(separator + json.dumps(_feature(ring_um, properties, facts[slide])).encode())
                separator = b",\n"
    file.write(b"\n]}\n")


def _feature(ring_um: np.ndarray, properties: dict[str, Any], slide: dict[str, Any]) -> dict[str, Any]:
    # QuPath counts pixels from the corner of the scanned bounds.
    ring = (ring_um / slide["mpp"] - slide["bounds_px"]).round(2).tolist()
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _nuclei(rows: pd.DataFrame) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    for row in rows.to_dict("records"):
        ring = np.reshape(row["outline"], (-1, 2)).astype(float) + np.array([row["x_um"], row["y_um"]])
        yield ring, _properties(row, "detection", {"name": row["type"], "color": TYPE_COLOURS[row["type"]]})


def _fields(rows: pd.DataFrame, slide: dict[str, Any]) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    classes = [name for name in rows if name.startswith("p_")]
    for row in rows.to_dict("records"):
        left, top = row["x_um"], row["y_um"]
        right = min(left + (row.get("size_um") or row["width_um"]), slide["width"] * slide["mpp"])
        bottom = min(top + (row.get("size_um") or row["height_um"]), slide["height"] * slide["mpp"])
        scores = np.array([row[name] for name in classes], float)
        best = int(scores.argmax()) if classes and np.isfinite(scores).all() else None
        predicted = None if best is None else {"name": classes[best][2:], "color": COLOURS[best % len(COLOURS)]}
        yield (
            np.array([(left, top), (right, top), (right, bottom), (left, bottom)]),
            _properties(row, "tile", predicted),
        )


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

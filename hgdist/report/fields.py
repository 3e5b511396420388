"""Finding what to show of one slide, in a few small reads."""

from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa

from hgdist.nuclei.segmenter import EPITHELIAL
from hgdist.report.pictures import Bounds
from hgdist.store.parquet import read_part, read_parts, type_codes
from hgdist.store.slide import StoredSlide

FIELD_UM = 200
STEPS_A_FIELD = 5
PLACES = {"fovs": ("size_um", "x_um", "y_um"), "tiles": ("piece", "x_um", "y_um", "width_um", "height_um")}


def read_rows(slide: StoredSlide, table: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
    result = slide.result(table)
    names = sorted(result.record().objects)
    return read_parts(result, names, columns).to_pandas(use_threads=False) if names else pd.DataFrame(columns=columns)


def read_fields(slide: StoredSlide, table: str, columns: Sequence[str]) -> pd.DataFrame:
    """FOVs or tiles, with their places and these columns."""
    return with_sides(read_rows(slide, table, list(dict.fromkeys([*PLACES[table], *columns]))), slide)


def with_sides(fields: pd.DataFrame, slide: StoredSlide) -> pd.DataFrame:
    if "width_um" in fields:
        return fields
    tiles = slide.stages.get("tiles")
    side = tiles["tile_px"] * tiles["resolution"] if tiles else fields["size_um"]
    return fields.assign(width_um=side, height_um=side)


def bounds_of(field: pd.Series, slide: StoredSlide) -> Bounds:
    whole, left, top = Bounds.of(slide), field["x_um"], field["y_um"]
    return Bounds(left, top, min(left + field["width_um"], whole.right), min(top + field["height_um"], whole.bottom))


def fullest_part(slide: StoredSlide, table: str, columns: Sequence[str] | None) -> pa.Table | None:
    result = slide.result(table)
    sizes = result.record().objects
    return read_part(result, max(sorted(sizes), key=sizes.__getitem__), columns) if sizes else None


def dense_field(slide: StoredSlide, side_um: float = FIELD_UM) -> Bounds:
    """The field with most epithelial nuclei in the slide's fullest chunk."""
    whole, part = Bounds.of(slide), fullest_part(slide, "nuclei", ["x_um", "y_um", "type"])
    if part is None or not len(part):
        return whole.square(whole.right / 2, whole.bottom / 2, side_um)
    step = max(side_um, FIELD_UM / 4) / STEPS_A_FIELD
    cells = (np.column_stack([part["y_um"].to_numpy(), part["x_um"].to_numpy()]) // step).astype(int)
    first = cells.min(axis=0)
    counts = np.zeros(cells.max(axis=0) - first + 1, np.float32)
    np.add.at(counts, tuple((cells - first).T), np.where(type_codes(part) == EPITHELIAL, 1, 0.01))
    sums = cv2.blur(counts, (STEPS_A_FIELD, STEPS_A_FIELD), borderType=cv2.BORDER_CONSTANT) + counts / 1e4
    y, x = (first + np.unravel_index(sums.argmax(), sums.shape) + 0.5) * step
    return whole.square(x, y, side_um)

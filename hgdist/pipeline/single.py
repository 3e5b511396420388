"""Segmenting one image straight from its file, with no store."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from hgdist import files
from hgdist.imaging.geometry import Box
from hgdist.imaging.profile import profile_slide
from hgdist.imaging.pyramid import Grid, Pyramid, read_halved
from hgdist.nuclei.chunked import find_nuclei
from hgdist.nuclei.outlines import Nuclei, paint
from hgdist.nuclei.segmenter import TYPES, Segmenter
from hgdist.readers.labels import label_image_url
from hgdist.readers.slides import open_slide
from hgdist.readers.suitability import check_colour, check_enlargement, scale_of
from hgdist.settings import Settings

TILE_PX = 1024


def segment_image(url: str, mpp: float | None, name: str, out: str, segmenter: Segmenter, settings: Settings) -> int:
    """Write the image's labels and table of nuclei, and give their number."""
    with open_slide(url) as slide:
        grid = scale_of(slide.header, given=mpp, fallback=settings.mpp)
        check_colour(slide.header)
        check_enlargement(grid, segmenter)
        pyramid = Pyramid(grid, partial(read_halved, slide.read, grid.level_shape(0)))
        profile = profile_slide(pyramid, settings.profile, stain="he")
        side_um = settings.chunk_px * segmenter.mpp
        squares = np.argwhere(profile.tissue.areas_um2(side_um, grid.extent_um)).tolist()
        found = [find_nuclei(pyramid, profile, segmenter, square=(y, x), side_um=side_um) for y, x in squares]
    nuclei = Nuclei.concatenate(found)
    labels_url = label_image_url(out, name)
    with files.writing(labels_url) as file:
        layout: dict[str, Any] = {
            "shape": grid.level_shape(0),
            "tile": (TILE_PX, TILE_PX),
            "bigtiff": grid.height * grid.width > 2**32,
        }
        packing: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}, "maxworkers": 1}
        tifffile.imwrite(file, _label_tiles(nuclei, grid), dtype=np.uint32, **layout, **packing)
    columns = {"x_um": nuclei.x_um, "y_um": nuclei.y_um, "type": np.take(TYPES, nuclei.types)}
    table = pd.DataFrame({"label": np.arange(len(nuclei)) + 1, **columns, "area_um2": nuclei.area_um2})
    files.write_bytes(labels_url.removesuffix(".labels.tif") + ".nuclei.csv", table.to_csv(index=False).encode())
    return len(nuclei)


def _label_tiles(nuclei: Nuclei, grid: Grid) -> Iterator[np.ndarray]:
    reach = np.abs(nuclei.vertices).max(initial=0) / grid.mpp + 1
    x, y = nuclei.x_um / grid.mpp, nuclei.y_um / grid.mpp
    for tile in Box.of(grid.level_shape(0)).tiles(TILE_PX):
        if tile.left == 0:
            in_row = np.flatnonzero((y > tile.top - reach) & (y < tile.bottom + reach))
            row = nuclei.take(in_row)
        near = (x[in_row] > tile.left - reach) & (x[in_row] < tile.right + reach)
        yield np.append(0, in_row[near] + 1).astype(np.uint32)[paint(row.take(near), box=tile, mpp=grid.mpp)]

"""Fields of view: every size side by side, in one graph over the slide's nuclei and sums."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hgdist.features.moments import add_by_group, finalise
from hgdist.pipeline.chunk import is_analysed
from hgdist.pipeline.graph import Node, task
from hgdist.pipeline.job import Job
from hgdist.pipeline.recipe import NUCLEI, Rollup
from hgdist.settings.root import FovSettings
from hgdist.store.parquet import part_name, read_parts, type_codes, unpack_rows, write_part
from hgdist.store.result import Record

FOVS = "fovs"
VERSION = 1
PLACE_COLUMNS = ("size_um", "x_um", "y_um", "tissue_um2", "nuclei")


@dataclass(frozen=True)
class Contents:
    """What lies in one square of the largest size."""

    points_um: np.ndarray
    squares: np.ndarray
    """The row and column, on the finest grid, of each entry of `moments`."""
    moments: np.ndarray


@dataclass(frozen=True)
class Fovs:
    settings: FovSettings
    arrangement: Callable[..., np.ndarray]
    """Measures a FOV's centroids, given `bounds_um` and `tissue`."""
    summed: dict[str, int]
    """The tables of sums on the finest grid, and how many quantities each holds."""
    names: tuple[str, ...]
    """The arrangement's features, then the summaries of the sums."""

    def rollup(self, version: int, parameters: dict[str, Any]) -> Rollup:
        parameters = parameters | self.settings.model_dump() | {"arrangement_version": version}
        return Rollup(FOVS, VERSION, parameters, (NUCLEI, *self.summed), self.graph)

    def graph(self, job: Job, chunks: Mapping[tuple[int, int], list[Node]], _records: object) -> list[Node]:
        """A square waits only for the chunks under it."""
        chunks_under: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for chunk in chunks:
            for square in job.covering(chunk, max(self.settings.sizes_um)):
                chunks_under.setdefault(square, []).append(chunk)
        tasks = []
        for square, under in chunks_under.items():
            after = [node for chunk in under for node in chunks[chunk]]
            contents = task(load_fov_contents, self, job, square, under, given=after)
            sizes = [task(measure_fovs, self, job, size, given=contents) for size in self.settings.sizes_um]
            tasks.append(task(write_fovs, self, job, square, given=sizes))
        return tasks


def load_fov_contents(
    fovs: Fovs, job: Job, square: tuple[int, int], chunks: list[tuple[int, int]], _after: object
) -> Contents:
    largest, smallest = max(fovs.settings.sizes_um), min(fovs.settings.sizes_um)
    parts = [part_name(*chunk) for chunk in chunks]
    nuclei = read_parts(job.result(NUCLEI), parts, ["x_um", "y_um", "type", "cut"])
    points = np.column_stack([nuclei["x_um"].to_numpy(), nuclei["y_um"].to_numpy()])
    analysed = is_analysed(type_codes(nuclei), nuclei["cut"].to_numpy(), whole_only=job.recipe.whole_nuclei_only)
    sums = [read_parts(job.result(table), parts) for table in fovs.summed]
    # Every table of sums lists the same squares, since all are of the same nuclei.
    squares = np.column_stack([sums[0]["row"].to_numpy(), sums[0]["column"].to_numpy()])
    widths = fovs.summed.values()
    moments = [unpack_rows(table["moments"]).reshape(-1, width, 3) for table, width in zip(sums, widths, strict=True)]
    inside = (squares // (largest // smallest) == square).all(axis=1)
    points = points[analysed & (points[:, ::-1] // largest == square).all(axis=1)]
    return Contents(points, squares[inside], np.concatenate(moments, axis=1)[inside])


def measure_fovs(fovs: Fovs, job: Job, size: int, contents: Contents) -> np.ndarray:
    """One row for each FOV of this size that counts."""
    slide, settings = job.slide, fovs.settings
    tissue = slide.tissue_by_square(size)
    height, width = slide.image.grid.extent_um
    fov_of_point = np.ravel_multi_index((contents.points_um[:, ::-1] // size).astype(int).T, tissue.shape, mode="clip")
    fov_of_sums = np.ravel_multi_index((contents.squares // (size // min(settings.sizes_um))).T, tissue.shape, "clip")
    order = np.argsort(fov_of_point, kind="stable")
    found, starts, counts = np.unique(fov_of_point[order], return_index=True, return_counts=True)
    summaries = finalise(add_by_group(contents.moments, np.searchsorted(found, fov_of_sums), len(found)))
    full_enough = tissue.flat[found] >= settings.min_tissue_share * tissue.max()
    rows = []
    for i in np.flatnonzero(full_enough & (counts >= settings.min_nuclei)):
        top, left = (size * place for place in divmod(found[i], tissue.shape[1]))
        bounds = float(left), float(top), float(min(left + size, width)), float(min(top + size, height))
        points = contents.points_um[order[starts[i] : starts[i] + counts[i]]]
        arrangement = fovs.arrangement(points, bounds_um=bounds, tissue=slide.tissue)
        rows.append(np.concatenate([(size, left, top, tissue.flat[found[i]], counts[i]), arrangement, summaries[i]]))
    return np.reshape(rows, (len(rows), len(PLACE_COLUMNS) + len(fovs.names)))


def write_fovs(fovs: Fovs, job: Job, square: tuple[int, int], sizes: list[np.ndarray]) -> Record:
    rows = np.concatenate(sizes)
    columns = dict(zip(PLACE_COLUMNS + fovs.names, np.ascontiguousarray(rows.T), strict=True))
    columns |= {name: columns[name].astype(np.int64) for name in ("size_um", "nuclei")}
    return write_part(job.result(FOVS), part_name(*square), columns, fovs=len(rows))

"""A chunk's task: read with a halo, segment once, measure once, write, and return next to nothing."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hgdist.imaging.geometry import Box
from hgdist.imaging.profile import Profile
from hgdist.imaging.pyramid import Grid, Pyramid
from hgdist.imaging.resample import LOBES
from hgdist.imaging.stains import normalise
from hgdist.nuclei.chunked import find_nuclei, trace_square
from hgdist.nuclei.outlines import Nuclei, paint
from hgdist.nuclei.segmenter import ALIGNMENT_PX, EPITHELIAL, TYPES, Segmentation
from hgdist.pipeline.job import Job, Slide
from hgdist.pipeline.recipe import LABELS, NUCLEI
from hgdist.readers.labels import label_image_url, read_labels
from hgdist.store.parquet import nuclei_from_table, nuclei_to_columns, part_name, read_part, write_part
from hgdist.store.result import Record


@dataclass(frozen=True)
class Chunk:
    """What a measure is given. Pixels and labels are made on first use, and shared by all measures."""

    slide: Slide
    pyramid: Pyramid
    mpp: float
    box: Box
    """Where `rgb` and `labels` lie on the slide's grid at `mpp`. It holds every one of `nuclei` whole."""
    nuclei: Nuclei
    """The analysed nuclei whose centroids lie in the chunk."""
    rows: np.ndarray
    """Their rows in the chunk's part of the nuclei table."""

    @cached_property
    def rgb(self) -> np.ndarray:
        """Rows × columns × RGB bytes, stain-normalised where the settings ask for it."""
        return normalise(self.pyramid.read(self.mpp, self.box), self.slide.profile)

    @cached_property
    def labels(self) -> np.ndarray:
        """Rows × columns: 0 for background, and i + 1 for nucleus i."""
        return paint(self.nuclei, box=self.box, mpp=self.mpp)

    @property
    def profile(self) -> Profile:
        """The glass colour and stains of `rgb`."""
        return self.slide.profile.normalised


def measure_chunk(job: Job, square: tuple[int, int]) -> dict[str, Record]:
    """Write this chunk's part of each table that is wanted."""
    recipe, slide, name = job.recipe, job.slide, part_name(*square)
    pyramid = _pixels_around(job, square)
    written = {}
    if job.needs(NUCLEI):
        nuclei = _segment(job, pyramid, square)
        counts = dict(zip(TYPES, np.bincount(nuclei.types, minlength=len(TYPES)).tolist(), strict=True))
        written[NUCLEI] = write_part(job.result(NUCLEI), name, nuclei_to_columns(nuclei), nuclei=len(nuclei), **counts)
    else:
        nuclei = nuclei_from_table(read_part(job.result(NUCLEI), name)) if recipe.segmenter else Nuclei.concatenate([])
    rows = np.flatnonzero(is_analysed(nuclei.types, nuclei.cut, whole_only=recipe.whole_nuclei_only))
    analysed = nuclei.take(rows)
    margin = math.ceil(np.abs(analysed.vertices).max() / recipe.resolution) + 1 if len(rows) else 0
    box = Box.of_square(*square, recipe.chunk_um, recipe.resolution).grow(margin)
    whole = Box.of(pyramid.grid.shape_at(recipe.resolution))
    chunk = Chunk(slide, pyramid, recipe.resolution, box.clip(whole), analysed, rows)
    for measure in recipe.measures:
        if job.needs(measure.table):
            columns = measure.measure(chunk)
            facts = {measure.counted_as: len(next(iter(columns.values())))} if measure.counted_as else {}
            written[measure.table] = write_part(job.result(measure.table), name, columns, **facts)
    return written


def is_analysed(types: np.ndarray, cut: np.ndarray, *, whole_only: bool) -> np.ndarray:
    return (types == EPITHELIAL) & ~(cut & whole_only)


def _pixels_around(job: Job, square: tuple[int, int]) -> Pyramid:
    """Segmenting and measuring share one read, of the finest level that either needs."""
    recipe, pyramid = job.recipe, job.slide.image.pyramid()
    if not (recipe.segmenter and job.needs(NUCLEI)):
        return pyramid
    grid, coarse_mpp = pyramid.grid, max(recipe.segmenter.mpp, recipe.resolution)
    measured, segmented = grid.level_for(recipe.resolution), grid.level_for(recipe.segmenter.mpp, quick=True)
    level = max(pyramid.base, measured if recipe.detail_mpp else min(measured, segmented))
    mpp, halo_um = grid.mpp * 2**level, recipe.segmenter.halo_um + (ALIGNMENT_PX + 2 * LOBES) * coarse_mpp
    return pyramid.holding(level, Box.of_square(*square, recipe.chunk_um, mpp).grow(math.ceil(halo_um / mpp)))


def _segment(job: Job, pyramid: Pyramid, square: tuple[int, int]) -> Nuclei:
    recipe, slide, grid = job.recipe, job.slide, pyramid.grid
    assert recipe.segmenter
    if recipe.segmenter.name == LABELS:
        url = label_image_url(job.extraction.settings.label_images, job.entry.slide)

        def read(box: Box) -> Segmentation:
            return Segmentation.untyped(read_labels(url, grid.level_shape(0), box))

        nuclei = trace_square(read, grid, grid.mpp, recipe.segmenter.halo_um, square=square, side_um=recipe.chunk_um)
    else:
        seen = _as_if_scanned_at(pyramid, recipe.detail_mpp) if recipe.detail_mpp else pyramid
        nuclei = find_nuclei(seen, slide.profile, recipe.segmenter, square=square, side_um=recipe.chunk_um)
    return nuclei.take(slide.region.contains(nuclei.x_um, nuclei.y_um)) if slide.region else nuclei


def _as_if_scanned_at(pyramid: Pyramid, mpp: float) -> Pyramid:
    return Pyramid(Grid(*pyramid.grid.shape_at(mpp), mpp), lambda _, box: pyramid.read(mpp, box))

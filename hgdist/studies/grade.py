"""Basavanhally 2013: nuclear architecture and texture in fields of view of five sizes. We add nuclear shape."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgdist.features import architecture, texture
from hgdist.features.feature import Feature
from hgdist.features.moments import summaries
from hgdist.features.shape import SHAPE, measure_shape
from hgdist.nuclei.segmenter import Segmenter
from hgdist.pipeline.chunk import Chunk
from hgdist.pipeline.fovs import FOVS, Fovs
from hgdist.pipeline.measures import NuclearMeasure
from hgdist.pipeline.recipe import Columns, Extraction, Recipe, chunk_side_um
from hgdist.pipeline.rollups import slide_rollup, sum_columns, sums_columns
from hgdist.settings import Settings
from hgdist.settings.grade import TextureSettings
from hgdist.studies import Study

ARCHITECTURE_VERSION = TEXTURE_VERSION = SHAPE_VERSION = 1


def list_features(own: Sequence[NuclearMeasure]) -> tuple[Feature, ...]:
    quantities = (*texture.QUANTITIES, *SHAPE, *(quantity for measure in own for quantity in measure.quantities))
    return architecture.FEATURES + summaries(quantities)


def plan(settings: Settings, segmenter: Segmenter, own: Sequence[NuclearMeasure]) -> Extraction:
    recipe = _recipe(settings, segmenter, own)
    names, smallest = [feature.name for feature in list_features(own)], min(settings.fov.sizes_um)
    sums = slide_rollup("sums", 1, (FOVS,), partial(_sum_fovs, names, smallest), statistics=["mean"])
    recipes = [replace(recipe, rollups=(*recipe.rollups, sums))]
    if (multi := settings.multi_resolution).enabled:
        fov = settings.fov.model_copy(update={"sizes_um": (multi.size_um,)})
        for mpp in multi.resolutions:
            afresh = _recipe(settings.model_copy(update={"resolution": mpp, "fov": fov}), segmenter, own)
            recipes.append(replace(afresh, variant=f"@{mpp:g}"))
    requires = {"tissue_mm2": "no tissue", FOVS: "no FOV with enough nuclei"}
    return Extraction(settings, tuple(recipes), requires=requires)


def _recipe(settings: Settings, segmenter: Segmenter, own: Sequence[NuclearMeasure]) -> Recipe:
    chromatin = partial(_texture, settings.texture)
    measures = (
        NuclearMeasure("texture", texture.QUANTITIES, chromatin, TEXTURE_VERSION, settings.texture.model_dump()),
        NuclearMeasure("shape", SHAPE, _shape, SHAPE_VERSION),
        *own,
    )
    fovs = Fovs(
        settings.fov,
        arrangement=partial(architecture.measure_architecture, settings=settings.architecture),
        summed={measure.name: len(measure.quantities) for measure in measures},
        names=tuple(feature.name for feature in list_features(own)),
    )
    return Recipe(
        settings.resolution,
        chunk_side_um(settings, segmenter),
        segmenter,
        measures=tuple(measure.by_square(min(settings.fov.sizes_um)) for measure in measures),
        rollups=(fovs.rollup(ARCHITECTURE_VERSION, settings.architecture.model_dump()),),
    )


def _texture(settings: TextureSettings, chunk: Chunk) -> np.ndarray:
    return texture.sum_texture(chunk.rgb, chunk.labels, len(chunk.nuclei), settings)


def _shape(chunk: Chunk) -> np.ndarray:
    return np.where(chunk.nuclei.cut[:, None], np.nan, measure_shape(chunk.nuclei))


def _sum_fovs(names: list[str], size_um: int, parts: Iterator[pa.Table]) -> Columns:
    smallest = (part.filter(pc.equal(part["size_um"], size_um)) for part in parts)
    return sums_columns(names, sum_columns(smallest, names))


STUDY = Study(
    "grade",
    defaults={"label": "grade", "resolution": 1.0, "method": "net", "cv.repeats": 20, "cv.folds": 3},
    paper={
        "method": "cgac",
        "architecture.trim": False,
        "profile.normalise": False,
        "profile.estimate_stains": False,
        "forest.votes": True,
    },
    table=FOVS,
    plan=plan,
    features=list_features,
    mm2_per_core_second=1.0,
)

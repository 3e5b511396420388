"""Dong 2014: 196 features of each nucleus in a lesion, pooled over a case as means and deviations."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from hgdist.features import morphometry
from hgdist.features.feature import Feature
from hgdist.features.moments import summaries
from hgdist.nuclei.segmenter import Segmenter
from hgdist.pipeline.chunk import Chunk
from hgdist.pipeline.measures import NuclearMeasure
from hgdist.pipeline.recipe import Columns, Extraction, Recipe, chunk_side_um
from hgdist.pipeline.rollups import slide_rollup, sum_columns, sums_columns
from hgdist.settings import Settings
from hgdist.settings.tiles import MorphometrySettings
from hgdist.studies import Study

MORPHOMETRY_VERSION = 1
STATISTICS = ("mean", "sd")


def list_features(own: Sequence[NuclearMeasure]) -> tuple[Feature, ...]:
    return morphometry.FEATURES + summaries((q for measure in own for q in measure.quantities), STATISTICS)


def plan(settings: Settings, segmenter: Segmenter, own: Sequence[NuclearMeasure]) -> Extraction:
    options = settings.morphometry
    built_in = partial(_measure, options)
    measures = (
        NuclearMeasure("morphometry", morphometry.QUANTITIES, built_in, MORPHOMETRY_VERSION, options.model_dump()),
        *own,
    )
    pool = partial(_sum_nuclei, [measure.names for measure in measures])
    recipe = Recipe(
        settings.resolution,
        chunk_side_um(settings, segmenter),
        segmenter,
        measures=tuple(measure.by_nucleus() for measure in measures),
        rollups=(slide_rollup("sums", 1, tuple(measure.name for measure in measures), pool, statistics=STATISTICS),),
        whole_nuclei_only=True,
    )
    return Extraction(settings, (recipe,), requires={"tissue_mm2": "no tissue", "analysed": "no nuclei to measure"})


def _measure(settings: MorphometrySettings, chunk: Chunk) -> np.ndarray:
    return morphometry.measure_nuclei(chunk.rgb, chunk.labels, chunk.nuclei, chunk.profile, settings)


def _sum_nuclei(names: list[tuple[str, ...]], *tables: Iterator[pa.Table]) -> Columns:
    moments = np.concatenate([sum_columns(parts, columns) for parts, columns in zip(tables, names, strict=True)])
    return sums_columns([name for columns in names for name in columns], moments)


STUDY = Study(
    "dcis",
    defaults={
        "label": "diagnosis",
        "resolution": 0.25,
        "method": "net",
        "whole_slide_mm2": 16,
        "cv.repeats": 5,
        "cv.folds": 9,
        "cv.inner_folds": 5,
    },
    paper={"method": "hsv", "profile.normalise": False, "profile.estimate_stains": False},
    table="cases",
    plan=plan,
    features=list_features,
    mm2_per_core_second=0.5,
)

"""What a study asks of the pipeline, and so what each result depends on."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from hgdist.imaging.profile import PROFILE_VERSION, SAMPLE_MPP
from hgdist.imaging.pyramid import Grid
from hgdist.nuclei.segmenter import Segmenter
from hgdist.settings import Settings
from hgdist.store.runs import IMAGE

if TYPE_CHECKING:
    from hgdist.pipeline.chunk import Chunk
    from hgdist.pipeline.graph import Node
    from hgdist.pipeline.job import Job

REGIONS, PROFILES, NUCLEI, LABELS = "regions", "profiles", "nuclei", "labels"
# Raise a version when the code behind it changes its results.
IMAGE_VERSION = REGIONS_VERSION = OUTLINES_VERSION = 1

Columns = Mapping[str, Any]


@dataclass(frozen=True)
class Measure:
    """A table with one part a chunk."""

    table: str
    version: int
    parameters: dict[str, Any]
    measure: Callable[["Chunk"], Columns]
    counted_as: str = ""
    """The name, among a slide's facts, of its number of rows."""


@dataclass(frozen=True)
class Rollup:
    """A table made of a slide's other tables, without its pixels."""

    table: str
    version: int
    parameters: dict[str, Any]
    inputs: tuple[str, ...]
    graph: Callable[["Job", Mapping[tuple[int, int], list["Node"]], list["Node"]], list["Node"]]
    """From the job, each chunk's pending tasks and the inputs' records, to the tasks that write the parts."""


@dataclass(frozen=True)
class Recipe:
    """One pass over a slide's pixels."""

    resolution: float
    chunk_um: float
    segmenter: Segmenter | None = None
    measures: tuple[Measure, ...] = ()
    rollups: tuple[Rollup, ...] = ()
    whole_nuclei_only: bool = False
    """Leave out nuclei that the image's edge cuts."""
    variant: str = ""
    """Tells a further pass's results from the first's. Its segmenter sees no more detail than `resolution` has."""

    def stages(self) -> dict[str, dict[str, Any]]:
        stages = {}
        if segmenter := self.segmenter:
            stages[NUCLEI] = {
                "inputs": [PROFILES, REGIONS, LABELS],
                "version": [segmenter.version, OUTLINES_VERSION],
                "method": segmenter.name,
                "chunk_um": self.chunk_um,
                "detail_mpp": self.detail_mpp,
                **segmenter.parameters,
            }
        for measure in self.measures:
            stages[measure.table] = {
                "inputs": [PROFILES, REGIONS, NUCLEI + self.variant],
                "version": measure.version,
                "resolution": self.resolution,
                "chunk_um": self.chunk_um,
                "whole_nuclei_only": self.whole_nuclei_only,
                **measure.parameters,
            }
        for rollup in self.rollups:
            inputs = [table + self.variant for table in rollup.inputs]
            stages[rollup.table] = {"inputs": inputs, "version": rollup.version, **rollup.parameters}
        return {table + self.variant: stage for table, stage in stages.items()}

    @property
    def detail_mpp(self) -> float | None:
        """The resolution to which the segmenter's pixels are first reduced, if any."""
        return self.resolution if self.variant and self.segmenter and self.resolution > self.segmenter.mpp else None


def chunk_side_um(settings: Settings, segmenter: Segmenter) -> float:
    """Set by the segmenter, so that its nuclei serve other resolutions, unless the measured pixels grow too many."""
    return settings.chunk_px * min(segmenter.mpp, 2 * settings.resolution)


@dataclass(frozen=True)
class Extraction:
    """All that a run does to each slide. With no recipe, slides are only ingested."""

    settings: Settings
    recipes: tuple[Recipe, ...] = ()
    stain: Literal["he", "ihc"] = "he"
    requires: dict[str, str] = field(default_factory=dict)
    """Counts that must not be zero, each with the reason given for excluding a slide where it is."""
    store_for_mpp: float | None = None
    """With no recipe, the resolution that the stored pixels must serve. Default: every pixel is kept."""

    def stages(self) -> dict[str, dict[str, Any]]:
        """Each stage's inputs, version and settings, in order. With the source, these make its key."""
        if not self.recipes:
            return {}
        settings = self.settings
        stages: dict[str, dict[str, Any]] = {
            REGIONS: {"inputs": [IMAGE, "roi"], "version": REGIONS_VERSION, **settings.regions.model_dump()},
            PROFILES: {"inputs": [IMAGE], "version": PROFILE_VERSION, "stain": self.stain},
        }
        stages[PROFILES] |= settings.profile.model_dump()
        for recipe in self.recipes:
            stages |= recipe.stages()
        return json.loads(json.dumps(stages))

    def base_level(self, grid: Grid) -> int:
        """The finest level of the pyramid that anything reads."""
        resolutions = [recipe.resolution for recipe in self.recipes] or [self.store_for_mpp or grid.mpp]
        working = [SAMPLE_MPP, *(recipe.segmenter.mpp for recipe in self.recipes if recipe.segmenter)]
        return min(*map(grid.level_for, resolutions), *(grid.level_for(mpp, quick=True) for mpp in working))

"""One short recipe a paper: what to measure. Each has an `<name>_analysis` module that says what to learn from it."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hgdist.errors import InputError

if TYPE_CHECKING:
    from hgdist.features.feature import Feature
    from hgdist.nuclei.segmenter import Segmenter
    from hgdist.pipeline.measures import NuclearMeasure
    from hgdist.pipeline.recipe import Extraction
    from hgdist.settings import Settings

STUDIES = ("grade", "dcis", "her2")


@dataclass(frozen=True)
class Study:
    name: str
    defaults: Mapping[str, Any]
    """Settings by dotted key."""
    paper: Mapping[str, Any]
    """What `--preset paper` changes."""
    table: str
    """The rows that it learns from."""
    plan: Callable[["Settings", "Segmenter", Sequence["NuclearMeasure"]], "Extraction"]
    features: Callable[[Sequence["NuclearMeasure"]], tuple["Feature", ...]]
    """The columns that a model may use, given the user's own measures."""
    mm2_per_core_second: float
    """A rough speed on dense tissue, for `check`'s estimate."""

    @property
    def analysis(self) -> Any:
        """Imported on demand: measuring needs none of the learning libraries."""
        return importlib.import_module(f"{__name__}.{self.name}_analysis")


def get_study(name: str) -> Study:
    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}. Choose {', '.join(STUDIES)}.")
    return importlib.import_module(f"{__name__}.{name}").STUDY


def study_defaults(name: str, preset: str) -> dict[str, Any]:
    study = get_study(name)
    return {**study.defaults, **(study.paper if preset == "paper" else {})}

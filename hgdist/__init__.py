"""Breast pathology cohort studies on Dask. For research, not diagnosis."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that importing hgdist, and its command's help, cost nothing.
_NAMES = {
    "api.studies": ("run", "evaluate", "predict", "demo"),
    "api.extraction": ("ingest", "extract"),
    "api.checking": ("check",),
    "api.segmenting": ("segment",),
    "api.exporting": ("export",),
    "api.reading": ("open_store", "catalogue"),
    "api.upkeep": ("status", "prune"),
    "api.outcome": ("Outcome",),
    "api.kubernetes": ("submit", "kubernetes_client", "list_jobs", "follow_job", "cancel_job"),
    "viewer": ("view", "start_viewer"),
    "readers.cohort": ("read_cohort", "Cohort"),
    "settings": ("Settings",),
    "features.feature": ("Feature",),
    "pipeline.measures": ("NuclearMeasure",),
    "nuclei.segmenter": ("Segmenter", "Segmentation"),
    "errors": ("HgdistError", "InputError"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hgdist' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hgdist.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

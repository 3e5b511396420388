"""Segmenters by name, and users' own."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hgdist.errors import InputError, SlideError
from hgdist.nuclei.segmenter import Segmentation, Segmenter
from hgdist.pipeline.code_key import code_key
from hgdist.pipeline.recipe import LABELS
from hgdist.settings import Settings

BUILT_IN = ("net", "cgac", "hsv")
OWN_MPP = 0.5
OWN_HALO_UM = 32.0

OwnSegmenter = Segmenter | Callable[[np.ndarray], np.ndarray]


def choose_segmenter(settings: Settings, own: OwnSegmenter | None = None) -> Segmenter:
    method = settings.method
    if own is None and method in BUILT_IN:
        return importlib.import_module(f"hgdist.nuclei.{method}").segmenter(getattr(settings, method))
    if own is None and method == LABELS:
        # The pipeline reads the labels, and so never calls it.
        return Segmenter(LABELS, 1, settings.resolution, OWN_HALO_UM, {}, _no_pixels)
    own = own or _import(method)
    if isinstance(own, Segmenter):
        given = {"code": code_key(own.segment), "mpp": own.mpp, "halo_um": own.halo_um}
        return replace(own, parameters=own.parameters | given)
    return Segmenter(method, 1, OWN_MPP, OWN_HALO_UM, {"code": code_key(own)}, partial(_call_own, own))


def name_of(own: OwnSegmenter) -> str:
    return f"own:{own.name if isinstance(own, Segmenter) else getattr(own, '__name__', type(own).__name__)}"


def _import(method: str) -> Any:
    module, colon, name = method.partition(":")
    if not colon:
        raise InputError(f"There is no method {method!r}. Choose {', '.join(BUILT_IN)}, {LABELS} or module:function.")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot load the method {method!r}: {error}. Install its module, or set PYTHONPATH."
        ) from None


def _call_own(function: Callable[[np.ndarray], np.ndarray], rgb: np.ndarray, profile: object) -> Segmentation:
    labels = np.asarray(function(rgb))
    if labels.shape != rgb.shape[:2] or labels.dtype.kind not in "iu":
        raise SlideError(f"The segmenter gave {labels.shape} of {labels.dtype}, not whole numbers on {rgb.shape[:2]}.")
    return Segmentation.untyped(labels)


def _no_pixels(rgb: np.ndarray, profile: object) -> Segmentation:
    raise InputError("The method `labels` reads label images; it cannot make them.")

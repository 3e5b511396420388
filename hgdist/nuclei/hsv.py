"""The segmenter of Dong et al. (2014): a colour threshold, morphology, a watershed and a size filter."""

from functools import partial

import cv2
import numpy as np

from hgdist.imaging.profile import Profile
from hgdist.imaging.stains import darkness
from hgdist.nuclei.segmenter import EPITHELIAL, Segmentation, Segmenter
from hgdist.nuclei.watershed import HALO_UM, LEVEL, close, contrast, disc, fill_holes, split
from hgdist.settings.profile import HsvSettings

VERSION = 3


def segmenter(settings: HsvSettings) -> Segmenter:
    halo_um = HALO_UM + settings.closing_um + 2 * settings.opening_um
    parameters = settings.model_dump(mode="json")
    return Segmenter("hsv", VERSION, settings.mpp, halo_um, parameters, partial(segment, settings=settings))


def segment(rgb: np.ndarray, profile: Profile, *, settings: HsvSettings) -> Segmentation:
    mpp = settings.mpp
    dark = darkness(rgb, profile)
    levels = contrast(dark, profile.darkness_threshold, weight=settings.surround_weight, mpp=mpp)
    mask = (levels > LEVEL * settings.threshold_factor) & _coloured(rgb, settings)
    mask = fill_holes(mask, max_area_um2=settings.max_hole_um2, mpp=mpp)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc(settings.opening_um, mpp))
    mask = close(mask, gap_um=settings.closing_um, mpp=mpp)
    labels, count = split(mask, levels, mpp=mpp, areas_um2=(settings.min_area_um2, settings.max_area_um2))
    return Segmentation(labels, np.full(count, EPITHELIAL, np.uint8))


def _coloured(rgb: np.ndarray, settings: HsvSettings) -> np.ndarray:
    """255 where a pixel has a nucleus's hue and saturation, which blood, pigment and soot have not."""
    low, high = (settings.hues[0] / 2, settings.min_saturation * 255, 0), (settings.hues[1] / 2, 255, 255)
    return cv2.inRange(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), np.array(low), np.array(high))

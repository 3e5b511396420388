"""The segmenter of Dong et al. (2014): a colour threshold, morphology, a watershed and a size filter."""

from functools import partial

import cv2
import numpy as np

from hgdist.imaging.profile import Profile
from hgdist.imaging.stains import normalise
from hgdist.nuclei.segmenter import EPITHELIAL, Segmentation, Segmenter
from hgdist.nuclei.watershed import HALO_UM, disc, fill_holes, split
from hgdist.settings.profile import HsvSettings

VERSION = 1
BLUR_UM = 0.5


def segmenter(settings: HsvSettings) -> Segmenter:
    halo_um = HALO_UM + 2 * settings.closing_um + 3 * BLUR_UM + 4
    parameters = settings.model_dump(mode="json")
    return Segmenter("hsv", VERSION, settings.mpp, halo_um, parameters, partial(segment, settings=settings))


def segment(rgb: np.ndarray, profile: Profile, *, settings: HsvSettings) -> Segmentation:
    mpp = settings.mpp
    mask = fill_holes(threshold(rgb, profile, settings), max_area_um2=settings.max_hole_um2, mpp=mpp)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, disc(settings.closing_um, mpp))
    labels, count = split(mask, mpp=mpp, areas_um2=(settings.min_area_um2, settings.max_area_um2))
    return Segmentation(labels, np.full(count, EPITHELIAL, np.uint8))


def threshold(rgb: np.ndarray, profile: Profile, settings: HsvSettings) -> np.ndarray:
    """1 where a pixel is dark, coloured, and of a nucleus's hue."""
    smooth = cv2.GaussianBlur(normalise(rgb, profile), (0, 0), BLUR_UM / settings.mpp)
    low = settings.hues[0] / 2, settings.min_saturation * 255, 0
    high = settings.hues[1] / 2, 255, profile.value_threshold * settings.threshold_factor
    return cv2.inRange(cv2.cvtColor(smooth, cv2.COLOR_RGB2HSV), np.array(low), np.array(high)) & 1

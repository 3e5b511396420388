"""The segmenter of Basavanhally et al. (2013): detect on hematoxylin, outline with an active contour."""

from functools import partial

import cv2
import numpy as np

from hgdist.imaging.profile import Profile
from hgdist.imaging.stains import hematoxylin, normalise
from hgdist.jit import kernel
from hgdist.nuclei.level_set import edge_stop, evolve
from hgdist.nuclei.segmenter import EPITHELIAL, OTHER, Segmentation, Segmenter
from hgdist.nuclei.watershed import HALO_UM, LEVEL, contrast, disc, split
from hgdist.settings.profile import CgacSettings

VERSION = 2


def segmenter(settings: CgacSettings) -> Segmenter:
    halo_um = HALO_UM + settings.opening_um + (settings.iterations + 1) * settings.mpp
    parameters = settings.model_dump(mode="json")
    return Segmenter("cgac", VERSION, settings.mpp, halo_um, parameters, partial(segment, settings=settings))


def segment(rgb: np.ndarray, profile: Profile, *, settings: CgacSettings) -> Segmentation:
    mpp, threshold = settings.mpp, profile.hematoxylin_threshold
    stain = hematoxylin(rgb, profile)
    levels = contrast(stain, threshold, weight=settings.surround_weight, mpp=mpp)
    eroded, opened = erode_and_open(levels, disc(settings.opening_um, mpp), round(settings.dome * LEVEL))
    detected = (opened > LEVEL * settings.threshold_factor).view(np.uint8)
    start = (eroded > LEVEL * settings.start_factor).view(np.uint8)
    phi = evolve(
        start,
        edge_stop(normalise(rgb, profile), settings.edge_gradient * mpp),
        mpp=mpp,
        alpha=settings.length_weight,
        beta=settings.balloon_weight,
        gamma=settings.distance_weight,
        iterations=settings.iterations,
    )
    areas_um2 = settings.min_area_um2, settings.max_area_um2
    labels, count = split((phi > 0).view(np.uint8), levels, mpp=mpp, areas_um2=areas_um2, markers=detected)
    return Segmentation(labels, classify(labels, count, stain, threshold, settings))


def erode_and_open(levels: np.ndarray, element: np.ndarray, dome: int) -> tuple[np.ndarray, np.ndarray]:
    """Grey erosion and opening by an element whose centre stands `dome` above the rest, and so spares small nuclei."""
    eroded = np.minimum(levels, np.minimum(cv2.erode(levels, element), 255 - dome) + dome)
    return eroded, np.maximum(eroded, np.maximum(cv2.dilate(eroded, element), dome) - dome)


def classify(labels: np.ndarray, count: int, stain: np.ndarray, threshold: float, settings: CgacSettings) -> np.ndarray:
    """Small dark nuclei are taken for lymphocytes and thin ones for fibroblasts; the rest are epithelial."""
    area, *sums = _sums(labels, count, stain).T
    darkness, x, y, xx, xy, yy = (column / area for column in sums)
    var_x, var_y, covariance = xx - x * x + 1 / 12, yy - y * y + 1 / 12, xy - x * y
    mean, gap = (var_x + var_y) / 2, np.hypot((var_x - var_y) / 2, covariance)
    thin = mean + gap > settings.fibroblast_elongation**2 * (mean - gap)
    small = area * settings.mpp**2 < settings.lymphocyte_area_um2
    dark = darkness > settings.lymphocyte_darkness * threshold
    return np.where(thin | (small & dark), OTHER, EPITHELIAL).astype(np.uint8)


@kernel
def _sums(labels: np.ndarray, count: int, stain: np.ndarray) -> np.ndarray:
    """Per nucleus: pixels, stain, x, y, x², xy and y², counted from its first pixel so that its place cannot matter."""
    sums, origins = np.zeros((count, 7)), np.empty((count, 2), np.int64)
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            if labels[row, column]:
                i = labels[row, column] - 1
                if not sums[i, 0]:
                    origins[i, 0], origins[i, 1] = row, column
                y, x = np.float64(row - origins[i, 0]), np.float64(column - origins[i, 1])
                for k, term in enumerate((1.0, np.float64(stain[row, column]), x, y, x * x, x * y, y * y)):
                    sums[i, k] += term
    return sums

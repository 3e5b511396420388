"""Grading features without hgdist: a scikit-image watershed, then HistomicsTK's graphs, then ITK's texture."""

import runpy
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from hgdist.imaging.geometry import Box
from hgdist.settings.grade import TextureSettings
from hgdist.settings.root import FovSettings
from tests.benchmarks.harness import data, run_peer

WATERSHED_MPP = 0.5
TILE_PX = 1024


def histomicstk_graphs(fields, repeats=1):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "fields.npz"), *fields)
        return run_peer("histomicstk", "histomicstk_graphs.py", path, repeats)


def itk_texture(hsv, mask, window):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "picture.npz"), hsv=hsv, mask=mask)
        return run_peer("itk", "itk_texture.py", path, window)


def load_watershed():
    segment = runpy.run_path(str(data().parent / "tools" / "watershed_baseline.py"))["segment"]
    segment(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))  # scikit-image imports on first use
    return segment


def resize(rgb, factor):
    return cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def find_nuclei(rgb, segment):
    """Labels and centroids in microns. Tiles without overlap spare the peer a halo."""
    labels, count = np.zeros(rgb.shape[:2], np.int32), 0
    for tile in Box.of(rgb.shape).tiles(TILE_PX):
        found = segment(rgb[tile.slices])
        labels[tile.slices] = np.where(found, found + count, 0)
        count += found.max()
    rows, columns = np.nonzero(labels)
    owners = labels[rows, columns]
    areas = np.bincount(owners)
    sums = np.c_[np.bincount(owners, columns), np.bincount(owners, rows)]
    return labels, (sums[areas > 0] / areas[areas > 0, None] + 0.5) * WATERSHED_MPP


def split_into_fovs(points):
    """The corner, side and points of each FOV of the five sizes."""
    settings = FovSettings()
    for size in settings.sizes_um:
        places = (points // size) @ [1, 1j]
        order = np.argsort(places)
        corners, starts = np.unique(places[order], return_index=True)
        for corner, members in zip(corners * size, np.split(order, starts[1:]), strict=True):
            if len(members) >= settings.min_nuclei:
                yield (corner.real, corner.imag), size, points[members]


def chained_peer_stages(rgb, mpp):
    """CPU seconds of each stage. Imports, reading the slide and handing arrays between environments are left out."""
    cv2.setNumThreads(1)
    segment = load_watershed()
    start = time.process_time()
    labels, points = find_nuclei(resize(rgb, mpp / WATERSHED_MPP), segment)
    # HistomicsTK stops at cocircular points, which symmetric nuclei give.
    points += np.random.default_rng(0).uniform(0, 1e-3, points.shape)
    fields = [members for _, _, members in split_into_fovs(points)]
    hsv = cv2.cvtColor(resize(rgb, mpp), cv2.COLOR_RGB2HSV_FULL)
    mask = cv2.resize(labels, hsv.shape[1::-1], interpolation=cv2.INTER_NEAREST) > 0
    seconds = time.process_time() - start
    graphs, texture = histomicstk_graphs(fields), itk_texture(hsv, mask, TextureSettings().window)
    assert len(graphs["features"]) == len(fields) > 0
    assert min(texture["contrast"]) > 0
    return {"watershed": seconds, "graphs": graphs["seconds"], "texture": texture["seconds"]}


def chained_peer_seconds_per_mm2(rgb, mpp):
    """For a picture that is all tissue."""
    return sum(chained_peer_stages(rgb, mpp).values()) / (rgb.shape[0] * rgb.shape[1] * mpp**2 / 1e6)

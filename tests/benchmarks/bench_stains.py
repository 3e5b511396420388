"""How far nuclei and features move when real tiles are restained, by default and under the paper preset."""

import numpy as np
from scipy.spatial import KDTree
from skimage.color import hed_from_rgb, rgb_from_hed

from hgdist.features.moments import finalise
from hgdist.features.texture import sum_texture
from hgdist.imaging.geometry import Box
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.stains import normalise
from hgdist.nuclei.outlines import paint
from hgdist.nuclei.segmenter import EPITHELIAL
from hgdist.settings.grade import TextureSettings
from tests.benchmarks.bench_segmenters import DEFAULT, PAPER, SEGMENTERS, nuclei_of, read
from tests.benchmarks.harness import Row, data

MPP = 0.5
SAME_NUCLEUS_UM = 2


def restain(rgb, amounts=(1, 1, 1), light=(1, 1, 1)):
    """Scale Ruifrok and Johnston's three stains, and tint the lamp. This uses none of hgdist's own colour code."""
    density = -np.log(np.maximum(rgb, 1) / 255) @ hed_from_rgb * amounts @ rgb_from_hed
    return np.rint(255 * np.exp(-density) * light).clip(0, 255).astype(np.uint8)


CHANGES = {
    "paler": {"amounts": (0.6, 0.6, 0.6)},
    "bluer": {"amounts": (1.25, 0.6, 0.6)},
    "blue lamp": {"light": (0.88, 0.94, 1)},
}


def measure(rgb, method, settings):
    """Centroids, and the 117 texture features of the epithelial nuclei at 1 µm/px."""
    nuclei, profile = nuclei_of(rgb, MPP, SEGMENTERS[method], settings)
    pixels, analysed = Pyramid.from_array(rgb, MPP).read(1.0), nuclei.take(nuclei.types == EPITHELIAL)
    labels = paint(analysed, box=Box.of(pixels.shape), mpp=1.0)
    moments = sum_texture(normalise(pixels, profile), labels, len(analysed), TextureSettings())
    return np.column_stack([nuclei.x_um, nuclei.y_um]), finalise(moments.sum(axis=0))


def drift(tiles, method, settings, changes=CHANGES):
    """For each change: the share of nuclei found in both copies, and the median shift of a feature over its spread."""
    points, features = zip(*(measure(tile, method, settings) for tile in tiles), strict=True)
    found = {}
    for name in changes:
        moved, shifted = zip(
            *(measure(restain(tile, **CHANGES[name]), method, settings) for tile in tiles), strict=True
        )
        pairs = [*zip(points, moved, strict=True), *zip(moved, points, strict=True)]
        same = np.concatenate([KDTree(one).query(other)[0] <= SAME_NUCLEUS_UM for one, other in pairs])
        found[name] = same.mean(), np.median(np.abs(np.subtract(shifted, features)) / np.std(features, axis=0))
    return found


def run():
    tiles = [read(path) for path in sorted((data() / "tcga-grade" / "images").glob("*.png"))[1::2]]
    for method in SEGMENTERS:
        ours, paper = (drift(tiles, method, settings) for settings in (DEFAULT, PAPER))
        for name in CHANGES:
            words = "{:.1%} of nuclei the same, texture moves {:.2f} sd"
            yield Row(f"`{method}`, {name}", words.format(*ours[name]), "paper preset: " + words.format(*paper[name]))

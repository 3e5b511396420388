"""Nuclear architecture beside HistomicsTK, and sliding Haralick features beside ITK."""

import cv2
import numpy as np
from scipy import ndimage

from hgdist.features import architecture, texture
from hgdist.features.moments import finalise
from hgdist.imaging.geometry import Mask
from hgdist.settings.grade import ArchitectureSettings, TextureSettings
from tests.benchmarks import chained
from tests.benchmarks.harness import Row, cpu_seconds, data

TISSUE = Mask(np.ones((2400, 2400), bool), 4.0)


def measure(points, corner, size, tissue=TISSUE):
    bounds = (*corner, corner[0] + size, corner[1] + size)
    return architecture.measure_architecture(points, bounds_um=bounds, tissue=tissue, settings=ArchitectureSettings())


def graphs():
    points = np.random.default_rng(0).uniform(0, 1000, (3000, 2))
    peer = chained.histomicstk_graphs([points], repeats=5)
    ours = dict(zip((feature.name for feature in architecture.FEATURES), measure(points, (0, 0), 1000), strict=True))
    for name, theirs in (  # they trim outliers, and we edges
        ("voronoi_area_mean", "voronoi_area_mean"),
        ("delaunay_side_mean", "delaunay_sides_mean"),
        ("mst_edge_mean", "mst_branches_mean"),
        ("neighbours_30um_mean", "density_neighbors_in_distance_2_mean"),
    ):
        np.testing.assert_allclose(ours[name], peer["features"][0][theirs], rtol=0.06, err_msg=name)
    seconds = cpu_seconds(lambda: measure(points, (0, 0), 1000))
    return Row(
        "50 graph features, 3,000 random points",
        f"{seconds * 1e3:.1f} ms",
        f"HistomicsTK {peer['seconds'] * 1e3:.0f} ms",
        f"{peer['seconds'] / seconds:.0f}×",
        "15×",
    )


def graphs_of_a_slide():
    rng = np.random.default_rng(0)
    noise = cv2.GaussianBlur(rng.normal(size=TISSUE.pixels.shape), (0, 0), 12)
    tissue = Mask(noise > np.quantile(noise, 0.05), TISSUE.mpp)
    points = rng.uniform(0, 9600, (540_000, 2))
    fovs = list(chained.split_into_fovs(points[tissue.at(*points.T)][:500_000]))
    seconds = cpu_seconds(lambda: [measure(members, corner, size, tissue) for corner, size, members in fovs], repeats=1)
    return Row("Graph features at five sizes, 500,000 random points in 92 mm² with 5% holes", f"{seconds:.1f} s")


def real_nuclei():
    """H&E at 1 µm/px. ITK knows only a mask, so nuclei that touch are one, and both sides do the same work."""
    segment, pictures, masks = chained.load_watershed(), [], []
    for path in sorted((data() / "tcga-grade" / "images").iterdir())[::10]:
        rgb = cv2.imread(path, cv2.IMREAD_COLOR_RGB)[:400, :400]
        pictures.append(chained.resize(rgb, 0.5))
        masks.append(segment(rgb)[::2, ::2] > 0)
    return np.vstack(pictures), *ndimage.label(np.vstack(masks), np.ones((3, 3)))


def haralick(rgb, labels, count, window, target):
    settings = TextureSettings(window=window)
    peer = chained.itk_texture(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL), labels > 0, window)
    means = finalise(texture.sum_texture(rgb, labels, count, settings).sum(axis=0), ["mean"])
    np.testing.assert_allclose(means[[13, 26]], peer["contrast"][1:], rtol=0.05)  # the hues wrap at different colours
    seconds = cpu_seconds(lambda: texture.sum_texture(rgb, labels, count, settings))
    pixels = 3 * np.count_nonzero(labels)
    return Row(
        f"Sliding Haralick, {window}×{window}, 64 levels",
        f"{pixels / seconds / 1e6:.1f} million px/s a channel, 13 features",
        f"itk-texturefeatures {pixels / peer['seconds']:,.0f} px/s, 8 features",
        f"{peer['seconds'] / seconds:.0f}×",
        target,
    )


def run():
    cv2.setNumThreads(1)
    yield graphs()
    yield graphs_of_a_slide()
    nuclei = real_nuclei()
    yield haralick(*nuclei, 5, "30×")
    yield haralick(*nuclei, 3, "")

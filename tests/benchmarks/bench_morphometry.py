"""The 196 features a nucleus against nyxus, and outlines and shapes at a whole slide's scale."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from skimage import color

from hgdist.features.morphometry import QUANTITIES, measure_nuclei, measure_shape
from hgdist.imaging.geometry import Box
from hgdist.imaging.profile import profile_slide
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.stains import hematoxylin
from hgdist.nuclei.outlines import paint, trace
from hgdist.nuclei.segmenter import Segmentation
from hgdist.settings.profile import ProfileSettings
from hgdist.settings.tiles import MorphometrySettings
from tests.benchmarks.harness import Row, cpu_seconds, data, run_peer

INTENSITY = {
    "mean": "MEAN",
    "median": "MEDIAN",
    "sd": "STANDARD_DEVIATION_BIASED",
    "skewness": "SKEWNESS",
    "kurtosis": "EXCESS_KURTOSIS",
}
COOCCURRENCE = {
    "inertia": "CONTRAST",
    "homogeneity": "IDM",
    "cluster_shade": "CLUSHADE",
    "cluster_prominence": "CLUPROM",
    "haralick_correlation": "CORRELATION",
}
EMPHASES = ("sre", "lre", "lglre", "hglre", "srlgle", "srhgle", "lrlgle", "lrhgle")


def run():
    rgb, labels = mosaic("images")[..., :3].copy(), mosaic("labels")
    yield against_nyxus(rgb, labels)
    chunk = np.block([[renumbered(labels, 4000 * (4 * y + x))[::2, ::2] for x in range(4)] for y in range(4)])
    yield from outlines(chunk)


def mosaic(kind):
    """Four TNBC images, 0.25 µm/px."""
    pictures = [np.array(Image.open(path)) for path in sorted((data() / "nuclei/tnbc" / kind).iterdir())[::9][:4]]
    if kind == "labels":
        pictures = [renumbered(labels.astype(np.int32), 1000 * i) for i, labels in enumerate(pictures)]
    return np.vstack([np.hstack(pictures[:2]), np.hstack(pictures[2:])])


def renumbered(labels, offset):
    return np.where(labels, labels + offset, 0)


def outline(labels, mpp):
    return trace(Segmentation(labels, np.zeros(labels.max(), np.uint8)), box=Box.of(labels.shape), mpp=mpp)


def against_nyxus(rgb, labels):
    nuclei = outline(labels, 0.25)
    nuclei = nuclei.take(nuclei.area_um2 >= 12.5)
    labels = paint(nuclei, box=Box.of(labels.shape), mpp=0.25)
    profile = profile_slide(Pyramid.from_array(rgb, 0.25), ProfileSettings(), stain="he")

    def measure():
        return measure_nuclei(rgb, labels, nuclei, profile, MorphometrySettings())

    # nyxus gets the seven distinct channels ready-made and measures no shape; both are part of our time.
    red, green, blue = np.moveaxis(rgb.astype(float), -1, 0)
    ratio = 100 * blue / (1 + red + green) * 256 / (1 + red + green + blue)
    others = [rgb.max(axis=-1), color.rgb2lab(rgb)[..., 0] * 2.55, ratio / 2, hematoxylin(rgb, profile) * 128]
    channels = np.clip([red, green, blue, *others], 0, 255).astype(np.uint32)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "input.npz", channels=channels, labels=labels, greys=rgb[..., 0] // 8 + 1)
        peer = run_peer("nyxus", "nyxus_features.py", path)
    check(pd.DataFrame(measure(), columns=[quantity.name for quantity in QUANTITIES]), pd.DataFrame(peer["values"]))
    seconds, work = cpu_seconds(measure), len(channels) * len(nuclei)
    return Row(
        "Intensity, GLCM and GLRLM per nucleus, 7 channels, 32 levels, 0.25 µm/px",
        f"{work / seconds:,.0f} nuclei/s a channel",
        f"nyxus {work / peer['seconds']:,.0f}",
        f"{peer['seconds'] / seconds:.0f}×",
        "30×",
    )


def check(ours, theirs):
    """nyxus keeps a matrix for each direction, where the paper pools them."""

    def by_direction(name):
        return theirs.filter(regex=rf"^{name}_\d+$").to_numpy()

    for name, peer_name in INTENSITY.items():
        np.testing.assert_allclose(ours[f"red_{name}"], theirs[peer_name], rtol=1e-9, atol=1e-9)
    for name in EMPHASES:  # pooling is a mean weighted by the number of runs
        pooled = np.average(by_direction(f"GLRLM_{name.upper()}"), weights=by_direction("GLRLM_RP"), axis=1)
        np.testing.assert_allclose(ours[f"red_{name}"], pooled, rtol=1e-9)
    near = {name: f"GLCM_{peer_name}" for name, peer_name in COOCCURRENCE.items()}
    for name, peer_name in (near | {"gln": "GLRLM_GLN", "rln": "GLRLM_RLN"}).items():
        assert np.median(abs(ours[f"red_{name}"] / by_direction(peer_name).mean(axis=1) - 1)) < 0.02, name


def outlines(labels):
    nuclei, box = outline(labels, 0.5), Box.of(labels.shape)
    assert ((paint(nuclei, box=box, mpp=0.5) > 0) == (labels > 0)).mean() > 0.999
    segmentation = Segmentation(labels, np.zeros(labels.max(), np.uint8))
    steps = {
        "Tracing outlines, 0.5 µm/px": lambda: trace(segmentation, box=box, mpp=0.5),
        "Painting outlines, 0.5 µm/px": lambda: paint(nuclei, box=box, mpp=0.5),
        "12 shape measures from outlines": lambda: measure_shape(nuclei),
    }
    for work, step in steps.items():
        yield Row(work, f"{cpu_seconds(step) / len(nuclei) * 1e6:.1f} µs a nucleus")

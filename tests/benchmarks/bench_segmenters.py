"""The classical segmenters beside a tuned scikit-image watershed, and the slide profile."""

import importlib.util

import numpy as np
from PIL import Image
from skimage import transform, util

from hgdist.imaging.geometry import Box
from hgdist.imaging.profile import profile_slide
from hgdist.imaging.pyramid import Pyramid
from hgdist.nuclei import cgac, hsv
from hgdist.nuclei.chunked import find_nuclei
from hgdist.nuclei.outlines import paint
from hgdist.settings.profile import CgacSettings, HsvSettings, ProfileSettings
from tests.benchmarks.harness import Row, cpu_seconds, data

SEGMENTERS = {"hsv": hsv.segmenter(HsvSettings()), "cgac": cgac.segmenter(CgacSettings())}
DEFAULT, PAPER = ProfileSettings(), ProfileSettings(normalise=False, estimate_stains=False)


def tool(folder, name):
    spec = importlib.util.spec_from_file_location(name, folder.parent / "tools" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def read(path):
    with Image.open(path) as image:
        return np.array(image.convert("RGB") if image.mode in ("RGBA", "P") else image)


def nuclei_of(rgb, mpp, segmenter, settings=DEFAULT):
    pyramid = Pyramid.from_array(rgb, mpp)
    profile = profile_slide(pyramid, settings, stain="he")
    return find_nuclei(pyramid, profile, segmenter, square=(0, 0), side_um=4000), profile


def accuracy(folder, name, label):
    """Detection F1 and panoptic quality of a function from RGB at 0.25 µm/px to labels, on one outlined set."""
    count = tool(folder, "score_nuclei").outline_counts
    images = sorted((folder / "nuclei" / name / "images").glob("*.png"))
    detected, nuclei, iou, *_ = sum(
        count(label(read(path)), read(path.parents[1] / "labels" / path.name)) for path in images
    )
    return 2 * detected / nuclei, 2 * iou / nuclei


def labeller(method, settings=DEFAULT):
    return lambda rgb: paint(nuclei_of(rgb, 0.25, SEGMENTERS[method], settings)[0], box=Box.of(rgb.shape), mpp=0.25)


def mosaic(folder, across, side=480):
    """Real tiles at 0.5 µm/px, side by side."""
    tiles = (read(path) for path in sorted((folder / "tcga-grade" / "images").glob("*.png")))
    whole = (tile[:side, :side] for tile in tiles if min(tile.shape[:2]) >= side)
    return np.vstack([np.hstack([next(whole) for _ in range(across)]) for _ in range(across)])


def run():
    watershed = tool(data(), "watershed_baseline").segment
    yield from _speeds(watershed)

    def baseline(rgb):
        small = util.img_as_ubyte(transform.resize_local_mean(rgb, (len(rgb) // 2,) * 2, channel_axis=-1))
        return watershed(np.ascontiguousarray(small)).repeat(2, axis=0).repeat(2, axis=1)

    targets = {
        ("hsv", "tnbc"): "at most 0.02 lower",
        ("hsv", "monuseg"): "at most 0.02 lower",
        ("cgac", "tnbc"): "F1 0.72",
    }
    for name in ("tnbc", "monuseg"):
        theirs = accuracy(data(), name, baseline)
        for method in SEGMENTERS:
            for preset, settings in (("", DEFAULT), (", paper preset", PAPER)):
                ours = accuracy(data(), name, labeller(method, settings))
                yield Row(
                    f"`{method}` on {name}{preset}",
                    "F1 {:.3f}, PQ {:.3f}".format(*ours),
                    "watershed: F1 {:.3f}, PQ {:.3f}".format(*theirs),
                    "{:+.3f}, {:+.3f}".format(*np.subtract(ours, theirs)),
                    "" if preset else targets.get((method, name), ""),
                )


def _speeds(watershed):
    rgb = mosaic(data(), 4)
    pyramid, mm2 = Pyramid.from_array(rgb, 0.5), rgb.size / 3 * 0.5**2 / 1e6
    profile = profile_slide(pyramid, DEFAULT, stain="he")
    theirs = mm2 / cpu_seconds(lambda: watershed(rgb), repeats=2)
    for name, segmenter in SEGMENTERS.items():
        pixels = pyramid.read(segmenter.mpp, quick=True)
        ours = mm2 / cpu_seconds(lambda: segmenter.segment(pixels, profile))  # noqa: B023
        work, target = f"`{name}` at {segmenter.mpp:g} µm/px", "3×" if name == "hsv" else ""
        yield Row(
            work, f"{ours:.1f} mm²/s", f"watershed at 0.5 µm/px: {theirs:.2f} mm²/s", f"{ours / theirs:.1f}×", target
        )
    for work, slide in (("a 240 µm tile", rgb[:480, :480]), ("92 mm² in memory", None)):
        seen = Pyramid.from_array(slide, 0.5) if slide is not None else repeated(pyramid, 10)
        seconds = cpu_seconds(lambda: profile_slide(seen, DEFAULT, stain="he"), repeats=2)  # noqa: B023
        yield Row(f"Profile of {work}", f"{seconds * 1000:.0f} ms")


def repeated(pyramid, times):
    """A slide that repeats another in both directions, without holding its pixels."""
    grid = pyramid.grid

    def read_level(level, box):
        tile = pyramid.read_level(level, Box.of(grid.level_shape(level)))
        rows, columns = (np.arange(part.start, part.stop) for part in box.slices)
        return tile.take(rows, axis=0, mode="wrap").take(columns, axis=1, mode="wrap")

    return Pyramid(type(grid)(grid.height * times, grid.width * times, grid.mpp), read_level)

"""Benchmark slides: JPEG-tiled pyramidal TIFFs, mosaicked from turned and flipped tiles of real breast tissue."""

import os
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from hgdist.synthetic import write_slide
from tests.benchmarks import harness

TILE_PX = 256
SOURCE_MPP = 0.5
PATCH_UM = 256
PATCHES = 160
GLASS = -1


def dense():
    """19,200² pixels at 0.5 µm/px, all tissue (92 mm²)."""
    return _cached("dense", width=19_200, height=19_200, mpp=0.5, tissue_share=1)


def tenfold():
    """Ten times the dense slide."""
    return _cached("tenfold", width=60_720, height=60_720)


def large():
    """100,000 × 80,000 pixels at 0.25 µm/px, a quarter tissue."""
    return _cached("large", width=100_000, height=80_000, mpp=0.25, tissue_share=0.25)


def core_biopsy():
    """40,000 × 30,000 pixels at 0.5 µm/px: two needle cores, about 1 × 15 mm each, on glass."""
    return _cached("core-biopsy", width=40_000, height=30_000, mpp=0.5, tissue_share=0.1, layout="cores")


def resection():
    """18,000 × 15,000 pixels at 0.46 µm/px, nine tenths tissue (51 mm²)."""
    return _cached("resection", width=18_000, height=15_000, mpp=0.46, tissue_share=0.9, seed=1)


def forty_times():
    """60,000 × 50,000 pixels at 0.2527 µm/px, a quarter tissue (48 mm²)."""
    return _cached("forty-times", width=60_000, height=50_000, mpp=0.2527, tissue_share=0.25, seed=2)


def small_images(count):
    """500² pixels at 0.5 µm/px each, all different."""
    sources = sorted((harness.data() / "tcga-grade" / "images").glob("*.png"))
    paths = [harness.CACHE / "small" / f"small-{number}.tif" for number in range(count)]
    for number, path in enumerate(paths):
        if not path.exists():
            variant, source = divmod(number, len(sources))
            rgb = np.roll(_tissue(sources[source], variant % 8, 500, 0.5), 37 * (variant // 8), axis=0)
            write_slide(path, np.ascontiguousarray(rgb), mpp=0.5, jpeg_quality=80)
    return paths


def _cached(name, **options):
    path = harness.CACHE / f"{name}.tif"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make_slide(path.with_suffix(f".{os.getpid()}"), **options).replace(path)
    return path


def make_slide(path, *, width, height, mpp=0.5, tissue_share=1.0, seed=0, layout="section"):
    """Write a slide whose tissue is one round "section" or two needle "cores", and return its path."""
    random = np.random.default_rng(seed)
    side = TILE_PX * max(1, round(PATCH_UM / mpp / TILE_PX))
    plan = _plan((-(-height // side), -(-width // side)), tissue_share, layout, random)
    sources = sorted((harness.data() / "tcga-grade" / "images").glob("*.png"))
    turns = random.permuted(np.tile(np.arange(8), (len(sources), 1)), axis=1)
    factors = [factor for factor in (4, 16, 64) if max(width, height) // factor >= TILE_PX]

    @cache
    def patch(number):
        """One patch as encoded tiles, which are written again wherever it recurs, and reduced for each level."""
        if number == GLASS:
            rgb = (np.array([243, 241, 244]) + random.integers(-1, 2, (side, side, 1))).astype(np.uint8)
        else:
            variant, source = divmod(number, len(sources))
            rgb = _tissue(sources[source], turns[source, variant % 8], side, mpp)
        return list(_encode(rgb)), {factor: np.asarray(Image.fromarray(rgb).reduce(factor)) for factor in factors}

    def full_tiles():
        across = side // TILE_PX
        for row in range(-(-height // TILE_PX)):
            for column in range(-(-width // TILE_PX)):
                yield patch(int(plan[row // across, column // across]))[0][row % across * across + column % across]

    def reduced_tiles(factor):
        step, (rows, columns) = side // factor, (height // factor, width // factor)
        for top in range(0, rows, TILE_PX):
            band = plan[top // step : -(-(top + TILE_PX) // step)].tolist()
            rgb = np.vstack([np.hstack([patch(number)[1][factor] for number in row]) for row in band])
            yield from _encode(rgb[top % step :][:TILE_PX, :columns])

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in (1, *factors):
            tiff.write(
                reduced_tiles(factor) if factor > 1 else full_tiles(),
                shape=(height // factor, width // factor, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                resolution=(1e4 / (mpp * factor),) * 2,
                resolutionunit="centimeter",
                subfiletype=int(factor > 1),
                metadata=None,
            )
    return Path(path)


def _plan(shape, tissue_share, layout, random):
    """The number of the patch in each cell of the slide. The cells nearest to the layout's spine are tissue."""
    y, x = np.meshgrid(*((np.arange(length) + 0.5) / length - 0.5 for length in shape), indexing="ij")
    past_the_ends = np.maximum(np.abs(x) - 0.35, 0)
    distance = {"section": np.hypot(x, y), "cores": np.hypot(past_the_ends, np.abs(y - 0.1 * x) - 0.15)}[layout]
    tissue = np.argsort(distance, axis=None, kind="stable")[: round(tissue_share * distance.size)]
    plan = np.full(shape, GLASS)
    plan.flat[tissue] = random.integers(PATCHES, size=len(tissue))
    return plan


def _tissue(source, turn, side, mpp):
    with Image.open(source) as image:
        size = [round(length * SOURCE_MPP / mpp) for length in image.size]
        rgb = np.rot90(np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC)), turn)
    rgb = (rgb[::-1] if turn >= 4 else rgb)[:side, :side]
    return np.pad(rgb, [(0, side - rgb.shape[0]), (0, side - rgb.shape[1]), (0, 0)], mode="symmetric")


def _encode(rgb):
    rgb = np.pad(rgb, [(0, -rgb.shape[0] % TILE_PX), (0, -rgb.shape[1] % TILE_PX), (0, 0)], mode="edge")
    for top in range(0, rgb.shape[0], TILE_PX):
        for left in range(0, rgb.shape[1], TILE_PX):
            tile = np.ascontiguousarray(rgb[top : top + TILE_PX, left : left + TILE_PX])
            yield imagecodecs.jpeg8_encode(tile, level=80, subsampling="420")

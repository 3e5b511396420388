"""Stores whose contents are known without asking hgdist."""

import json
import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from hgdist.imaging.pyramid import Grid
from hgdist.nuclei.segmenter import Segmentation, Segmenter
from hgdist.store.image import BLOCK_PX, Image
from hgdist.store.result import Record
from hgdist.store.root import Store, image_folder
from hgdist.store.runs import IMAGE, Entry, Run

HOSTILE = """<img src=x onerror=alert(1)>&#{X}/../"'</script>"""
WIDTH_UM, HEIGHT_UM, GLASS_UM = 1230, 610, 70
REGION_UM = (100, 100, 1130, 530)
RADIUS_UM = {"epithelial": 9, "lymphocyte": 6}


def known_nuclei():
    """x, y and type. One lies on the corner of tiles and on the edge of chunks, at x = 1024."""
    rng = np.random.default_rng(0)
    places = [
        (x + rng.uniform(-4, 4), y + rng.uniform(-4, 4)) for x in range(144, 1110, 44) for y in range(124, 510, 44)
    ]
    places = [(1024, 256) if np.hypot(x - 1024, y - 256) < 10 else (x, y) for x, y in places]
    return [(x, y, "lymphocyte" if rng.random() < x / 3000 else "epithelial") for x, y in places]


def draw_discs(mpp):
    """Dark discs on mottled pink, with a margin of glass."""
    shape = round(HEIGHT_UM / mpp), round(WIDTH_UM / mpp)
    noise = np.random.default_rng(1).normal(0, 8, (HEIGHT_UM // 5, WIDTH_UM // 5, 1))
    pink = cv2.resize((noise + np.array([215, 160, 200])).clip(0, 255).astype(np.uint8), shape[::-1])
    rgb, edge = np.full((*shape, 3), 245, np.uint8), round(GLASS_UM / mpp)
    rgb[edge:-edge, edge:-edge] = pink[edge:-edge, edge:-edge]
    for x, y, kind in known_nuclei():
        centre = round((x / mpp - 0.5) * 16), round((y / mpp - 0.5) * 16)
        cv2.circle(rgb, centre, round(RADIUS_UM[kind] / mpp * 16), (50, 30, 90), -1, cv2.LINE_AA, 4)
    return rgb


def find_discs(rgb, profile):
    _, labels, measures, _ = cv2.connectedComponentsWithStats((rgb[..., 1] < 95).astype(np.uint8))
    small = measures[1:, cv2.CC_STAT_AREA] * 0.5**2 < np.pi * 7.5**2
    return Segmentation(labels, small.astype(np.uint8))


DISCS = Segmenter("discs", 1, 0.5, 32.0, {}, find_discs)


def write_region(path, mpp):
    left, top, right, bottom = (edge / mpp for edge in REGION_UM)
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {}}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    return str(path)


def make_giant(folder, rgb, *, side_px=100_000, slides=1):
    """An ingested slide of any size. The shards of each level are links to one, so that it takes little disk."""
    store, name = Store.create(folder), image_folder("giant", "0" * 24, 0)
    image = Image(store.result(name), Grid(side_px, side_px, 0.25), 0)
    pixels = np.pad(rgb, [(0, BLOCK_PX), (0, BLOCK_PX), (0, 0)], "wrap")[:BLOCK_PX, :BLOCK_PX]
    sizes, root = {}, Path(image.result.url)
    for tier in image.tiers:
        first, *others = image.blocks(tier)
        written = image.write_block(tier, first, np.ascontiguousarray(pixels[first.slices])).objects
        sizes |= written
        for block in others:
            for shard, size in written.items():
                link = f"{shard.removesuffix('/0/0')}/{block.top // BLOCK_PX}/{block.left // BLOCK_PX}"
                (root / link).parent.mkdir(exist_ok=True)
                os.link(root / shard, root / link)
                sizes[link] = size
    facts = image.commit({}, [Record(sizes)]).facts
    entry = Entry("", "", {}, source="0" * 24, results={IMAGE: name}, state="done", facts=facts)
    run = Run.new(store.url)
    run.describe(command="ingest", state="finished", settings={"label": "grade"}, stages={})
    run.save_manifest([replace(entry, slide=f"s{n:05}", columns={"patient": f"p{n // 2:05}"}) for n in range(slides)])
    return store.url

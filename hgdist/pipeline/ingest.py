"""From a source to the store's pyramid, a task a block."""

from dataclasses import replace
from functools import partial
from typing import Any

from hgdist.errors import SlideError
from hgdist.imaging.geometry import Box
from hgdist.imaging.pyramid import Grid, read_halved
from hgdist.pipeline.graph import Node, task
from hgdist.pipeline.job import Job
from hgdist.pipeline.recipe import LABELS, Extraction
from hgdist.pipeline.survey import short_fingerprint
from hgdist.readers.slides import Header, open_slide, read_header
from hgdist.readers.suitability import check_colour, check_enlargement, check_is_region, check_resolution, scale_of
from hgdist.store.image import Image
from hgdist.store.result import Record
from hgdist.store.root import image_folder
from hgdist.store.runs import IMAGE, Entry


def inspect(entry: Entry, extraction: Extraction) -> tuple[Header, Grid]:
    """Open the slide's header, and refuse what the extraction cannot use."""
    header = read_header(entry.url)
    settings = extraction.settings
    grid = scale_of(header, given=entry.columns.get("mpp"), fallback=settings.mpp)
    for recipe in extraction.recipes:
        check_colour(header)
        check_resolution(grid, recipe.resolution)
        if recipe.segmenter and recipe.segmenter.name != LABELS:
            check_enlargement(grid, recipe.segmenter)
        if settings.whole_slide_mm2 and not entry.columns.get("roi"):
            check_is_region(grid, settings.whole_slide_mm2)
    return header, grid


def place_image(job: Job, grid: Grid) -> Image:
    """Note in the job's entry where its pyramid is or will be."""
    entry = job.entry
    base = job.extraction.base_level(grid) if job.needs(IMAGE) else entry.facts["base_level"]
    entry.results[IMAGE] = image_folder(entry.slide, entry.source, base)
    return Image(job.result(IMAGE), grid, base)


def ingest_graph(image: Image, entry: Entry, header: Header) -> list[Node]:
    """The tasks that write the pyramid. The last gives its record."""
    first, *higher = image.tiers
    blocks = image.blocks(first)
    groups = [[block] for block in blocks] if header.by_range else [blocks]
    tasks = below = [task(copy_blocks, image, entry.url, group) for group in groups]
    for tier in higher:
        written = task(Record.join, given=below)
        below = [task(reduce_block, image, tier, block, given=written) for block in image.blocks(tier)]
        tasks = tasks + below
    facts = {"format": header.format, "icc": header.icc, "bounds_px": list(header.bounds_px)}
    return [*tasks, task(commit_image, image, entry, facts, given=tasks)]


def commit_image(image: Image, entry: Entry, facts: dict[str, Any], shards: list[Record]) -> Record:
    if short_fingerprint(entry.url) != entry.fingerprint:
        raise SlideError("Its file changed after this run had begun. Run again once it is complete.")
    return image.commit(facts, shards)


def copy_blocks(image: Image, url: str, blocks: list[Box]) -> Record:
    with open_slide(url) as slide:
        read = partial(read_halved, slide.read, image.grid.level_shape(0), image.base)
        written = []
        for block in blocks:
            slide.prefetch(block.doubled(image.base).clip(Box.of(image.grid.level_shape(0))))
            written.append(image.write_block(image.base, block, read(block)))
    return Record.join(written)


def reduce_block(image: Image, tier: int, block: Box, written: Record) -> Record:
    read = partial(replace(image, sizes=written.objects).read_level, tier - 1)
    return image.write_block(tier, block, read_halved(read, image.grid.level_shape(tier - 1), 1, block))

"""Label images made by another segmenter."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np

from hgdist import files
from hgdist.errors import InputError, SlideError
from hgdist.imaging.geometry import Box
from hgdist.readers.slides.access import open_file, read_ranges, stat
from hgdist.readers.slides.slide import File, faults


def label_image_url(folder: str | None, slide: str) -> str:
    if not folder:
        raise InputError("The method `labels` needs their folder: --set label_images=FOLDER.")
    return f"{folder}/{files.safe_name(slide)}.labels.tif"


def read_labels(url: str, shape: tuple[int, int], box: Box) -> np.ndarray:
    """A box of a label image. Only the tiles or strips that it touches are fetched and decoded."""
    with faults(url):
        file = stat(url)
        page = _read_page(file, shape)
        labels = np.zeros(box.shape, page.dtype)
        for batch in _batches(page, box):
            spans = [(page.dataoffsets[at], page.dataoffsets[at] + page.databytecounts[at]) for at in batch]
            for number, data in zip(batch, read_ranges(file, spans), strict=True):
                tile, (_, _, top, left, _), _ = page.decode(bytes(data), number)
                place = Box(top, left, top + tile.shape[1], left + tile.shape[2])
                part = place.clip(box)
                labels[part.within(box).slices] = tile[0, :, :, 0][part.within(place).slices]
        return labels


@lru_cache(maxsize=2)
def _read_page(file: File, shape: tuple[int, int]) -> Any:
    import tifffile

    with open_file(file) as stream:
        try:
            image = tifffile.TiffFile(stream, _multifile=False).series[0]  # type: ignore[arg-type]
        except tifffile.TiffFileError as error:
            raise SlideError(f"it is not a readable TIFF: {error}") from None
    if image.shape != shape or image.dtype.kind not in "iu":
        raise SlideError(f"it is {image.shape} of {image.dtype}; it must be whole numbers on the slide's {shape}.")
    return image.keyframe


def _batches(page: Any, box: Box) -> list[list[int]]:
    """The numbers of the written tiles under a box, in groups that fit in memory."""
    height, width = page.chunks
    across = -(-page.imagewidth // width)
    batches, total = defaultdict(list), 0
    for row in range(box.top // height, -(-box.bottom // height)):
        for number in range(row * across + box.left // width, row * across - (-box.right // width)):
            if size := page.databytecounts[number]:
                batches[total // files.REQUEST_BYTES].append(number)
                total += size
    return list(batches.values())

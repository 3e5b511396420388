"""Label images made by another segmenter."""

from functools import lru_cache
from typing import Any

import numpy as np

from hgdist import files
from hgdist.errors import InputError, SlideError
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import fingerprint


def label_image_url(folder: str | None, slide: str) -> str:
    if not folder:
        raise InputError("The method `labels` needs their folder: --set label_images=FOLDER.")
    return f"{folder}/{files.safe_name(slide)}.labels.tif"


def read_labels(url: str, shape: tuple[int, int], box: Box) -> np.ndarray:
    """A box of a label image. Only the tiles or strips that it touches are decoded."""
    labels = _open(url, tuple(fingerprint(url)))
    if labels.shape != shape or labels.dtype.kind not in "iu":
        raise SlideError(f"{url} is {labels.shape} of {labels.dtype}; it must be whole numbers on the slide's {shape}.")
    return np.asarray(labels[box.slices])


@lru_cache(maxsize=2)
def _open(url: str, version: tuple) -> Any:
    import tifffile
    import zarr

    filesystem, path = files.locate(url)
    try:
        return zarr.open_array(tifffile.imread(filesystem.open(path), aszarr=True, level=0), mode="r")
    except tifffile.TiffFileError as error:
        raise SlideError(f"{url} is not a readable TIFF: {error}") from None

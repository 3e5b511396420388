"""Reading a folder of labelled images: `images/` beside `labels/` (outlines), `dots/` (typed dots) or both."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from hgdist.errors import InputError, list_problems
from hgdist.imaging.pyramid import Pyramid
from hgdist.nuclei.segmenter import OTHER, TYPES
from hgdist.nuclei.training.samples import FINER, UNTYPED, Sample, from_dots
from hgdist.nuclei.voting import MPP

PICTURES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
TYPE_NUMBERS = {name: number for number, name in enumerate(TYPES[:OTHER])} | {"": UNTYPED}


def read_folders(folders: Sequence[tuple[Path, float]], *, leave_out: Sequence[str] = ()) -> list[Sample]:
    """The samples of folders, each with its microns per pixel, but for images named like a pattern of `leave_out`."""
    samples, problems, unused = [], [], set(leave_out)
    for folder, mpp in folders:
        images = _by_stem(folder / "images", PICTURES)
        outlines, dots = _by_stem(folder / "labels", PICTURES), _by_stem(folder / "dots", (".csv",))
        if not images:
            problems.append(f"{folder / 'images'} holds no PNG, TIFF or JPEG image")
        for name, image in images.items():
            if matches := {pattern for pattern in leave_out if fnmatchcase(name, pattern)}:
                unused -= matches
                continue
            try:
                samples.append(_read_sample(image, outlines.get(name), dots.get(name), mpp))
            except InputError as error:
                problems.append(str(error))
    # A mistyped pattern would leak test patients into training.
    problems += [f"--leave-out {pattern!r} matches no image's name (without its suffix)" for pattern in sorted(unused)]
    if not problems and not any((sample.types != UNTYPED).any() for sample in samples):
        problems.append("no nucleus has a type, so the network could not tell epithelium: add typed dots in dots/")
    if problems:
        raise InputError(list_problems("Cannot train:", problems))
    return samples


def _by_stem(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in sorted(folder.glob("[!.]*")):
        if file.suffix.lower() in suffixes and files.setdefault(file.stem, file) != file:
            raise InputError(f"{file} and {files[file.stem].name} share a name. Keep one.")
    return files


def _read_sample(image: Path, outlines: Path | None, dots: Path | None, mpp: float) -> Sample:
    source = _read_picture(image, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)[..., ::-1].copy()
    rgb = Pyramid.from_array(source, mpp).read(MPP, quick=True)
    places, types = _read_dots(dots, source.shape) if dots else (np.empty((0, 2)), np.empty(0, np.int8))
    if outlines is None:
        if dots is None:
            raise InputError(f"{image} has no file of its name in labels/ or dots/")
        return from_dots(rgb, np.minimum(places * mpp / MPP, np.subtract(rgb.shape[:2], 0.5)), types)

    labels = _read_outlines(outlines, source.shape)
    by_label = np.full(labels.max() + 1, UNTYPED, np.int8)
    by_label[labels[*places.astype(int).T]] = types
    rows, columns = (((np.arange(n * FINER) + 0.5) * MPP / FINER / mpp).astype(int) for n in rgb.shape[:2])
    return Sample(rgb, labels.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip"), by_label[1:])


def _read_picture(file: Path, flags: int) -> np.ndarray:
    content = np.fromfile(file, np.uint8)
    picture = cv2.imdecode(content, flags) if content.size else None
    if picture is None:
        raise InputError(f"{file} is not a readable image")
    return picture


def _read_outlines(file: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Nuclei numbered from 1. Each connected piece of one value is a nucleus, so a plain mask serves too."""
    from skimage.measure import label

    picture = _read_picture(file, cv2.IMREAD_UNCHANGED)
    if picture.shape != shape[:2]:
        raise InputError(f"{file} must have one channel and its image's size, {shape[1]}×{shape[0]}")
    return label(picture, connectivity=1).astype(np.int32)


def _read_dots(file: Path, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the dots, in source pixels from the corner, and their types."""
    try:
        table = pd.read_csv(file, dtype=str, keep_default_na=False).rename(columns=lambda name: name.strip().lower())
        places, names = table[["y", "x"]].to_numpy(float) + 0.5, table["type"].str.strip().str.lower()
    except (KeyError, ValueError):
        raise InputError(f"{file} must be a UTF-8 CSV file with the columns x, y (pixels) and type") from None
    if unknown := sorted(set(names) - set(TYPE_NUMBERS)):
        raise InputError(f"{file} has the types {unknown}; use {', '.join(TYPES[:OTHER])} or leave the cell empty")
    if not ((places >= 0) & (places <= np.add(shape[:2], 0.5))).all():
        raise InputError(f"{file} has dots outside its image; x and y are the image's pixels")
    return np.minimum(places, np.subtract(shape[:2], 0.5)), names.map(TYPE_NUMBERS).to_numpy(np.int8)

"""Seeded synthetic cohorts, for the demo and the tests. Their scores are never a measure of accuracy."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
import tifffile

from hgdist import files
from hgdist.errors import InputError
from hgdist.readers.tables import to_csv_bytes
from hgdist.synthetic.tissue import draw_duct, draw_he, draw_ihc

__all__ = ["draw_duct", "draw_he", "draw_ihc", "make_cohort", "write_slide"]


@dataclass(frozen=True)
class _Recipe:
    draw: Callable[..., np.ndarray]
    groups: tuple[tuple[dict[str, str], float], ...]
    """Labels and their mean severity. Patients are dealt to the groups in turn."""
    spread: float
    """The standard deviation of severity within a group, which makes the classes overlap."""
    mpp: float
    patients: int
    side_um: float


_UDH = ({"diagnosis": "UDH", "grade": ""}, 0.3)
_RECIPES = {
    "grade": _Recipe(
        draw_he,
        (({"grade": "low"}, 0.2), ({"grade": "intermediate"}, 0.5), ({"grade": "high"}, 0.8)),
        spread=0.23,
        mpp=0.5,
        patients=27,
        side_um=600,
    ),
    "dcis": _Recipe(
        draw_duct,
        (
            *(_UDH, ({"diagnosis": "DCIS", "grade": "low"}, 0.55)),
            *(_UDH, ({"diagnosis": "DCIS", "grade": "intermediate"}, 0.68)),
            *(_UDH, ({"diagnosis": "DCIS", "grade": "high"}, 0.81)),
        ),
        spread=0.2,
        mpp=0.25,
        patients=54,
        side_um=160,
    ),
    "her2": _Recipe(
        draw_ihc,
        (({"her2": "0"}, 0), ({"her2": "1+"}, 1), ({"her2": "2+"}, 2), ({"her2": "3+"}, 3)),
        spread=0.36,
        mpp=0.5,
        patients=24,
        side_um=512,
    ),
}


def make_cohort(
    folder: str | os.PathLike[str],
    *,
    study: str = "grade",
    seed: int = 0,
    patients: int | None = None,
    side_um: float | None = None,
) -> str:
    """Write a slide for each patient and a cohort table to a folder or bucket. Returns the table's URL."""
    if study not in _RECIPES:
        raise InputError(f"There is no synthetic cohort for the study {study!r}. Choose {', '.join(_RECIPES)}.")
    recipe, folder = _RECIPES[study], files.absolute(folder)
    count, side_um = patients or recipe.patients, side_um or recipe.side_um
    rng = np.random.default_rng(seed)
    rounds = -(-count // len(recipe.groups))
    # Even quantiles, shuffled: a small random sample would often miss the overlap.
    quantiles = [NormalDist(0, recipe.spread).inv_cdf((step + 0.5) / rounds) for step in range(rounds)]
    offsets = [rng.permutation(quantiles) for _ in recipe.groups]
    rows = []
    for number in range(count):
        turn, group = divmod(number, len(recipe.groups))
        labels, mean = recipe.groups[group]
        name = f"synthetic-{study}-{number + 1:02d}"
        image = recipe.draw(mean + offsets[group][turn], side_um=side_um, mpp=recipe.mpp, seed=rng.spawn(1)[0])
        write_slide(f"{folder}/slides/{name}.tif", image, mpp=recipe.mpp, jpeg_quality=90)
        site = "B" if turn % 3 == 2 else "A"
        rows.append({"slide": f"slides/{name}.tif", "patient": name, **labels, "site": site, "synthetic": "true"})
    _write_if_changed(f"{folder}/cohort.csv", to_csv_bytes(pd.DataFrame(rows)))
    return f"{folder}/cohort.csv"


def write_slide(url: str | os.PathLike[str], rgb: np.ndarray, *, mpp: float, jpeg_quality: int | None = None) -> str:
    """Write a tiled TIFF that states its scale, without loss unless given a JPEG quality. Returns its URL."""
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        rgb,
        photometric="rgb",
        tile=(256, 256),
        compression="jpeg" if jpeg_quality else "zlib",
        compressionargs={"level": jpeg_quality or 1},
        resolution=(1e4 / mpp, 1e4 / mpp),
        resolutionunit="CENTIMETER",
        description="Synthetic image made by hgdist",
        metadata=None,
        maxworkers=1,
    )
    _write_if_changed(files.absolute(url), buffer.getvalue())
    return files.absolute(url)


def _write_if_changed(url: str, data: bytes) -> None:
    """A file that is written again gets a new modification time, and all that was computed from it is then stale."""
    try:
        if files.read_bytes(url) == data:
            return
    except FileNotFoundError:
        pass
    files.write_bytes(url, data)

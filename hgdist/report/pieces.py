"""The section on HER2 staining, for each piece of tissue. It gives no score."""

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from hgdist.report.blocks import Block, Columns, Curve, Gallery, Table, attempt, gap
from hgdist.report.fields import bounds_of, read_fields
from hgdist.report.pictures import Bounds, read_picture
from hgdist.report.staining import CURVE, read_pieces, tile_map, with_stain
from hgdist.report.subject import UNLABELLED, Subject
from hgdist.report.wording import OF_PIXELS

LISTED_SLIDES, PICTURED_SLIDES, PICTURED_PIECES = 60, 8, 2
PICTURE_PX = 512
# The tile maps' colours reach at least this area, so that a cohort without stain stays dark.
LEAST_SCALE = 10


def staining(subject: Subject) -> Iterator[Block]:
    if not (names := subject.examples(LISTED_SLIDES)):
        return
    yield (
        "A tile's curve is the percentage of its pixels that are brown, as the demand on their saturation rises from "
        f"0.1 to 0.5. The area under it runs from 0, for no stain, to 40. {OF_PIXELS} Each piece of tissue is measured "
        "on its own, since one may be a control."
    )
    found = []
    for name in names:
        try:
            found.append(read_pieces(subject.slide(name)).assign(slide=name, label=subject.label_of(name)))
        except Exception as error:
            yield gap(f"Slide {name}", error)
    if not found:
        return
    pieces = pd.concat(found, ignore_index=True)
    yield _table(subject, pieces)
    highest = 2 * math.ceil(max(pieces["focal_curve_area"].max(), LEAST_SCALE) / 2)
    for name in subject.examples(PICTURED_SLIDES // 2 if subject.findings else PICTURED_SLIDES):
        yield from attempt(f"Slide {name}", _pictures, subject, name, highest)


def _table(subject: Subject, pieces: pd.DataFrame) -> Table:
    top = 10 * math.ceil(max(pieces[CURVE[0]].max(), 40) / 10)
    caption = f"Each piece's mean curve, from 0 to {top}% of pixels, over the paper's 10% and 30% lines"
    if (listed := pieces["slide"].nunique()) < (done := len(subject.in_state("done"))):
        caption += f". These are {listed} of {done:,} slides; the store's table “pieces” has all"
    columns: Columns = {"slide": "Slide", "label": "Your label", "piece": ("Piece", ".0f")}
    columns |= {"tiles": ("Tiles", ",.0f"), "curve": "Curve", CURVE[0]: ("Stained pixels, %", ".1f")}
    columns |= {"curve_area": ("Area", ".2f"), "focal_curve_area": ("Area, most stained fifth", ".2f")}
    curves = [Curve(values, top) for values in pieces[CURVE].to_numpy().round(1).tolist()]
    shown = pieces.assign(curve=curves, label=pieces["label"].replace(UNLABELLED, ""))
    return Table("pieces", caption, shown, columns, folded=bool(subject.findings), most=100)


def _pictures(subject: Subject, name: str, highest: float) -> Iterator[Block]:
    slide = subject.slide(name)
    tiles = read_fields(slide, "tiles", ["curve_area"])
    # Where pieces differ, the most and the least stained are the two to compare.
    best = tiles.sort_values("curve_area", ascending=False, kind="stable").drop_duplicates("piece")
    best = best.iloc[[0, -1]] if len(best) > PICTURED_PIECES else best
    fields = [bounds_of(tile, slide) for _, tile in best.iterrows()]
    whole = read_picture(slide, Bounds.of(slide), PICTURE_PX)
    mapped = tile_map(whole, slide, tiles, highest)
    pictures = [
        (replace(whole.with_frames(fields, "tile shown"), marks=mapped.marks), "As scanned"),
        (mapped, "Tile map"),
    ]
    for number, bounds in enumerate(fields):
        tile, (piece, area) = read_picture(slide, bounds, PICTURE_PX), best.iloc[number][["piece", "curve_area"]]
        pictures.append((tile, f"Piece {piece:.0f}: most stained tile"))
        pictures.append((with_stain(tile, slide, best.iloc[[number]]), f"Its stained pixels: area {area:.2f}"))
    yield Gallery(subject.title_of(name), pictures, across=len(pictures))

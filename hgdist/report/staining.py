"""What the HER2 study measured on one slide: its curves, its tile map and its stained pixels."""

from dataclasses import replace
from typing import Any, TypeVar

import cv2
import numpy as np
import pandas as pd

from hgdist.features.dab import SATURATIONS
from hgdist.features.her2 import stain_masks
from hgdist.imaging.geometry import Box
from hgdist.pipeline.job import Slide
from hgdist.report.fields import read_rows
from hgdist.report.palette import SKY, VERMILION
from hgdist.report.pictures import Picture, Scale, with_heat
from hgdist.settings.base import Section
from hgdist.settings.profile import ProfileSettings
from hgdist.settings.tiles import Her2Settings
from hgdist.store.slide import StoredSlide

S = TypeVar("S", bound=Section)

CURVE = [f"curve_s{saturation}" for saturation in SATURATIONS]
MOST_MARKS = 12
LEGEND = {"stained": VERMILION, "measured, not stained": SKY}


def read_pieces(slide: StoredSlide) -> pd.DataFrame:
    return read_rows(slide, "pieces", ["piece", "tiles", "x_um", "y_um", "curve_area", "focal_curve_area", *CURVE])


def curves_of(pieces: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """label, saturation and mean: one curve a piece."""
    saturations = np.tile(SATURATIONS, len(pieces)) / 100
    columns = {"label": np.repeat(names, len(CURVE)), "saturation": saturations}
    return pd.DataFrame(columns | {"mean": pieces[CURVE].to_numpy(float).ravel()})


def tile_map(picture: Picture, slide: StoredSlide, tiles: pd.DataFrame, highest: float) -> Picture:
    """Tiles coloured by their curve's area, with the pieces of tissue numbered if there are several."""
    picture = with_heat(
        picture, slide, tiles.assign(value=tiles["curve_area"]), Scale("Area under the curve", 0, highest)
    )
    centres = tiles.assign(x=tiles["x_um"] + tiles["width_um"] / 2, y=tiles["y_um"] + tiles["height_um"] / 2)
    centres = centres.groupby("piece")[["x", "y"]].median().head(MOST_MARKS)
    marks = tuple((x, y, str(piece)) for piece, x, y in centres.itertuples())
    return replace(picture, marks=marks if len(marks) > 1 else ())


def with_stain(picture: Picture, slide: StoredSlide, tiles: pd.DataFrame) -> Picture:
    """The masks of these tiles, made again from the pixels and settings that they were measured with."""
    mpp = slide.stages["tiles"]["resolution"]
    seen = Box(*(round(edge * picture.mpp / mpp) for edge in picture.box))
    masks = _masks(slide, tiles, seen, mpp) if min(seen.shape) else np.zeros((1, 1, 2), np.uint8)
    masks = cv2.resize(masks, picture.box.shape[::-1], interpolation=cv2.INTER_AREA)
    region, stained = (mask / np.float32(255) for mask in cv2.split(masks))
    pale = 128 + cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2GRAY) / np.float32(2)
    planes = []
    for tint, ink in zip(SKY, VERMILION, strict=True):  # by channel, since NumPy is slow along an axis of three
        plane = pale + 0.35 * region * (tint - pale)
        planes.append((plane + stained * (ink - plane)).astype(np.uint8))
    return replace(picture, rgb=cv2.merge(planes), legend=picture.legend | LEGEND)


def _masks(slide: StoredSlide, tiles: pd.DataFrame, seen: Box, mpp: float) -> np.ndarray:
    """Rows × columns × 2: 255 in the region of interest, and where it is stained."""
    settings = _settings(Her2Settings, slide.stages["tiles"])
    measured = Slide(slide.image, slide.profile, slide.region, _settings(ProfileSettings, slide.stages["profiles"]))
    masks, pyramid = np.zeros((*seen.shape, 2), np.uint8), slide.image.pyramid()
    for tile in tiles.itertuples():
        edges = tile.y_um, tile.x_um, tile.y_um + tile.height_um, tile.x_um + tile.width_um
        box = Box(*(round(edge / mpp) for edge in edges))
        if min((part := box.clip(seen)).shape):
            inside = measured.pieces.sample(box, mpp) == tile.piece
            inside &= slide.region.paint(box, mpp) if slide.region else True
            found = stain_masks(pyramid.read(mpp, box), inside, slide.profile.glass, settings, mpp=mpp)
            masks[part.within(seen).slices] = 255 * np.dstack(found)[part.within(box).slices]
    return masks


def _settings(section: type[S], stage: dict[str, Any]) -> S:
    return section(**{name: stage[name] for name in section.model_fields if name in stage})

"""One slide as a figure, for notebooks."""

import difflib
import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hgdist.errors import InputError
from hgdist.report import charts
from hgdist.report.fields import FIELD_UM, PLACES, bounds_of, dense_field, fullest_part, read_fields, with_sides
from hgdist.report.palette import css
from hgdist.report.pictures import Bounds, Picture, Scale, read_picture, with_heat, with_nuclei, with_tissue
from hgdist.report.wording import length
from hgdist.store.slide import StoredSlide

PICTURE_PX = 900
SIDE_INCHES = 6
MAX_NUCLEI_UM = 4000
MAX_STAIN_PX = 4096
MOST_CURVES = 8
LABEL = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 2}


@charts.styled()
def show_slide(
    slide: StoredSlide,
    *,
    centre_um: tuple[float, float] | None = None,
    size_um: float | None = None,
    overlay: str | None = "auto",
    fov_um: int | None = None,
    scores: pd.DataFrame | None = None,
) -> Figure:
    """A square of `size_um` around x and y, under `nuclei`, `tissue`, `stain`, a FOV's or tile's feature, or None.

    By default it shows the nuclei of a dense field or, on a HER2 slide, the stain. Other overlays show the whole slide.
    `fov_um` chooses among the sizes of FOV, by default the smallest. `scores` holds further columns to map, such
    as a model's `p_high`, beside the FOVs' or tiles' places.
    """
    if overlay == "auto":
        overlay = "nuclei" if slide.has("nuclei") else "stain" if slide.has("tiles") else None
    bounds = _bounds(slide, centre_um, size_um, overlay)
    picture = _overlaid(read_picture(slide, bounds, PICTURE_PX), slide, overlay, fov_um, scores)
    width, height = SIDE_INCHES * np.array(picture.box.shape[::-1]) / max(picture.box.shape)
    height, room = max(height, 4.5 if overlay == "stain" else 2.5), 3.9 if overlay == "stain" else 2
    figure, (axes,) = charts.panels(1, width=width, height=height, left=0.75, right=room)
    _draw(axes, picture)
    axes.set_title(charts.plain(slide.id, 60))
    if overlay == "stain":
        _add_curves(figure, slide)
    return figure


def _bounds(slide: StoredSlide, centre: tuple[float, float] | None, size: float | None, overlay: str | None) -> Bounds:
    whole = Bounds.of(slide)
    if size is not None and not slide.grid.mpp <= size < math.inf:
        raise InputError(f"size_um must be at least a pixel, {slide.grid.mpp:g} µm, not {size}.")
    if centre is not None:
        if not (0 <= centre[0] <= whole.right and 0 <= centre[1] <= whole.bottom):
            raise InputError(f"centre_um is x and y, within the slide's {whole.right:.0f} by {whole.bottom:.0f} µm.")
        return whole.square(*centre, size or FIELD_UM)
    if overlay == "nuclei":
        return dense_field(slide, size or FIELD_UM)
    if overlay == "stain" and len(tiles := read_fields(slide, "tiles", ["curve_area"])):
        best = bounds_of(tiles.loc[tiles["curve_area"].idxmax()], slide)
        fits = whole.side <= MAX_STAIN_PX * slide.stages["tiles"]["resolution"]
        side = size or (whole.side if fits else 3 * best.side)
        return whole.square((best.left + best.right) / 2, (best.top + best.bottom) / 2, side)
    return whole.square(whole.right / 2, whole.bottom / 2, size or whole.side)


def _overlaid(
    picture: Picture, slide: StoredSlide, overlay: str | None, fov_um: int | None, scores: pd.DataFrame | None
) -> Picture:
    if overlay is None:
        return picture
    if overlay == "tissue":
        return with_tissue(picture, slide)
    if overlay == "nuclei":
        _limit(picture, MAX_NUCLEI_UM, "Nuclei")
        return with_nuclei(picture, slide)
    if overlay == "stain":
        from hgdist.report.staining import with_stain

        tiles = read_fields(slide, "tiles", [])
        _limit(picture, MAX_STAIN_PX * slide.stages["tiles"]["resolution"], "Stained pixels")
        return with_stain(picture, slide, tiles)
    given = with_sides(scores, slide) if scores is not None and overlay in scores else None
    fields, kind = _of_size(_read_feature(slide, overlay) if given is None else given, slide, fov_um)
    title, values = f"{overlay}, in {kind}", fields[overlay]
    scale = Scale(title, 0, 1) if overlay.startswith("p_") else Scale.around(title, values)
    return with_heat(picture, slide, fields.assign(value=values), scale)


def _limit(picture: Picture, most_um: float, what: str) -> None:
    if picture.bounds.side > most_um * 1.01:
        raise InputError(f"{what} are drawn up to size_um={most_um:g}. For a wider view, name a feature to map.")


def _read_feature(slide: StoredSlide, feature: str) -> pd.DataFrame:
    table = next((name for name in PLACES if slide.has(name)), "")
    part = fullest_part(slide, table, None) if table else None
    known = part.column_names if part is not None else []
    if feature not in known:
        near = "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(feature, known, 1))
        raise InputError(
            f"Slide {slide.id!r} has no overlay {feature!r}.{near} "
            "Choose nuclei, tissue, stain or a feature of its FOVs or tiles."
        )
    return read_fields(slide, table, [feature])


def _of_size(fields: pd.DataFrame, slide: StoredSlide, fov_um: int | None) -> tuple[pd.DataFrame, str]:
    """The FOVs of one size, or all tiles, and what to call them."""
    if "size_um" not in fields:
        return fields, "tiles"
    sizes = slide.stages["fovs"]["sizes_um"]
    if (size := fov_um or min(sizes)) not in sizes:
        raise InputError(f"fov_um must be one of the sizes measured: {', '.join(map(str, sizes))}.")
    return fields[fields["size_um"] == size], f"FOVs of {length(size)}"


def _draw(axes: Axes, picture: Picture) -> None:
    left, top, right, bottom = picture.bounds
    axes.imshow(picture.rgb, extent=(left, right, bottom, top))
    axes.set(xlabel="x (µm)", ylabel="y (µm)")
    x, y = left + 0.04 * (right - left), bottom - 0.04 * (bottom - top)
    for ink, thickness in (("white", 6), ("black", 3)):
        axes.plot(
            [x, x + picture.bar_um],
            [y, y],
            color=ink,
            linewidth=thickness,
            solid_capstyle="butt",
            scalex=False,
            scaley=False,
        )
    axes.annotate(
        length(picture.bar_um), (x + picture.bar_um / 2, y), (0, 7), textcoords="offset points", ha="center", bbox=LABEL
    )
    if picture.legend:
        patches = [Patch(color=css(colour), label=name) for name, colour in picture.legend.items()]
        axes.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
    if scale := picture.scale:
        colours = ScalarMappable(cmap="viridis")
        colours.set_clim(scale.low, scale.high)
        axes.figure.colorbar(colours, axes.inset_axes((1.03, 0.2, 0.03, 0.6)), label=charts.plain(scale.title, 70))


def _add_curves(figure: Figure, slide: StoredSlide) -> None:
    from hgdist.report.staining import curves_of, read_pieces

    width, height = figure.get_size_inches()
    axes = figure.add_axes((1 - 3 / width, 0.55 / height, 2.8 / width, 2.3 / height))
    pieces = read_pieces(slide).nlargest(MOST_CURVES, "tiles").sort_values("piece")
    names = [f"piece {row.piece}: area {row.curve_area:.2f}" for row in pieces.itertuples()]
    charts.staining_curves(axes, curves_of(pieces, names))
    charts.legend(axes, loc="lower left", bbox_to_anchor=(0, 1))

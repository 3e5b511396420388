import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest

import hgdist
from hgdist.errors import InputError
from hgdist.report import plot_roc, show_slide
from hgdist.report.fields import bounds_of, dense_field
from hgdist.report.palette import TYPE_COLOURS, VERMILION
from hgdist.report.pictures import VIRIDIS, Bounds, Scale, read_picture, with_heat, with_nuclei
from hgdist.report.staining import with_stain
from hgdist.synthetic import draw_he, write_slide
from tests.report.common import HOSTILE, view_of


@pytest.fixture(scope="module")
def slide(grade):
    return view_of(grade).slide(HOSTILE)


def centre_of(weights, picture):
    rows, columns = np.indices(weights.shape) + 0.5
    x, y = (np.average(places, weights=weights) for places in (columns, rows))
    return (x + picture.box.left) * picture.mpp, (y + picture.box.top) * picture.mpp


@pytest.fixture(scope="module")
def sparse(cluster, tmp_path_factory):
    """A slide with tissue only from x 700 to 900 and y 300 to 500 µm, and a black square centred on 110, 210 µm."""
    folder = tmp_path_factory.mktemp("sparse")
    rgb = np.full((1201, 2003, 3), 243, np.uint8)
    rgb[600:1000, 1400:1800] = draw_he(0.5, side_um=200, mpp=0.5, seed=0, margin_um=0, variation=0)
    rgb[400:440, 200:240] = 0
    options = {"method": "hsv", "resolution": 0.5, "report": False}
    hgdist.extract(write_slide(folder / "sparse.tif", rgb, mpp=0.5), store=folder / "store", **options)
    return hgdist.open_store(folder / "store").slide("sparse")


@pytest.mark.parametrize("side_px", [100, 233, 600, 1500])
def test_pixels_lie_where_the_scale_says_at_every_zoom(sparse, side_px):
    picture = read_picture(sparse, Bounds(33.3, 71.7, 333.3, 371.7), side_px)
    darkness = np.clip(243 - picture.rgb[..., 0].astype(float), 0, None)
    assert centre_of(darkness, picture) == pytest.approx((110, 210), abs=0.1 * max(picture.mpp, 1))


def test_the_dense_field_is_on_the_tissue(sparse):
    assert dense_field(sparse) == pytest.approx((700, 300, 900, 500), abs=40)


@pytest.mark.parametrize("side_um", [60, 150, 320])
def test_outlines_lie_on_their_nuclei(slide, side_um):
    picture = read_picture(slide, dense_field(slide, side_um), 720)
    change = np.abs(with_nuclei(picture, slide).rgb.astype(int) - TYPE_COLOURS["epithelial"]).sum(axis=2)
    outlines = (change < np.abs(picture.rgb.astype(int) - TYPE_COLOURS["epithelial"]).sum(axis=2) / 2).astype(
        np.float32
    )
    grey = cv2.GaussianBlur(picture.rgb.mean(axis=2, dtype=np.float32), (0, 0), 0.5 / picture.mpp)
    edges, shift = np.hypot(*np.gradient(grey)), round(1.2 / picture.mpp)
    moved = [(np.roll(outlines, step, axis) * edges).sum() for step in (-shift, shift) for axis in (0, 1)]
    assert (outlines * edges).sum() > 1.1 * max(moved)


def test_heat_colours_only_the_tissue_of_its_fields(sparse):
    fields = pd.DataFrame({"x_um": [600, 800, 700], "y_um": [300, 300, 400], "value": [0, 1, np.nan]})
    picture = read_picture(sparse, Bounds.of(sparse), 1001)
    rgb = with_heat(picture, sparse, fields.assign(width_um=200, height_um=100), Scale("", 0, 1)).rgb.astype(float)
    tints = {place: rgb[place][0] - rgb[place][2] for place in [(350, 750), (350, 850), (450, 750), (350, 620)]}
    low, high = (0.75 * (int(colour[0]) - int(colour[2])) for colour in VIRIDIS[[0, 255]])
    assert list(tints.values()) == pytest.approx([low, high, 0, 0], abs=1.5)


def test_the_stained_mask_is_the_one_that_was_measured(stained):
    slide = view_of(stained).slide("pair")
    tiles = slide.table("tiles").nlargest(1, "curve_area")
    picture = read_picture(slide, bounds_of(tiles.iloc[0], slide), 512)
    rgb = with_stain(picture, slide, tiles).rgb.astype(int)
    stain = (np.abs(rgb - VERMILION) <= 1).all(axis=2)
    region = stain | (rgb[..., 2] > rgb[..., 0])
    assert 100 * stain.sum() / region.sum() == pytest.approx(tiles["curve_s10"].iloc[0], abs=0.01)
    assert stain.any()


def test_a_slide_shows_a_field_of_nuclei_with_a_legend_and_a_scale_bar(slide):
    figure = show_slide(slide, centre_um=(100, 200), size_um=100)
    (axes,) = figure.axes
    assert axes.images[0].get_extent() == pytest.approx((50, 150, 250, 150))
    assert "epithelial" in [text.get_text() for text in axes.get_legend().get_texts()]
    assert (axes.texts[0].get_text(), np.ptp(axes.lines[0].get_xdata())) == ("20 µm", 20)
    with pytest.warns(UserWarning, match="Glyph"):  # the id is drawn, as text and not as a formula
        figure.draw_without_rendering()


@pytest.mark.parametrize("overlay", ["tissue", "nuclei", "area_mean", None])
def test_every_overlay_displays(sparse, overlay):
    figure = show_slide(sparse, overlay=overlay)
    assert np.ptp(figure.axes[0].get_xlim()) == pytest.approx(200 if overlay == "nuclei" else 1001.5, abs=1)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_any_her2_slide_gives_its_mask_curves_and_tile_map(stained):
    slide = view_of(stained).slide("pair")
    picture, curves = show_slide(slide).axes
    assert "stained" in [text.get_text() for text in picture.get_legend().get_texts()]
    assert [line.get_ydata()[0] for line in curves.lines[:2]] == list(slide.table("pieces")["curve_s10"])
    assert show_slide(slide, overlay="curve_area")._repr_png_()


def test_a_models_scores_can_be_mapped(grade):
    scores = grade.tables["row_scores"]
    name = scores["slide"].iloc[0]
    figure = show_slide(
        view_of(grade).slide(name), overlay="p_high", fov_um=300, scores=scores[scores["slide"] == name]
    )
    assert figure.axes[0].child_axes[0].get_ylabel() == "p_high, in FOVs of 300 µm"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlay": "area_men"}, "Did you mean 'area_mean'"),
        ({"overlay": "area_mean", "fov_um": 250}, "300, 150"),
        ({"overlay": "stain"}, "has no tiles"),
        ({"centre_um": (5000, 10)}, "320 by 320"),
        ({"size_um": 0}, "at least a pixel"),
        ({"size_um": float("nan")}, "at least a pixel"),
    ],
)
def test_bad_options_name_their_cause(slide, options, message):
    with pytest.raises(InputError, match=message):
        show_slide(slide, **options)


def test_roc_curves_are_those_of_the_findings(grade):
    axes = plot_roc(grade.findings).axes
    curve = grade.tables["roc"].query("task == 'low_vs_high' and features == 'combined'")
    assert [each.get_title() for each in axes] == ["low vs high", "low vs intermediate", "intermediate vs high"]
    assert list(axes[0].lines[1].get_ydata()) == [0, *curve["tpr"]]
    assert axes[0].get_legend().get_texts()[0].get_text().split() == ["combined", f"{grade.metrics['auc'][0]:.2f}"]


def test_a_notebook_shows_a_figure_without_pyplot(sparse):
    code = (
        "import sys, hgdist\n"
        "from IPython.core.formatters import DisplayFormatter\n"
        "shown, _ = DisplayFormatter().format(hgdist.open_store(sys.argv[1]).slide('sparse').show())\n"
        "assert 'image/png' in shown and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, sparse.store.url], check=True)

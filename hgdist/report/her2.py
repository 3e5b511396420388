"""The figures of the HER2 paper."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hgdist.report import charts
from hgdist.report.blocks import Block, Chart, Columns, Table
from hgdist.report.charts import plain, series
from hgdist.report.subject import Subject

POINTS_A_CLASS = 120
BOXES = {"curve_area": "Area under the curve", "connectedness": "Connectedness (% of pixels)"}
SCATTERS = {
    "slope-intercept": (
        "Slope and intercept of the line through each tile's LBP curve, for three of the uniform patterns.",
        [(f"slope_{u}", f"intercept_{u}", f"Slope of U{u}", f"Intercept of U{u}") for u in (0, 2, 4)],
    ),
    "entropy-energy": (
        "Entropy and energy of each tile's blue-to-yellow (b*) histogram.",
        [("entropy", "energy", "Entropy (bits)", "Energy")],
    ),
}
CURVES = (
    "The characteristic curve by labelled score: the mean and quartiles over tiles. Percentages are of pixels, not "
    "cells. The paper's 10% and 30% lines are for orientation only, and 2+ is equivocal."
)


def experiments(subject: Subject) -> Iterator[Block]:
    tiles = subject.table("tiles")
    if len(curves := subject.table("curves")):
        yield Chart("curves-by-score", CURVES, curves, _curves)
    if boxed := [name for name in BOXES if name in tiles]:
        caption = "A sample of tiles by their slide's score: median, quartiles, and 5th to 95th percentile."
        yield Chart("box-plots", caption, tiles[["label", "slide", *boxed]], _boxes)
    for name, (caption, plots) in SCATTERS.items():
        if set(plotted := [column for plot in plots for column in plot[:2]]) <= set(tiles):
            yield Chart(name, caption, tiles[["label", "slide", *plotted]], partial(_scatter, plots=plots))
    if len(points := subject.table("curve_points")):
        caption = "Accuracy from the characteristic curve alone. Splitting by tile puts one slide on both sides."
        yield Chart("curve-points", caption, points, _curve_points)
    if len(similarity := subject.table("lbp_similarity")):
        caption = "Similarity of the uniform patterns' curves. At 1 they coincide, and one of the two adds nothing."
        yield Chart("lbp-similarity", caption, similarity, _similarity)
    columns: Columns = {"classifier": "Classifier", "cost": ("Cost", "g")}
    columns |= {"accuracy": ("Accuracy", ".0%"), "accuracy_sd": ("± sd", ".1%")}
    yield Table("costs", "Accuracy by the classifiers' cost", subject.table("costs"), columns, folded=True)
    if len(pieces := subject.table("pieces")):
        columns = {"slide": "Slide", "piece": ("Piece", ".0f"), "tiles": ("Tiles", ",.0f")}
        columns |= {
            "focal_curve_area": ("Area, most stained tiles", ".1f"),
            "predicted": "Piece's score",
            "note": "Note",
        }
        pieces = pieces.assign(note=np.where(pieces["withheld"], "slide's score withheld", ""))
        pieces = pieces.sort_values("withheld", ascending=False, kind="stable")
        yield Table("piece-scores", "Scores by piece of tissue (2+ is equivocal)", pieces, columns, folded=True)


def _curves(curves: pd.DataFrame) -> Figure:
    figure, (axes,) = charts.panels(1, width=4.2, height=2.8, right=0.9)
    charts.staining_curves(axes, curves)
    charts.legend(axes, loc="upper left", bbox_to_anchor=(1, 1), title="Score")
    return figure


def _boxes(tiles: pd.DataFrame) -> Figure:
    columns, groups = [name for name in BOXES if name in tiles], dict(list(tiles.groupby("label", sort=False)))
    figure, grid = charts.panels(len(columns), width=2.8)
    for axes, column in zip(grid, columns, strict=True):
        values, names = [rows[column].dropna() for rows in groups.values()], [plain(name, 10) for name in groups]
        drawn = axes.boxplot(
            values, tick_labels=names, whis=(5, 95), patch_artist=True, showfliers=False, medianprops={"color": "black"}
        )
        for number, box in enumerate(drawn["boxes"]):
            box.set(facecolor=charts.colour(number), alpha=0.7)
        axes.set(xlabel="Score", ylabel=BOXES[column])
    return figure


def _scatter(tiles: pd.DataFrame, plots: list[tuple[str, str, str, str]]) -> Figure:
    figure, grid = charts.panels(len(plots), width=2.25 if len(plots) > 1 else 3.6, left=0.8)
    for axes, (x, y, across, up) in zip(grid, plots, strict=True):
        _points(axes, tiles.groupby("label", sort=False).head(POINTS_A_CLASS), x, y)
        axes.set(xlabel=across, ylabel=up)
        axes.locator_params(nbins=4)
    charts.legend(grid[-1], loc="upper right", title="Score")
    return figure


def _points(axes: Axes, tiles: pd.DataFrame, x: str, y: str) -> None:
    for number, (label, rows) in enumerate(tiles.groupby("label", sort=False)):
        marker = charts.MARKERS[number % len(charts.MARKERS)]
        axes.plot(rows[x], rows[y], marker, color=charts.colour(number), alpha=0.6, mew=0, **series(label))


def _curve_points(rows: pd.DataFrame) -> Figure:
    figure, (axes,) = charts.panels(1, width=3.6, height=2)
    points, accuracy, sd = rows["points"], rows["accuracy"], rows["accuracy_sd"]
    axes.plot(points, accuracy, marker="o", **charts.line(0), **series("by patient, ± sd"))
    axes.vlines(points, accuracy - sd, accuracy + sd, color=charts.colour(0), linewidth=0.8)
    axes.plot(points, rows["tile_accuracy"], marker="s", **charts.line(1), **series("by tile, as in the paper"))
    axes.set(xlabel="Points of the curve", ylabel="Accuracy", xticks=points, ylim=(0, 1.02))
    charts.legend(axes, loc="lower right")
    return figure


def _similarity(rows: pd.DataFrame) -> Figure:
    table = rows.pivot(index="second", columns="first", values="similarity")
    figure, (axes,) = charts.panels(1, width=3.2, height=2.3)
    x, y = (np.arange(size + 1) - 0.5 for size in table.shape[::-1])
    axes.pcolormesh(x, y, table, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=1)
    for (row, column), value in np.ndenumerate(table):
        if np.isfinite(value):
            axes.text(
                column, row, f"{value:.2f}", ha="center", va="center", size=8, c="white" if value > 0.6 else "black"
            )
    axes.set_xticks(range(table.shape[1]), table.columns)
    charts.label_rows(axes, list(table.index))
    return figure

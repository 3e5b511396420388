"""The look of every chart, and the kinds that several studies draw."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hgdist.report.palette import SERIES, css
from hgdist.report.wording import set_name, task_name

GREY = "#6b7280"
MOST_TASKS = 9
MARKERS = "os^Dv<>P"
DASHES = ("-", "--", "-.", ":")
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.usetex": False,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.markersize": 4,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "hgdist",
}


class Drawing(Figure):
    """A figure that a notebook shows whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=110)


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # SVG keeps text as text, and the reader's browser has the glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


@styled()
def rendered(figure: Figure, form: str = "svg", **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=form, metadata={"Date": None} if form == "svg" else None, **options)
    return buffer.getvalue()


def plain(text: object, most: int = 34) -> str:
    """Someone's text as a short label that matplotlib will not read as a formula."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return (shown if len(shown) <= most else shown[: most - 1] + "…").replace("$", r"\$")


def colour(number: int) -> str:
    return css(SERIES[number % len(SERIES)])


def line(number: int) -> dict[str, Any]:
    """Series differ in dashes as well as colour, so that they survive a grey print."""
    return {"color": colour(number), "linestyle": DASHES[number % len(DASHES)]}


def panels(
    count: int, *, across: int = 3, width: float = 2.45, height: float = 2.3, left: float = 0.65, right: float = 0.15
) -> tuple[Figure, list[Axes]]:
    """Axes of a size in inches. Fixed margins take a third of the time of a computed layout."""
    across, above, below = min(count, across), 0.35, 0.55
    rows = -(-count // across)
    size = np.array([across * (left + width) + right, rows * (above + height + below)])
    figure, axes = Drawing(figsize=tuple(size)), []
    for row, column in (divmod(number, across) for number in range(count)):
        corner = left + column * (left + width), (rows - 1 - row) * (above + height + below) + below
        axes.append(figure.add_axes((*(corner / size), *((width, height) / size))))
    return figure, axes


def first_tasks(table: pd.DataFrame, most: int = MOST_TASKS) -> pd.DataFrame:
    """The rows of as many tasks as a figure has room for. The task of all classes is always one."""
    tasks = sorted(table["task"].unique(), key=lambda task: task != "all_classes")
    return table[table["task"].isin(tasks[:most])]


def by_task(table: pd.DataFrame, **layout: Any) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    groups = list(first_tasks(table).groupby("task", sort=False))
    figure, axes = panels(len(groups), **layout)
    for each, (task, _) in zip(axes, groups, strict=True):
        each.set_title(plain(task_name(task)))
    return figure, [(each, rows) for each, (_, rows) in zip(axes, groups, strict=True)]


def legend(axes: Axes, **options: Any) -> None:
    # Left to itself, matplotlib skips labels that start with an underscore, which a class's name may.
    drawn = [artist for artist in axes.get_children() if artist.get_gid() == "series"]
    axes.legend(drawn, [f" {artist.get_label()}" for artist in drawn], handletextpad=0.3, **options)


def series(label: object) -> dict[str, Any]:
    """Puts an artist in the legend."""
    return {"label": plain(label), "gid": "series"}


def unit_square(axes: Axes, x: str, y: str) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle=":")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], xlabel=x, ylabel=y)


def along(
    table: pd.DataFrame, x: str, y: str, low: str, high: str, *, labels: tuple[str, str], last: str = ""
) -> Figure:
    """For each task, a line for each feature set over evenly spaced values of `x`. Rows without one stand at `last`."""
    figure, parts = by_task(table)
    values = sorted(table[x].dropna().unique())
    names = [f"{value:g}" for value in values] + [last] * bool(last)
    sets = list(table["features"].unique())
    for axes, rows in parts:
        for features, points in rows.groupby("features", sort=False):
            number, points = sets.index(features), points.sort_values(x)
            places = np.searchsorted(values, points[x]) + 0.1 * (number - (len(sets) - 1) / 2)
            joined = points[x].notna()
            axes.plot(
                places[joined], points[y][joined], **line(number), marker=MARKERS[number], **series(set_name(features))
            )
            axes.plot(places[~joined], points[y][~joined], MARKERS[number], color=colour(number), markersize=6)
            axes.vlines(places, points[low], points[high], color=colour(number), linewidth=0.8, alpha=0.6)
        axes.axhline(0.5, color=GREY, linewidth=0.6, linestyle=":")
        axes.set_xticks(range(len(names))[:: -(-len(names) // 10)], names[:: -(-len(names) // 10)])
        axes.set(xlabel=labels[0], ylabel=labels[1], ylim=(0, 1.02), yticks=[0, 0.25, 0.5, 0.75, 1])
    legend(parts[0][0], loc="lower left")
    return figure


def label_rows(axes: Axes, names: Sequence[object]) -> None:
    axes.set_yticks(range(len(names)), [plain(name, 40) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)


def staining_curves(axes: Axes, curves: pd.DataFrame) -> None:
    """Characteristic curves (label, saturation, mean, perhaps low and high), over the paper's two lines."""
    for number, (label, points) in enumerate(curves.groupby("label", sort=False)):
        axes.plot(points["saturation"], points["mean"], **line(number), **series(label))
        if "low" in points:
            axes.fill_between(
                points["saturation"], points["low"], points["high"], color=colour(number), alpha=0.15, lw=0
            )
    for level in (10, 30):
        axes.axhline(level, color=GREY, linewidth=0.6, linestyle=":")
        axes.annotate(f"{level}%", (0.5, level), ha="right", va="bottom", color=GREY, fontsize=8)
    axes.set(xlabel="Saturation threshold", ylabel="Stained pixels (%), not cells", xlim=(0.1, 0.5))
    axes.set_xticks([0.1, 0.2, 0.3, 0.4, 0.5])
    axes.set_ylim(-1, max(35, axes.get_ylim()[1]))

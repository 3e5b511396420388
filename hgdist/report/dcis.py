"""The figures of the DCIS paper."""

from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hgdist.errors import HgdistError
from hgdist.report import charts
from hgdist.report.blocks import Block, Chart
from hgdist.report.charts import plain, series
from hgdist.report.fields import fullest_part
from hgdist.report.subject import UNLABELLED, Subject, where
from hgdist.report.wording import count, set_name

SAMPLED_SLIDES, NUCLEI_A_SLIDE = 40, 250
MOST_WEIGHTS = 25
DENSITY_BINS = 64
SHAPE = ["perimeter", "circularity"]
PATH = (
    "Cross-validated AUC along the lasso's penalty λ, with one standard error. The best λ is chosen by the folds that "
    "score it, so the peak is optimistic; the headline chooses λ inside each training set."
)


def experiments(subject: Subject) -> Iterator[Block]:
    assert subject.findings
    task, features = subject.headline[["task", "features"]]
    yield Chart("lambda-path", PATH, subject.table("lambda_path", features=features), _path)
    if len(weights := where(subject.findings.selected_features, task=task, features=features)):
        caption = f"The weightiest of the model's {count(len(weights), 'feature')}, coloured by kind."
        yield Chart("weights", caption, weights, _weights)
    if len(ablations := where(subject.findings.metrics, task=task, protocol="patient")) > 1:
        caption = "Each kind of feature and each colour channel alone, cross-validated. Bars are 95% intervals."
        yield Chart("ablations", caption, ablations[["features", "auc", "auc_low", "auc_high"]], _ablations)
    if len(nuclei := _sample_nuclei(subject)):
        slides = count(nuclei["slide"].nunique(), "slide")
        caption = (
            f"Perimeter and circularity of {len(nuclei):,} nuclei sampled from {slides}. The lines enclose a quarter, "
            "a half and three quarters of each class's nuclei."
        )
        yield Chart("perimeter-circularity", caption, nuclei, _density)


def _sample_nuclei(subject: Subject) -> pd.DataFrame:
    samples = []
    for name in subject.examples(SAMPLED_SLIDES):
        with suppress(HgdistError):  # the caption counts the slides that could be read
            part = fullest_part(subject.slide(name), "morphometry", SHAPE)
            if part is not None and subject.label_of(name) != UNLABELLED:
                rows = part.to_pandas().dropna()
                rows = rows.sample(min(len(rows), NUCLEI_A_SLIDE), random_state=0)
                samples.append(rows.assign(slide=name, label=subject.label_of(name)))
    return pd.concat(samples) if samples else pd.DataFrame()


def _path(table: pd.DataFrame) -> Figure:
    figure, parts = charts.by_task(table, **({"width": 4.2} if table["task"].nunique() == 1 else {}))
    for axes, rows in parts:
        x, auc, error = np.log10(rows["lambda"]), rows["auc"], rows["auc_se"]
        axes.fill_between(x, auc - error, (auc + error).clip(upper=1), color=charts.colour(0), alpha=0.15, lw=0)
        axes.plot(x, auc, color=charts.colour(0))
        for number, (column, name) in enumerate({"best": "best", "one_se": "within one SE"}.items(), 1):
            row = rows[rows[column]].iloc[0]
            label = f"{name}: {count(row['active'], 'feature')}"
            axes.axvline(np.log10(row["lambda"]), **charts.line(number), linewidth=1, **series(label))
        axes.set(xlabel="log₁₀ λ", ylabel="AUC", ylim=(min(0.3, auc.min()), 1.01))
        charts.legend(axes, loc="lower left", frameon=True, edgecolor="none")
    return figure


def _weights(table: pd.DataFrame) -> Figure:
    rows = table.head(MOST_WEIGHTS)
    figure, (axes,) = charts.panels(1, width=3.6, height=0.19 * len(rows) + 0.5, left=2.8, right=1.4)
    for number, family in enumerate(rows["family"].unique()):
        places = np.flatnonzero(rows["family"] == family)
        bars = axes.barh(places, rows["weight"].iloc[places], color=charts.colour(number))
        bars[0].set(**series(family or "other"))
    axes.axvline(0, color=charts.GREY, linewidth=0.6)
    charts.label_rows(axes, list(rows["feature"]))
    axes.set_xlabel(f"Weight per standard deviation, towards {plain(rows['class'].iloc[0])}")
    charts.legend(axes, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _ablations(rows: pd.DataFrame) -> Figure:
    figure, (axes,) = charts.panels(1, width=3.6, height=0.21 * len(rows) + 0.3, left=2.8, right=1.4)
    places, inks = np.arange(len(rows)), [charts.colour(1)] + [charts.colour(0)] * (len(rows) - 1)
    axes.hlines(places, rows["auc_low"], rows["auc_high"], colors=inks, linewidth=1)
    axes.scatter(rows["auc"], places, 20, inks)
    axes.axvline(0.5, color=charts.GREY, linewidth=0.6, linestyle=":")
    charts.label_rows(axes, list(rows["features"].map(set_name)))
    axes.set(xlabel="AUC", xlim=(None, 1.01))
    return figure


def _density(nuclei: pd.DataFrame) -> Figure:
    figure, (axes,) = charts.panels(1, width=4.2, height=3)
    low, high = nuclei[SHAPE].quantile([0.005, 0.995]).to_numpy()
    margin = 0.12 * (high - low) + 1e-3
    edges = np.linspace(low - margin, high + margin, DENSITY_BINS + 1).T
    x, y = (edges[:, 1:] + edges[:, :-1]) / 2
    for number, (label, rows) in enumerate(nuclei.groupby("label", sort=False)):
        density = cv2.GaussianBlur(np.histogramdd(rows[SHAPE].to_numpy(), list(edges))[0].T, (0, 0), 2.5)
        ranked = np.sort(density, axis=None)
        levels = np.unique(ranked[np.searchsorted(ranked.cumsum(), ranked.sum() * np.array([0.25, 0.5, 0.75]))])
        look = charts.line(number)
        axes.plot(*rows[SHAPE].to_numpy()[:: -(-len(rows) // 300)].T, ".", color=look["color"], alpha=0.3, mew=0)
        axes.contour(x, y, density, levels, colors=look["color"], linestyles=look["linestyle"], linewidths=1.2)
        axes.plot([], [], **look, **series(label))
    axes.set(xlabel="Perimeter (µm)", ylabel="Circularity", xlim=x[[0, -1]], ylim=(y[0], min(y[-1], 1.02)))
    charts.legend(axes, loc="lower left")
    return figure

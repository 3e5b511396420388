"""How well the model does, and what it goes by: the sections that every study shares."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hgdist.errors import InputError
from hgdist.report import charts
from hgdist.report.blocks import Block, Chart, Columns, Table
from hgdist.report.charts import plain, series
from hgdist.report.subject import Subject, where
from hgdist.report.wording import PROTOCOLS, named, p_value, set_name, span, task_name, with_interval

if TYPE_CHECKING:
    from hgdist.studies.findings import Findings

NAMES = ["task", "features", "protocol"]
NAME_COLUMNS: Columns = {"task": "Task", "features": "Features", "protocol": "Tested"}
MOST_CASES = 500
ROC = (
    "Mean ROC curves over the repeats, each with its AUC. The band is one standard deviation over repeats of the first "
    "curve, and is no confidence interval. The class named second is the positive one."
)


def metrics(subject: Subject) -> Iterator[Block]:
    assert subject.findings
    rows = subject.findings.metrics
    shown = named(rows).assign(
        **{name: with_interval(rows, name, form) for name, form in (("auc", ".2f"), ("kappa", ".2f"))},
        accuracy=with_interval(rows, "accuracy", ".0%"),
        p_value=rows["p_value"].map(p_value),
    )
    main = {"n": ("n", ",.0f"), "auc": ("AUC (95% interval)", ""), "auc_sd": ("± sd", ".2f")}
    main |= {"accuracy": ("Accuracy", ""), "sensitivity": ("Sens.", ".0%"), "specificity": ("Spec.", ".0%")}
    caption = "The first row is the headline, fixed beforehand. The sd is over repeats, and is no interval."
    if (rows["protocol"] == "paper").any():
        caption += " Rows tested as in the paper are optimistic, and are given only for comparison with it."
    is_main = _is_main(rows)
    yield Table("metrics", caption, shown[is_main], NAME_COLUMNS | main)
    yield Table("other-metrics", "The other models", shown[~is_main], NAME_COLUMNS | main, subject.study != "grade")
    more = {"kappa": ("Kappa", ""), "balanced_accuracy": ("Balanced accuracy", ".0%"), "brier": ("Brier", ".3f")}
    more |= {"within_site_auc": ("AUC within sites", ".2f"), "p_value": ("p, against 0.5", "")}
    more |= {"permutation_p": ("p, permuted", ".3f")}
    yield Table("more-metrics", "Agreement, site and significance", shown, NAME_COLUMNS | more, folded=True)
    if len(pairs := subject.table("comparisons")):
        pairs = named(pairs).assign(interval=list(map(partial(span, form="+.2f"), pairs["low"], pairs["high"])))
        columns: Columns = {
            "against": "Against",
            "difference": ("AUC gained", "+.2f"),
            "interval": ("95% interval", ""),
        }
        pairs = pairs.assign(p=pairs["p_value"].map(p_value))
        caption = "Models compared on the same folds, not corrected for making several comparisons"
        yield Table("comparisons", caption, pairs, NAME_COLUMNS | columns | {"p": ("p", "")}, folded=True)
    if len(classes := subject.table("classes", features=subject.headline["features"])):
        scores = {name: (name.title(), ".2f") for name in ("precision", "recall", "f1")}
        columns = NAME_COLUMNS | {"class": "Class", "n": ("Cases", ",.0f")} | scores
        yield Table("classes", "Precision and recall by class", named(classes), columns, folded=True)


def curves(subject: Subject) -> Iterator[Block]:
    assert subject.findings
    features = subject.headline["features"]
    if subject.findings.metrics["task"].nunique() > charts.MOST_TASKS:
        yield "The figures have room for only some of the tasks. Their CSV files hold all."
    if len(subject.table("roc")):
        yield Chart("roc", ROC, _roc_data(subject.findings), _roc)
    caption = "Cases by label and by prediction, as the mean over repeats. Shading is the share of each row."
    yield Chart("confusion", caption + _equivocal(subject), subject.table("confusion", features=features), _confusion)
    if len(subject.classes) == 2:
        cases = subject.table("cases")
        tested = cases[cases["source"].isin(["cross-validation", "external"])]
        caption = "Each case's score, from models that never saw its patient. The dotted line divides the predictions."
        if (tested.groupby(["source", "label"]).size() > MOST_CASES).any():
            caption += f" The first {MOST_CASES} cases of a class are drawn."
        yield Chart("case-scores", caption, tested, partial(_case_scores, subject.classes))
    if len(calibration := subject.table("calibration", protocol="patient")):
        caption = (
            "Calibration: on the diagonal, a stated probability comes true that often. Larger points hold more cases."
        )
        yield Chart("calibration", caption, calibration, _calibration)


def selected_features(subject: Subject) -> Iterator[Block]:
    assert subject.findings
    chosen, headline = subject.findings.selected_features, subject.headline
    if not len(chosen):
        yield "The model kept no feature: none helped to tell the classes apart."
        return
    if len(cumulative := subject.table("cumulative")):
        chosen = chosen.merge(cumulative[["task", "features", "rank", "accuracy"]], how="left")
    chosen = chosen.assign(meaning=chosen["meaning"].where(chosen["meaning"] != chosen["feature"]))
    if subject.study == "her2":
        yield "The model uses every feature. These weigh most for or against each score (2+ is equivocal)."
        chosen = chosen.drop(columns="frequency")
    else:
        yield (
            "These are the features of the model fitted to every training case. “Folds” is the share of "
            "cross-validation folds that chose a feature too: where it is low, others would have served as well."
        )
    columns: Columns = {"size_um": ("FOV, µm", ",.0f"), "rank": ("Rank", ".0f")}
    columns |= {"feature": "Feature", "meaning": "Meaning", "family": "Kind", "channel": "Channel"}
    columns |= {"weight": ("Weight per sd", "+.3f"), "class": "For", "frequency": ("Folds", ".0%")}
    columns |= {"accuracy": ("Accuracy to this rank", ".0%")}
    groups = charts.first_tasks(chosen[_is_main(chosen)]).groupby(["task", "features"], sort=False)
    for number, ((task, features), rows) in enumerate(groups):
        is_headline = (task, features) == (headline["task"], headline["features"])
        if rows["class"].nunique() > 1:
            rows = rows.groupby("class", sort=False).head(4)
        caption = f"{task_name(task)}: {set_name(features)}"
        yield Table(f"features-{number + 1}", caption, rows, columns, folded=not is_headline, most=30)


@charts.styled()
def plot_roc(findings: "Findings") -> Figure:
    """The mean ROC curve of each two-class task."""
    if "roc" not in findings.tables:
        raise InputError("This run has no task of two classes, so it has no ROC curve. See its confusion table.")
    return _roc(_roc_data(findings))


def _is_main(rows: pd.DataFrame) -> pd.Series:
    """Ablations and their like have tables and figures of their own."""
    is_grade = rows["features"].eq("combined").any()
    return rows["features"].isin(["site", *(("combined", "architecture", "texture") if is_grade else ("all", "svm"))])


def _equivocal(subject: Subject) -> str:
    return " 2+ is equivocal." if "2+" in subject.classes else ""


def _roc_data(findings: "Findings") -> pd.DataFrame:
    rows = findings.metrics[[*NAMES, "auc"]].merge(findings.tables["roc"], on=NAMES)
    return rows[_is_main(rows)]


def _roc(table: pd.DataFrame) -> Figure:
    figure, parts = charts.by_task(table, **({"width": 3.2, "height": 3.1} if table["task"].nunique() == 1 else {}))
    models = list(dict.fromkeys(zip(table["features"], table["protocol"], strict=True)))
    for axes, rows in parts:
        charts.unit_square(axes, "1 − specificity", "Sensitivity")
        for (features, protocol), curve in rows.groupby(["features", "protocol"], sort=False):
            number, name = models.index((features, protocol)), set_name(features)
            name += "" if protocol == "patient" else f", {PROTOCOLS[protocol]}"
            look = {"color": charts.GREY, "linewidth": 1} if features == "site" else charts.line(number)
            fpr, tpr, sd = (np.append(0, curve[column]) for column in ("fpr", "tpr", "tpr_sd"))
            axes.plot(fpr, tpr, **look, **series(f"{name}  {curve['auc'].iloc[0]:.2f}"))
            if not number:
                axes.fill_between(fpr, (tpr - sd).clip(0), (tpr + sd).clip(0, 1), color=look["color"], alpha=0.15, lw=0)
        charts.legend(axes, loc="lower right", frameon=True, edgecolor="none", borderaxespad=0.1)
    return figure


def _confusion(table: pd.DataFrame) -> Figure:
    groups = list(charts.first_tasks(table).groupby(["task", "protocol"], sort=False))
    side = max(1.5, 0.45 * table.groupby("task")["actual"].nunique().max())
    figure, grid = charts.panels(len(groups), across=4 if side < 2 else 2, width=side, height=side, left=0.75)
    for axes, ((task, protocol), rows) in zip(grid, groups, strict=True):
        classes = list(rows["actual"].unique())
        counts = rows.pivot(index="actual", columns="predicted", values="n").loc[classes, classes].to_numpy()
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
        edges = np.arange(len(classes) + 1) - 0.5
        axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=1)
        for (row, column), cases in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{round(cases, 1):g}", ha="center", va="center", color=ink)
        names = [plain(name, max(5, int(side * 19 / len(classes)))) for name in classes]
        axes.set_xticks(range(len(classes)), names, fontsize=8)
        axes.set_yticks(range(len(classes)), names, fontsize=8, rotation=90, va="center")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        title = plain(task_name(task), 26) + ("" if protocol == "patient" else f", {PROTOCOLS[protocol]}")
        axes.set(xlabel="Predicted", ylabel="Label", ylim=edges[[-1, 0]], title=title)
    return figure


def _case_scores(classes: list[str], cases: pd.DataFrame) -> Figure:
    groups = list(cases.groupby("source"))
    figure, grid = charts.panels(len(groups), width=3.4, height=1.5, left=1.1)
    for axes, (source, rows) in zip(grid, groups, strict=True):
        for number, name in enumerate(classes):
            scores = where(rows, label=name)[f"p_{classes[1]}"].head(MOST_CASES)
            spread = number + np.random.default_rng(0).uniform(-0.25, 0.25, len(scores))
            axes.plot(scores, spread, charts.MARKERS[number], color=charts.colour(number), alpha=0.6, mew=0)
        axes.axvline(0.5, color=charts.GREY, linewidth=0.6, linestyle=":")
        charts.label_rows(axes, [name[:14] for name in classes])
        title = "held out" if source == "external" else "cross-validated"
        axes.set(xlim=(-0.03, 1.03), xlabel=f"Probability of {plain(classes[1])}", title=title)
    return figure


def _calibration(table: pd.DataFrame) -> Figure:
    side = 1.7 if table["task"].nunique() > 2 else 2.2
    figure, parts = charts.by_task(charts.first_tasks(table, 4), across=4, width=side, height=side)
    for axes, rows in parts:
        charts.unit_square(axes, "Stated probability", "Observed share")
        for number, (name, bins) in enumerate(rows.groupby("class", sort=False)):
            axes.plot(bins["predicted"], bins["observed"], **charts.line(number), linewidth=1, **series(name))
            sizes = 6 + 50 * bins["n"] / rows["n"].max()
            axes.scatter(bins["predicted"], bins["observed"], sizes, color=charts.colour(number), clip_on=False)
        if rows["class"].nunique() > 1:
            charts.legend(axes, loc="upper left", borderaxespad=0)
        else:
            axes.set_xlabel(f"Probability of {plain(name, 14)}")
    return figure

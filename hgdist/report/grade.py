"""The experiments of the grading paper, and of its future work."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from hgdist.report.blocks import Block, Chart, Columns, Table
from hgdist.report.charts import along
from hgdist.report.subject import Subject, where
from hgdist.report.wording import named

BY_PART = {
    "sizes": ("size_um", "Side of the FOV (µm)", "", "Each size of field of view alone"),
    "resolutions": ("mpp", "Resolution (µm a pixel)", "_multi_resolution", "Each resolution alone, at one size of FOV"),
}


def experiments(subject: Subject) -> Iterator[Block]:
    assert subject.findings
    tested = where(subject.findings.metrics, protocol="patient")
    for name, (column, label, suffix, caption) in BY_PART.items():
        if len(alone := subject.table(name)):
            models = alone[["task", "features"]].drop_duplicates()
            together = models.assign(model=models["features"] + suffix).merge(
                tested.rename(columns={"features": "model"})[["task", "model", "auc", "auc_low", "auc_high"]]
            )
            draw = partial(along, x=column, y="auc", low="auc_low", high="auc_high", labels=(label, "AUC"), last="all")
            caption += ", beside the consensus of all. Bars are 95% intervals."
            yield Chart(name, caption, pd.concat([alone, together.drop(columns="model")], ignore_index=True), draw)
    if len(ranks := subject.table("cumulative")):
        ranks = ranks.assign(
            low=ranks["accuracy"] - ranks["accuracy_sd"], high=ranks["accuracy"] + ranks["accuracy_sd"]
        )
        draw = partial(along, x="rank", y="accuracy", low="low", high="high", labels=("Features a size", "Accuracy"))
        caption = (
            "Accuracy of the consensus as ranked features are added. Bars are one standard deviation over repeats."
        )
        yield Chart("cumulative", caption, ranks, draw)
    if len(balance := subject.table("balance")):
        columns: Columns = {"task": "Task", "balance": "Classes in training"}
        columns |= {"auc": ("AUC", ".2f"), "auc_sd": ("± sd", ".2f")}
        columns |= {name: (name.title(), ".0%") for name in ("accuracy", "sensitivity", "specificity")}
        caption = "Class balance: weighted equally, as they come, or with the larger class cut to the smaller's size."
        yield Table("balance", caption, named(balance), columns)

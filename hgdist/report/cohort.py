"""Who was studied, who was lost on the way, and what quality control saw."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from hgdist.report.blocks import Block, Columns, Heading, Table, gallery
from hgdist.report.pictures import Bounds, Picture, read_picture, with_tissue
from hgdist.report.subject import Subject, in_order
from hgdist.report.wording import count

MOST_NOTES = 12
MOST_THUMBNAILS = 12
THUMBNAIL_PX = 300
QUALITY = {
    "mpp": ("Scale, µm/px", ".3f"),
    "tissue_mm2": ("Tissue, mm²", ",.2f"),
    "nuclei": ("Nuclei", ",.0f"),
    "epithelial": ("Epithelial", ",.0f"),
    "lymphocyte": ("Lymphocytes", ",.0f"),
    "stromal": ("Stromal", ",.0f"),
    "lymphocyte_share": ("Lymphocyte share", ".1%"),
    "nuclei_per_mm2": ("Nuclei per mm²", ",.0f"),
    "tiles": ("Tiles", ",.0f"),
}
FURTHER = {
    "pen_mm2": ("Pen left out, mm²", ".2f"),
    "blur_mm2": ("Blur left out, mm²", ".2f"),
    "hematoxylin_strength": ("Hematoxylin strength", ".2f"),
    "eosin_strength": ("Eosin strength", ".2f"),
    "sharpness": ("Sharpness", ".2f"),
}


def cohort(subject: Subject) -> Iterator[Block]:
    slides = subject.slides
    if len(slides):
        yield _by_class(subject)
    if len(sites := subject.table("sites")):
        table = sites.pivot(index="site", columns="class", values="n")[list(sites["class"].unique())]
        columns: Columns = {f"n_{name}": (name, ",.0f") for name in table}
        caption = "Cases by site. Where a class comes mostly from one site, a model can learn the site in its place."
        yield Table("sites", caption, table.add_prefix("n_").reset_index(), {"site": "Site"} | columns, len(table) > 8)
    lost = slides.loc[slides["state"] != "done", ["slide", "label", "state", "reason"]]
    unread = pd.DataFrame(subject.about.get("left_out") or [], columns=["slide", "reason"]).assign(state="left out")
    columns = {"slide": "Slide", "label": "Class", "state": "Fate", "reason": "Reason"}
    yield Table("exclusions", "Slides that count in no result.", pd.concat([lost, unread]), columns, most=30)
    yield from subject.about.get("notes", [])[:MOST_NOTES]


def _by_class(subject: Subject) -> Table:
    slides = subject.slides
    unscored = [] if (calls := subject.predictions) is None else calls["slide"][calls["predicted"].isna()]

    def tally(label: str, rows: pd.DataFrame) -> dict[str, object]:
        used = rows[rows["state"] == "done"]
        counts = {state: (rows["state"] == state).sum() for state in ("done", "excluded", "failed")}
        counts |= {"unscored": used["slide"].isin(unscored).sum() or None}
        return {"label": label, "slides": len(rows), **counts, **{n: used[n].nunique() for n in ("case", "patient")}}

    groups = dict(list(slides.groupby("label")))
    rows = [tally(label, groups[label]) for label in in_order(set(groups))] + [tally("All", slides)] * (len(groups) > 1)
    names = (
        {"slides": "Slides", "failed": "Failed", "excluded": "Excluded", "done": "Measured"} if subject.entries else {}
    )
    names |= {"unscored": "Measured, no score", "case": "Cases", "patient": "Patients"}
    columns = {"label": "Class"} | {name: (heading, ",.0f") for name, heading in names.items()}
    caption = "The cohort by class." + " Losses that fall on one class can bias a result." * bool(subject.entries)
    return Table("cohort", caption, pd.DataFrame(rows), columns)


def quality(subject: Subject) -> Iterator[Block]:
    slides = subject.slides[subject.slides["state"].isin(["done", "excluded"])]
    if not subject.entries or not len(slides):
        return
    # A count that is zero throughout is of something that this method does not look for.
    slides = slides.drop(columns=[name for name in QUALITY | FURTHER if name in slides and not slides[name].any()])
    if len(slides) > 4:
        yield _spreads(slides)
    shown = slides[[name for name in ("slide", "label", *QUALITY, *FURTHER) if name in slides]]
    yield Table("slides", "Slide by slide", shown, {"slide": "Slide"} | QUALITY, folded=len(slides) > 12)
    if "lymphocyte_share" in slides:
        yield "The lymphocyte share is of all nuclei found. It is not the stromal TIL score, which is a share of area."
    yield from _flagged(subject)


def _spreads(slides: pd.DataFrame) -> Table:
    measures = {name: how for name, how in (QUALITY | FURTHER).items() if name in slides}
    quantiles = slides[list(measures)].astype(float).quantile([0, 0.5, 1])
    rows = [(heading, *(format(each, form) for each in quantiles[name])) for name, (heading, form) in measures.items()]
    columns: Columns = {"measure": "Measure"} | {key: (key.title(), "") for key in ("least", "median", "most")}
    return Table("quality", f"Over {count(len(slides), 'slide')}.", pd.DataFrame(rows, columns=list(columns)), columns)


def _flagged(subject: Subject) -> Iterator[Block]:
    reasons: dict[str, list[str]] = {}
    for flag in subject.flags:
        reasons.setdefault(flag["slide"], []).append(flag["reason"])
    if not reasons:
        yield "Quality control flagged no slide."
    reasons |= {name: [f"excluded, {subject.entries[name].reason}"] for name in subject.in_state("excluded")}
    if not reasons:
        return
    yield Heading("Slides to look at")
    shown = list(reasons)[:MOST_THUMBNAILS]
    makers = {f"{name}: {'; '.join(reasons[name])}": partial(_thumbnail, subject, name) for name in shown}
    yield from gallery("", makers, across=4)
    if len(reasons) > MOST_THUMBNAILS:
        flags = pd.DataFrame(subject.flags, columns=["slide", "reason"])
        yield Table("flags", "Every flag", flags, {"slide": "Slide", "reason": "Reason"}, folded=True)


def _thumbnail(subject: Subject, name: str) -> Picture:
    slide = subject.slide(name)
    return with_tissue(read_picture(slide, Bounds.of(slide), THUMBNAIL_PX), slide)

"""The sections that show tissue: what was found on it, and what the model made of it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from hgdist.report.blocks import Block, Columns, Gallery, Table, attempt, gallery
from hgdist.report.fields import FIELD_UM, bounds_of, dense_field, read_fields, with_sides
from hgdist.report.pictures import Bounds, Picture, Scale, read_picture, with_heat, with_nuclei, with_tissue
from hgdist.report.subject import Subject, where
from hgdist.report.wording import count, length

OVERLAID_SLIDES, MAPPED_SLIDES, PICTURED_MISTAKES, LISTED_MISTAKES = 4, 3, 4, 10
FIELD_PX, OVERVIEW_PX, SMALL_PX = 720, 520, 280
MOST_SIZES = 5


def overlays(subject: Subject) -> Iterator[Block]:
    if "nuclei" in subject.about["stages"] and (names := subject.examples(OVERLAID_SLIDES)):
        yield (
            f"{_chosen(subject, names)} On a large slide, the field is among the densest. Features are measured on "
            "the nuclei outlined as epithelial, which may be benign or malignant. Click a picture to enlarge it."
        )
        for name in names:
            yield from attempt(f"Slide {name}", _overlay, subject, name)


def _chosen(subject: Subject, names: list[str]) -> str:
    done = len(subject.in_state("done"))
    return (
        "Every slide is shown."
        if len(names) == done
        else f"{len(names)} of {done:,} slides, taken evenly from the cohort."
    )


def _overlay(subject: Subject, name: str) -> Iterator[Block]:
    slide = subject.slide(name)
    is_small = Bounds.of(slide).side <= 1.5 * FIELD_UM
    bounds = Bounds.of(slide) if is_small else dense_field(slide)
    field = read_picture(slide, bounds, FIELD_PX)
    found = f"The slide: {slide.entry.facts['nuclei']:,} nuclei"
    if is_small:
        pictures = [(with_tissue(field, slide), found)]
    else:
        whole = with_tissue(read_picture(slide, Bounds.of(slide), OVERVIEW_PX), slide)
        pictures = [(whole.with_frames([bounds], "field shown"), found), (field, "The field as scanned")]
    yield Gallery(subject.title_of(name), [*pictures, (with_nuclei(field, slide), "Its nuclei, by type")])


def heat_maps(subject: Subject) -> Iterator[Block]:
    if subject.entries and len(scores := subject.table("row_scores")):
        yield (
            "Each field is scored by a model that was not trained on its patient. Grey tissue holds no field that "
            "counts. The slides are the surest of each class, then the worst mistakes."
        )
        for shown_as, most in (("most confident", min(len(subject.classes), 4)), ("worst mistake", 2)):
            for name in where(scores, shown_as=shown_as)["slide"].unique()[:most]:
                yield from attempt(f"Slide {name}", _score_maps, subject, name, where(scores, slide=name))
    elif (scores_of := subject.scores_of) and subject.predictions is not None and subject.study != "dcis":
        scored = subject.predictions.dropna(subset="predicted")
        by_turns = scored.groupby("predicted").cumcount().sort_values(kind="stable").index
        yield "The model's score for each field, on up to four slides. Grey tissue holds no field that counts."
        for name in scored["slide"][by_turns[:4]]:
            yield from attempt(f"Slide {name}", lambda name: _score_maps(subject, name, scores_of(name)), name)
    elif "fovs" in subject.about["stages"] and (names := subject.examples(MAPPED_SLIDES)):
        yield f"The density of epithelial nuclei in each field of view. {_chosen(subject, names)}"
        for name in names:
            yield from attempt(f"Slide {name}", _density_maps, subject, name)


def _density_maps(subject: Subject, name: str) -> Iterator[Block]:
    fields = read_fields(subject.slide(name), "fovs", ["nuclei", "tissue_um2"])
    fields["value"] = 1e6 * fields["nuclei"] / fields["tissue_um2"]
    scale = Scale("Nuclei per mm² of tissue", 0, Scale.around("", fields["value"]).high)
    yield _maps(subject, name, subject.title_of(name), fields, scale)


def _score_maps(subject: Subject, name: str, scores: pd.DataFrame) -> Iterator[Block]:
    assert subject.predictions is not None
    classes, call = subject.classes, where(subject.predictions, slide=name)["predicted"].iloc[0]
    if subject.is_ordered:
        value = _probabilities(subject, scores) @ np.linspace(0, 1, len(classes))
        scale = Scale("The model leans to", 0, 1, tuple(each.replace("2+", "2+ (equivocal)") for each in classes))
    else:
        value, scale = scores[f"p_{call}"], Scale(f"Probability of {call}", 0, 1)
    title = f"{subject.title_of(name)}, predicted {call}"
    yield _maps(subject, name, title, with_sides(scores, subject.slide(name)).assign(value=value), scale)


def _maps(subject: Subject, name: str, title: str, fields: pd.DataFrame, scale: Scale) -> Gallery:
    slide = subject.slide(name)
    sizes = list(fields.groupby("size_um"))[:MOST_SIZES][::-1] if "size_um" in fields else [(0, fields)]
    bounds = Bounds.of(slide).around(sizes[-1][1])
    is_detailed = len(sizes[-1][1]) > 30
    whole = read_picture(slide, bounds, OVERVIEW_PX if is_detailed else SMALL_PX)
    maps = [
        (
            with_heat(whole, slide, rows, scale),
            f"{length(size)}: {count(len(rows), 'FOV')}" if size else count(len(rows), "tile"),
        )
        for size, rows in sizes
    ]
    return Gallery(title, [(whole, "As scanned"), *maps], across=3 if is_detailed else max(len(maps) + 1, 4))


def confident_fields(subject: Subject) -> Iterator[Block]:
    if not subject.entries or not len(scores := subject.table("row_scores")):
        return
    if "size_um" in scores:
        scores = where(scores, size_um=scores["size_um"].min())
    slides = count(scores["slide"].nunique(), "slide")
    yield f"From the smallest fields of the {slides} that the model was surest of or most wrong about."
    probabilities = _probabilities(subject, scores)
    scores = scores.assign(p=probabilities.max(axis=1), call=np.array(subject.classes)[probabilities.argmax(axis=1)])
    ranked = scores.sort_values("p", ascending=False, kind="stable")
    surest = ranked.drop_duplicates(["slide", "call"]).groupby("call").head(2 if len(subject.classes) == 2 else 1)
    surest = surest.head(4).sort_values("call", key=lambda calls: calls.map(subject.classes.index), kind="stable")
    for title, rows in (("Most confident", surest), ("Least confident", ranked[::-1].drop_duplicates("slide"))):
        makers = {
            f"{row.p:.0%} {row.call}. {subject.title_of(row.slide)}, at {row.x_um:g}, {row.y_um:g} µm": partial(
                _field, subject, rows.iloc[[number]]
            )
            for number, row in enumerate(rows.head(len(surest)).itertuples())
        }
        yield from gallery(title, makers, across=max(len(surest), 3))


def _field(subject: Subject, row: pd.DataFrame) -> Picture:
    slide = subject.slide(row["slide"].iloc[0])
    field = with_sides(row, slide).iloc[0]
    bounds, side = bounds_of(field, slide), field["width_um"]
    # A field that the slide's edge cuts is framed within a whole square, so that all have one scale.
    square = Bounds.of(slide).square(field["x_um"] + side / 2, field["y_um"] + side / 2, side)
    return read_picture(slide, square, OVERVIEW_PX).with_frames(
        [bounds] * (bounds != square), "the field, if cut short"
    )


def mistakes(subject: Subject) -> Iterator[Block]:
    assert subject.findings
    rows = subject.findings.predictions
    rows = rows[rows["source"].isin(["cross-validation", "external"]) & rows["predicted"].notna()]
    wrong = rows[(rows["predicted"] != rows["label"]) & rows["label"].isin(subject.classes)]
    if not len(wrong):
        yield f"With scores averaged over the repeats, all {len(rows):,} tested slides are predicted as labelled."
        return
    own = _probabilities(subject, wrong)[np.arange(len(wrong)), wrong["label"].map(subject.classes.index)]
    wrong = wrong.iloc[np.argsort(own, kind="stable")]
    caption = f"{len(wrong):,} of {len(rows):,} differ from their label, the worst first. Check the labels too."
    yield _prediction_table(subject, "mistakes", caption, wrong, most=LISTED_MISTAKES)
    if subject.entries:
        makers = {
            f"{subject.title_of(row.slide)}, predicted {row.predicted}": partial(_glimpse, subject, row.slide)
            for row in wrong.head(PICTURED_MISTAKES).itertuples()
        }
        yield from gallery("", makers, across=4)


def _glimpse(subject: Subject, name: str) -> Picture:
    slide = subject.slide(name)
    return read_picture(slide, dense_field(slide) if slide.has("nuclei") else Bounds.of(slide), OVERVIEW_PX)


def predictions(subject: Subject) -> Iterator[Block]:
    if subject.predictions is not None:
        caption = "Each slide's prediction" + " (2+ is equivocal)" * ("2+" in subject.classes)
        yield _prediction_table(
            subject, "predictions", caption, subject.predictions, folded=bool(subject.findings), most=100
        )


def _prediction_table(
    subject: Subject, name: str, caption: str, rows: pd.DataFrame, *, most: int, folded: bool = False
) -> Table:
    columns: Columns = {"slide": "Slide", "patient": "Patient", "label": "Label"}
    columns |= {"predicted": "Predicted"} | {f"p_{each}": (f"P({each})", ".2f") for each in subject.classes[:8]}
    columns |= {"source": "Source", "distance": ("Distance from training, sd", ".1f"), "note": "Note"}
    if rows["patient"].equals(rows["slide"]):
        del columns["patient"]
    return Table(name, caption, rows, columns, folded, most)


def _probabilities(subject: Subject, rows: pd.DataFrame) -> np.ndarray:
    return rows[[f"p_{name}" for name in subject.classes]].to_numpy(float)

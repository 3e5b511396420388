"""A run's report: its sections in order, as one page."""

import base64
from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from hgdist.readers.tables import to_csv_bytes
from hgdist.report import cohort, summary, tissue
from hgdist.report.blocks import Block, Chart, Gallery, Section, Table, attempt, gap
from hgdist.report.methods import methods
from hgdist.report.palette import css
from hgdist.report.pictures import VIRIDIS
from hgdist.report.subject import Subject
from hgdist.report.wording import length
from hgdist.store.view import View

if TYPE_CHECKING:
    from hgdist.studies.findings import Findings

Writer = Callable[[Subject], Iterable[Block]]


def write_report(
    view: View,
    *,
    findings: "Findings | None",
    predictions: pd.DataFrame | None,
    flags: list[dict[str, str]],
    caveats: list[str],
    scores_of: Callable[[str], pd.DataFrame] | None = None,
) -> str:
    """Write report.html and its figures into the folder of the view's run, and return its URL.

    `scores_of` gives a saved model's scores for each FOV or tile of a slide, for heat maps where there are no findings.
    """
    assert view.pinned
    subject = Subject(view.store, view.pinned, findings, predictions, flags, caveats, scores_of)
    sections, saved = [], dict[str, bytes]()
    for title, write in _outline(subject).items():
        blocks = [_saved(block, saved) for block in attempt("This section", write, subject) if not _is_empty(block)]
        sections += [Section(title, blocks)] if blocks else []
    for name, data in saved.items():
        subject.run.put(name, data)
    page = (
        _templates()
        .get_template("report.html")
        .render(
            subject=subject,
            title=summary.title(subject),
            answer=summary.answer(subject),
            caveats=summary.caveats(subject),
            sections=sections,
            saved=saved,
        )
    )
    return subject.run.put("report.html", page.encode(errors="replace"))


def _outline(subject: Subject) -> dict[str, Writer]:
    outline: dict[str, Writer] = {"Cohort": cohort.cohort}
    if subject.findings:
        from hgdist.report import performance

        outline["Results"] = performance.metrics
        outline["Curves and confusion"] = performance.curves
        outline["Selected features"] = performance.selected_features
        outline["Experiments"] = import_module(f"hgdist.report.{subject.study}").experiments
        outline["Heat maps"] = tissue.heat_maps
        outline["Confident and doubtful fields"] = tissue.confident_fields
        outline["Worst mistakes"] = lambda subject: chain(tissue.mistakes(subject), tissue.predictions(subject))
    else:
        outline["Predictions"] = tissue.predictions
    if subject.study == "her2":
        from hgdist.report.pieces import staining

        outline["Staining"] = staining
    outline["Segmentation"] = tissue.overlays
    return outline | {"Heat maps": tissue.heat_maps, "Quality control": cohort.quality, "Methods": methods}


def _is_empty(block: Block) -> bool:
    return (
        not len(block.data) if isinstance(block, Table | Chart) else isinstance(block, Gallery) and not block.pictures
    )


def _saved(block: Block, saved: dict[str, bytes]) -> Block:
    """Draw a chart, and keep its data and that of a table too long to show."""
    if isinstance(block, Chart):
        from hgdist.report.charts import rendered, styled

        try:
            with styled():
                saved[f"figures/{block.name}.svg"] = rendered(block.draw(block.data))
        except Exception as error:
            return gap(f"The figure {block.name}", error)
    if isinstance(block, Chart) or (isinstance(block, Table) and len(block.data) > block.most):
        saved[f"figures/{block.name}.csv"] = to_csv_bytes(block.data.drop(columns="curve", errors="ignore"))
    return block


def _templates() -> Environment:
    loader = PackageLoader("hgdist.report", "templates")
    # A template is rendered once, so optimising it costs more than it saves.
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, optimized=False
    )
    templates.filters |= {
        "kind": lambda block: type(block).__name__,
        "base64": lambda data: base64.b64encode(data).decode(),
        "css": css,
        "length_um": length,
    }
    templates.globals["viridis"] = [css(colour) for colour in VIRIDIS[::17]]
    return templates

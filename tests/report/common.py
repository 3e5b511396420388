"""Small synthetic runs, and reading their reports."""

from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import hgdist
from hgdist.report import write_report
from tests.browser import visit

HOSTILE = '<img src=x onerror=alert(1)> $\\frac{ & "癌"'
QUICK = {"cv.repeats": 2, "cv.side_repeats": 1, "cv.folds": 2, "cv.inner_folds": 2, "forest.trees": 5}
QUICK |= {"forest.features": 2, "lasso.steps": 8, "scoring.costs": [1.0]}


def rewrite_cohort(url, change):
    change(pd.read_csv(url, dtype=str)).to_csv(url, index=False)
    return url


def folder_of(outcome):
    return Path(outcome.report).parent


def view_of(outcome):
    return hgdist.open_store(folder_of(outcome).parents[1], run=outcome.run)


def figures_of(outcome):
    return {path.stem for path in (folder_of(outcome) / "figures").glob("*.svg")}


def report_again(view, outcome, **changes):
    given = {"findings": outcome.findings, "predictions": outcome.predictions, "flags": outcome.flags, "caveats": []}
    return write_report(view, **given | changes)


@contextmanager
def reading(browser, report, *, gaps=0, **window):
    """A report's page, which must be whole, quiet and self-contained."""
    with visit(browser, Path(report).as_uri(), **window) as seen:
        page = seen.page
        assert len(page.locator(".gap").all_inner_texts()) == gaps, page.locator(".gap").all_inner_texts()
        assert page.evaluate("[...document.images].every(image => image.complete && image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        yield page
        assert (seen.errors, seen.outside) == ([], [])


def rows_of(page, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    headings, *rows = page.locator(f"table.{table} tr").evaluate_all(script)
    return [dict(zip(headings, row, strict=True)) for row in rows]

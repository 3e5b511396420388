"""What commands print: results on standard output, and problems on standard error."""

import json
import re
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from hgdist.api.checking import Estimate
    from hgdist.api.outcome import Outcome

SOME_FAILED = 3
MOST_LINES = 40
METRICS = ["task", "features", "protocol", "n", "AUC ± sd", "95% interval", "accuracy", "kappa"]


def show_outcome(outcome: "Outcome", as_json: bool) -> None:
    show_problems(outcome)
    if as_json:
        print(json.dumps(outcome.to_json()))
    else:
        _say("\n".join(filter(None, _describe_outcome(outcome))))
    if outcome.failures:
        sys.exit(SOME_FAILED)


def show_problems(outcome: "Outcome") -> None:
    for title, rows in (("Flagged", outcome.flags), ("Excluded", outcome.excluded), ("Failed", outcome.failures)):
        lines = [f"{title}: {row['slide']}: {row['reason']}" for row in rows[:MOST_LINES]]
        more = [f"{title}: {len(rows) - MOST_LINES} more; --json lists them all"] * (len(rows) > MOST_LINES)
        for line in lines + more:
            _say(line, file=sys.stderr)


def show_status(slides: "pd.DataFrame", as_json: bool) -> None:
    if as_json:
        print(json.dumps({"slides": slides.to_dict("records"), "bytes": int(slides["bytes"].sum())}))
        return
    shown = slides.assign(bytes=slides["bytes"].map(_size)).rename(columns={"bytes": "size"})
    states = ", ".join(f"{count} {state}" for state, count in slides["state"].value_counts().items())
    _say(
        f"{_table(shown)}\n{len(slides)} slides ({states}), {_size(slides['bytes'].sum())}" if states else "No slides."
    )


def show_waste(waste: "pd.DataFrame") -> None:
    _say(_table(waste[["folder", "reason", "objects"]].assign(size=waste["bytes"].map(_size))), file=sys.stderr)


def show_pruned(waste: "pd.DataFrame", as_json: bool) -> None:
    removed = waste[waste["removed"]]
    if as_json:
        print(json.dumps({"waste": waste.to_dict("records"), "removed_bytes": int(removed["bytes"].sum())}))
    elif len(removed):
        print(f"Removed {len(removed)} results, {_size(removed['bytes'].sum())}.")
    else:
        print(
            f"Removed nothing. --yes would free {_size(waste['bytes'].sum())}." if len(waste) else "Nothing to prune."
        )


def describe_estimate(estimate: "Estimate") -> str:
    return "\n".join(
        [
            *estimate.notes,
            f"No problems: {estimate.slides} slides of {estimate.patients} patients, {estimate.left_out} left out.",
            f"If all of their {estimate.area_mm2:,.1f} mm² were tissue: {_size(estimate.storage_gb * 1e9)} in the "
            f"store, and about {estimate.core_hours:.2g} core-hours to measure.",
        ]
    )


def _describe_outcome(outcome: "Outcome") -> list[str]:
    if outcome.plan is not None:
        todo = outcome.plan[outcome.plan["reason"] != "up to date"]
        table = _table(todo.assign(compute=todo["compute"].map(", ".join)))
        return [table, f"Would compute {sum(map(bool, todo['compute']))} of {len(outcome.plan)} slides."]
    predictions = outcome.predictions.drop(columns=["case", "trained_on", "distance", "far"], errors="ignore")
    return [
        outcome.summary() if outcome.entries else f"{len(outcome.features)} features used; --json lists them.",
        _table(_metrics(outcome.metrics) if len(outcome.metrics) else predictions),
        *(f"Note: {note}" for note in outcome.caveats[:MOST_LINES]),
        f"Model: {outcome.model}" if outcome.model else "",
        f"Report: {outcome.report}" if outcome.report else "",
    ]


def _metrics(metrics: "pd.DataFrame") -> "pd.DataFrame":
    def pair(first: str, mark: str, second: str) -> "pd.Series":
        both = metrics[[first, second]].map(_cell)
        return (both[first] + mark + both[second]).str.removesuffix(mark)

    shown = metrics.assign(
        **{"AUC ± sd": pair("auc", " ± ", "auc_sd"), "95% interval": pair("auc_low", "-", "auc_high")}
    )
    return shown.reindex(columns=METRICS).dropna(axis=1, how="all")


def _table(frame: "pd.DataFrame") -> str:
    rows = [list(frame.columns), *frame.astype(object).map(_cell).to_numpy().tolist()] if len(frame) else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(value: Any) -> str:
    return "" if value is None or value != value else f"{value:.2f}" if isinstance(value, float) else str(value)


def _size(count: float) -> str:
    from rich.filesize import decimal

    return decimal(int(count))


def _say(text: str, **where: Any) -> None:
    """Ids are users' text, and must not drive the terminal."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text), **where)

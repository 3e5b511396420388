"""What the runs, taken together, say of each slide now."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from hgdist.store.runs import Entry, Run


def history(runs: list[Run]) -> Iterator[tuple[Run, Entry]]:
    return ((run, entry) for run in runs for entry in run.manifest or ())


def newest_entries(runs: list[Run]) -> dict[str, tuple[Run, Entry]]:
    """What was last said of each slide."""
    return {entry.slide: (run, entry) for run, entry in history(runs)}


def furthest_entries(said: Iterable[tuple[Run, Entry]]) -> dict[str, tuple[Run, Entry]]:
    """The last word on each slide, except that ingesting a source again does not hide its measurements."""
    last: dict[str, tuple[Run, Entry]] = {}
    measuring: dict[tuple[str, str], tuple[Run, Entry]] = {}
    for run, entry in said:
        if run.about["stages"]:
            measuring[entry.slide, entry.source] = run, entry
        last[entry.slide] = measuring.get((entry.slide, entry.source), (run, entry))
    return last


def valid_history(runs: list[Run]) -> list[tuple[Run, Entry]]:
    """The measured entries, less those whose file has since been replaced, or measured at another scale."""
    files = {entry.slide: (entry.url, entry.fingerprint) for _, entry in history(runs) if entry.source}
    measured = [(run, entry) for run, entry in history(runs) if entry.is_measured]
    sources = {entry.slide: entry.source for _, entry in measured}
    return [
        (run, e) for run, e in measured if e.source == sources[e.slide] and (e.url, e.fingerprint) == files[e.slide]
    ]


def current_entries(runs: list[Run], like: Run) -> list[Entry]:
    """Every slide measured under one run's settings, by id, so that the order of finishing does not show."""
    alike = {run.url for run in runs if run.about.get("stages") == like.about["stages"]}
    entries: dict[str, Entry] = {}
    columns: dict[str, dict] = {}
    for run, entry in valid_history(runs):
        columns[entry.slide] = _combine(columns.get(entry.slide, {}), entry)
        # Predicting on a slide does not change what it was measured as, its region for one.
        if run.url in alike and not (run.about["command"] == "predict" and entry.slide in entries):
            entries[entry.slide] = entry
    own = ("mpp", "roi")
    return [
        replace(e, columns=columns[e.slide] | {name: e.columns.get(name) for name in own})
        for _, e in sorted(entries.items())
    ]


def _combine(known: dict, entry: Entry) -> dict:
    """A bare list of files says nothing of patients or labels, so what a table once said of them stands."""
    if entry.columns["patient"] != entry.slide:
        return known | entry.columns
    return known | entry.columns | {name: known[name] for name in ("patient", "case") if name in known}

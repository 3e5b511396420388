"""Why a slide's results are not in the store."""

from hgdist.pipeline.recipe import REGIONS, Extraction
from hgdist.store.history import newest_entries
from hgdist.store.root import Store
from hgdist.store.runs import IMAGE, Entry, Run


def explain(store: Store, extraction: Extraction, entries: list[Entry]) -> dict[str, str]:
    """The reason for each surveyed slide, from what differs since it was last run."""
    stages, runs = extraction.stages(), store.runs()
    alike = [run for run in runs if run.about.get("stages", {}).keys() == stages.keys()]
    before = newest_entries(runs) | newest_entries(alike)
    return {entry.slide: _reason(entry, stages, before.get(entry.slide)) for entry in entries}


def _reason(entry: Entry, stages: dict[str, dict], before: tuple[Run, Entry] | None) -> str:
    if entry.state != "planned":
        return entry.reason if entry.state == "failed" else "up to date"
    if before is None:
        return "new slide"
    run, old = before
    if old.source != entry.source:
        return (
            "its file changed" if (old.url, old.fingerprint) != (entry.url, entry.fingerprint) else "its scale changed"
        )
    if not old.is_measured:
        return f"it failed before: {old.reason}" if old.reason else "an earlier run did not finish it"
    changes = [
        f"{name} {key}: {earlier.get(key)} → {value}"
        for name in entry.todo
        if (earlier := run.about["stages"].get(name))
        for key, value in stages[name].items()
        if earlier.get(key) != value
    ]
    first = entry.todo[0]
    if changes:
        return "settings changed (" + "; ".join(changes) + ")"
    if old.results.get(REGIONS) != entry.results.get(REGIONS) and run.about["stages"]:
        return "its regions changed"
    if first == IMAGE:
        return "its stored pixels are damaged, removed or too coarse"
    if first not in old.results:
        return "not yet measured for this study"
    return (
        "its stored results are damaged or removed"
        if old.results[first] == entry.results[first]
        else "an input changed"
    )

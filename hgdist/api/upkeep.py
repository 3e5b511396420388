"""Looking after a store."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

import pandas as pd

from hgdist import files
from hgdist.store.history import furthest_entries, history
from hgdist.store.prune import claims_of, find_waste, is_claimed, remove_waste
from hgdist.store.root import Store, slide_folder
from hgdist.store.runs import IMAGE, SILENCE_S, Entry, Run

RECHECK_EVERY = 200


def status(*, store: str | PathLike[str], run: str | None = None) -> pd.DataFrame:
    """One row a slide: its state, the last stage that is whole, any failure, and its size."""
    opened = Store.open(store)
    runs = [opened.run(run)] if run else opened.runs()
    newest = furthest_entries(history(runs)).values()
    running = {each.name: each.is_running() for each in {each.name: each for each, _ in newest}.values()}
    rows = files.side_by_side(opened.url, partial(_describe, opened, running), newest)
    return pd.DataFrame(rows, columns=["slide", "state", "stage", "bytes", "reason", "run"])


def prune(
    *,
    store: str | PathLike[str],
    delete: bool | Callable[[pd.DataFrame], bool] = False,
    keep: Sequence[str] = (),
    silence_s: float = SILENCE_S,
) -> pd.DataFrame:
    """List superseded results and abandoned partial writes and, with `delete`, remove them.

    `delete` may be a function that is shown the list and says whether to go on. `keep` names runs whose results stay.
    A run that has given no sign of life for `silence_s` counts as dead.
    """
    opened = Store.open(store)
    known = [run.name for run in opened.runs()]
    waste = find_waste(opened, keep=keep, silence_s=silence_s)
    rows = [(each.folder, each.reason, len(each.objects), each.bytes) for each in waste]
    table = pd.DataFrame(rows, columns=["folder", "reason", "objects", "bytes"]).assign(removed=False)
    if not (waste and (delete(table) if callable(delete) else delete)):
        return table
    for number, each in enumerate(waste):
        if number % RECHECK_EVERY == 0:  # a run may have begun since, and taken up an old result
            claims = claims_of([run for run in opened.runs() if run.name not in known])
        if not is_claimed(each.folder, claims):
            remove_waste(opened, each)
            table.loc[number, "removed"] = True
    return table


def _describe(store: Store, running: dict[str, bool], newest: tuple[Run, Entry]) -> tuple:
    run, entry = newest
    if not entry.is_measured:
        entry = _look_again(store, entry)
    whole = [stage for stage in (IMAGE, *run.about["stages"]) if stage in entry.results]
    unfinished = "running" if running[run.name] else "stopped"
    state = unfinished if entry.state == "planned" else entry.state
    return entry.slide, state, whole[-1] if whole else "", entry.bytes, entry.reason, run.name


def _look_again(store: Store, entry: Entry) -> Entry:
    """The entry with only the results that are whole by now. It reads their records, and lists no chunks."""
    home = slide_folder(entry.slide)
    images = [name for name in files.list_names(f"{store.url}/{home}") if name.startswith(f"{entry.source}-")]
    folders = ({IMAGE: f"{home}/{images[0]}"} if images else {}) | entry.results
    records = {stage: store.result(folder).find_record() for stage, folder in folders.items()}
    whole = {stage: folders[stage] for stage, record in records.items() if record}
    state = "done" if entry.state == "planned" and IMAGE in whole and whole == folders else entry.state
    size = sum(sum(record.objects.values()) for record in records.values() if record)
    return replace(entry, results=whole, state=state, bytes=size)

"""Finding what no kept run needs. Only objects with our own names, in our own folders, are ever named."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hgdist import files
from hgdist.errors import InputError
from hgdist.store.history import current_entries, history
from hgdist.store.result import KEY_LENGTH, OBJECT_NAME
from hgdist.store.root import Store, slide_folder
from hgdist.store.runs import IMAGE, Entry, Run

KEY = rf"[0-9a-f]{{{KEY_LENGTH}}}"
PARTIAL = rf"\.[0-9a-f]{{32}}{re.escape(files.PARTIAL_SUFFIX)}"
FOLDER = re.compile(rf"tables/\w+/{KEY}|slides/[^/]+/{KEY}-\d+\.ome\.zarr")
OBJECT = re.compile(rf"({OBJECT_NAME.pattern})({PARTIAL})?")


@dataclass(frozen=True)
class Waste:
    folder: str
    reason: str
    objects: tuple[str, ...]
    bytes: int


def find_waste(store: Store, *, keep: Sequence[str], silence_s: float) -> list[Waste]:
    # Listed before the runs are read: a run announces itself before it writes, so all that is listed has a known owner.
    listings = dict(_list_results(store))
    runs = store.runs()
    in_use = claims_of([run for run in runs if run.is_running(silence_s)])
    sources = _live_sources(runs)
    kept = [entry for entry in _latest_entries(runs) if (entry.slide, entry.source) in sources]
    kept += [entry for name in keep for entry in store.run(name).manifest or ()]
    needed = {folder for entry in kept for folder in entry.results.values()}
    newest_homes = {f"{slide_folder(slide)}/{source}-" for slide, source in sources}
    waste = []
    for folder, sizes in listings.items():
        if is_claimed(folder, in_use):
            continue
        if store.result(folder).record_name not in sizes:
            reason = "abandoned"
        elif folder in needed or (_home(folder) in newest_homes and not _has_finer(folder, listings)):
            reason, sizes = "abandoned", {n: size for n, size in sizes.items() if n.endswith(files.PARTIAL_SUFFIX)}
        else:
            reason = "superseded"
        if sizes:
            waste.append(Waste(folder, reason, tuple(sizes), sum(sizes.values())))
    return waste


def claims_of(runs: list[Run]) -> set[str]:
    """The folders, and the beginnings of image folders, that these runs may read or write."""
    claims = set()
    for run in runs:
        if run.manifest is None:
            raise InputError(f"Run {run.name} is still working out what it needs. Prune again in a few minutes.")
        for entry in run.manifest:
            claims |= {*entry.results.values(), f"{slide_folder(entry.slide)}/{entry.source}-"}
    return claims


def is_claimed(folder: str, claims: set[str]) -> bool:
    return folder in claims or _home(folder) in claims


def remove_waste(store: Store, waste: Waste) -> None:
    result = store.result(waste.folder)
    if result.record_name in waste.objects:
        result.revoke()  # first, so that a result half removed is not taken for whole
    files.remove([f"{result.url}/{name}" for name in waste.objects])
    files.remove_empty_folders(result.url)


def _last_of_each(entries: list[Entry], identity: Callable[[Entry], tuple]) -> list[Entry]:
    """The last attempt and, in case that failed, the last success."""
    successes = [entry for entry in entries if entry.is_measured]
    return [entry for some in (entries, successes) for entry in {identity(entry): entry for entry in some}.values()]


def _live_sources(runs: list[Run]) -> set[tuple[str, str]]:
    """Another file under the same id may be another cohort's, so only the same path supersedes."""
    entries = [entry for _, entry in history(runs) if entry.source]
    return {(entry.slide, entry.source) for entry in _last_of_each(entries, lambda entry: (entry.slide, entry.url))}


def _latest_entries(runs: list[Run]) -> Iterator[Entry]:
    """For each study: its current tables, and the last results of each file and region."""
    by_study: dict[str, list[Run]] = {}
    for run in runs:
        if run.manifest:
            by_study.setdefault(run.about["settings"]["study"] if run.about["stages"] else IMAGE, []).append(run)
    for alike in by_study.values():
        entries = [entry for _, entry in history(alike)]
        yield from _last_of_each(entries, lambda entry: (entry.slide, entry.url, entry.columns.get("roi")))
        for run in [run for run in alike if any(entry.is_measured for entry in run.manifest or ())][-1:]:
            yield from current_entries(runs, run)


def _list_results(store: Store) -> Iterator[tuple[str, dict[str, int]]]:
    for top in ("slides", "tables"):
        for child in files.list_names(f"{store.url}/{top}"):
            for name, sizes in files.list_by_folder(f"{store.url}/{top}/{child}").items():
                ours = {name: size for name, size in sizes.items() if OBJECT.fullmatch(name)}
                if ours and FOLDER.fullmatch(folder := f"{top}/{child}/{name}"):
                    yield folder, ours


def _home(folder: str) -> str:
    """What the images of one source have in common."""
    return folder[: folder.rfind("-") + 1] if folder.startswith("slides/") else folder


def _has_finer(folder: str, listings: dict[str, dict[str, int]]) -> bool:
    level = int(folder.removeprefix(_home(folder)).partition(".")[0])
    return any("zarr.json" in listings.get(f"{_home(folder)}{finer}.ome.zarr", ()) for finer in range(level))

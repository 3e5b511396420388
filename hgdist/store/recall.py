"""Slides that a recent run finished, checked against a listing of the whole store rather than one result at a time."""

import math
from collections import ChainMap, Counter
from collections.abc import Collection
from itertools import islice
from typing import Any

from hgdist import files
from hgdist.store.result import OBJECT_NAME
from hgdist.store.root import Store
from hgdist.store.runs import Entry

RECENT_RUNS = 8
# A larger slide has so many objects that listing them outweighs the requests, and is better spread over the workers.
SMALL_BYTES = 2**26
# Past this, the listing is mostly of other results, and asking for each slide's own is cheaper.
LISTED_PER_RESULT = 32


def recall(store: Store, stages: dict[str, dict[str, Any]], slides: Collection[str]) -> dict[str, Entry]:
    """Entries of these slides, measured by these stages, whose results are all still whole."""
    entries: dict[str, Entry] = {}
    for run in reversed(store.runs()[-RECENT_RUNS:]):
        if len(entries) < len(slides) and run.about.get("stages") == stages:
            entries = {e.slide: e for e in run.manifest or () if e.is_measured and e.slide in slides} | entries
    small = [entry for entry in entries.values() if entry.bytes < SMALL_BYTES]
    counts = Counter(_top(folder) for entry in small for folder in entry.results.values())
    sizes = ChainMap(*files.side_by_side(store.url, lambda top: _result_sizes(store, top, counts[top]), counts))
    return {e.slide: e for e in small if sum(sizes.get(folder, math.nan) for folder in e.results.values()) == e.bytes}


def _top(folder: str) -> str:
    return "slides" if folder.startswith("slides/") else folder.rpartition("/")[0]


def _result_sizes(store: Store, top: str, wanted: int) -> dict[str, int]:
    """The bytes that each completed result holds beside its record. A listing cut short can only fall short."""
    listings: dict[str, dict[str, int]] = {}
    for path, size in islice(files.walk_sizes(f"{store.url}/{top}"), LISTED_PER_RESULT * wanted):
        *folder, name = f"{top}/{path}".split("/", 3)
        if OBJECT_NAME.fullmatch(name):
            listings.setdefault("/".join(folder), {})[name] = size
    return {
        folder: sum(sizes.values())
        for folder, sizes in listings.items()
        if sizes.pop(store.result(folder).record_name, None)
    }

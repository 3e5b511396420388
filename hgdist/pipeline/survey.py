"""Before any work: each slide's keys, and which of its results the store already holds."""

import hashlib
from dataclasses import replace
from typing import Any

import dask
from dask.delayed import Delayed

from hgdist import files
from hgdist.errors import SlideError, StoreError
from hgdist.pipeline.graph import task
from hgdist.pipeline.recipe import IMAGE_VERSION, LABELS, PROFILES, REGIONS, Extraction
from hgdist.readers.labels import label_image_url
from hgdist.readers.slides import fingerprint, read_header
from hgdist.store.image import grid_of
from hgdist.store.recall import recall
from hgdist.store.result import Record, key_of
from hgdist.store.root import Store, slide_folder, table_folder
from hgdist.store.runs import IMAGE, Entry

MOST_LISTED_FILES = 16
BATCH = 64


def survey(store: Store, extraction: Extraction, entries: list[Entry]) -> list[Entry]:
    """It runs on the current client's workers or, with none, on threads."""
    recalled = recall(store, extraction.stages(), {entry.slide for entry in entries})
    pairs = [(entry, recalled.get(entry.slide)) for entry in entries]
    nodes = [task(survey_slides, store, extraction, pairs[at : at + BATCH]) for at in range(0, len(pairs), BATCH)]
    batches = dask.compute(*(Delayed(node.key, node.graph()) for node in nodes), optimize_graph=False)
    return [entry for batch in batches for entry in batch]


def survey_slides(store: Store, extraction: Extraction, pairs: list[tuple[Entry, Entry | None]]) -> list[Entry]:
    stages = extraction.stages()
    return files.side_by_side(store.url, lambda pair: _survey(store, extraction, stages, *pair), pairs)


def _survey(store: Store, extraction: Extraction, stages: dict[str, dict], planned: Entry, old: Entry | None) -> Entry:
    entry = Entry(planned.slide, planned.url, planned.columns)
    try:
        keys = _input_keys(entry, extraction)
    except (SlideError, StoreError) as error:
        return replace(entry, state="failed", reason=str(error))
    tables = {}
    for name, stage in stages.items():
        if name != REGIONS or "roi" in keys:
            table = name.partition("@")[0]
            keys[name] = key_of(table, stage | {"inputs": [keys.get(source) for source in stage["inputs"]]})
            tables[name] = table_folder(table, keys[name])
    same = old and old.source == entry.source and old.results == {IMAGE: old.results[IMAGE], **tables}
    if old and same and _is_fine_enough(old.facts, extraction):
        return conclude(replace(entry, results=old.results, facts=old.facts, bytes=old.bytes), extraction)
    _look_for_image(store, extraction, entry)
    entry.results |= tables
    for name, folder in tables.items():
        is_new = IMAGE in entry.todo and PROFILES in entry.todo  # all else is made from these two
        take_note(entry, name, None if is_new else store.result(folder).verify())
    return entry if entry.todo else conclude(entry, extraction)


def take_note(entry: Entry, stage: str, record: Record | None) -> None:
    if record is None:
        entry.todo.append(stage)
        return
    entry.bytes += sum(record.objects.values())
    if "@" not in stage:
        entry.facts |= record.facts


def conclude(entry: Entry, extraction: Extraction) -> Entry:
    lacks = [reason for count, reason in extraction.requires.items() if not entry.facts.get(count)]
    return replace(entry, state="excluded", reason=lacks[0]) if lacks else replace(entry, state="done")


def short_fingerprint(url: str) -> list[list]:
    members = fingerprint(url)
    if len(members) > MOST_LISTED_FILES:  # an OME-Zarr has thousands
        members = [(f"{len(members)} files", sum(size for _, size, _ in members), key_of(members))]
    return [list(member) for member in members]


def _input_keys(entry: Entry, extraction: Extraction) -> dict[str, str]:
    settings = extraction.settings
    entry.fingerprint = short_fingerprint(entry.url)
    scale = entry.columns.get("mpp")
    if scale is None and settings.mpp and read_header(entry.url).mpp is None:
        scale = settings.mpp
    entry.source = key_of(entry.slide, entry.url, entry.fingerprint, scale, IMAGE_VERSION)
    keys = {IMAGE: entry.source}
    if extraction.recipes and (roi := entry.columns.get("roi")):
        keys["roi"] = _digest(roi)
    if extraction.recipes and settings.method == LABELS:
        url = label_image_url(settings.label_images, entry.slide)
        keys[LABELS] = key_of(url, fingerprint(url))
    return keys


def _digest(url: str) -> str:
    try:
        return hashlib.sha256(files.read_bytes(url)).hexdigest()
    except FileNotFoundError:
        raise SlideError(f"Its annotation file {url} does not exist.") from None


def _look_for_image(store: Store, extraction: Extraction, entry: Entry) -> None:
    """Any stored pyramid of this source serves, if it starts fine enough."""
    home = slide_folder(entry.slide)
    for name, sizes in files.list_by_folder(f"{store.url}/{home}").items():
        result = store.result(folder := f"{home}/{name}")
        record = result.verify(sizes) if name.startswith(f"{entry.source}-") else None
        if record and _is_fine_enough(record.facts, extraction):
            entry.results[IMAGE] = folder
            return take_note(entry, IMAGE, record)
    return take_note(entry, IMAGE, None)


def _is_fine_enough(facts: dict[str, Any], extraction: Extraction) -> bool:
    return facts["base_level"] <= extraction.base_level(grid_of(facts))

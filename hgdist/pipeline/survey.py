"""Before any work: each slide's keys, and which of its results the store already holds."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from hgdist import files
from hgdist.errors import SlideError, StoreError
from hgdist.pipeline.recipe import IMAGE_VERSION, LABELS, REGIONS, Extraction
from hgdist.readers.labels import label_image_url
from hgdist.readers.slides import fingerprint, read_header
from hgdist.store.image import Image
from hgdist.store.result import Record, key_of
from hgdist.store.root import Store, slide_folder, table_folder
from hgdist.store.runs import IMAGE, Entry

MOST_LISTED_FILES = 16
REQUESTS_AT_ONCE = 8


def survey(store: Store, extraction: Extraction, entries: list[Entry]) -> list[Entry]:
    # A bucket's answers take longer to come than to read.
    with ThreadPoolExecutor(1 if files.is_local(store.url) else REQUESTS_AT_ONCE) as pool:
        return list(pool.map(partial(_survey, store, extraction, extraction.stages()), entries))


def _survey(store: Store, extraction: Extraction, stages: dict[str, dict], planned: Entry) -> Entry:
    entry = Entry(planned.slide, planned.url, planned.columns)
    try:
        keys = _input_keys(entry, extraction)
    except (SlideError, StoreError) as error:
        return replace(entry, state="failed", reason=str(error))
    _look_for_image(store, extraction, entry)
    for name, stage in stages.items():
        if name == REGIONS and "roi" not in keys:
            continue
        table = name.partition("@")[0]
        keys[name] = key_of(table, stage | {"inputs": [keys.get(source) for source in stage["inputs"]]})
        entry.results[name] = table_folder(table, keys[name])
        take_note(entry, name, store.result(entry.results[name]).verify())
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


def _input_keys(entry: Entry, extraction: Extraction) -> dict[str, str]:
    settings = extraction.settings
    members = fingerprint(entry.url)
    if len(members) > MOST_LISTED_FILES:  # an OME-Zarr has thousands
        members = [(f"{len(members)} files", sum(size for _, size, _ in members), key_of(members))]
    entry.fingerprint = [list(member) for member in members]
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
        if name.startswith(f"{entry.source}-") and (record := result.verify(sizes)):
            image = Image.from_record(result, record)
            if image.base <= extraction.base_level(image.grid):
                entry.results[IMAGE] = folder
                return take_note(entry, IMAGE, record)
    return take_note(entry, IMAGE, None)

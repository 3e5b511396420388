"""The slides that a viewer offers. Requests name them by their place in this list, never by a path."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from hgdist.errors import InputError
from hgdist.store.history import newest_entries
from hgdist.store.runs import Entry, Run
from hgdist.store.slide import StoredSlide
from hgdist.store.view import View
from hgdist.viewer.heat import HeatMaps
from hgdist.viewer.tiles import Tiles

OPEN_SLIDES = 3


@dataclass(frozen=True)
class OpenSlide:
    stored: StoredSlide
    tiles: Tiles
    heat: HeatMaps
    latest: Entry
    """What the latest run said of it, which may have failed where an earlier one did not."""

    def describe(self) -> dict[str, Any]:
        """What the page needs for its first picture. Only the image's record is read for it."""
        entry, grid = self.stored.entry, self.stored.grid
        height, width = grid.extent_um
        tissue = entry.facts.get("tissue_mm2")
        facts = {
            "Size": f"{width / 1000:.3g} × {height / 1000:.3g} mm",
            "Scanned at": f"{grid.mpp:.3g} µm/px",
            "Stored at": f"{self.tiles.finest_mpp:.3g} µm/px",
            "Tissue": None if tissue is None else f"{tissue:.2f} mm²",
        }
        columns = {name: value for name, value in entry.columns.items() if name not in ("mpp", "roi")}
        warnings = [f"Excluded: {entry.reason}"] if entry.state == "excluded" else []
        if self.latest.state == "failed":
            warnings.append(f"This is an earlier result. The latest run failed: {self.latest.reason}")
        return self.tiles.describe() | {
            "width_um": width,
            "height_um": height,
            "facts": [(name, str(value)) for name, value in (*facts.items(), *columns.items()) if value is not None],
            "warnings": warnings + [f"Quality: {line}." for line in entry.facts.get("warnings", "").splitlines()],
        }


class Library:
    def __init__(self, view: View) -> None:
        self.view = view
        self.listed = sorted(newest_entries(view.runs).values(), key=lambda found: found[1].slide)
        if not self.listed:
            raise InputError(f"{view.store.url} holds no slides yet. Add them with ingest, extract or run.")
        self.open = lru_cache(OPEN_SLIDES)(self._open)

    def describe(self) -> dict[str, Any]:
        name = self.view.store.url.rpartition("/")[2]
        title = f"{name}, run {self.view.pinned.name}" if self.view.pinned else name
        return {"title": title, "slides": [_summary(run, entry) for run, entry in self.listed]}

    def _open(self, number: int) -> OpenSlide:
        if number >= len(self.listed):
            raise InputError("There is no such slide.")
        _, entry = self.listed[number]
        try:
            stored = self.view.slide(entry.slide)
        except InputError:
            raise InputError(f"This slide is not in the store. {entry.reason or 'No run has finished it.'}") from None
        return OpenSlide(stored, Tiles(stored), HeatMaps(self.view, stored), entry)


def _summary(run: Run, entry: Entry) -> dict[str, str]:
    label = entry.columns.get(run.about["settings"]["label"])
    return {
        "id": entry.slide,
        "patient": entry.columns.get("patient") or "",
        "label": "" if label is None else str(label),
        "state": {"done": "", "planned": "unfinished"}.get(entry.state, entry.state),
    }

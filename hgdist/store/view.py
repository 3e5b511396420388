"""Reading a store through its manifests, so that results of different settings never share a table."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hgdist.errors import InputError
from hgdist.store.history import current_entries, furthest_entries, valid_history
from hgdist.store.root import Store
from hgdist.store.runs import Entry, Run
from hgdist.store.slide import StoredSlide

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

# The stage that each public table is read from.
TABLES = {"nuclei": "nuclei", "fovs": "fovs", "tiles": "tiles", "pieces": "pieces", "cases": "sums"}


@dataclass(frozen=True)
class View:
    """One run's slides or, with none named, every slide measured under the latest run's settings."""

    store: Store
    pinned: Run | None = None
    _ended: dict[str, Run] = field(default_factory=dict, repr=False, compare=False)

    @property
    def runs(self) -> list[Run]:
        """The runs that had slides, oldest first. Those that had ended are not read again."""
        runs = [self.pinned] if self.pinned else [self._ended.get(run.url, run) for run in self.store.runs()]
        self._ended.update({run.url: run for run in runs if run.about.get("state", "running") != "running"})
        return [run for run in runs if run.manifest]

    def select(self, stage: str | None = None) -> tuple[Run, list[Entry]]:
        """The latest run that made this stage, or else any, and the slides that share its settings."""
        known = self.runs
        runs = [run for run in known if any(entry.is_measured for entry in run.manifest or ())]
        fitting = [run for run in runs if stage in run.about["stages"] or (not stage and run.about["stages"])]
        if not (fitting or (runs and not stage)):
            raise InputError(f"{self.store.url} holds no {stage or 'slides'} yet. Make them with run or extract.")
        run = (fitting or runs)[-1]
        return run, current_entries(known, run)

    def table(self, name: str, *, slide: str | None = None, outlines: bool = False) -> "dd.DataFrame":
        """`nuclei`, `fovs`, `tiles`, `pieces`, `cases` or `slides`, for all slides or one."""
        import dask.dataframe as dd

        from hgdist.store.tables import read_cases, read_table

        if name == "slides":
            slides = self.slides()
            return dd.from_pandas(slides if slide is None else slides[slides["slide"] == slide], npartitions=1)
        if name.partition("@")[0] not in TABLES:
            raise InputError(f"There is no table {name!r}. Choose {', '.join(TABLES)} or slides.")
        run, entries = self.select(TABLES.get(name, name))
        if slide is not None:
            entries = [entry for entry in entries if entry.slide == slide]
            if not entries:
                raise InputError(f"Slide {slide!r} has no {name} under the latest settings.")
        if name == "cases":
            return read_cases(self.store, entries, run.about["stages"])
        return read_table(self.store, entries, name, run.about["stages"], outlines=outlines)

    def slides(self) -> "pd.DataFrame":
        """One row a slide: its cohort columns, scale, quality control and cell counts."""
        return describe_slides(self.select()[1])

    def slide(self, id: str) -> StoredSlide:
        """A slide as it was last measured or, if its file was never measured, as it was last ingested."""
        found = furthest_entries(valid_history(self.runs))
        if id not in found:
            raise InputError(f"{self.store.url} has no slide {id!r}. `hgdist status` lists its slides.")
        run, entry = found[id]
        return StoredSlide(self.store, entry, run.about["stages"])


def describe_slides(entries: list[Entry]) -> "pd.DataFrame":
    import pandas as pd

    rows = []
    for entry in entries:
        facts = {name: value for name, value in entry.facts.items() if name not in ("bounds_px", "base_level")}
        if "nuclei" in facts and "tissue_mm2" in facts:
            area = min(facts["tissue_mm2"], facts.get("region_mm2", facts["tissue_mm2"]))
            facts["nuclei_per_mm2"] = facts["nuclei"] / area if area else None
        # Only a segmenter that tells lymphocytes from stromal cells gives their share.
        if facts.get("lymphocyte") or facts.get("stromal"):
            facts["lymphocyte_share"] = facts["lymphocyte"] / facts["nuclei"]
        ours = {"slide": entry.slide, "state": entry.state, "reason": entry.reason, **facts}
        theirs = {f"cohort_{k}" if k in ours and k != "mpp" else k: v for k, v in entry.columns.items()}
        rows.append({"slide": entry.slide} | theirs | ours)
    return pd.DataFrame(rows, columns=None if rows else ["slide", "patient", "case", "state", "reason"])

"""Reading a store from Python."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hgdist.api.request import Url
from hgdist.store.root import Store
from hgdist.store.slide import StoredSlide
from hgdist.store.view import View

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Slide(StoredSlide):
    def __repr__(self) -> str:
        height, width = self.grid.extent_um
        return f"<Slide {self.id!r}: {width / 1000:.2f} × {height / 1000:.2f} mm at {self.grid.mpp:.3g} µm/px>"


@dataclass(frozen=True, repr=False)
class Results(View):
    def table(self, name: str, *, slide: str | None = None, outlines: bool = False) -> "dd.DataFrame":
        """`nuclei`, `fovs`, `tiles`, `pieces`, `cases`, `slides` or `scores`, for all slides or one."""
        if name == "scores":
            from hgdist.api.models import read_scores

            return read_scores(self, slide)
        return super().table(name, slide=slide, outlines=outlines)

    def slide(self, id: str) -> Slide:
        stored = super().slide(id)
        return Slide(stored.store, stored.entry, stored.stages)

    def __repr__(self) -> str:
        return f"<hgdist store {self.store.url}>"


def open_store(url: Url, *, run: str | None = None) -> Results:
    """The results of one run or, by default, of every slide measured under the latest run's settings."""
    store = Store.open(url)
    return Results(store, store.run(run) if run else None)


def catalogue(study: str = "grade") -> "pd.DataFrame":
    """Every feature that a study measures: name, family, meaning, unit, channel and paper."""
    import pandas as pd

    from hgdist.features import her2
    from hgdist.studies import get_study

    return pd.DataFrame(her2.ALL if study == "her2" else get_study(study).features(()))

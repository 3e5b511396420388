"""Reading a store from Python."""

import base64
import html
import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from PIL import Image

from hgdist.api.request import Url
from hgdist.store.root import Store
from hgdist.store.slide import StoredSlide
from hgdist.store.view import View

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Slide(StoredSlide):
    results: "Results"

    def show(self, **options: Any) -> "Figure":
        """Draw it, by default a dense field with its nuclei. See `hgdist.report.show_slide` for the options."""
        from hgdist.report import show_slide

        if str(options.get("overlay")).startswith("p_"):
            options["scores"] = self.results.table("scores", slide=self.id).compute()
        return show_slide(self, **options)

    def _repr_html_(self) -> str:
        if not self.has("profiles"):
            return html.escape(repr(self))
        Image.fromarray(self.profile.thumbnail).save(picture := io.BytesIO(), "JPEG")
        source = f"data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}"
        return f'<p>{html.escape(repr(self)[1:-1])}</p><img src="{source}" alt="The whole slide">'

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
        return Slide(stored.store, stored.entry, stored.stages, self)

    def __repr__(self) -> str:
        return f"<hgdist store {self.store.url}>"

    def _repr_html_(self) -> str:
        slides = self.slides().to_html(max_rows=10, max_cols=12, na_rep="") if self.runs else ""
        return f"<p>{html.escape(self.store.url)}</p>{slides}"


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

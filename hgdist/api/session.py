"""A command's time on a cluster, recorded as a run in the store."""

import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from hgdist import files
from hgdist.api.progress import progress, tell
from hgdist.api.request import Request, Url
from hgdist.cluster.connect import check_workers, connect, release
from hgdist.errors import StoreError
from hgdist.pipeline.recipe import Extraction
from hgdist.pipeline.survey import survey
from hgdist.store.root import Store
from hgdist.store.runs import Entry, Run
from hgdist.store.view import View

if TYPE_CHECKING:
    from distributed import Client

SAVE_INTERVAL_S = 60
LIBRARIES = (
    *("dask", "distributed", "dask-ml", "fsspec", "numpy", "numba", "scipy", "scikit-learn", "pandas", "pyarrow"),
    *("opencv-python-headless", "onnxruntime", "openslide-bin", "tifffile", "imagecodecs", "pillow", "pythoncdt"),
)


@dataclass
class Session:
    store: Store
    run: Run
    client: "Client"
    timings: dict[str, float] = field(default_factory=dict)

    @property
    def view(self) -> View:
        return View(self.store, self.run)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.timings[phase] = round(time.monotonic() - started, 3)

    def process(self, extraction: Extraction, planned: list[Entry]) -> list[Entry]:
        """Bring each slide's results into the store, computing only those that it lacks."""
        from hgdist.pipeline.schedule import Scheduler

        self.run.describe(stages=extraction.stages())
        with self.timed("survey"):
            entries = {entry.slide: entry for entry in survey(self.store, extraction, planned)}
        self.run.save_manifest(list(entries.values()))
        saved = time.monotonic()

        def finish(entry: Entry) -> None:
            nonlocal saved
            entries[entry.slide] = entry
            if time.monotonic() - saved > SAVE_INTERVAL_S:
                self.run.save_manifest(list(entries.values()))
                saved = time.monotonic()

        if todo := [entry for entry in entries.values() if entry.state == "planned"]:
            title = f"{'Measuring' if extraction.recipes else 'Ingesting'} {len(todo)} of {len(entries)} slides"
            try:
                with self.timed("slides"), progress(title, len(todo)) as advance:
                    Scheduler(self.client, self.store, extraction, advance, finish).process(todo)
            except KeyboardInterrupt:
                with suppress(StoreError), files.impatience():
                    self.run.save_manifest(list(entries.values()))
                raise
            self.run.save_manifest(list(entries.values()))
        return list(entries.values())


@contextmanager
def session(command: str, url: Url, request: Request, *, notes: Sequence[str] = (), **about: Any) -> Iterator[Session]:
    store = Store.open(url, new=True)
    with connect(workers=request.workers, scheduler=request.scheduler) as (client, is_own):
        store, run = Store.create(store.url), Run.new(store.url)
        for note in notes:
            tell(note)
        versions = {"hgdist": release(), "python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
        settings = request.settings.model_dump(mode="json")
        current = Session(store, run, client)
        about |= {"notes": list(notes), "versions": versions, "stages": {}, "timings": current.timings}
        with run.running(command=command, settings=settings, **about):
            if not is_own:
                with progress("Waiting for workers, and checking them"):
                    check_workers(client, f"{run.url}/run.json")
            yield current
            run.about["threads"] = sum(client.nthreads().values())

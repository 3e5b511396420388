"""A cohort on a cluster: a bounded number of slides in flight, and each failing alone."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import dask
from dask.typing import Key
from distributed import Client, Future, KilledWorker, as_completed

from hgdist import files
from hgdist.errors import DamageError, HgdistError, StoreError, describe
from hgdist.pipeline.job import Job
from hgdist.pipeline.recipe import Extraction
from hgdist.pipeline.slide import Opened, Steps, start_slide, steps
from hgdist.pipeline.survey import survey
from hgdist.store.result import Result
from hgdist.store.root import Store
from hgdist.store.runs import Entry

SURVEY_BATCH = 32
SLIDES_PER_THREAD = 2
RECOUNT_S = 5
CRASH = "It crashed its worker, also when run alone. The file may be corrupt, or the worker may need more memory."

Advance = Callable[[float], None]


def survey_all(store: Store, extraction: Extraction, entries: list[Entry]) -> list[Entry]:
    """Survey on the current client's workers or, with none, on threads."""
    node = dask.delayed(extraction, traverse=False)
    batches = (entries[start : start + SURVEY_BATCH] for start in range(0, len(entries), SURVEY_BATCH))
    tasks = [dask.delayed(survey)(store, node, dask.delayed(batch, traverse=False)) for batch in batches]
    return [entry for batch in dask.compute(*tasks) for entry in batch]


@dataclass
class Flight:
    """A slide in progress."""

    job: Job
    futures: list[Future]
    started: float = field(default_factory=time.monotonic)
    work: Steps | None = None
    share_per_task: float = 0.0
    progress: float = 0.0


@dataclass
class Scheduler:
    client: Client
    store: Store
    extraction: Extraction
    advance: Advance
    """Told of progress, in slides."""
    finish: Callable[[Entry], None]
    """Told of each slide's outcome."""
    _flights: dict[Key, Flight] = field(default_factory=dict)
    _repaired: set[str] = field(default_factory=set)

    def process(self, entries: Iterable[Entry]) -> None:
        # Dask blames every task that a dead worker held, and a pre-empted worker looks no different.
        for suspect in self._process(deque(entries)):
            for guilty in self._process(deque([suspect])):
                self.advance(1)
                self.finish(replace(guilty, state="failed", reason=CRASH))

    def _process(self, waiting: deque[Entry]) -> list[Entry]:
        """Work through the slides, and give back those that were on workers that died."""
        events, suspects = as_completed(loop=self.client.loop), []
        flying, room, recount = 0, 0, 0.0
        try:
            while waiting or flying:
                if time.monotonic() > recount:
                    room = SLIDES_PER_THREAD * max(2, sum(self.client.nthreads().values()))
                    recount = time.monotonic() + RECOUNT_S
                while waiting and flying < room:
                    job = Job(self.store, self.extraction, waiting.popleft())
                    self._launch(Flight(job, []), [self.client.submit(start_slide, job, pure=False)], events)
                    flying += 1
                future = next(events)
                if (flight := self._flights.pop(future.key, None)) is None:
                    continue
                try:
                    outcome = self._continue(flight, future, events)
                except KilledWorker:
                    outcome = flight.job.entry
                    suspects.append(outcome)
                except Exception as error:
                    outcome = self._after_fault(flight.job.entry, error, waiting)
                if outcome:
                    self._land(flight, outcome)
                    flying -= 1
        finally:
            if self._flights and self.client.status == "running":
                self.client.cancel([future for flight in self._flights.values() for future in flight.futures])
        return suspects

    def _launch(self, flight: Flight, futures: list[Future], events: as_completed) -> None:
        flight.futures = futures
        self._flights |= dict.fromkeys((future.key for future in futures), flight)
        events.update(futures)

    def _continue(self, flight: Flight, future: Future, events: as_completed) -> Entry | None:
        """Take one finished task, and give the slide's entry if it was its last."""
        if future is not flight.futures[-1] and future.status == "finished":
            flight.progress += flight.share_per_task
            self.advance(flight.share_per_task)
            return None
        result = future.result()
        if future is not flight.futures[-1]:  # it was lost with its worker, and has been computed again
            return None
        if isinstance(result, Entry):
            return result
        if isinstance(result, Opened):
            flight.work, result = steps(flight.job, result), None
        assert flight.work
        self._forget(flight)
        try:
            step = flight.work.send(result)
        except StopIteration as end:
            return end.value
        flight.share_per_task = step.share / len(step.tasks)
        graph, keys = step.tasks[-1].graph(), [node.key for node in step.tasks]
        # Earlier slides first, so that they finish and leave.
        self._launch(flight, self.client.get(graph, keys, sync=False, priority=-flight.started), events)
        return None

    def _after_fault(self, entry: Entry, error: Exception, waiting: deque[Entry]) -> Entry:
        if isinstance(error, DamageError) and entry.slide not in self._repaired:
            self._repaired.add(entry.slide)
            Result(error.url).revoke()
            (entry,) = survey_all(self.store, self.extraction, [entry])
            if entry.state == "planned":
                waiting.append(entry)
            return entry
        if self.client.status != "running":
            raise HgdistError("The Dask scheduler went away. Run the same command again to resume.") from None
        if type(error) is StoreError and error.url.startswith(f"{self.store.url}/"):
            raise StoreError(f"The store failed. {error} Put that right, and run the same command to resume.") from None
        return replace(entry, state="failed", reason=files.redact(describe(error)))

    def _land(self, flight: Flight, outcome: Entry) -> None:
        self._forget(flight)
        if outcome.state != "done" and (unfinished := [future for future in flight.futures if not future.done()]):
            self.client.cancel(unfinished)
        self.advance((outcome.state != "planned") - flight.progress)
        if outcome.state != "planned":
            self.finish(replace(outcome, seconds=round(time.monotonic() - flight.started, 3)))

    def _forget(self, flight: Flight) -> None:
        for future in flight.futures:
            self._flights.pop(future.key, None)

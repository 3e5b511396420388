"""A cohort on a cluster: a bounded number of slides in flight, and each failing alone."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from dask.typing import Key
from distributed import Client, Future, KilledWorker, as_completed, wait

from hgdist import files
from hgdist.errors import DamageError, HgdistError, StoreError, describe, is_fault_of
from hgdist.pipeline.graph import task
from hgdist.pipeline.job import Job
from hgdist.pipeline.recipe import Extraction
from hgdist.pipeline.slide import Opened, Steps, start_slides, steps
from hgdist.pipeline.survey import survey_slides
from hgdist.store.result import Result
from hgdist.store.root import Store
from hgdist.store.runs import Entry

FLIGHTS_PER_THREAD = 2
# Small files share a task, up to these limits, since the scheduler's cost is by the task.
BATCH_SLIDES, BATCH_BYTES = 16, 2**23
RECOUNT_S = 5
CRASH = "It crashed its worker, also when run alone. The file may be corrupt, or the worker may need more memory."


@dataclass(eq=False)
class Flight:
    """A few slides in their first task, or one in its later steps."""

    jobs: list[Job]
    work: Steps | None = None
    futures: list[Future] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)
    share_per_task: float = 0.0
    progress: float = 0.0


@dataclass
class Scheduler:
    client: Client
    store: Store
    extraction: Extraction
    advance: Callable[[float], None]
    """Told of progress, in slides."""
    finish: Callable[[Entry], None]
    """Told of each slide's outcome."""

    def __post_init__(self) -> None:
        self._events = as_completed(loop=self.client.loop)
        self._waiting: deque[Entry] = deque()
        self._flights: set[Flight] = set()
        self._flight_of: dict[Key, Flight] = {}
        self._suspects: list[Entry] = []
        self._repaired: set[str] = set()

    def process(self, entries: Iterable[Entry]) -> None:
        try:
            # Dask blames every task that a dead worker held, and a pre-empted worker looks no different.
            for suspect in self._process(entries):
                for guilty in self._process([suspect]):
                    self.advance(1)
                    self.finish(_crashed(guilty))
        finally:
            for flight in list(self._flights):
                self._forget(flight)

    def _process(self, entries: Iterable[Entry]) -> list[Entry]:
        """Work through the slides, and give back those that were on workers that died."""
        self._waiting, self._suspects = deque(entries), []
        room, recount = 0, 0.0
        while self._waiting or self._flights:
            if time.monotonic() > recount:
                room = FLIGHTS_PER_THREAD * max(2, sum(self.client.nthreads().values()))
                recount = time.monotonic() + RECOUNT_S
            while self._waiting and len(self._flights) < room:
                jobs = [Job(self.store, self.extraction, entry) for entry in take_batch(self._waiting, room)]
                first = task(start_slides, jobs)
                self._launch(Flight(jobs), self.client.get(first.graph(), [first.key], sync=False))
            future = next(self._events)
            if flight := self._flight_of.pop(future.key, None):
                self._take(flight, future)
        return self._suspects

    def _launch(self, flight: Flight, futures: list[Future]) -> None:
        flight.futures = futures
        self._flights.add(flight)
        self._flight_of |= dict.fromkeys((future.key for future in futures), flight)
        self._events.update(futures)

    def _take(self, flight: Flight, future: Future) -> None:
        """Act on one task that has ended."""
        try:
            if future is not flight.futures[-1]:
                if future.status != "finished":
                    future.result()  # it raises, unless the task was lost with its worker and computed again
                flight.progress += flight.share_per_task
                self.advance(flight.share_per_task)
                return None
            result = future.result()
        except Exception as error:
            if self.client.status != "running":
                raise HgdistError("The Dask scheduler went away. Run the same command again to resume.") from None
            return self._land(flight, [error] * len(flight.jobs))
        return self._step(flight, result) if flight.work else self._land(flight, result)

    def _step(self, flight: Flight, result: Any) -> None:
        """Send a slide the result of its last graph, and launch its next."""
        assert flight.work
        self._forget(flight)
        try:
            step = flight.work.send(result)
        except StopIteration as end:
            return self._land(flight, [replace(end.value, seconds=round(time.monotonic() - flight.started, 3))])
        except Exception as error:
            return self._land(flight, [error])
        flight.share_per_task = step.share / len(step.tasks)
        graph, keys = step.tasks[-1].graph(), [node.key for node in step.tasks]
        # Earlier slides first, so that they finish and leave.
        return self._launch(flight, self.client.get(graph, keys, sync=False, priority=-flight.started))

    def _land(self, flight: Flight, outcomes: list[Any]) -> None:
        self._forget(flight)
        self.advance(-flight.progress)
        for job, outcome in zip(flight.jobs, outcomes, strict=True):
            if isinstance(outcome, Opened):
                self._step(Flight([job], steps(job, outcome)), None)
            elif isinstance(outcome, KilledWorker):
                self._suspects.append(job.entry)
            else:
                self._settle(self._after_fault(job.entry, outcome) if isinstance(outcome, Exception) else outcome)

    def _settle(self, entry: Entry) -> None:
        if entry.state == "planned":
            self._waiting.append(entry)
        else:
            self.advance(1)
            self.finish(entry)

    def _after_fault(self, entry: Entry, error: Exception) -> Entry:
        if is_fault_of(self.store.url, error):
            raise StoreError(f"The store failed. {error} Put that right, and run the same command to resume.") from None
        if isinstance(error, DamageError) and entry.slide not in self._repaired:
            self._repaired.add(entry.slide)
            Result(error.url).revoke()
            afresh = [(entry, None)]
            return self.client.submit(survey_slides, self.store, self.extraction, afresh, pure=False).result()[0]
        return replace(entry, state="failed", reason=files.redact(describe(error)))

    def _forget(self, flight: Flight) -> None:
        """Releasing its tasks also stops them. Cancelling one that others depend on would drop our connection."""
        self._flights.discard(flight)
        for future in flight.futures:
            self._flight_of.pop(future.key, None)
            future.release()


def map_over_slides(client: Client, work: Callable[[Entry], Entry], entries: list[Entry]) -> Iterator[Entry]:
    """Work that is one task a slide. Here too, slides that were on workers that died are tried again alone."""
    futures = client.map(work, entries, pure=False)
    for entry, future in zip(entries, futures, strict=True):
        try:
            yield future.result()
        except KilledWorker:
            wait(futures)
            yield from map_over_slides(client, work, [entry]) if len(entries) > 1 else [_crashed(entry)]


def _crashed(entry: Entry) -> Entry:
    return replace(entry, state="failed", reason=CRASH)


def take_batch(waiting: deque[Entry], room: int) -> list[Entry]:
    """The next slides to share a task. Batches shrink towards the end, so that the workers finish together."""
    most = min(BATCH_SLIDES, len(waiting) // room)
    batch = [waiting.popleft()]
    while len(batch) < most and sum(entry.source_bytes for entry in (*batch, waiting[0])) <= BATCH_BYTES:
        batch.append(waiting.popleft())
    return batch

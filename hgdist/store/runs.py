"""Runs: what was asked, what it came to, and which results each slide needed."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from hgdist import files
from hgdist.errors import StoreError

HEARTBEAT_S = 15
# Longer than a run waits for a store that does not answer.
SILENCE_S = 300
IMAGE = "image"
MODEL_NAME = "model.zip"


@dataclass
class Entry:
    """One slide in a run's manifest."""

    slide: str
    url: str
    columns: dict[str, Any]
    """Its row of the cohort: patient, case, label and the rest."""
    fingerprint: list[Any] = field(default_factory=list)
    source: str = ""
    """The key of its files and scale."""
    results: dict[str, str] = field(default_factory=dict)
    """The folder, within the store, of each stage's result."""
    todo: list[str] = field(default_factory=list)
    """The stages that were not in the store when the run began."""
    state: Literal["planned", "done", "excluded", "failed"] = "planned"
    reason: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    """Scale, quality control and counts, gathered from its results' records."""
    bytes: int = 0
    seconds: float = 0.0

    @property
    def is_measured(self) -> bool:
        return self.state in ("done", "excluded")

    @property
    def source_bytes(self) -> int:
        return sum(size for _, size, _ in self.fingerprint)


@dataclass
class Run:
    url: str

    @classmethod
    def new(cls, store_url: str) -> "Run":
        """Names sort by starting time."""
        return cls(f"{store_url}/runs/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:4]}")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @cached_property
    def about(self) -> dict[str, Any]:
        """Command, state, settings, versions and timings."""
        return self._load("run.json") or {}

    @cached_property
    def manifest(self) -> list[Entry] | None:
        """None until the run has worked out what it needs."""
        entries = self._load("manifest.json")
        return None if entries is None else [Entry(**entry) for entry in entries]

    def is_running(self, silence_s: float = SILENCE_S) -> bool:
        if self.about.get("state") != "running":
            return False
        return time.time() - (self._load("alive.json") or 0) < silence_s

    def put(self, name: str, data: bytes) -> str:
        files.write_bytes(f"{self.url}/{name}", data)
        return f"{self.url}/{name}"

    def describe(self, **about: Any) -> None:
        self.about.update(about)
        self.put("run.json", json.dumps(self.about, indent=1, ensure_ascii=False).encode())

    def save_manifest(self, entries: list[Entry]) -> None:
        self.manifest = entries
        lines = ",\n".join(json.dumps(vars(entry)) for entry in entries)
        self.put("manifest.json", f"[\n{lines}\n]\n".encode())

    @contextmanager
    def running(self, **about: Any) -> Iterator[None]:
        """Record the run, and show pruning that it lives, until the block ends."""
        started, over = time.time(), threading.Event()

        def beat() -> None:
            while not over.wait(HEARTBEAT_S):
                with suppress(StoreError, OSError):  # the run's own writes report a store that fails
                    self._beat()

        self._beat()
        self.about = {}
        self.describe(state="running", started=datetime.now(UTC).isoformat(timespec="seconds"), **about)
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        except StoreError:
            raise
        except BaseException:
            with suppress(StoreError), files.impatience():
                self.describe(state="stopped", seconds=time.time() - started)
            raise
        else:
            self.describe(state="finished", seconds=time.time() - started)
        finally:
            over.set()

    def _beat(self) -> None:
        self.put("alive.json", json.dumps(time.time()).encode())

    def _load(self, name: str) -> Any:
        try:
            return json.loads(files.read_bytes(f"{self.url}/{name}"))
        except FileNotFoundError:
            return None
        except ValueError:
            raise StoreError(f"{self.url}/{name} is corrupt. Remove that run's folder.", self.url) from None

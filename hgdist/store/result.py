"""A result: a folder of objects named by what they depend on, whole once its completion record exists."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from hgdist import files
from hgdist.errors import DamageError, StoreError

KEY_LENGTH = 24
IMAGE_SUFFIX = ".ome.zarr"
OBJECT_NAME = re.compile(r"_done\.json|part(-\d+-\d+)?\.parquet|(\d+/)?zarr\.json|\d+/c/0/\d+/\d+")

_written: ContextVar[dict[str, bytes]] = ContextVar("written")


@contextmanager
def remembering_writes() -> Iterator[None]:
    """What the block writes, it reads back from memory."""
    token = _written.set({})
    try:
        yield
    finally:
        _written.reset(token)


def key_of(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:KEY_LENGTH]


@dataclass(frozen=True)
class Record:
    """The objects that must exist, with their sizes, and a few facts about what they hold."""

    objects: dict[str, int] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Iterable["Record"]) -> "Record":
        """The record of several writers' work. Facts that they share are counts, and add up."""
        joined = cls()
        for part in parts:
            joined.objects.update(part.objects)
            for name, value in part.facts.items():
                joined.facts[name] = joined.facts[name] + value if name in joined.facts else value
        return joined


@dataclass(frozen=True)
class Result:
    url: str

    @property
    def record_name(self) -> str:
        # An image's record is part of its root metadata, so that other programs cannot open a partial one either.
        return "zarr.json" if self.url.endswith(IMAGE_SUFFIX) else "_done.json"

    def put(self, name: str, data: bytes, **facts: Any) -> Record:
        files.write_bytes(url := f"{self.url}/{name}", data)
        _written.get({})[url] = data
        return Record({name: len(data)}, facts)

    def put_all(self, objects: dict[str, bytes]) -> Record:
        return Record.join(files.side_by_side(self.url, lambda named: self.put(*named), objects.items()))

    def get(self, name: str) -> bytes:
        try:
            return _written.get({}).get(url := f"{self.url}/{name}") or files.read_bytes(url)
        except FileNotFoundError:
            raise self.damage(name, "is missing") from None

    def get_ranges(self, name: str, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
        if data := _written.get({}).get(url := f"{self.url}/{name}"):
            return [memoryview(data)[start:end] for start, end in ranges]
        try:
            return files.patiently(url, files.fetch_ranges, url, ranges)
        except FileNotFoundError:
            raise self.damage(name, "is missing") from None

    def damage(self, name: str, fault: str) -> DamageError:
        return DamageError(f"{self.url}/{name} {fault}. Run the command that made it again to repair it.", self.url)

    def corruption(self, name: str) -> DamageError:
        """Sizes do not show it, so the result is revoked, for the next run to make again."""
        with suppress(StoreError), files.impatience():  # a reader may lack the right to write
            self.revoke()
        return self.damage(name, "is corrupt")

    def commit(self, parts: Iterable[Record], *, ome: dict[str, Any] | None = None) -> Record:
        """Declare the result whole. This comes last."""
        record = Record.join(parts)
        document: dict[str, Any] = vars(record)
        if ome:
            document = {"zarr_format": 3, "node_type": "group", "attributes": {"ome": ome, "hgdist": document}}
        self.put(self.record_name, json.dumps(document, sort_keys=True).encode())
        return record

    def record(self) -> Record:
        if (record := _parse(self.get(self.record_name))) is None:
            raise self.corruption(self.record_name)
        return record

    def find_record(self) -> Record | None:
        try:
            return _parse(self.get(self.record_name))
        except DamageError:
            return None

    def verify(self, sizes: dict[str, int] | None = None) -> Record | None:
        """The record, if every object that it lists is there. `sizes` is the folder's listing, where one is at hand."""
        record = self.find_record()
        if record is None:
            return None
        sizes = files.list_sizes(self.url) if sizes is None else sizes
        return record if record.objects.items() <= sizes.items() else None

    def revoke(self) -> None:
        """Make the result count as absent."""
        files.remove([f"{self.url}/{self.record_name}"])


def _parse(data: bytes) -> Record | None:
    try:
        document = json.loads(data)
        return Record(**(document["attributes"]["hgdist"] if "attributes" in document else document))
    except (ValueError, KeyError, TypeError):
        return None

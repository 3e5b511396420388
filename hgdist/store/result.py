"""A result: a folder of objects named by what they depend on, whole once its completion record exists."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hgdist import files
from hgdist.errors import DamageError

KEY_LENGTH = 24
IMAGE_SUFFIX = ".ome.zarr"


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
        files.write_bytes(f"{self.url}/{name}", data)
        return Record({name: len(data)}, facts)

    def get(self, name: str) -> bytes:
        try:
            return files.read_bytes(f"{self.url}/{name}")
        except FileNotFoundError:
            raise self.damage(name, "is missing") from None

    def get_ranges(self, name: str, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
        try:
            return files.patiently(url := f"{self.url}/{name}", files.fetch_ranges, url, ranges)
        except FileNotFoundError:
            raise self.damage(name, "is missing") from None

    def damage(self, name: str, fault: str) -> DamageError:
        return DamageError(f"{self.url}/{name} {fault}. Run the command that made it again to repair it.", self.url)

    def commit(self, parts: Iterable[Record], *, ome: dict[str, Any] | None = None) -> Record:
        """Declare the result whole. This comes last."""
        record = Record.join(parts)
        document: dict[str, Any] = vars(record)
        if ome:
            document = {"zarr_format": 3, "node_type": "group", "attributes": {"ome": ome, "hgdist": document}}
        self.put(self.record_name, json.dumps(document, sort_keys=True).encode())
        return record

    def record(self) -> Record:
        try:
            document = json.loads(self.get(self.record_name))
            return Record(**(document["attributes"]["hgdist"] if "attributes" in document else document))
        except (ValueError, KeyError, TypeError):
            raise self.damage(self.record_name, "cannot be read") from None

    def find_record(self) -> Record | None:
        try:
            return self.record()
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

"""One piece of work four ways: as a command and from Python, on disk and on S3."""

import os
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from hgdist import files
from tests.benchmarks.commands import clear, time_command, time_python
from tests.benchmarks.harness import Row
from tests.support import program, s3_server

FLAGS = {"overrides": "--set"}


@dataclass
class Way:
    inputs: str
    outputs: str
    from_python: bool

    def time(self, name, source=None, **options):
        """`{inputs}` and `{outputs}` in a value stand for this way's folders."""
        first = [source.format(**vars(self))] if source else []
        options = {
            key: value.format(**vars(self)) if isinstance(value, str) else value for key, value in options.items()
        }
        if self.from_python:
            return time_python(f"hgdist.{name}(*{first!r}, **{options!r})")
        flags = [
            word
            for key, value in options.items()
            for each in (value if isinstance(value, list) else [value])
            for word in (FLAGS.get(key, f"--{key}"), each)
        ]
        return time_command(name, *first, *flags)


@dataclass
class Grid:
    ways: list[Way]

    def row(self, work, name, source=None, **options):
        timings = [way.time(name, source, **options) for way in self.ways]
        return Row(work, *(f"{timing.wall_s:.1f}, {timing.cpu_s:.0f}, {timing.peak_mb:.0f}" for timing in timings))

    def provide(self, name, paths):
        """Copy files to the folder `{inputs}/name`."""
        for folder in {way.inputs for way in self.ways}:
            for path in paths:
                files.write_bytes(f"{folder}/{name}/{Path(path).name}", Path(path).read_bytes())
        os.sync()

    def clear(self):
        for way in self.ways:
            clear(way.outputs)


@contextmanager
def grid():
    program("minio")
    with tempfile.TemporaryDirectory() as name, s3_server(name) as server, pytest.MonkeyPatch.context() as patch:
        roots = f"{name}/disk", server.new_bucket(patch)
        yield Grid([Way(f"{root}/in", f"{root}/out-{twin}", twin) for root in roots for twin in (False, True)])

"""python -m tests.benchmarks [NAME...]: run the benchmarks, print their rows, and renew those that the docs show."""

import importlib
import os
import platform
import sys
from dataclasses import astuple
from itertools import chain
from pathlib import Path

import tests.conftest  # noqa: F401  (dummy keys and a loopback endpoint)
from tests.benchmarks.harness import ONE_THREAD, ROOT

PAGE = ROOT / "docs" / "benchmarks.md"


def renew(start, line):
    lines = PAGE.read_text().splitlines()
    PAGE.write_text("".join((line if old.startswith(start) else old) + "\n" for old in lines))


os.environ.update(ONE_THREAD)
cpu = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line).partition(": ")[2]
renew("Measured on ", f"Measured on {os.cpu_count()} cores ({cpu}) with Python {platform.python_version()}.")
names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for row in chain.from_iterable(importlib.import_module(f"tests.benchmarks.bench_{name}").run() for name in names):
    print(line := "| " + " | ".join(astuple(row)) + " |", flush=True)
    renew(f"| {row.work} |", line)

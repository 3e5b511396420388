"""python -m tests.benchmarks [NAME...]: run the benchmarks and print their table."""

import importlib
import os
import sys
from dataclasses import astuple
from pathlib import Path

import tests.conftest  # noqa: F401  (dummy keys and a loopback endpoint)
from tests.benchmarks.harness import ONE_THREAD

os.environ.update(ONE_THREAD)
names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for name in names:
    for row in importlib.import_module(f"tests.benchmarks.bench_{name}").run():
        print("| " + " | ".join(astuple(row)) + " |", flush=True)

"""The workers of a local cluster: `python -m hgdist.cluster.workers [NEED...]`.

One process imports the pipeline, reads a count and the scheduler's address from standard input, and keeps that many
forked workers alive until that input closes. So workers start and restart at once, end with the client however it
ends, and never import the user's script, which then needs no `__main__` guard.
"""

import asyncio
import gc
import importlib
import logging
import multiprocessing
import os
import sys
import tempfile
import threading
from itertools import chain
from multiprocessing.connection import wait
from typing import Any

from hgdist.cluster.local import QUIET_DASK

LOOK_S = 0.05
PRELOAD = ("distributed", "pandas", "pyarrow.compute", "hgdist.pipeline.slide", "hgdist.readers.slides.tiff")
MODULES = {"s3": ["s3fs"], "learning": ["hgdist.studies.evaluation", "hgdist.learn.search"]}


async def _work(address: str) -> None:
    from distributed import Worker

    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "death_timeout": 60}
    async with Worker(address, nthreads=1, memory_limit=0, local_directory=tempfile.tempdir, **options) as worker:
        await worker.finished()


def work(address: str, scratch: str) -> None:
    import dask

    tempfile.tempdir = scratch
    logging.disable(logging.CRITICAL)  # the client reports faults, by slide
    with dask.config.set(QUIET_DASK):
        asyncio.run(_work(address))
    os._exit(0)


def prepare(needs: list[str]) -> None:
    for module in chain(PRELOAD, *(MODULES.get(need, ()) for need in needs)):
        importlib.import_module(module)
    if "kernels" in needs:
        from hgdist.jit import start_compiler

        start_compiler()


def supervise() -> None:
    gc.disable()  # imports make no garbage
    prepare(sys.argv[1:])
    gc.freeze()
    gc.enable()
    count, _, address = os.read(0, 256).decode().partition(" ")
    listener = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    listener.start()
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    workers: list = []
    with tempfile.TemporaryDirectory(prefix="hgdist-") as scratch:
        while address and listener.is_alive():
            workers = [worker for worker in workers if worker.is_alive()]
            while len(workers) < int(count):
                workers.append(context.Process(target=work, args=(address, scratch)))
                workers[-1].start()
            wait([worker.sentinel for worker in workers], LOOK_S)
        for worker in workers:
            worker.kill()
            worker.join()


if __name__ == "__main__":
    supervise()
    os._exit(0)

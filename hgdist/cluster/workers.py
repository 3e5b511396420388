"""The workers of a local cluster: `python -m hgdist.cluster.workers`.

One process imports the pipeline, reads a count, the scheduler's address and any further modules from standard input,
and keeps that many forked workers alive until that input closes. So workers start and restart at once, end with the
client however it ends, and never import the user's script, which then needs no `__main__` guard.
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
from multiprocessing.connection import wait
from typing import Any

from hgdist.cluster.local import QUIET_DASK

LOOK_S = 0.05
PRELOAD = ("distributed", "pandas", "pyarrow.compute", "hgdist.pipeline.slide", "hgdist.readers.slides.tiff")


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


def supervise() -> None:
    gc.disable()  # imports make no garbage
    for module in PRELOAD:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    if not (order := os.read(0, 256).decode().split()):
        return
    count, address, *also = order
    for module in also:
        importlib.import_module(module)
    listener = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    listener.start()
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    workers: list = []
    with tempfile.TemporaryDirectory(prefix="hgdist-") as scratch:
        while listener.is_alive():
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

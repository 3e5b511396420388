"""A Dask cluster on loopback, for as long as one command needs it."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hgdist.errors import HgdistError

if TYPE_CHECKING:
    from distributed import Client

WORKER_BYTES = 1.5 * 2**30
WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    # Dask's profiler calls sys._current_frames, which can deadlock a worker on Python 3.11.
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Keep freed memory for the next chunk, rather than fault it in again.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_MAX_": "0",
}
# Dask's self-monitoring serves a dashboard that this cluster does not have.
QUIET_DASK = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.allowed-failures": 1,
    "distributed.admin.large-graph-warning-threshold": "1GB",
}


def default_workers() -> int:
    """One a core, as far as memory allows."""
    import psutil
    from dask.system import CPU_COUNT

    return max(1, min(CPU_COUNT, int(psutil.virtual_memory().total / WORKER_BYTES)))


_started_early: list[subprocess.Popen] = []


def _start_supervisor() -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "hgdist.cluster.workers"],
        stdin=subprocess.PIPE,
        stdout=2,  # standard output is the command's own
        env=os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # Ctrl-C is for the client, which then stops them
    )


@contextmanager
def head_start() -> Iterator[None]:
    """Let the workers of a local cluster that the block may start do their imports while this process does its own."""
    _started_early.append(_start_supervisor())
    try:
        yield
    finally:
        while _started_early:
            with _started_early.pop() as unused:
                unused.kill()


@contextmanager
def local_cluster(workers: int) -> Iterator["Client"]:
    """The default client for the block, with single-threaded worker processes."""
    with _started_early.pop() if _started_early else _start_supervisor() as supervisor:
        import dask
        from distributed import Client, LocalCluster

        assert supervisor.stdin
        options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
        with (
            dask.config.set(QUIET_DASK),
            LocalCluster(n_workers=0, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options) as cluster,
            Client(cluster) as client,
        ):
            try:
                also = "s3fs" * ("s3fs" in sys.modules)  # imported once, rather than by each worker
                os.write(supervisor.stdin.fileno(), f"{workers} {cluster.scheduler_address} {also}".encode())
                while len(cluster.scheduler.workers) < workers:
                    if supervisor.poll() is not None:
                        raise HgdistError("The local workers did not start. Their error is printed above.")
                    time.sleep(0.02)
                yield client
            finally:
                supervisor.stdin.close()
                supervisor.wait()

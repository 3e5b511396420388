"""A Dask cluster on loopback, for as long as one command needs it."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from hgdist.errors import HgdistError

if TYPE_CHECKING:
    from distributed import Client

P = ParamSpec("P")
T = TypeVar("T")

# What each command's workers load once, before they are forked.
NEEDS = {
    "ingest": [],
    "extract": ["kernels"],
    "predict": ["kernels", "learning"],
    "evaluate": ["kernels", "learning"],
    "run": ["kernels", "learning"],
    "demo": ["kernels", "learning"],
}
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
    "distributed.scheduler.work-stealing-interval": "100ms",  # or a worker idles through the end of each step
    "distributed.admin.large-graph-warning-threshold": "1GB",
}


def default_workers() -> int:
    """One a core, as far as memory allows."""
    import psutil
    from dask.system import CPU_COUNT

    return max(1, min(CPU_COUNT, int(psutil.virtual_memory().total / WORKER_BYTES)))


def current_client() -> "Client | None":
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].Client.current()
    except ValueError:
        return None


_started_early: ContextVar[list[subprocess.Popen] | None] = ContextVar("started_early", default=None)


def _start_supervisor(*needs: str) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "hgdist.cluster.workers", *needs],
        stdin=subprocess.PIPE,
        stdout=2,  # standard output is the command's own
        env=os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # Ctrl-C is for the client, which then stops them
    )


def head_start(command: Callable[P, T]) -> Callable[P, T]:
    """Let the workers of the local cluster that a command will start load their libraries while it loads its own."""

    @wraps(command)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        elsewhere = options.get("scheduler") or os.environ.get("DASK_SCHEDULER_ADDRESS") or current_client()
        if elsewhere or options.get("dry_run") or _started_early.get() is not None:
            return command(*arguments, **options)
        in_s3 = str(options.get("store")).startswith("s3://")
        token = _started_early.set(early := [_start_supervisor(*NEEDS[command.__name__], *["s3"] * in_s3)])
        try:
            return command(*arguments, **options)
        finally:
            _started_early.reset(token)
            for unused in early:
                with unused:
                    unused.kill()

    return call


@contextmanager
def local_cluster(workers: int) -> Iterator["Client"]:
    """The default client for the block, with single-threaded worker processes."""
    with early.pop() if (early := _started_early.get()) else _start_supervisor() as supervisor:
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
                os.write(supervisor.stdin.fileno(), f"{workers} {cluster.scheduler_address}".encode())
                while len(cluster.scheduler.workers) < workers:
                    if supervisor.poll() is not None:
                        raise HgdistError("The local workers did not start. Their error is printed above.")
                    time.sleep(0.02)
                yield client
            finally:
                supervisor.stdin.close()
                supervisor.wait()

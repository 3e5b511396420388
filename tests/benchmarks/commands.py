"""Timing whole commands, with every process that they start."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from resource import RUSAGE_CHILDREN, getrusage

import psutil

from hgdist import files
from tests.support import script

LOOK_S = 0.25


@dataclass
class Timing:
    wall_s: float = 0
    cpu_s: float = 0
    client_cpu_s: float = 0
    client_mb: list = field(default_factory=list)
    worker_mb: float = 0
    out: str = ""

    @property
    def worker_cpu_s(self):
        return self.cpu_s - self.client_cpu_s

    @property
    def peak_mb(self):
        return max([self.worker_mb, *self.client_mb])

    def __str__(self):
        return f"{self.wall_s:.1f} s, {self.cpu_s:.1f} CPU s, {self.peak_mb:.0f} MB"


def time_process(arguments, watch=lambda: None, **options):
    """Memory is the peak resident set of one process. The client also holds a local cluster's scheduler."""
    timing, before, started = Timing(), getrusage(RUSAGE_CHILDREN), time.monotonic()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = psutil.Popen(list(map(str, arguments)), stdout=out, stderr=err, **options)
        looked = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if time.monotonic() - looked > LOOK_S:
                looked = time.monotonic()
                with suppress(psutil.Error, OSError, StopIteration):
                    timing.client_mb.append(process.memory_info().rss / 1e6)
                    timing.worker_mb = max([timing.worker_mb, *map(peak_mb, process.children(recursive=True))])
                    watch()
            time.sleep(0.005)
        timing.client_cpu_s = sum(process.cpu_times()[:2])  # before it is reaped
        process.wait()
        timing.wall_s, after = time.monotonic() - started, getrusage(RUSAGE_CHILDREN)
        timing.cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        out.seek(0), err.seek(0)
        assert process.returncode == 0, err.read()
        timing.out = out.read()
    return timing


def peak_mb(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def clear(store):
    if files.list_names(store):
        filesystem, path = files.locate(store)
        filesystem.rm([f"{path}/{name}" for name in files.list_sizes(store)])
        files.remove_empty_folders(store)
    os.sync()  # or the next command waits for this one's writes


def time_command(*arguments, **options):
    return time_process([script("hgdist"), *arguments], **options)


def time_python(code, **options):
    return time_process([sys.executable, "-c", f"import hgdist; {code}"], **options)

"""What runs in every container: `python -m hgdist.cluster.kubernetes.pod dask|hgdist ARGUMENTS...`."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

# A pod has one log for both streams. What follows this line in it is the command's standard output.
OUTPUT_FOLLOWS = "----- standard output of hgdist -----"
SCHEDULER_PATIENCE_S = 3600


def main(program: str, *arguments: str) -> int:
    unpack_kernels()
    if program != "hgdist":
        os.execvp(program, [program, *arguments])
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # process 1 would ignore it
    wait_for_scheduler(os.environ["DASK_SCHEDULER_ADDRESS"])
    done = subprocess.run([program, *arguments], stdout=subprocess.PIPE, text=True)
    print(f"{OUTPUT_FOLLOWS}\n{done.stdout}".removesuffix("\n"), file=sys.stderr)
    return done.returncode if done.returncode >= 0 else 128 - done.returncode


def unpack_kernels() -> None:
    """numba reads no cache that it cannot write, so the image's compiled kernels move to the scratch volume."""
    if compiled := os.environ.get("HGDIST_COMPILED_KERNELS"):
        shutil.copytree(compiled, os.environ["NUMBA_CACHE_DIR"], dirs_exist_ok=True)


def wait_for_scheduler(address: str) -> None:
    """The operator starts all pods at once, and the scheduler's may have to wait for a node."""
    url = urlsplit(address)
    deadline = time.monotonic() + SCHEDULER_PATIENCE_S
    while time.monotonic() < deadline:
        try:
            return socket.create_connection((url.hostname, url.port or 0), timeout=5).close()
        except OSError:
            time.sleep(0.5)
    sys.exit(f"The scheduler at {address} did not start.")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""How soon a command answers."""

import os
import tempfile

from tests.benchmarks.commands import time_command
from tests.benchmarks.harness import Row, data


def run():
    yield Row("`--help`", f"{min(time_command('--help').wall_s for _ in range(5)):.2f} s", target="0.3 s")
    image = min((data() / "nuclei/tnbc/images").iterdir())
    with tempfile.TemporaryDirectory() as folder:
        for method in ("net", "cgac", "hsv"):
            tries = [time_command("segment", image, "--mpp", 0.25, "--method", method, "--out", folder) for _ in "12"]
            yield Row(f"`segment --method {method}`, one small image", str(tries[-1]), target="3 s")
        cold = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/kernels"}
        timing = time_command("demo", "--store", f"{folder}/demo", env=cold)
        yield Row("`demo`, with nothing compiled", str(timing), target="2 min")

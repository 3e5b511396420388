"""Read damaged copies of each kind of slide, under caps on memory and CPU time. Arguments: folder, seed, copies."""

import json
import resource
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from hgdist.errors import SlideError
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import open_slide
from tests.readers import slide_files as files

MEMORY_BYTES = 4 * 2**30
CPU_SECONDS = 10


def damage(whole, random):
    if random.random() < 0.25:
        return whole[: random.integers(len(whole))]
    data = bytearray(whole)
    for _ in range(random.integers(1, 4)):
        # Headers lie at either end, and are where a flipped bit does the strangest things.
        reach = min(len(data), random.choice([300, 1000, len(data)]))
        data[random.integers(reach) * random.choice([1, 1, -1])] ^= 1 << random.integers(8)
    return data


def attempt(path):
    try:
        with open_slide(path) as slide:
            box = Box(0, 0, min(slide.header.height, 512), min(slide.header.width, 512))
            rgb = slide.read(box)
    except SlideError as error:
        assert str(error).startswith(path.name) or "no such file" in str(error), error
        assert "more memory" not in str(error), error
        return "refused"
    assert (rgb.shape, rgb.dtype) == ((*box.shape, 3), np.uint8)
    return "read"


def main(folder, seed, copies):
    random, outcomes = np.random.default_rng(seed), Counter()
    slides = [files.write(folder, kind) for kind in files.KINDS]
    slides += [files.leica(folder / "a.scn"), files.philips(folder / "a.tiff"), files.mirax(folder / "a.mrxs")]
    slides.append(files.tiff(folder / "icc.tif", iccprofile=files.wide_gamut_profile()))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for path in slides:
        inside = path.with_suffix("") if path.suffix == ".mrxs" else path
        parts = sorted(part for part in inside.rglob("*") if part.is_file() and "s1" not in part.parts) or [path]
        for number in range(copies):
            part = parts[random.integers(len(parts))]
            whole = part.read_bytes()
            part.write_bytes(damage(whole, random))
            print(part, number, flush=True)
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # its default action ends the process, even inside C
            outcomes[attempt(path)] += 1
            part.write_bytes(whole)
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines() if "Vm" in line)
    print(json.dumps({**outcomes, "peak_mb": int(status["VmHWM"].split()[0]) // 1024}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))

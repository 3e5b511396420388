"""`ingest`, `segment` and each study's `extract`, on slides of every kind."""

from tests.benchmarks import slides
from tests.benchmarks.grid import grid

STORE = "{outputs}/store"
WHOLE_SLIDES = ["whole_slide_mm2=1000"]
INPUTS = {
    "one small image": lambda: slides.small_images(1),
    "500 small images": lambda: slides.small_images(500),
    "core biopsy": lambda: [slides.core_biopsy()],
    "resection": lambda: [slides.resection()],
    "40× slide": lambda: [slides.forty_times()],
}


def run():
    with grid() as ways:
        ways.provide("warm-up", slides.small_images(1))
        for study in ("grade", "dcis", "her2"):
            ways.ways[0].time("extract", "{inputs}/warm-up", store=STORE, study=study, resolution=0.5)
        for number, (title, make) in enumerate(INPUTS.items()):
            ways.provide(number, make())
            source = f"{{inputs}}/{number}"
            dcis = {"overrides": WHOLE_SLIDES} | ({} if "40×" in title else {"resolution": 0.5})
            works = [("`ingest`", "ingest", {"store": STORE})]
            works += [("`segment`", "segment", {"out": "{outputs}"})] * ("small" in title)
            works += [
                (f"`extract`, {study}", "extract", {"store": STORE, "study": study, **options})
                for study, options in (("grade", {}), ("dcis", dcis), ("her2", {}))
            ]
            for work, name, options in works:
                ways.clear()
                yield ways.row(f"{work}, {title}", name, source, **options)

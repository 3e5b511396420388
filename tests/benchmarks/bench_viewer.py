"""From a browser's request to a picture of a 10-gigapixel slide, with a new server and a new page each time."""

import statistics
import subprocess
import tempfile
import time

import cv2

from tests.benchmarks.harness import Row, data
from tests.browser import chromium
from tests.support import script
from tests.viewer.stores import make_giant

MARK = "name => performance.getEntriesByName(name)[0]?.startTime"
TRIES = 5


def first_picture(browser, store):
    """Seconds for the command to print its address, then for the page's first picture, and for every tile in view."""
    started = time.perf_counter()
    command = [script("hgdist"), "view", "--store", store, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            start_s = time.perf_counter() - started
            with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
                page = context.new_page()
                page.goto(url)
                marks = [page.wait_for_function(MARK, arg=name, polling=100) for name in ("picture", "sharp")]
                return start_s, *(mark.json_value() / 1000 for mark in marks)
        finally:
            server.kill()


def run():
    tissue = cv2.imread(str(data() / "sections/BT10737_D2_HE.jpg"))[3500:6500, 3500:6500, ::-1]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for slides in (1, 10_000):
            store = make_giant(f"{folder}/{slides}", tissue, slides=slides)
            tries = [first_picture(browser, store) for _ in range(TRIES)]
            start_s, picture_s, sharp_s = map(statistics.median, zip(*tries, strict=True))
            of = f"a store of {slides:,} slide{'s' * (slides > 1)}"
            yield Row(f"`view`, first picture of 10 gigapixels, {of}", f"{picture_s:.2f} s", target="1 s")
            yield Row(f"`view`, until the picture is sharp, {of}", f"{sharp_s:.2f} s")
            yield Row(f"`view`, until it prints its address, {of}", f"{start_s:.2f} s")

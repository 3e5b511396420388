"""From a browser's request to a whole picture of a 10-gigapixel slide, with a new server and a new page each time."""

import statistics
import subprocess
import tempfile
import time

import cv2

from tests.benchmarks.harness import Row, data
from tests.browser import chromium
from tests.support import script
from tests.viewer.stores import make_giant

PICTURE = "() => performance.getEntriesByName('picture')[0]?.startTime"
TRIES = 5


def first_picture(browser, store):
    """Seconds for the command to print its address, and for the page to hold every tile in view."""
    started = time.perf_counter()
    command = [script("hgdist"), "view", "--store", store, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            start_s = time.perf_counter() - started
            with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
                page = context.new_page()
                page.goto(url)
                return start_s, page.wait_for_function(PICTURE, polling=100).json_value() / 1000
        finally:
            server.kill()


def run():
    tissue = cv2.imread(str(data() / "sections/BT10737_D2_HE.jpg"))[3500:6500, 3500:6500, ::-1]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for slides in (1, 10_000):
            store = make_giant(f"{folder}/{slides}", tissue, slides=slides)
            tries = [first_picture(browser, store) for _ in range(TRIES)]
            start_s, picture_s = map(statistics.median, zip(*tries, strict=True))
            of = f"a store of {slides:,} slide{'s' * (slides > 1)}"
            yield Row(f"`view`, first picture of 10 gigapixels, {of}", f"{picture_s:.2f} s", target="1 s")
            yield Row(f"`view`, until it prints its address, {of}", f"{start_s:.2f} s")

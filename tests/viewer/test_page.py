"""The page in a browser, judged by its pixels."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import cv2
import numpy as np
import pytest
import s3fs
from matplotlib import colormaps
from playwright.sync_api import expect

import hgdist
from hgdist.viewer import start_viewer
from tests.browser import chromium, visit
from tests.viewer.stores import GLASS_UM, HOSTILE, RADIUS_UM, REGION_UM, draw_discs, known_nuclei, make_giant

pytestmark = pytest.mark.xdist_group("viewer")
expect.set_options(timeout=90_000)
HIDE_CONTROLS = ".floating, main::after { visibility: hidden }"


@pytest.fixture(scope="module")
def browser(folder):
    """After the cluster, which must not start under Playwright's event loop."""
    with chromium() as browser:
        yield browser


@contextmanager
def viewing(browser, store, *, errors=False, **place):
    with (
        start_viewer(store=store) as viewer,
        visit(browser, f"{viewer.url}#{urlencode(place)}", within=viewer.url, width=900, height=420) as seen,
    ):
        seen.page.set_default_timeout(90_000)
        seen.page.wait_for_function("() => performance.getEntriesByName('sharp').length")
        yield seen.page
        assert not seen.outside
        assert bool(seen.errors) == errors, seen.errors


class Screen:
    """A screenshot of the slide, and where its microns must lie."""

    def __init__(self, page, slide, x, y, mpp):
        page.evaluate("place => { location.hash = place }", urlencode({"slide": slide, "x": x, "y": y, "mpp": mpp}))
        expect(page.locator("#readout")).to_contain_text(f"{mpp:g} µm/px")
        page.wait_for_selector("main[aria-busy=false]")
        png = page.screenshot(clip=page.locator("#plot").bounding_box(), style=HIDE_CONTROLS)
        self.rgb = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1].astype(float)
        middle = np.array(self.rgb.shape[1::-1]) / 2 + 0.5  # Bokeh shifts its canvas by half a pixel
        self.mpp, self.corner = mpp, np.array([x, y]) - middle * mpp

    def at(self, x, y):
        column, row = ((np.array([x, y]) - self.corner) / self.mpp).astype(int)
        return self.rgb[row, column]

    def around(self, x, y, reach_um):
        """The pixels near a point and their offsets from it in microns, if all are on the screen."""
        centre = (np.array([x, y]) - self.corner) / self.mpp
        start, end = (centre - reach_um / self.mpp).astype(int), (centre + reach_um / self.mpp).astype(int) + 1
        if (start <= 0).any() or (end > self.rgb.shape[1::-1]).any():
            return None
        places = np.stack(np.meshgrid(*map(np.arange, start, end)), axis=-1)
        return self.rgb[start[1] : end[1], start[0] : end[0]].reshape(-1, 3), (
            places.reshape(-1, 2) + 0.5 - centre
        ) * self.mpp


def assert_outlines_on_nuclei(screen):
    errors = []
    for x, y, kind in known_nuclei():
        if near := screen.around(x, y, 15):
            (red, green, blue), offsets = near[0].T, near[1]
            dark, orange, sky = (values.clip(0) for values in (120 - red, red - blue - 25, green - red + 15))
            dark[green > 90] = 0
            outline, other = (orange, sky) if kind == "epithelial" else (sky, orange)
            assert outline.sum() > 20 * other.sum()
            radius = np.average(np.hypot(*offsets.T), weights=outline)
            assert radius == pytest.approx(RADIUS_UM[kind], abs=0.6 + screen.mpp / 2)
            errors.append([np.average(offsets, axis=0, weights=weights) for weights in (dark, outline)])
    assert errors
    # Each outline follows the segmenter's pixels, so it may be off by half of one: 0.25 µm.
    assert np.abs(errors).max() < 0.25 + screen.mpp
    assert np.abs(np.mean(errors, axis=0)).max() < 0.25 / np.sqrt(len(errors)) + screen.mpp / 5


@pytest.mark.parametrize(("slide", "base"), [("plain", 0), (HOSTILE, 1)], ids=["every level", "no level 0"])
def test_outlines_lie_on_their_nuclei_at_every_zoom(browser, grade, slide, base):
    assert hgdist.open_store(grade).slide(slide).image.base == base
    with viewing(browser, grade, slide=slide) as page:
        expect(page.locator("#layer-hint")).to_have_text("Zoom in to see the nuclei.")
        for mpp in (1.7, 0.8, 0.45, 0.22, 0.11):
            assert_outlines_on_nuclei(Screen(page, slide, 1020, 258, mpp))
            number, unit = page.inner_text("#scale-length").split()
            assert unit == "µm"
            assert page.locator("#scale-bar").bounding_box()["width"] == pytest.approx(float(number) / mpp, abs=0.5)
        page.set_viewport_size({"width": 1000, "height": 380})
        assert_outlines_on_nuclei(Screen(page, slide, 1020, 258, 0.45))


def test_tissue_region_and_heat_map_lie_where_they_should(browser, grade):
    with viewing(browser, grade, slide="plain") as page:
        page.check("[name=tissue]")
        screen = Screen(page, "plain", 150, 150, 1)
        assert screen.at(GLASS_UM / 3, 150).max() < 190  # glass, shaded
        assert screen.at(GLASS_UM + 18, 150) == pytest.approx([215, 160, 200], abs=25)
        assert screen.at(REGION_UM[0], 150) == pytest.approx([240, 228, 66], abs=45)

        page.select_option("#map", "feature/nuclei")
        page.fill("#opacity", "1")
        for size in (250, 500):
            page.select_option("#size", str(size))
            expect(page.locator("#map-about")).to_have_text("Epithelial nuclei in the field")
            counts = {}
            for x, y, kind in known_nuclei():
                corner = x // size * size, y // size * size
                counts[corner] = counts.get(corner, 0) + (kind == "epithelial")
            low, high = (float(page.inner_text(end).lstrip("≤≥ ")) for end in ("#low", "#high"))
            screen = Screen(page, "plain", 500, 300, 2.5 + size / 1000)
            for left, top in [(500, 0), (500, 500 - size), (500 - size, 0)]:
                colour = colormaps["viridis"]((counts[left, top] - low) / (high - low), bytes=True)[:3]
                assert screen.at(left + 200, top + 200) == pytest.approx(colour, abs=4)
        page.hover("#plot", position={"x": screen.rgb.shape[1] / 2 + 20, "y": screen.rgb.shape[0] / 2})
        expect(page.locator("#readout")).to_contain_text(f"nuclei: {counts[500, 0]}\n")


def test_a_hostile_id_is_text_and_a_failed_slide_says_why(browser, grade):
    with viewing(browser, grade, slide=HOSTILE) as page:
        assert page.inner_text("#title") == page.inner_text("[aria-current=true] span") == HOSTILE
        assert HOSTILE in page.locator("dd").all_inner_texts()
        assert not page.locator("[onerror]").count()
        expect(page.locator("header")).to_contain_text("research, not diagnosis")
    with viewing(browser, grade, errors=True) as page:
        page.click("#slides button:has-text('failed')")
        expect(page.locator("#problem")).to_contain_text("broken.tif")


def test_her2_stain_and_scores(browser, her2):
    results = hgdist.open_store(her2)
    slides = results.slides()
    strong, unlabelled = (
        slides.loc[slides["her2"] == "3+", "slide"].iloc[0],
        slides["slide"][slides["her2"].isna()].item(),
    )
    with viewing(browser, her2, slide=strong) as page:
        before = Screen(page, strong, 250, 250, 0.5).rgb
        page.check("[name=stain]")
        marked = np.abs(Screen(page, strong, 250, 250, 0.5).rgb - (0, 158, 115)).max(axis=-1) < 30
        brownness = before[..., 0] - before[..., 2]
        assert 0.05 < marked.mean() < 0.9
        assert (brownness[marked] > 10).mean() > 0.97
        assert marked[brownness > 50].mean() > 0.9

        page.select_option("#map", "prediction")
        expect(page.locator("#map-warnings")).to_contain_text("trained on this slide")
        Screen(page, strong, 300, 100, 1)
        page.hover("#plot")
        scores = results.table("scores", slide=strong).compute(scheduler="sync")
        score = scores.query("x_um == 256 and y_um == 0")["p_3+"].item()
        expect(page.locator("#readout")).to_contain_text(f"3+: {score:.3g}\n")

        page.click(f"#slides button:has-text('{unlabelled}')")
        expect(page.locator("#title")).to_have_text(unlabelled)
        expect(page.locator("#map-about")).to_contain_text("The model's score")
        assert "trained" not in page.inner_text("#map-warnings")


@pytest.mark.parametrize(("study", "layers"), [("dcis", ["Epithelial", "Tissue"]), ("ingested", [])])
def test_stores_without_fields(browser, request, study, layers):
    with viewing(browser, request.getfixturevalue(study)) as page:
        expect(page.locator("#map-about")).to_contain_text("no fields")
        assert [text.split()[0] for text in page.locator("#layers label").all_inner_texts()] == layers
        assert Screen(page, "duct", 50, 50, 0.2).rgb[100:300, 100:300].std(axis=(0, 1)).min() > 10


def test_a_store_in_a_bucket(browser, grade, bucket):
    s3fs.S3FileSystem().put(grade, f"{bucket}/store", recursive=True)
    with viewing(browser, f"{bucket}/store", slide=HOSTILE) as page:
        assert_outlines_on_nuclei(Screen(page, HOSTILE, 600, 300, 0.8))
        page.select_option("#map", "feature/nuclei")
        expect(page.locator("#colour-bar")).to_be_visible()


def test_a_damaged_tile_is_reported(browser, ingested, tmp_path):
    store = shutil.copytree(ingested, tmp_path / "store")
    next(Path(store).glob("slides/*/*/0/c/0/0/0")).unlink()
    with viewing(browser, store, errors=True) as page:
        expect(page.locator("#problem")).to_contain_text("is missing")


def test_ten_thousand_slides_of_ten_gigapixels(browser, tmp_path):
    with viewing(browser, make_giant(tmp_path, draw_discs(2), slides=10_000)) as page:
        assert page.inner_text("#found") == "10,000 slides"
        assert page.locator("#slides button").count() == 100
        page.fill("#search", "P04999")
        assert page.locator("#slides span").all_inner_texts() == ["s09998", "s09999"]
        page.press("#search", "Enter")
        # The zoom buttons show a moment before the slide can be moved.
        page.wait_for_function("() => performance.getEntriesByName('sharp').length == 2")
        page.click("#actual")
        expect(page.locator("#readout")).to_have_text("0.25 µm/px")
        page.hover("#plot")
        page.mouse.wheel(0, 150)
        expect(page.locator("#readout")).to_have_text("0.333 µm/px")
        page.keyboard.press("n")
        expect(page.locator("#title")).to_have_text("s09999")

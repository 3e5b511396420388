import io

import numpy as np
import pandas as pd
import pytest
from skimage.color import hed_from_rgb
from skimage.filters import threshold_otsu

from hgdist.imaging.calibration import otsu
from hgdist.imaging.geometry import Mask
from hgdist.imaging.profile import SAMPLE_BOXES, Profile, profile_slide
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.stains import EOSIN, HEMATOXYLIN, STANDARD, Stains, darkness, hematoxylin, normalise
from hgdist.settings.profile import ProfileSettings
from tests.benchmarks import bench_stains
from tests.benchmarks.bench_segmenters import DEFAULT, read, repeated
from tests.benchmarks.bench_segmenters import PAPER as PAPER_SETTINGS
from tests.imaging.pictures import BLUE, BROWN, PAPER, PINK, amounts, profile_of, render, section

COLOURS = np.random.default_rng(0).integers(1, 256, (40, 50, 3), np.uint8)


@pytest.fixture(scope="module")
def profile():
    return profile_of(section())


def degrees(one, other):
    return np.degrees(np.arccos(min(np.dot(one, other) / np.linalg.norm(one) / np.linalg.norm(other), 1)))


def test_the_stains_that_a_slide_was_drawn_with_are_found(profile):
    assert degrees(profile.stains.hematoxylin, BLUE) < 2
    assert degrees(profile.stains.eosin, PINK) < 2
    assert profile.quality["hematoxylin_strength"] == pytest.approx(0.8, abs=0.03)
    assert profile.quality["stain_vectors"] == "estimated"


@pytest.mark.parametrize("rgb", [section(strength=0.05), section(colours=(BLUE, BLUE), noise=0)], ids=["white", "one"])
def test_nearly_white_or_single_stained_tissue_gets_the_standard_vectors(rgb):
    profile = profile_of(rgb)
    assert profile.quality["tissue_mm2"] > 0.1
    assert (profile.stains.hematoxylin, profile.stains.eosin) == (HEMATOXYLIN, EOSIN)
    assert profile.quality["stain_vectors"] == "standard"


def test_hematoxylin_by_hand():
    stains = Stains((200, 200, 200), (1, 0, 0), (0, 1, 0), (1, 1))
    profile = Profile(Mask(np.ones((1, 1), bool), 8), COLOURS, stains)
    pixels = np.uint8([[200, 200, 200], [20, 200, 200], [200, 20, 200], [255, 0, 0], [2, 20, 20]])
    assert hematoxylin(pixels, profile).tolist() == [0, 1, 0, 0, 2]
    np.testing.assert_allclose(darkness(pixels, profile), [0, 1, 0, 0, 1.4], atol=1e-3)


def test_the_paper_preset_deconvolves_like_scikit_image_and_changes_no_pixel():
    profile = profile_of(section(), **PAPER)
    expected = (np.log10(np.divide(profile.glass, COLOURS)) @ hed_from_rgb[:, 0]).clip(0)
    np.testing.assert_allclose(hematoxylin(COLOURS, profile), expected, rtol=0.005, atol=0.002)
    assert normalise(COLOURS, profile) is COLOURS


def test_normalise_equals_its_plain_twin(profile):
    stains = profile.stains
    found = np.linalg.solve(stains.basis.T, np.log10(np.divide(stains.glass, COLOURS))[..., None])[..., 0]
    expected = np.array(STANDARD.glass) * 10 ** -(found * stains.gains @ STANDARD.basis)
    np.testing.assert_allclose(normalise(COLOURS, profile), expected.clip(0, 255), atol=1.1)
    np.testing.assert_array_equal(normalise(COLOURS[3::2, ::-1], profile), normalise(COLOURS, profile)[3::2, ::-1])


def test_slides_of_other_stains_and_glass_normalise_to_one_picture(profile):
    other = section(strength=0.6, glass=(220, 225, 238), colours=([0.7, 0.66, 0.25], [0.22, 0.85, 0.48]))
    expected, found = normalise(section(), profile), normalise(other, theirs := profile_of(other))
    assert np.abs(other - section().astype(int))[200:600, 200:600].mean() > 10
    assert np.abs(found - expected.astype(int))[200:600, 200:600].mean() < 3
    np.testing.assert_allclose(hematoxylin(found, theirs.normalised), hematoxylin(other, theirs), atol=0.03)


def test_ihc_is_never_normalised_and_each_stain_is_flagged_in_the_other_study():
    nuclei, rest = amounts((300, 300))
    ihc = render(nuclei, rest, colours=((0.68, 0.66, 0.3), BROWN))
    assert normalise(ihc, profile_of(ihc, stain="ihc")) is ihc
    assert profile_of(ihc, stain="ihc").warnings == ()
    assert "looks like IHC" in profile_of(ihc).warnings[0]
    assert "looks like H&E" in profile_of(section(), stain="ihc").warnings[0]


def test_otsu_equals_scikit_image():
    values = np.random.default_rng(0).normal(np.repeat([0, 3], [3000, 1000]))
    assert otsu(values) == pytest.approx(threshold_otsu(values), abs=np.ptp(values) / 256)
    assert otsu(np.full(9, 0.25)) == threshold_otsu(np.full(9, 0.25))


@pytest.mark.parametrize(("stain", "colour"), [("he", PINK), ("ihc", BROWN)])
def test_tissue_without_hematoxylin_lies_below_the_nuclear_threshold(stain, colour):
    stroma = amounts()[1].clip(0.3)
    rgb = render(0 * stroma, np.pad(stroma[200:600, 200:600], 200), colours=(BLUE, colour), noise=0.5)
    profile = profile_of(rgb, stain=stain)
    assert darkness(rgb, profile).max() < profile.darkness_threshold


@pytest.mark.parametrize("settings", [{}, PAPER])
@pytest.mark.parametrize("strength", [0, 1])
def test_a_profile_is_deterministic_and_survives_parquet(settings, strength):
    profile, file = profile_of(section(strength=strength), **settings), io.BytesIO()
    pd.DataFrame([profile.to_record()]).to_parquet(file)
    loaded = Profile.from_record(pd.read_parquet(file).to_dict("records")[0])
    np.testing.assert_equal(loaded.to_record(), profile_of(section(strength=strength), **settings).to_record())
    np.testing.assert_array_equal(loaded.tissue.pixels, profile.tissue.pixels)
    np.testing.assert_array_equal(loaded.thumbnail, profile.thumbnail)
    assert (loaded.stains, loaded.warnings) == (profile.stains, profile.warnings)


def test_a_large_slide_is_read_in_few_small_boxes():
    slide, boxes = repeated(Pyramid.from_array(render(*amounts((512, 512))), 1.0), 20), []

    def read_level(level, box):
        boxes.append(box)
        return slide.read_level(level, box)

    profile = profile_slide(Pyramid(slide.grid, read_level), ProfileSettings(), stain="he")
    assert len(boxes) == 4 + SAMPLE_BOXES
    assert max(max(box.shape) for box in boxes) < 2100
    assert profile.quality["tissue_mm2"] == pytest.approx(10.24**2)
    assert profile.thumbnail.shape == (512, 512, 3)


def test_restained_real_tiles_give_nearly_the_same_nuclei_and_texture(data):
    tiles = [read(path) for path in sorted((data / "tcga-grade" / "images").glob("*.png"))[3::8]]
    ours, paper = (
        bench_stains.drift(tiles, "cgac", chosen, ["paler", "bluer"]) for chosen in (DEFAULT, PAPER_SETTINGS)
    )
    for change, (same, shift) in ours.items():
        assert same > 0.88
        assert shift < min(0.3, paper[change][1] * 0.6)

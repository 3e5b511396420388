import cv2
import numpy as np
import pytest

from hgdist.errors import SlideError
from hgdist.imaging import overview
from hgdist.imaging.geometry import Mask
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.tissue import split_pieces
from hgdist.settings.profile import ProfileSettings
from tests.benchmarks.bench_segmenters import read
from tests.imaging.pictures import BLUE, BROWN, GLASS, amounts, profile_of, render, section, share

LEFT_OUT = ("pen_mm2", "border_mm2", "blur_mm2")


def assert_only_the_square(profile):
    assert share(profile, 200, 200, 600, 600) > 0.99
    assert profile.quality["tissue_mm2"] == pytest.approx(0.16, rel=0.09)


@pytest.mark.parametrize("glass", [(255, 255, 255), GLASS, (222, 200, 220), (180, 180, 184)])
@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (400, 500)])
def test_a_blank_slide_is_reported_as_such(glass, shape):
    profile = profile_of(render(np.zeros(shape), np.zeros(shape), glass=glass, noise=2 * (shape[0] > 3)))
    assert not profile.tissue.pixels.any()
    assert profile.warnings == ("no usable tissue was found",)
    assert profile.quality["stain_vectors"] == "standard"


@pytest.mark.parametrize("glass", [GLASS, (222, 200, 220), (180, 180, 184)])
def test_tissue_on_white_pink_and_grey_glass(glass):
    profile = profile_of(section(glass=glass))
    assert_only_the_square(profile)
    assert profile.glass == pytest.approx(glass, abs=1)
    assert profile.warnings == ()


def test_unscanned_white_is_not_taken_for_the_glass():
    rgb = np.pad(section(glass=(228, 224, 230)), [(0, 900), (0, 0), (0, 0)], constant_values=255)
    assert_only_the_square(profile := profile_of(rgb))
    assert profile.glass == pytest.approx((228, 224, 230), abs=1)


def test_a_lumen_of_cell_size_is_tissue_and_a_wide_gap_is_not():
    rgb = render(*amounts())
    rgb[100:130, 100:130] = rgb[400:520] = GLASS
    profile = profile_of(rgb)
    assert share(profile, 0, 0, 400, 800) == 1
    assert share(profile, 416, 0, 504, 800) == 0


@pytest.mark.parametrize("ink", [(60, 170, 100), (40, 70, 190), (35, 35, 40), (235, 45, 55)])
def test_pen_is_left_out_over_glass_and_tissue(ink):
    rgb = section()
    rgb[340:460, 40:760] = rgb[340:460, 40:760] * (np.array(ink) / 255)
    profile = profile_of(rgb)
    assert share(profile, 340, 0, 460, 800) < 0.02
    assert share(profile, 200, 200, 304, 600) > 0.99
    assert 0.08 < profile.quality["pen_mm2"] < 0.12
    assert "pen marks" in profile.warnings[0]


def test_black_borders_are_left_out():
    rgb = section()
    rgb[:, :20] = rgb[700:] = 2
    assert_only_the_square(profile := profile_of(rgb))
    assert profile.quality["border_mm2"] == pytest.approx(0.094, rel=0.15)
    assert profile.quality["pen_mm2"] == 0


def test_dust_is_left_out_and_a_crumb_of_tissue_is_not():
    rgb = section()
    rgb[60:90, 60:90] = rgb[700:712, 300:380] = 110
    assert_only_the_square(profile := profile_of(rgb))
    assert profile.quality["dust_mm2"] == pytest.approx(0.00186, rel=0.3)
    rgb[60:100, 700:740] = rgb[300:340, 300:340]
    assert share(profile_of(rgb), 60, 700, 100, 740) > 0.9


@pytest.mark.parametrize("sigma_um", [6, 12, 30])
def test_blur_is_left_out(sigma_um):
    rgb = render(*amounts())
    rgb[:, 400:] = cv2.GaussianBlur(rgb, (0, 0), sigma_um)[:, 400:]
    profile = profile_of(rgb)
    assert share(profile, 0, 0, 800, 380) > 0.99
    assert share(profile, 0, 450, 800, 800) < 0.05
    assert profile.quality["blur_mm2"] == pytest.approx(0.32, rel=0.15)
    assert "blur" in profile.warnings[0]
    assert profile_of(rgb, min_focus=0).tissue.pixels.all()


def test_the_ihc_mask_does_not_follow_the_score():
    inside = np.pad(np.ones((400, 400)), 200)
    nuclei, rest = (picture * inside for picture in amounts())
    for dab in (0, 0.3, 1, 4):
        profile = profile_of(render(nuclei * 0.15 + rest * 0.1, rest * dab, colours=(BLUE, BROWN)), stain="ihc")
        assert_only_the_square(profile)
        assert [profile.quality[name] for name in LEFT_OUT] == [0, 0, 0]


def test_grey_and_fluorescence_saved_as_rgb_are_refused():
    with pytest.raises(SlideError, match="grey"):
        profile_of(np.dstack([section()[..., 1]] * 3))
    glow = (amounts()[0] * np.pad(np.ones((400, 400)), 200))[..., None] * (20, 60, 250)
    with pytest.raises(SlideError, match="fluorescence"):
        profile_of(glow.astype(np.uint8))


def test_blocks_do_not_show_in_the_overview(monkeypatch):
    pyramid = Pyramid.from_array(render(*amounts((333, 411))), 0.9)
    whole = overview.read_overview(pyramid)
    monkeypatch.setattr(overview, "BLOCK_PX", 32)
    for name, picture in vars(overview.read_overview(pyramid)).items():
        np.testing.assert_allclose(picture, getattr(whole, name), atol=1)


def test_a_control_is_another_piece_and_fragments_and_crumbs_are_not():
    pixels = np.zeros((200, 400), bool)
    pixels[20:100, 20:100] = pixels[105:180, 20:100] = pixels[50:53, 160:163] = pixels[50:120, 300:370] = True
    expected = np.where(np.arange(400) < 250, 1, 2) * pixels
    settings = ProfileSettings()
    pieces = split_pieces(Mask(pixels, 8.0), settings)
    np.testing.assert_array_equal(pieces, expected)
    assert pieces.dtype == np.int32
    assert split_pieces(Mask(np.eye(3, dtype=bool), 8.0), settings).tolist() == np.eye(3).tolist()
    assert not split_pieces(Mask(np.zeros((5, 5), bool), 8.0), settings).any()


@pytest.mark.parametrize(("folder", "mpp"), [("tcga-grade", 0.5), ("nuclei/monuseg", 0.25), ("nuclei/tnbc", 0.25)])
def test_real_tiles_are_tissue_from_edge_to_edge(data, folder, mpp):
    profiles = [profile_of(read(path), mpp) for path in sorted((data / folder / "images").glob("*.png"))]
    assert np.median([profile.tissue.pixels.mean() for profile in profiles]) == 1
    assert np.mean([profile.tissue.pixels.mean() for profile in profiles]) > 0.94  # a few are mostly fat
    assert not any(profile.quality[name] for profile in profiles for name in LEFT_OUT)
    assert sum(bool(profile.warnings) for profile in profiles) <= ("tnbc" in folder)  # one is all orange stroma


def reduced(path, flag=cv2.IMREAD_REDUCED_COLOR_4):
    return cv2.cvtColor(cv2.imread(str(path), flag), cv2.COLOR_BGR2RGB)


# Corners of each section, as shares of the picture's width and height: model-labelled from a thumbnail.
OUTLINES = {
    "5714_HE_BT_C2": [(0.20, 0.63), (0.77, 0.34), (0.86, 0.67), (0.66, 0.82)],
    "BT10737_D2_HE": [(0.19, 0.34), (0.60, 0.52), (0.76, 0.63), (0.88, 0.82), (0.45, 0.84), (0.13, 0.91), (0.14, 0.45)],
}


@pytest.mark.parametrize("name", OUTLINES)
def test_real_sections_on_tinted_glass(data, name):
    profile = profile_of(reduced(data / "sections" / f"{name}.jpg"), 0.69 * 4)
    found = profile.tissue.pixels
    drawn = cv2.fillPoly(np.zeros(found.shape, np.uint8), [np.int32(np.multiply(OUTLINES[name], found.shape[::-1]))], 1)
    rim = np.ones((41, 41))  # 160 µm either way, for the outline's few corners
    assert found[cv2.erode(drawn, rim) > 0].mean() > 0.95
    assert found[cv2.dilate(drawn, rim) == 0].mean() < 0.005
    assert profile.warnings == ()


@pytest.mark.parametrize("name", ["core03", "core05", "core13"])
def test_real_ihc_cores_keep_their_tissue_and_are_flagged_in_an_he_study(data, name):
    rgb = reduced(data / "her2" / "images" / f"{name}.jpg")
    profile = profile_of(rgb, stain="ihc")
    assert share(profile, 350, 350, 1050, 1050) > 0.9  # the rest is lumina
    assert share(profile, 1250, 0, 1360, 110) == 0
    assert profile.warnings == ()
    assert "looks like IHC" in profile_of(rgb).warnings[0]

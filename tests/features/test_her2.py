import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage, stats
from skimage import color, feature, measure

from hgdist.features.her2 import ALL, FEATURES, measure_tile, stain_masks
from hgdist.imaging.geometry import Box
from hgdist.imaging.profile import profile_slide
from hgdist.imaging.pyramid import Pyramid
from hgdist.imaging.stains import DAB, HEMATOXYLIN
from hgdist.settings.profile import ProfileSettings
from hgdist.settings.tiles import Her2Settings

NAMES = [column.name for column in ALL]
DEFAULTS = Her2Settings()
WHITE, GLASS = (255, 255, 255), (238, 232, 244)
PALE = (232, 230, 238)


def measured(rgb, inside=None, glass=WHITE, settings=DEFAULTS):
    inside = np.ones(rgb.shape[:2], bool) if inside is None else inside
    return pd.Series(measure_tile(rgb, inside, glass, settings), NAMES)


def section(dab, *, counterstain=1.0, glass=GLASS, seed=0, shape=(256, 256)):
    """Cells with blue nuclei and brown membranes, beside a strip of glass."""
    rng = np.random.default_rng(seed)
    centres = rng.random(shape) < 1 / 500
    distance, nearest = ndimage.distance_transform_edt(~centres, return_indices=True)
    membrane = ndimage.gaussian_filter(1.0 * (ndimage.morphological_gradient(nearest.sum(axis=0), 3) > 0), 1)
    blue = counterstain * (0.05 + 0.4 * (distance < 6)) * rng.uniform(0.5, 1.5, shape)
    density = np.multiply.outer(blue, HEMATOXYLIN) + np.multiply.outer(dab * (membrane + 0.1), DAB)
    density[:, :40] = 0
    return np.rint(glass * 10**-density + rng.normal(0, 1.5, (*shape, 3))).clip(0, 255).astype(np.uint8)


def plain_tile(rgb, inside, glass, settings=DEFAULTS):
    """Every column, by scikit-image. A small `tiny` settles the ties that its floating point would leave to chance."""
    rgb, tiny = np.rint(rgb * (255 / np.array(glass))).clip(0, 255).astype(np.uint8), 1e-9
    hue, saturation, _ = np.moveaxis(color.rgb2hsv(rgb), -1, 0)
    hue = (hue * 360 + 180) % 360 - 180
    side = 2 * round(settings.gap_um) + 1
    light = rgb.min(axis=-1) / 255
    darkness = ndimage.uniform_filter(np.where(light > settings.clear_transmission, 1 - light, 1), side, mode="mirror")
    tissue = inside & ~ndimage.maximum_filter(darkness <= settings.max_gap_darkness, side, mode="constant")
    region = tissue & ~((rgb[..., 2] == rgb.max(axis=-1)) & (saturation > settings.nucleus_saturation + tiny))
    brown = (settings.min_hue - tiny <= hue) & (hue <= settings.max_hue + tiny) & region
    brown &= np.ptp(rgb, axis=-1) >= settings.min_chroma
    luminance = np.rint(color.rgb2xyz(rgb)[..., 1] * 2**24).astype(np.uint32)
    weights = max(region, tissue * (1 - settings.max_nuclear_share), key=np.sum)
    percents, curve, shares = np.arange(10, 51, 2), [], []
    for percent in percents:
        stained = brown & (saturation > percent / 100 + tiny)
        patterns = feature.local_binary_pattern(np.where(stained, luminance, 2**24), P=8, R=1, method="uniform")
        counts = np.bincount(patterns[1:-1, 1:-1][region[1:-1, 1:-1]].astype(int), minlength=10)
        curve.append(100 * stained.sum() / weights.sum())
        shares.append(counts[:8] / weights[1:-1, 1:-1].sum())
    found = {f"curve_s{percent}": value for percent, value in zip(percents, curve, strict=True)}
    for u, values in enumerate(np.transpose(shares)):
        found |= {f"lbp_u{u}_s{percent}": value for percent, value in zip(percents, values, strict=True)}
        found[f"lbp_u{u}_slope"], found[f"lbp_u{u}_intercept"] = np.polyfit(percents / 100, values, 1)
    patches = np.bincount(measure.label(brown & (saturation > 0.1 + tiny)).ravel())[1:]
    b = np.histogram(color.rgb2lab(rgb)[..., 2][tissue], np.arange(257) - 128.5)[0] / tissue.sum()
    found["curve_area"] = 0.02 * (sum(curve) - (curve[0] + curve[-1]) / 2)
    found["connectedness"] = 100 * patches.max(initial=0) / weights.sum()
    found["b_entropy"], found["b_energy"] = stats.entropy(b, base=2), b @ b
    found["roi_share"] = tissue.sum() / max(tissue.size, settings.tile_px**2 / 4)
    return pd.Series(found)[NAMES]


def assert_matches_twin(rgb, inside, glass, settings=DEFAULTS):
    ours, plain = measured(rgb, inside, glass, settings), plain_tile(rgb, inside, glass, settings)
    by_table = ["b_entropy", "b_energy"]  # a b* within 0.02 of a bin's edge may fall on its other side
    pd.testing.assert_series_equal(ours.drop(by_table), plain.drop(by_table), rtol=1e-10, atol=1e-12)
    pd.testing.assert_series_equal(ours[by_table], plain[by_table], rtol=0.01)


def test_the_papers_counts():
    families = pd.Series([column.family for column in FEATURES]).value_counts().to_dict()
    assert families == {"curve": 10, "lbp": 25, "connectedness": 1, "histogram": 2}
    assert ALL[:38] == FEATURES and len(set(NAMES)) == 21 + 168 + 3 + 1 + 16 + 1


def test_a_tile_by_hand():
    rgb = np.full((12, 12, 3), (220, 220, 220), np.uint8)
    rgb[2:4, 2:4] = (200, 170, 150)  # 25% saturated
    rgb[8, 8] = (100, 70, 40)  # 60% saturated
    rgb[0] = rgb[11] = (120, 130, 200)  # nuclei, which leave 120 pixels of region, 100 of them off the rim
    found = measured(rgb, settings=Her2Settings(tile_px=32))
    curve = found[["curve_s10", "curve_s24", "curve_s26", "curve_s50", "connectedness"]]
    assert curve.tolist() == pytest.approx(np.array([5, 5, 1, 1, 4]) / 1.2)
    assert found["curve_area"] == pytest.approx((0.4 + 0.15 * 4) / 1.2)
    # Around the dot, four pixels see it across a corner (U7) and four across a side, which dims three points (U5).
    assert found.filter(regex="^lbp_u._s50").sort_index().tolist() == [0, 0, 0, 0, 0, 0.04, 0, 0.04]
    shares = np.array([115, 4, 1, 24]) / 144
    assert found[["b_entropy", "b_energy"]].tolist() == pytest.approx([stats.entropy(shares, base=2), shares @ shares])
    assert found["roi_share"] == 144 / 256


@pytest.mark.parametrize(("seed", "shape"), list(enumerate([(90, 130), (64, 513), (20, 1100), (70, 512)])))
def test_sections_match_the_plain_twin(seed, shape):
    inside = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 6) > -0.03
    assert_matches_twin(section(0.3 * (seed + 1), seed=seed, shape=shape), inside, GLASS)


@pytest.mark.parametrize("seed", range(4))
def test_random_colours_and_settings_match_the_plain_twin(seed):
    rng = np.random.default_rng(seed)
    rgb = rng.integers(0, 256, (60, 70, 3), np.uint8)
    rgb = np.sort(rgb)[..., ::-1] if seed % 2 else rgb  # all brown, and not contiguous
    settings = Her2Settings(min_hue=-60 + 20 * seed, max_hue=60 - 5 * seed, min_chroma=9 * seed, gap_um=2 + seed)
    assert_matches_twin(rgb, rng.random((70, 60)).T < 0.9, WHITE, settings)


def test_weaker_dab_lowers_the_curve():
    curves = np.array([measured(section(dab), glass=GLASS).filter(regex="^curve_s") for dab in (1.5, 0.8, 0.4, 0.2, 0)])
    assert (np.diff(curves, axis=0) <= 0).all() and (np.diff(curves.sum(axis=1)) < 0).all()
    assert curves[0].min() > 10 and not curves[-1].any()


def test_which_tiles_are_kept_depends_on_neither_stain():
    pairs = [(dab, counterstain) for dab in (0, 0.2, 1.5) for counterstain in (0.5, 1, 4)]
    shares = [measured(section(dab, counterstain=blue), glass=GLASS)["roi_share"] for dab, blue in pairs]
    assert shares[1:] == pytest.approx([216 / 256] * 8, abs=0.005)
    # Tissue that takes only 4% of the light loses a few microns where it meets the glass.
    assert 206 / 256 < shares[0] <= 216 / 256


def test_a_heavy_counterstain_does_not_make_specks_a_positive():
    rgb = np.full((100, 100, 3), (170, 175, 215), np.uint8)
    assert measured(rgb)["curve_area"] == 0
    rgb[45:55, 45:55] = (150, 100, 60)
    assert measured(rgb)[["curve_s10", "connectedness"]].tolist() == [2, 2]
    assert_matches_twin(rgb, np.ones((100, 100), bool), WHITE)


def test_the_glass_tint_is_taken_out():
    glasses = ((250, 250, 250), (245, 230, 205), (215, 225, 245))
    areas = [measured(section(0.5, glass=glass), glass=glass)["curve_area"] for glass in glasses]
    assert areas == pytest.approx([areas[0]] * 3, rel=0.01)


def test_only_dab_is_stain():
    colours = [(150, 100, 60), (45, 20, 12), PALE, (120, 130, 200), (100, 95, 88), (22, 16, 14), (90, 170, 90), WHITE]
    rgb = np.array([colours], np.uint8).repeat(40, axis=0).repeat(40, axis=1)
    region, stained = stain_masks(rgb, np.ones((40, 320), bool), WHITE, DEFAULTS)
    assert region[20, 20::40].tolist() == [True, True, True, False, True, True, True, False]
    assert stained[20, 20::40].tolist() == [True, True] + [False] * 6


def test_gaps_are_measured_in_microns():
    rgb = np.full((60, 60, 3), PALE, np.uint8)
    rgb[20:40, 20:40] = 255
    inside = np.ones((60, 60), bool)
    assert [(~stain_masks(rgb, inside, WHITE, DEFAULTS, mpp=mpp)[0]).sum() for mpp in (0.5, 1)] == [0, 400]


def test_stain_outside_the_drawn_region_counts_for_nothing():
    negative, inside = section(0), np.ones((256, 256), bool)
    inside[128:] = False
    beside_control = np.where(inside[..., None], negative, section(1.5))
    pd.testing.assert_series_equal(measured(beside_control, inside, GLASS), measured(negative, inside, GLASS))


def test_turning_and_flipping_change_nothing():
    rgb = section(0.8)
    for moved in (np.rot90(rgb), rgb[::-1]):
        pd.testing.assert_series_equal(measured(moved, glass=GLASS), measured(rgb, glass=GLASS), check_exact=True)


def test_glass_and_slivers_are_no_tiles():
    glass = measured(np.full((64, 64, 3), 255, np.uint8))
    assert glass["roi_share"] == 0 and glass.drop("roi_share").isna().all()
    for shape in ((1, 1), (2, 512), (512, 1), (30, 512)):
        sliver = measured(np.full((*shape, 3), (150, 100, 60), np.uint8))
        assert sliver["roi_share"] < DEFAULTS.min_roi_share and sliver["curve_area"] == pytest.approx(40)
    with pytest.raises(ValueError, match="do not match"):
        measured(section(0), np.ones((3, 3), bool))


def test_real_tiles_match_the_plain_twin(data):
    breast = np.array(Image.open(data / "her2/breast/00672_test_3+.png").convert("RGB"))[100:356, :256]
    core = np.array(Image.open(data / "her2/images/core13.jpg").crop((2400, 2400, 2912, 2912)))
    assert_matches_twin(breast, np.ones((256, 256), bool), (254, 251, 248))
    assert_matches_twin(Pyramid.from_array(core, 0.25).read(0.5), np.ones((256, 256), bool), (234, 234, 242))


def test_the_curves_area_ranks_real_cores_and_pale_ones_keep_their_tiles(data):
    cohort, areas = pd.read_csv(data / "her2/cohort.csv"), []
    for slide in cohort["slide"]:
        pyramid = Pyramid.from_array(np.array(Image.open(data / "her2" / slide)), 0.25)
        profile, rgb = profile_slide(pyramid, ProfileSettings(), stain="ihc"), pyramid.read(0.5)
        boxes = Box.of(rgb.shape).tiles(512)
        tiles = pd.DataFrame(measured(rgb[box.slices], profile.tissue.sample(box, 0.5), profile.glass) for box in boxes)
        kept = tiles[tiles["roi_share"] >= DEFAULTS.min_roi_share]
        assert len(kept) >= 15, slide  # a core of 1.2 mm covers 17 tiles
        areas.append(kept["curve_area"].mean())
    assert stats.spearmanr(areas, cohort["her2"].str[0].astype(int)).statistic >= 0.7

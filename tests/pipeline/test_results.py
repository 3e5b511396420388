"""The pipeline's results do not depend on how the work was cut up or ordered."""

import json

import numpy as np
import openslide
import pandas as pd
import pytest
import shapely
import tifffile
import zarr
from ome_zarr_models.v05.image import Image as OmeImage
from PIL import Image as Pillow
from scipy import ndimage
from scipy.spatial import KDTree

import hgdist
from hgdist.features import architecture, texture
from hgdist.features.moments import finalise
from hgdist.imaging.geometry import Box
from hgdist.imaging.resample import halve
from hgdist.nuclei.outlines import paint
from hgdist.settings import Settings
from hgdist.synthetic import write_slide
from hgdist.synthetic.tissue import draw_ihc
from tests.pipeline.common import QUICK, assert_same_tables, computed, make_slides, tables, tissue

pytestmark = pytest.mark.usefixtures("client")


def test_one_worker_gives_what_two_give(tmp_path):
    slides = make_slides(tmp_path, wide=True)
    hgdist.extract(slides, store=tmp_path / "two", **QUICK)
    hgdist.extract(slides, store=tmp_path / "one", workers=1, **QUICK)
    assert_same_tables(tables(tmp_path / "one"), tables(tmp_path / "two"))


@pytest.mark.parametrize("method", ["cgac", "hsv", "net"])
def test_chunks_do_not_show(tmp_path, method):
    slide = write_slide(tmp_path / "a.tif", tissue(3, 700), mpp=0.5)
    for name, chunk_px in (("whole", 2048), ("cut", 230)):
        hgdist.extract(slide, store=tmp_path / name, method=method, chunk_px=chunk_px, report=False)
    whole, cut = tables(tmp_path / "whole"), tables(tmp_path / "cut")
    assert len(cut["nuclei"]) == pytest.approx(len(whole["nuclei"]), rel=0.001)
    assert len(whole["nuclei"]) > 1000
    assert not KDTree(cut["nuclei"][["x_um", "y_um"]]).query_pairs(0.5)
    pd.testing.assert_frame_equal(cut["fovs"], whole["fovs"], rtol=0.01)


def test_a_nucleus_on_the_corner_of_four_chunks_is_counted_once_and_whole(tmp_path):
    slide = write_slide(tmp_path / "a.tif", tissue()[:512, :512], mpp=0.5)
    y, x = np.mgrid[:512, :512] + 0.5
    disc = np.hypot(y - 256, x - 256) < 10
    tifffile.imwrite(tmp_path / "a.labels.tif", disc * np.uint32(70_000))
    options = {"method": "labels", "label_images": tmp_path, "chunk_px": 128, "report": False}
    outcome = hgdist.extract(slide, store=tmp_path / "store", **options)
    nuclei = tables(tmp_path / "store", ["nuclei"])["nuclei"]
    assert nuclei[["x_um", "y_um", "area_um2"]].to_numpy().tolist() == [[128, 128, disc.sum() / 4]]
    assert outcome.excluded == [{"slide": "a", "reason": "no FOV with enough nuclei"}]


def test_ingest_then_extract_equals_extract_alone(tmp_path):
    slide = write_slide(tmp_path / "a.tif", tissue(0, 300, 0.263), mpp=0.263)
    hgdist.ingest(slide, store=tmp_path / "both")
    after_ingest = hgdist.extract(slide, store=tmp_path / "both", report=False)
    hgdist.extract(slide, store=tmp_path / "alone", report=False)
    assert "image" not in computed(after_ingest)["a"]
    assert [hgdist.open_store(tmp_path / name).slide("a").image.base for name in ("both", "alone")] == [0, 1]
    assert_same_tables(tables(tmp_path / "both"), tables(tmp_path / "alone"))


def test_fov_rows_equal_measuring_each_field_directly(tmp_path):
    slide = write_slide(tmp_path / "a.tif", tissue(3, 700), mpp=0.5)
    hgdist.extract(slide, store=tmp_path / "store", chunk_px=300, **QUICK)
    stored, settings = hgdist.open_store(tmp_path / "store").slide("a"), Settings(architecture={"trim": False})
    rgb, fovs = stored.read(mpp=1.0).compute(), stored.table("fovs")
    assert fovs["size_um"].value_counts().to_dict() == {250: 9, 500: 3, 1000: 1, 2000: 1, 4000: 1}
    for _, fov in fovs.iterrows():
        bounds = fov.x_um, fov.y_um, min(fov.x_um + fov.size_um, 700.0), min(fov.y_um + fov.size_um, 700.0)
        nuclei = stored.nuclei(bounds)
        nuclei = nuclei.take(nuclei.types == 0)
        points, labels = np.column_stack([nuclei.x_um, nuclei.y_um]), paint(nuclei, box=Box.of(rgb.shape), mpp=1.0)
        mask = stored.profile.tissue
        graphs = architecture.measure_architecture(
            points, bounds_um=bounds, tissue=mask, settings=settings.architecture
        )
        chromatin = finalise(texture.sum_texture(rgb, labels, len(nuclei), settings.texture).sum(axis=0))
        names = [feature.name for feature in architecture.FEATURES + texture.FEATURES]
        assert fov["nuclei"] == len(nuclei)
        np.testing.assert_allclose(fov[names].astype(float), np.concatenate([graphs, chromatin]), rtol=1e-6)
        assert fov["area_mean"] == pytest.approx(nuclei.area_um2[~nuclei.cut].mean())


def test_ingested_pixels_equal_openslides_and_pass_the_validator(tmp_path, data):
    source = data / "formats" / "cmu-1-small-region.svs"
    hgdist.ingest(source, store=tmp_path / "store")
    with openslide.OpenSlide(source) as slide:
        expected = np.asarray(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))
    (folder,) = (tmp_path / "store").glob("slides/*/*.ome.zarr")
    group = zarr.open_group(folder, mode="r")
    OmeImage.from_zarr(group)
    assert np.array_equal(group["0"][:].transpose(1, 2, 0), expected)
    assert np.array_equal(hgdist.open_store(tmp_path / "store").slide(source.stem).read().compute(), expected)


@pytest.mark.parametrize("name", ["tiled.tif", "streamed.png"])
def test_a_long_slide_has_every_level_of_its_pyramid(tmp_path, name):
    rgb = np.random.default_rng(0).integers(0, 256, (37, 460_001, 3), np.uint8)
    write_slide(tmp_path / name, rgb, mpp=0.5) if "tif" in name else Pillow.fromarray(rgb).save(tmp_path / name)
    assert not hgdist.ingest(tmp_path / name, store=tmp_path / "store", mpp=0.5).failures
    group = zarr.open_group(next((tmp_path / "store").glob("slides/*/*.ome.zarr")), mode="r")
    for level in range(11):
        assert np.array_equal(group[str(level)][:].transpose(1, 2, 0), rgb)
        rgb = halve(rgb)


def test_scanners_of_different_scale_give_nearly_the_same_features(tmp_path):
    specimen = Pillow.fromarray(tissue(5, 300, 0.125))
    slides = []
    for mpp in (0.23, 0.25, 0.263, 0.499):
        side = int(300 / mpp)
        scan = specimen.resize((side, side), Pillow.BILINEAR, (0, 0, side * mpp * 8, side * mpp * 8))
        slides.append(write_slide(tmp_path / f"{mpp}.tif", np.asarray(scan), mpp=mpp))
    hgdist.extract(slides, store=tmp_path / "store", report=False)
    fovs = tables(tmp_path / "store", ["fovs"])["fovs"].query("size_um == 4000")
    features = fovs.filter(regex="_mean$")
    spread = (features.max() - features.min()) / features.mean().abs()
    assert len(fovs) == 4
    assert spread.median() < 0.04
    assert spread.quantile(0.9) < 0.15


def test_a_region_restricts_the_nuclei_exactly(tmp_path):
    slide = write_slide(tmp_path / "a.tif", tissue(), mpp=0.5)
    ring = shapely.Point(300, 300).buffer(250).difference(shapely.box(250, 250, 350, 350))
    feature = {"type": "Feature", "geometry": ring.__geo_interface__, "properties": {}}
    (tmp_path / "a.geojson").write_text(json.dumps(feature))
    cohort = pd.DataFrame({"slide": slide, "id": ["all", "ring"], "roi": [None, str(tmp_path / "a.geojson")]})
    hgdist.extract(cohort, store=tmp_path / "store", **QUICK)
    found = tables(tmp_path / "store")
    everywhere, inside = (rows[["x_um", "y_um"]] for _, rows in found["nuclei"].groupby("slide"))
    expected = everywhere[shapely.contains_xy(ring, everywhere.x_um * 2, everywhere.y_um * 2)]
    assert inside.to_numpy().tolist() == expected.to_numpy().tolist()
    whole_ring = found["fovs"].query("slide == 'ring' and size_um == 4000")
    assert whole_ring["tissue_um2"].item() == pytest.approx(ring.area / 4, rel=0.12)


def test_dcis_cases_pool_the_whole_nuclei_of_all_their_slides(tmp_path):
    slides = [write_slide(tmp_path / f"{n}.tif", tissue(n, 100 + 50 * n, 0.25), mpp=0.25) for n in range(2)]
    cohort = pd.DataFrame({"slide": slides, "patient": "p"})
    hgdist.extract(cohort, store=tmp_path / "store", study="dcis", chunk_px=200, **QUICK)
    found = tables(tmp_path / "store", ["nuclei", "cases"])
    nuclei, (case,) = found["nuclei"], found["cases"].to_dict("records")
    quantities = list(nuclei.columns[-196:])
    assert len(case) == 2 + 392
    assert nuclei["cut"].any()
    assert nuclei["area"].isna().equals(nuclei["cut"])
    np.testing.assert_allclose(nuclei["area"].dropna(), nuclei.query("~cut")["area_um2"], rtol=1e-6)
    values = nuclei[quantities].astype(float)
    np.testing.assert_allclose([case[f"{name}_mean"] for name in quantities], values.mean(), rtol=1e-9)
    np.testing.assert_allclose([case[f"{name}_sd"] for name in quantities], values.std(ddof=0), rtol=1e-6)


def test_her2_measures_a_control_apart_from_the_patients_tissue(tmp_path):
    negative, control = (draw_ihc(score, side_um=512, variation=0) for score in (0, 3))
    glass = np.broadcast_to(negative[0, 0], (1024, 2048, 3))
    slide = write_slide(tmp_path / "a.tif", np.hstack([negative, glass, control]), mpp=0.5)
    for name, chunk_px in (("cut", 512), ("whole", 4096)):
        hgdist.extract(slide, store=tmp_path / name, study="her2", chunk_px=chunk_px, report=False)
    found = tables(tmp_path / "cut", ["tiles", "pieces", "cases"])
    patient, beside = found["pieces"].sort_values("x_um")["curve_area"]
    assert patient < 1 < 5 < beside
    assert found["cases"]["piece_spread"].item() > 5
    whole = tables(tmp_path / "whole", ["tiles"])["tiles"]
    assert len(whole) == 8
    pd.testing.assert_frame_equal(found["tiles"].sort_values(["y_um", "x_um"], ignore_index=True), whole)


def dark_blobs(rgb):
    return ndimage.label(ndimage.binary_opening(rgb[..., 0] < 130, iterations=2))[0]


def test_a_users_segmenter_and_feature_need_no_change_to_the_pipeline(tmp_path):
    slide = write_slide(tmp_path / "a.tif", tissue(), mpp=0.5)
    east = hgdist.NuclearMeasure("east", [hgdist.Feature("east", "own", "x")], lambda chunk: chunk.nuclei.x_um)
    hgdist.extract(slide, store=tmp_path / "store", method=dark_blobs, measures=[east], report=False)
    found = tables(tmp_path / "store")
    assert len(found["nuclei"]) == pytest.approx(dark_blobs(tissue()).max(), rel=0.05)
    assert found["fovs"].query("size_um == 500")["east_mean"].item() == pytest.approx(found["nuclei"].x_um.mean())


@pytest.mark.parametrize(
    ("rgb", "mpp", "options", "state", "reason"),
    [
        (np.full((300, 300, 3), 244, np.uint8), 0.5, {}, "excluded", "no tissue"),
        (np.full((1, 1, 3), 100, np.uint8), 0.5, {}, "excluded", "no "),
        (np.full((300, 300, 3), 244, np.uint8), 0.35, {"study": "dcis"}, "failed", "--resolution 0.35"),
        (np.full((300, 300, 3), 244, np.uint8), 2.0, {"resolution": 2}, "failed", "too coarse for the segmenter"),
        (np.full((4100, 4100, 3), 244, np.uint8), 1.0, {"study": "dcis", "resolution": 1}, "failed", "roi column"),
    ],
    ids=["blank", "one pixel", "coarse", "coarse for the segmenter", "whole slide for DCIS"],
)
def test_slides_that_cannot_be_measured_say_why(tmp_path, rgb, mpp, options, state, reason):
    slide = write_slide(tmp_path / "a.tif", rgb, mpp=mpp)
    (entry,) = hgdist.extract(slide, store=tmp_path / "store", **options).entries
    assert entry.state == state
    assert reason in entry.reason

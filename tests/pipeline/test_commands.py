"""The commands, as users run them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image as Pillow

import hgdist
from hgdist import files
from hgdist.errors import InputError
from hgdist.synthetic import make_cohort, write_slide
from tests.pipeline.common import QUICK, QUICK_FLAGS, command, make_slides, tissue

FEW = {"cv": {"repeats": 2}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A graded cohort with one unreadable slide, and what `run --json` said of it."""
    folder = tmp_path_factory.mktemp("trained")
    cohort = pd.read_csv(make_cohort(folder, patients=18, side_um=300), dtype=str)
    (folder / "broken.svs").write_bytes(b"II*\0 not a slide")
    cohort.loc[len(cohort)] = {
        "slide": "broken.svs",
        "patient": "=cmd()",
        "grade": "G3",
        "site": "A",
        "synthetic": "true",
    }
    cohort.loc[0, "patient"] = "=HYPERLINK()"
    cohort.to_csv(folder / "cohort.csv", index=False)
    answer, _ = command(
        "run", "cohort.csv", "--store", "store", "--set", "cv.repeats=2", "--json", status=3, cwd=folder
    )
    return folder, answer


def test_one_unreadable_slide_fails_alone(trained):
    folder, answer = trained
    assert answer["slides"] == {"done": 18, "reused": 0, "failed": 1}
    assert [failure["slide"] for failure in answer["failures"]] == ["broken"]
    reported = {(row["task"], row["features"]) for row in answer["metrics"] if 0 <= row["auc"] <= 1 and "auc_sd" in row}
    tasks = ("low_vs_high", "low_vs_intermediate", "intermediate_vs_high")
    assert reported >= {(task, features) for task in tasks for features in ("architecture", "texture", "site")}
    assert [sum(row["probabilities"].values()) for row in answer["predictions"]] == pytest.approx([1] * 18)
    assert "synthetic" in answer["caveats"][0]
    assert answer["report"] == str(folder / "store/runs" / answer["run"] / "report.html")


def test_predict_measures_as_in_training_and_flags_what_it_was_trained_on(trained, tmp_path, client):
    folder, answer = trained
    seen = shutil.copy(folder / "slides/synthetic-grade-03.tif", tmp_path / "renamed.tif")
    slides = [seen, write_slide(tmp_path / "new.tif", tissue(9), mpp=0.5)]
    predicted = hgdist.predict(slides, store=tmp_path / "store", model=answer["model"]).predictions.set_index("slide")
    assert predicted["trained_on"].to_dict() == {"renamed": True, "new": False}
    again = hgdist.predict(folder / "slides", store=folder / "store", model=answer["model"].removesuffix("/model.zip"))
    assert again.counts["reused"] == 18
    assert (
        again.predictions.set_index("slide").loc["synthetic-grade-03", "p_high"] == predicted.loc["renamed", "p_high"]
    )
    scores = hgdist.open_store(tmp_path / "store").table("scores").compute()
    assert set(scores["size_um"]) == {250, 500, 1000, 2000, 4000}
    for changed in ({"resolution": 2}, {"method": "hsv"}, {"study": "her2"}):
        with pytest.raises(InputError, match="as in training"):
            hgdist.predict(slides, store=tmp_path / "store", model=answer["model"], **changed)


def test_predict_says_when_features_are_no_longer_measured_as_in_training(trained, tmp_path, client, monkeypatch):
    slide = write_slide(tmp_path / "new.tif", tissue(9), mpp=0.5)
    assert "no longer" not in str(hgdist.predict(slide, store=tmp_path / "store", model=trained[0] / "store").caveats)
    monkeypatch.setattr("hgdist.studies.grade.TEXTURE_VERSION", -1)
    assert "(texture version)" in hgdist.predict(slide, store=tmp_path / "store", model=trained[0] / "store").caveats[0]


def test_exports_agree_and_keep_text_as_text(trained, tmp_path):
    store = trained[0] / "store"
    for name in ("nuclei.csv", "nuclei.parquet", "cases.csv", "slides.csv"):
        hgdist.export(store=store, table=name.partition(".")[0], out=tmp_path / name, run=trained[1]["run"])
    from_csv, from_parquet = pd.read_csv(tmp_path / "nuclei.csv"), pd.read_parquet(tmp_path / "nuclei.parquet")
    np.testing.assert_allclose(from_csv[["x_um", "y_um"]], from_parquet[["x_um", "y_um"]])
    assert (from_csv["patient"][0], from_parquet["patient"][0]) == ("'=HYPERLINK()", "=HYPERLINK()")
    assert list(pd.read_csv(tmp_path / "cases.csv").columns[:2]) == ["case", "patient"]
    slides = pd.read_csv(tmp_path / "slides.csv").set_index("slide")
    shares = (from_parquet["type"] == "lymphocyte").groupby(from_parquet["slide"]).mean()
    np.testing.assert_allclose(slides.loc[shares.index, "lymphocyte_share"], shares)


def test_geojson_is_in_the_source_slides_pixels_with_classes_and_measurements(trained, tmp_path):
    store, slide = trained[0] / "store", "synthetic-grade-02"
    for table, kind in (("nuclei", "detection"), ("fovs", "tile")):
        command("export", "--store", store, "--table", table, "--slide", slide, "--out", tmp_path / "out.geojson")
        features = json.loads((tmp_path / "out.geojson").read_text())["features"]
        rows = hgdist.open_store(store).slide(slide).table(table)
        shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
        properties = pd.json_normalize([feature["properties"] for feature in features])
        assert shapely.is_valid(shapes).all()
        assert set(properties["objectType"]) == {kind}
        if table == "nuclei":
            centres = shapely.get_coordinates(shapely.centroid(shapes)) * 0.5
            assert np.abs(centres - rows[["x_um", "y_um"]].to_numpy()).max() < 0.25
            assert properties["classification.name"].tolist() == rows["type"].tolist()
        else:
            assert shapes[0].bounds == (0, 0, 600, 600)
            assert set(properties["classification.name"]) <= {"low", "intermediate", "high"}
            assert properties["measurements.p_high"].between(0, 1).all()


def test_exported_features_evaluate_as_the_run_did_and_that_model_refuses_slides(trained, tmp_path, client):
    folder, answer = trained
    hgdist.export(store=folder / "store", table="fovs", out=tmp_path / "fovs.parquet", run=answer["run"])
    labels = pd.read_csv(folder / "cohort.csv")[["patient", "grade", "site"]]
    outcome = hgdist.evaluate(tmp_path / "fovs.parquet", store=tmp_path / "store", labels=labels, **FEW)
    assert outcome.features == answer["features"]
    assert outcome.metrics["auc"][0] == pytest.approx(answer["metrics"][0]["auc"])
    with pytest.raises(InputError, match="table of features made elsewhere"):
        hgdist.predict(folder / "slides", store=tmp_path / "store", model=outcome.model)


def test_the_same_pixels_under_two_patients_stop_the_training(trained, tmp_path, client):
    folder, _ = trained
    cohort = hgdist.read_cohort(folder / "cohort.csv").to_pandas()[["slide", "patient", "grade"]].iloc[:-1]
    Pillow.fromarray(tifffile.imread(cohort["slide"][1])).save(tmp_path / "copy.png")
    cohort.loc[len(cohort)] = str(tmp_path / "copy.png"), "someone else", "low"
    shutil.copytree(folder / "store", tmp_path / "store")
    with pytest.raises(InputError, match=r"copy \(patient someone else\) and synthetic-grade-02"):
        hgdist.run(cohort, store=tmp_path / "store", mpp=0.5, **FEW)


def test_multi_resolution_uses_the_resolutions_that_every_slide_allows(tmp_path, client):
    cohort = make_cohort(tmp_path, patients=9, side_um=260)
    options = {"multi_resolution": {"enabled": True, "resolutions": [0.25, 0.5, 2]}, "preset": "paper"}
    outcome = hgdist.run(cohort, store=tmp_path / "store", **options, **FEW)
    assert set(outcome.tables["resolutions"]["mpp"]) == {0.5, 2}
    assert {"architecture_multi_resolution", "combined_joined"} <= set(outcome.metrics["features"])
    assert hgdist.prune(store=tmp_path / "store").empty


def test_too_few_patients_are_told_so_and_keep_their_features(tmp_path):
    cohort = make_cohort(tmp_path, study="her2", patients=4, side_um=260)
    answer, err = command("run", cohort, "--study", "her2", "--store", tmp_path / "store", "--json", status=2)
    assert "too few patients" in err.lower()
    assert answer["slides"]["done"] == 4
    assert len(hgdist.open_store(tmp_path / "store").table("cases").compute()["curve_area"]) == 4


def test_segment_writes_labels_on_the_inputs_grid(tmp_path):
    Pillow.fromarray(tissue(0, 300, 0.25)[:1100]).save(tmp_path / "a b#1.png")
    command("segment", tmp_path / "a b#1.png", "--mpp", 0.25, "--out", tmp_path / "out", "--set", "chunk_px=256")
    labels, nuclei = tifffile.imread(tmp_path / "out/a b#1.labels.tif"), pd.read_csv(tmp_path / "out/a b#1.nuclei.csv")
    y, x = np.nonzero(labels)
    areas = np.bincount(labels[y, x])[1:]
    centres = np.column_stack([np.bincount(labels[y, x], place + 0.5)[1:] / areas for place in (x, y)]) * 0.25
    assert labels.shape == (1100, 1200)
    assert len(nuclei) == len(areas) > 100
    assert np.abs(centres - nuclei[["x_um", "y_um"]].to_numpy()).max() < 0.3
    assert areas.sum() / 16 == pytest.approx(nuclei["area_um2"].sum(), rel=0.02)


def test_segment_gives_the_same_files_on_workers(tmp_path):
    images = [write_slide(tmp_path / f"{n}.tif", tissue()[20 * n :][:300, :300], mpp=0.5) for n in range(8)]
    assert hgdist.segment(images, out=tmp_path / "many", method="hsv").counts["done"] == 8
    hgdist.segment(images[5], out=tmp_path / "one", method="hsv")
    for name in ("5.labels.tif", "5.nuclei.csv"):
        assert (tmp_path / "many" / name).read_bytes() == (tmp_path / "one" / name).read_bytes()


def test_check_lists_every_problem_at_once_or_else_estimates(tmp_path):
    good = make_slides(tmp_path)
    Pillow.fromarray(tissue()).save(tmp_path / "unscaled.png")
    (tmp_path / "empty.svs").touch()
    _, err = command("check", tmp_path, status=2)
    assert all(word in err for word in ("unscaled:", "--mpp", "empty:"))
    estimate = hgdist.check(good)
    assert (estimate.slides, estimate.area_mm2) == (2, pytest.approx(0.18))
    hgdist.extract(good, store=tmp_path / "store", workers=1, **QUICK)
    assert 1 < estimate.storage_gb * 1e9 / hgdist.status(store=tmp_path / "store")["bytes"].sum() < 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.csv"], "absent.csv"),
        (["extract", "s0.tif", "--set", "cv.fold=5"], "cv.folds"),
        (["extract", "s0.tif", "--study", "lung"], "grade, dcis, her2"),
        (["extract", "s0.tif", "--method", "magic"], "net, cgac, hsv"),
        (["extract", "s0.tif", "--workers", "0"], "--workers"),
        (["predict", "s0.tif", "--model", "s0.tif"], "not an hgdist model"),
        (["predict", "s0.tif", "--model", "s4://lab/model.zip"], "s4"),
        (["extract", "s0.tif", "--workers", "many", "--json"], "--workers"),
        (["export", "--table", "fovs", "--out", "a.csv"], "no store"),
    ],
)
def test_a_mistake_starts_nothing(tmp_path, arguments, message):
    make_slides(tmp_path, 1)
    _, err = command(*arguments, "--store", "store", status=2, cwd=tmp_path)
    assert message in err
    assert not (tmp_path / "store").exists()


def test_a_plain_script_needs_no_main_guard_and_listens_on_loopback_only(tmp_path):
    (slide,) = make_slides(tmp_path, 1)
    (tmp_path / "study.py").write_text(f"""
import os, hgdist, psutil
print("started")
def listening(chunk):
    client = psutil.Process().parent().parent()
    found = [c.laddr.ip for p in [client, *client.children(True)] for c in p.net_connections() if c.status == "LISTEN"]
    assert found and set(found) == {{"127.0.0.1"}}, found
    return chunk.nuclei.x_um
measure = hgdist.NuclearMeasure("probe", [hgdist.Feature("probe", "own", "")], listening)
outcome = hgdist.extract({slide!r}, store="store", measures=[measure], **{QUICK!r})
print(outcome.failures, psutil.Process().children())
""")
    ran = subprocess.run([sys.executable, "study.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout == "started\n[] []\n"
    assert "Traceback" not in ran.stderr


def test_every_command_works_from_a_bucket(trained, bucket):
    _, answer = trained
    files.write_bytes(f"{bucket}/model.zip", files.read_bytes(answer["model"]))
    slide, store = write_slide(f"{bucket}/in/a [1]#%+é.tif", tissue(), mpp=0.5), f"{bucket}/store"
    command("ingest", slide, "--store", store)
    predicted, _ = command("predict", f"{bucket}/in", "--store", store, "--model", f"{bucket}/model.zip", "--json")
    assert [row["slide"] for row in predicted["predictions"]] == ["a [1]#%+é"]
    hgdist.export(store=store, table="fovs", out=f"{bucket}/out/fovs.parquet")
    hgdist.segment(slide, out=f"{bucket}/out")
    assert len(files.list_names(f"{bucket}/out")) == 3
    write_slide(slide, tissue(1), mpp=0.5)
    command("extract", slide, "--store", store, *QUICK_FLAGS)
    assert command("prune", "--store", store, "--json", stdin=subprocess.DEVNULL)[0]["removed_bytes"] == 0
    assert command("prune", "--store", store, "--yes", "--json")[0]["removed_bytes"] > 500_000
    assert command("status", "--store", store, "--json")[0]["slides"][0]["state"] == "done"
    assert len(files.list_by_folder(f"{store}/slides/a [1]#%25+é")) == 1


def test_geojson_counts_from_the_scanned_bounds_as_qupath_does(tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "stored/1", tmp_path / "store")
    manifest, corners = sorted(store.glob("runs/*/manifest.json"))[-1], []
    for bounds in ("[0, 0]", "[100, 30]"):
        manifest.write_text(manifest.read_text().replace('"bounds_px": [0, 0]', f'"bounds_px": {bounds}'))
        hgdist.export(store=store, table="nuclei", out=tmp_path / "a.geojson")
        corners.append(json.loads((tmp_path / "a.geojson").read_text())["features"][0]["geometry"]["coordinates"][0][0])
    assert np.subtract(*corners) == pytest.approx([100, 30])

import io
import json
import zipfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from hgdist.errors import InputError
from hgdist.learn import model as model_file
from hgdist.learn.model import Model
from hgdist.studies import grade_analysis, her2_analysis
from hgdist.studies.findings import Measured
from tests.learn.cohorts import as_dask, grade_cohort, settings_for

SAVED = Path(__file__).parent / "saved"
reads = []


@pytest.fixture(scope="module")
def trained():
    measured = grade_cohort((10, 10, 10))
    return grade_analysis.analyse(measured, settings_for("grade", forest={"trees": 5, "features": 2})).model, measured


def rewritten(data, name, content):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for member, value in ({each: old.read(each) for each in old.namelist()} | {name: content}).items():
            if value is not None:
                new.writestr(member, value)
    return file.getvalue()


def count_read(rows):
    reads.append(len(rows))
    return rows


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("study", ["grade", "dcis", "her2"])
def test_models_of_format_1_still_predict_what_they_did(study):
    """Never remake these files: users' models are like them."""
    model, rows = Model.from_bytes((SAVED / f"{study}-1.zip").read_bytes()), pd.read_csv(SAVED / f"{study}-1-rows.csv")
    expected = pd.read_csv(SAVED / f"{study}-1-predictions.csv")
    measured = Measured(expected[["slide", "patient", "case"]], dd.from_pandas(rows, npartitions=1), ())
    found = import_module(f"hgdist.studies.{study}_analysis").predict(model, measured).slides
    columns = [*(f"p_{name}" for name in model.classes), "distance"]
    np.testing.assert_allclose(found[columns], expected[columns], rtol=1e-9)


def test_a_model_survives_its_file_and_names_no_patient(trained):
    model, measured = trained
    data = model.to_bytes()
    again = Model.from_bytes(data)
    assert again.to_bytes() == data and again.settings["forest"]["trees"] == 5
    pd.testing.assert_frame_equal(*(grade_analysis.predict(each, measured).slides for each in (model, again)))
    header = zipfile.ZipFile(io.BytesIO(data)).read("model.json").decode()
    assert "digest-7" in header and "p007" not in header and "s007" not in header


def test_slides_that_were_trained_on_or_lie_far_away_are_flagged(trained):
    model, _ = trained
    new = grade_cohort((20, 20, 20), seed=1)
    rows = new.rows.compute()
    rows.loc[rows["slide"] == "s001", list(model.features)] += 8
    rows.loc[rows["slide"] == "s002", list(model.features)] = np.nan
    slides = new.slides.assign(pixels=["digest-7", *map(str, range(59))])
    flags = grade_analysis.predict(model, Measured(slides, as_dask(rows), new.features)).flags
    assert flags["slide"].tolist() == ["s000", "s001", "s002"]
    assert "trained on this slide" in flags["reason"][0] and "far from the training data" in flags["reason"][1]


def test_predicting_reads_each_partition_once(trained):
    model, measured = trained
    reads.clear()
    counted = measured.rows.map_partitions(count_read, meta=measured.rows._meta)
    grade_analysis.predict(model, replace(measured, rows=counted))
    assert sum(reads) == len(measured.rows)


def test_the_wrong_study_or_missing_features_are_refused(trained):
    model, measured = trained
    with pytest.raises(InputError, match="model of the grade study"):
        her2_analysis.predict(model, measured)
    with pytest.raises(InputError, match="not measured:\n  architecture_1"):
        grade_analysis.predict(model, replace(measured, rows=measured.rows.drop(columns="architecture_1")))


def test_damaged_files_are_refused(trained):
    model, _ = trained
    data, left = model.to_bytes(), model.arrays["forests/0/left"]
    members = [
        ("model.json", None),
        ("model.json", b"[]"),
        ("model.json", b'{"version": 1}'),
        ("training/scale.npy", None),
        ("forests/0/left.npy", npy(left + 10**6)),
        ("forests/0/left.npy", npy(left * 0)),
        ("forests/0/left.npy", npy(left)[:-9]),
        ("forests/0/feature.npy", npy(left * 0 + 2)),
        ("forests/0/threshold.npy", npy(np.zeros(len(left), np.float32))),
        ("forests/0/roots.npy", npy(left[:0])),
        ("forests/0/shares.npy", npy(np.array([{}], object))),
    ]
    for damaged in (b"", b"slide,patient\n", data[:-200], *(rewritten(data, *member) for member in members)):
        with pytest.raises(InputError, match="not an hgdist model, or it is damaged"):
            Model.from_bytes(damaged)


def test_a_flipped_byte_is_refused_or_harmless(trained):
    data = trained[0].to_bytes()
    for place in np.random.default_rng(0).integers(len(data), size=150):
        try:
            model = Model.from_bytes(data[:place] + bytes([data[place] ^ 0xFF]) + data[place + 1 :])
        except InputError:
            continue
        assert model.to_bytes() == data


def test_newer_and_oversized_files_say_so(trained, monkeypatch):
    data = trained[0].to_bytes()
    with pytest.raises(InputError, match="Upgrade hgdist"):
        Model.from_bytes(rewritten(data, "model.json", json.dumps({"version": 2})))
    monkeypatch.setattr(model_file, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="too large"):
        Model.from_bytes(data)

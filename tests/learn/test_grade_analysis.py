from dataclasses import replace

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client

from hgdist.features import architecture, texture
from hgdist.features.feature import Feature
from hgdist.studies import grade_analysis
from hgdist.studies.findings import Measured
from tests.learn.cohorts import GRADES, LOOPBACK, as_dask, assert_same, grade_cohort, settings_for

SIZES = {4000: 1, 2000: 2, 1000: 3, 500: 4, 250: 6}
P = [f"p_{grade}" for grade in GRADES]


def analyse(measured, **changes):
    return grade_analysis.analyse(measured, settings_for("grade", forest={"trees": 15, "features": 2}, **changes))


def auc_of(findings, features, task="low_vs_high", protocol="patient"):
    return findings.metrics.set_index(["task", "features", "protocol"])["auc"][task, features, protocol]


@pytest.mark.parametrize(("planted", "elsewhere"), [(4000, 250), (250, 4000)])
def test_a_signal_is_found_at_the_size_where_it_was_planted(planted, elsewhere):
    measured = grade_cohort((46, 60, 20), fovs=SIZES, signal={planted: 2.5})
    findings = analyse(measured)
    sizes = findings.tables["sizes"].query("task == 'low_vs_high'").set_index(["features", "size_um"])
    assert sizes["auc"]["architecture", planted] > 0.9
    assert sizes["auc_low"]["architecture", elsewhere] < 0.5 and sizes["auc_low"]["texture", planted] < 0.5
    first = findings.selected_features.query("size_um == @planted and rank == 1 and features == 'combined'")
    assert (first["feature"] == "architecture_1").all() and (first["frequency"] == 1).all() and len(first) == 4
    gain = findings.tables["comparisons"].set_index(["task", "features", "against"])
    assert gain["difference"]["low_vs_high", "architecture", "texture"] > 0.15


def test_every_experiment_gives_its_table():
    measured = grade_cohort((12, 12, 12))
    finer = grade_cohort((12, 12, 12), fovs={1: 2, 2: 2}, signal={2: 4}, seed=1).rows.rename(columns={"size_um": "mpp"})
    measured.slides["site"] = np.resize(list("abcd"), 36)
    cv = {"repeats": 2, "side_repeats": 2, "permutations": 19}
    findings = analyse(replace(measured, resolutions=finer), validate_on="site=d", cv=cv)
    metrics, tables = findings.metrics, findings.tables
    assert set(tables) == {
        *("cases", "roc", "comparisons", "confusion", "classes", "calibration", "sites", "folds", "row_scores"),
        *("sizes", "resolutions", "cumulative", "balance"),
    }
    assert metrics.loc[metrics["headline"], ["task", "features", "protocol", "n", "permutation_p"]].values.tolist() == [
        ["low_vs_high", "combined", "patient", 18, 0.05]
    ]
    assert not metrics.duplicated(["task", "features", "protocol"]).any()
    for features in ("combined", "combined_multi_resolution", "architecture_joined"):
        assert auc_of(findings, features) > 0.85 and auc_of(findings, features, protocol="external") > 0.8
    by_resolution = tables["resolutions"].query("task == 'low_vs_high' and features == 'combined'").set_index("mpp")
    assert by_resolution["auc"][2] > 0.9 > by_resolution["auc"][1]
    assert metrics.query("task == 'all_classes' and features == 'combined'")["kappa"].min() > 0.5
    # dask-ml's search and the folds' own tasks are two routes to one accuracy.
    last = (
        tables["cumulative"].query("rank == 2").merge(metrics.query("protocol == 'patient'"), on=["task", "features"])
    )
    np.testing.assert_allclose(last["accuracy_x"], last["accuracy_y"])
    assert tables["row_scores"].groupby("slide").size().tolist() == [5] * 12
    assert len(last) == len(tables["balance"]) == 9


def test_random_labels_stay_at_chance_with_near_identical_slides():
    measured = grade_cohort((25, 0, 25), fovs={250: 2}, signal={}, slides_each=4)
    assert 0.3 < auc_of(analyse(measured), "combined") < 0.68
    strangers = measured.slides.assign(patient=measured.slides["slide"], case=measured.slides["slide"])
    assert auc_of(analyse(replace(measured, slides=strangers)), "combined") > 0.85


def test_held_out_and_unlabelled_slides_are_predicted_but_teach_nothing():
    measured = grade_cohort()
    slides = measured.slides.assign(batch=np.resize(list("aaaaaaab"), 24))
    slides.loc[0, "grade"] = None
    findings = analyse(replace(measured, slides=slides), validate_on="batch=b")
    predictions = findings.predictions.set_index("slide")
    outside = predictions.index[predictions["source"] != "cross-validation"]
    assert predictions["source"][outside].tolist() == ["unlabelled", *["external"] * 3]
    rows = measured.rows.compute()
    rows.loc[rows["slide"].isin(outside), "architecture_1"] *= -50
    changed = analyse(Measured(slides, as_dask(rows), measured.features), validate_on="batch=b")
    assert changed.model.to_bytes() == findings.model.to_bytes()
    pd.testing.assert_frame_equal(changed.predictions.set_index("slide").drop(outside), predictions.drop(outside))
    later = grade_analysis.predict(findings.model, measured).slides.set_index("slide")
    np.testing.assert_array_equal(later.loc[outside, P], predictions.loc[outside, P])
    assert later.index[~later["trained_on"]].tolist() == outside.tolist()


def test_a_patients_own_label_does_not_reach_the_models_that_test_it():
    measured = grade_cohort(slides_each=2)
    rows = measured.rows.compute()
    rows.loc[rows["slide"] == "s001", [feature.name for feature in measured.features]] += 9
    before, after = analyse(measured).predictions, analyse(replace(measured, rows=as_dask(rows))).predictions
    assert (before.loc[0, P] == after.loc[0, P]).all()  # s000 is the same patient's other slide
    assert (before.loc[2:, P] != after.loc[2:, P]).any().all()


def test_results_are_identical_whatever_the_workers_rows_and_partitions():
    measured = grade_cohort(fovs={500: 3, 250: 120})
    measured.slides.loc[3, "grade"] = None
    cv = {"repeats": 1, "max_rows": 2500}
    alone = analyse(measured, cv=cv)
    assert any("seeded sample of at most 101" in caveat for caveat in alone.caveats)
    rows = as_dask(measured.rows.compute().sample(frac=1, random_state=0), partitions=26)  # two are empty
    shuffled = Measured(measured.slides[::-1], rows, measured.features)
    with (
        dask.config.set(scheduler=None),
        Client(n_workers=2, **LOOPBACK),
    ):
        assert_same(alone, analyse(shuffled, cv=cv))


def test_sharing_tasks_among_small_fits_changes_nothing(monkeypatch):
    measured = grade_cohort((6, 0, 6))
    shared = analyse(measured)
    monkeypatch.setattr("hgdist.learn.packing.SMALL_ROWS", 0)
    assert_same(shared, analyse(measured))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_the_folds_forests_are_not_sent_back_to_the_workers():
    measured = grade_cohort((6, 0, 6), fovs={250: 40}, signal={})
    settings = settings_for("grade", forest={"trees": 200, "features": 1}, cv={"repeats": 1})
    with (
        dask.config.set({"scheduler": None, "distributed.admin.large-graph-warning-threshold": "300kB"}),
        Client(n_workers=1, processes=False, protocol="tcp", **LOOPBACK),
    ):
        findings = grade_analysis.analyse(measured, settings)
    assert sum(array.nbytes for array in findings.model.arrays.values()) > 300_000
    assert findings.tables["row_scores"].groupby("slide").size().unique().tolist() == [40]


def test_small_images_repeat_or_lack_sizes():
    measured = grade_cohort(fovs={250: 1})
    one = measured.rows.compute()
    rows = pd.concat([one[one["slide"] < "s004"], *(one.assign(size_um=size) for size in (500, 1000))])
    findings = analyse(replace(measured, rows=as_dask(rows[rows["slide"] != "s023"].reset_index(drop=True))))
    np.testing.assert_allclose(
        findings.metrics["auc"], analyse(replace(measured, rows=as_dask(one[one["slide"] != "s023"]))).metrics["auc"]
    )
    assert set(findings.tables["sizes"]["size_um"]) == {500, 1000}
    assert any("more than one FOV" in caveat for caveat in findings.caveats)
    last = findings.predictions.iloc[-1]
    assert pd.isna(last["predicted"]) and last["source"] == "left out" and "No score" in last["note"]


def test_a_table_without_sizes_or_families_takes_any_label():
    measured = grade_cohort(fovs={250: 2})
    names = {"architecture_1": architecture.FEATURES[0].name, "texture_0": texture.FEATURES[0].name, "shape_0": "mine"}
    rows = measured.rows.rename(columns=names)[["slide", *names.values()]]
    slides = measured.slides.assign(kind=measured.slides["grade"].str.upper())
    features = tuple(Feature(name, "", "") for name in names.values())
    findings = analyse(Measured(slides, rows, features, origin="table"), label="kind")
    assert auc_of(findings, "architecture", "HIGH_vs_LOW") > 0.8 > auc_of(findings, "texture", "HIGH_vs_LOW")
    assert findings.model.classes == ("HIGH", "INTERMEDIATE", "LOW") and "sizes" not in findings.tables


def test_a_model_that_only_knows_the_site_is_said_not_to_beat_it():
    measured = grade_cohort((20, 0, 20))
    sites = np.repeat(["a", "b"], 20)
    labels = np.repeat(["low", "high", "low", "high"], [17, 3, 3, 17])
    findings = analyse(replace(measured, slides=measured.slides.assign(site=sites, grade=labels)))
    assert auc_of(findings, "site") > 0.75 and "not shown to beat knowing the site" in findings.caveats[0]
    assert not any(
        "site" in caveat
        for caveat in analyse(replace(measured, slides=measured.slides.assign(site=np.resize(["a", "b"], 40)))).caveats
    )


@pytest.mark.parametrize("sites", [1, 10])
def test_a_model_at_chance_never_beats_the_site_and_that_caveat_comes_first(sites):
    measured = grade_cohort((10, 1, 10), signal={})
    measured.slides["site"] = np.r_[0:11, 0:10] % sites
    findings = analyse(measured)
    ours, gain = findings.metrics.iloc[0], findings.tables["comparisons"].query("against == 'site'").iloc[0]
    assert gain["difference"] == pytest.approx(ours["auc"] - 0.5) and gain["low"] <= ours["auc_low"] - 0.5 < 0
    assert (gain["high"] == ours["auc_high"] - 0.5) == (sites == 1)
    assert "not shown to beat knowing the site" in findings.caveats[0] and len(findings.caveats) > 1

from collections import Counter
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from hgdist.errors import InputError
from hgdist.features.feature import Feature
from hgdist.studies import dcis_analysis
from hgdist.studies.families import with_families
from hgdist.studies.findings import Measured
from tests.learn.cohorts import as_dask, dcis_cohort, settings_for


@pytest.fixture
def published(data):
    table = pd.read_csv(data / "dcis-table" / "features.csv")
    slides = table[["patient", "site", "diagnosis"]].assign(slide=table["patient"], case=table["patient"])
    rows = dd.from_pandas(table.drop(columns=["site", "diagnosis"]).rename(columns={"patient": "case"}), npartitions=1)
    return Measured(slides, rows, tuple(Feature(name, "", "") for name in rows.columns[1:]), origin="table")


def test_the_published_names_give_the_papers_classes_and_channels(published):
    features = with_families(published).features
    assert Counter(each.family for each in features) == {
        "shape": 24,
        "intensity": 80,
        "co-occurrence": 128,
        "run-length": 160,
    }
    assert sorted(Counter(each.channel for each in features).values()) == [24, *[46] * 8]


def test_the_published_table_reproduces_its_paper(published):
    cv = {"repeats": 5, "folds": 9, "inner_folds": 5, "side_repeats": 1}
    findings = dcis_analysis.analyse(published, settings_for("dcis", validate_on="site=BIDMC", cv=cv))
    scores = findings.metrics.query("features == 'all'").set_index("protocol")
    assert scores["auc"]["paper"] == pytest.approx(0.95, abs=0.03)
    assert scores["auc"]["external"] == pytest.approx(0.86, abs=0.03)
    assert 0.9 < scores["auc"]["patient"] < scores["auc"]["paper"] and scores["n"].tolist() == [116, 51, 116]
    assert findings.metrics["features"].nunique() == 1 + 3 + 8 + 1

    path = findings.tables["lambda_path"].query("features == 'all'")
    best, simple = path[path["best"]].iloc[0], path[path["one_se"]].iloc[0]
    assert best["auc"] == path["auc"].max() == pytest.approx(scores["auc"]["paper"])
    assert simple["lambda"] > best["lambda"] and simple["auc"] >= best["auc"] - best["auc_se"]
    assert best["active"] == len(findings.model.features) == len(findings.selected_features.query("features == 'all'"))

    # One new case scores alone as it does among others, and never from hgdist's own features.
    one = replace(published, slides=published.slides[-1:], rows=published.rows[published.rows["case"] == "case167"])
    assert dcis_analysis.predict(findings.model, one).cases["p_DCIS"].item() == findings.predictions["p_DCIS"].iloc[-1]
    with pytest.raises(InputError, match="feature table made elsewhere"):
        dcis_analysis.predict(findings.model, replace(published, origin="hgdist"))


def test_choosing_lambda_on_the_test_folds_flatters_noise_and_nesting_does_not():
    runs = [dcis_analysis.analyse(dcis_cohort(signal=0, seed=seed), settings_for("dcis")).metrics for seed in range(4)]
    means = pd.concat(runs).groupby("protocol")["auc"].mean()
    assert 0.35 < means["patient"] < 0.58 and means["paper"] > means["patient"] + 0.03


def test_grades_ablations_and_weights():
    measured = dcis_cohort((10, 20), signal=3)
    measured.slides["grade"] = [None] * 10 + ["Low"] * 8 + ["G3"] * 9 + ["2", "II", "unsure"]
    findings = dcis_analysis.analyse(measured, settings_for("dcis"))
    scores = findings.metrics.query("protocol == 'patient'").set_index(["task", "features"])
    assert scores["n"].xs("all", level=1).to_dict() == {
        "UDH_vs_DCIS": 30,
        "UDH_vs_high": 19,
        "UDH_vs_low": 18,
        "low_vs_high": 17,
    }
    assert scores["auc"]["UDH_vs_DCIS", "shape"] > 0.9 and scores["auc"]["UDH_vs_DCIS", "channel_red"] < 0.75
    top = findings.selected_features.iloc[0]
    assert (top["feature"], top["family"], top["class"]) == ("shape_1", "shape", "DCIS") and top["weight"] > 0
    assert "'intermediate' has too few" in " ".join(findings.caveats)


def test_a_case_counts_once_and_speaks_for_all_its_slides():
    measured = dcis_cohort((5, 5), signal=4)
    second = measured.slides.assign(slide=measured.slides["slide"] + "b", pixels=measured.slides["pixels"] + "b")
    rows = measured.rows.compute().assign(red_0=np.nan, red_1=np.inf, red_2=7.0)
    measured = Measured(pd.concat([measured.slides, second]), as_dask(rows, key="case"), measured.features)
    findings = dcis_analysis.analyse(measured, settings_for("dcis", cv={"folds": 5, "repeats": 2}))
    assert findings.metrics.loc[0, "n"] == 10 and findings.metrics.loc[0, "auc"] > 0.85
    assert findings.predictions.groupby("case")["p_DCIS"].agg(["count", "nunique"]).values.tolist() == [[2, 1]] * 10


def test_three_classes_are_fitted_one_against_all():
    measured = dcis_cohort((10, 20), signal=5)
    slides = measured.slides.assign(diagnosis=np.repeat(["a", "b", "c"], 10))
    rows = measured.rows.compute().sort_index()
    rows.loc[20:, "red_0"] += 5
    findings = dcis_analysis.analyse(
        Measured(slides, as_dask(rows, key="case"), measured.features), settings_for("dcis")
    )
    assert (findings.predictions["predicted"] == findings.predictions["label"]).mean() > 0.85

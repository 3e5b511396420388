import numpy as np
import pandas as pd
import pytest

from hgdist.errors import InputError, TooFewError
from hgdist.studies import her2_analysis
from tests.learn.cohorts import (
    SCORES,
    as_dask,
    assert_same,
    her2_cohort,
    her2_measured,
    her2_tiles,
    settings_for,
    slide_table,
)


@pytest.fixture(scope="module")
def findings():
    return her2_analysis.analyse(her2_measured(*her2_cohort(6, tiles=30)), settings_for("her2"))


def predict(model, *slides, case=None, roi=None, pieces=None):
    """Each slide is a list of pieces, and each piece a list of its tiles' strengths."""
    random, names = np.random.default_rng(1), [f"new{number:02}" for number in range(len(slides))]
    table = pd.DataFrame({"slide": names, "patient": case or names, "case": case or names, "roi": roi})
    table["tissue_pieces"] = pieces
    tiles = [
        her2_tiles(name, strengths, random, piece=piece)
        for name, pieces in zip(names, slides, strict=True)
        for piece, strengths in enumerate(pieces, 1)
    ]
    return her2_analysis.predict(model, her2_measured(table, tiles))


def test_scores_and_the_papers_tables(findings):
    metrics, tables = findings.metrics.set_index(["task", "features", "protocol"]), findings.tables
    assert metrics.index[0] == ("all_classes", "all", "patient")
    for features in ("all", "svm"):
        assert metrics["kappa"]["all_classes", features, "patient"] > 0.9
        assert (
            metrics["n"]["all_classes", features, "paper"] == 720 and metrics["n"]["0_vs_1+", features, "patient"] == 12
        )
    assert tables["curves"].query("saturation == 0.1")["mean"].tolist() == pytest.approx([3, 25, 50, 75], abs=2)
    assert tables["lbp_similarity"]["similarity"].tolist() == pytest.approx([2 / 3, 1 / 2, 4 / 5])
    assert tables["curve_points"]["points"].tolist() == [2, 3, 5, 7, 10, 14, 21] and len(tables["costs"]) == 8
    assert (tables["pieces"]["focal_curve_area"] > tables["pieces"]["curve_area"]).all()
    assert (findings.predictions["note"].str.contains("equivocal") == (findings.predictions["predicted"] == "2+")).all()


def test_the_order_of_rows_and_partitions_changes_nothing(findings):
    measured = her2_measured(*her2_cohort(6, tiles=30))
    measured.rows = as_dask(measured.rows.compute().sample(frac=1, random_state=0), partitions=25)  # one is empty
    assert_same(findings, her2_analysis.analyse(measured, settings_for("her2")))


def test_focal_strong_staining_decides_but_a_speck_does_not(findings):
    found = predict(findings.model, [[3] * 15 + [0] * 85], [[3] * 2 + [0] * 98])
    assert found.slides["predicted"].tolist() == ["3+", "0"] and len(found.rows.compute()) == 200


def test_a_case_takes_its_highest_slide(findings):
    assert predict(findings.model, [[0] * 20], [[3] * 20], [[0] * 20], case="p").cases["predicted"].tolist() == ["3+"]


def test_a_case_beside_a_control_is_never_called_positive(findings):
    slides = [[[score] * own, [3] * control] for score in (0, 1, 2) for own in (1, 8, 60) for control in (1, 8, 60)]
    found = predict(findings.model, *slides)
    assert "3+" not in found.slides["predicted"].tolist() + found.cases["predicted"].tolist()
    assert found.slides["predicted"][:18].isna().all() and found.slides["p_3+"][:18].isna().all()
    assert found.cases["note"][:18].str.contains("may be a control").all()
    assert found.flags["reason"].str.contains("withheld").sum() >= 18


def test_a_control_does_not_speak_for_a_piece_too_small_for_a_tile(findings):
    strong, pale = [[3] * 20], [[0] * 20]
    found = predict(findings.model, strong, pale, strong, strong, pieces=[2, 2, 1, 2], roi=[None, None, None, "a"])
    assert found.cases["predicted"].fillna("").tolist() == ["", "0", "3+", "3+"]
    assert "no tile to measure" in found.flags.set_index("slide")["reason"]["new00"]

    slides, tiles = her2_cohort()
    tiles[0] = her2_tiles("s000", [3] * 10, np.random.default_rng(0))
    run = her2_analysis.analyse(her2_measured(slides.assign(tissue_pieces=[2] + [1] * 15), tiles), settings_for("her2"))
    assert run.predictions["predicted"].isna().tolist() == [True] + [False] * 15 and run.metrics.loc[0, "n"] == 15


def test_pieces_that_agree_or_are_outlined_are_scored(findings):
    found = predict(
        findings.model, [[3] * 20, [3] * 9], [[0] * 20, [0] * 9], [[0] * 40, [3] * 10], roi=[None, None, "a"]
    )
    assert found.slides["predicted"].tolist() == ["3+", "0", "3+"]


def test_a_controls_tiles_stay_out_of_training():
    slides, tiles = her2_cohort()
    control = her2_tiles("s000", [3] * 10, np.random.default_rng(0), piece=1)
    beside = her2_analysis.analyse(her2_measured(slides, [*tiles, control]), settings_for("her2"))
    without = her2_analysis.analyse(her2_measured(slides[1:], tiles[1:]), settings_for("her2"))
    assert beside.model.to_bytes() == without.model.to_bytes()
    pd.testing.assert_frame_equal(beside.metrics, without.metrics)
    assert pd.isna(beside.predictions.loc[0, "predicted"]) and "may carry a control" in beside.caveats[0]
    assert beside.tables["pieces"]["withheld"].tolist() == [True, True, *[False] * 15]
    controls = [control.assign(slide=name) for name in slides["slide"]]
    with pytest.raises(TooFewError, match="may carry a control"):
        her2_analysis.analyse(her2_measured(slides[:8], [*tiles, *controls]), settings_for("her2"))


def test_splitting_tiles_flatters_a_model_of_tints_and_splitting_patients_exposes_it():
    random, slides = np.random.default_rng(0), slide_table("her2", SCORES, 3)
    tiles = [her2_tiles(name, [1] * 30, random, tint=random.normal(size=8)) for name in slides["slide"]]
    metrics = her2_analysis.analyse(her2_measured(slides, tiles), settings_for("her2")).metrics
    accuracy = metrics.query("task == 'all_classes' and features == 'all'").set_index("protocol")["accuracy"]
    assert accuracy["paper"] > 0.9 and accuracy["patient"] < 0.5


def test_pieces_named_by_text_are_refused():
    slides, tiles = her2_cohort()
    with pytest.raises(InputError, match="must hold numbers: piece"):
        her2_analysis.analyse(her2_measured(slides, [each.assign(piece="A") for each in tiles]), settings_for("her2"))

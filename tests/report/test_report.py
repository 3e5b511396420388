import base64
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import hgdist
from hgdist.api.models import read_scores
from hgdist.errors import TooFewError
from hgdist.report import write_report
from hgdist.report.subject import UNLABELLED, Subject, in_order
from hgdist.report.summary import answer
from hgdist.store.runs import Run
from hgdist.store.view import View
from hgdist.synthetic import make_cohort
from tests.browser import visit
from tests.report.common import HOSTILE, QUICK, figures_of, folder_of, reading, report_again, rows_of, view_of


def copy_of(outcome, folder):
    shutil.copytree(folder_of(outcome).parents[1], folder / "store")
    return hgdist.open_store(folder / "store", run=outcome.run)


def test_the_answer_comes_first_with_its_interval_and_caveats(browser, grade):
    headline = grade.metrics.iloc[0]
    with reading(browser, grade.report) as page:
        top = page.inner_text("header")
    assert top.startswith("Synthetic data.")
    assert f"AUC of {headline.auc:.2f} (95% interval {headline.auc_low:.2f} to {headline.auc_high:.2f})" in top
    for words in ("1 of 14 slides failed", "knowing the site alone", "No tumour outline", "research, not diagnosis"):
        assert words in top


@pytest.mark.parametrize(
    ("low", "beyond_site", "verdict"),
    [
        (0.45, 0.1, "is not shown to be better than chance."),
        (0.7, 0.1, "is better than chance."),
        (0.7, -0.1, "is better than chance, but not shown to be better than knowing the site."),
    ],
)
def test_the_verdict_follows_the_intervals(grade, low, beyond_site, verdict):
    view, tables = view_of(grade), {"comparisons": grade.tables["comparisons"].assign(low=beyond_site)}
    findings = replace(grade.findings, metrics=grade.metrics.assign(auc_low=low), tables=tables)
    assert answer(Subject(view.store, view.pinned, findings, None, [], [])).sentences[1].endswith(verdict)


@pytest.mark.parametrize(
    ("classes", "is_ordered"),
    [(["1", "2", "10"], True), (["UDH", "low", "high"], True), (["basal", "low", "luminal"], False)],
)
def test_classes_have_the_order_that_a_model_gives_them(classes, is_ordered):
    assert in_order({UNLABELLED, *classes}) == [*classes, UNLABELLED]
    predictions = pd.DataFrame(columns=[f"p_{name}" for name in classes])
    assert Subject(None, None, None, predictions, [], []).is_ordered == is_ordered


def test_losses_are_counted_by_class(browser, grade):
    with reading(browser, grade.report) as page:
        counts = [
            [row[name] for name in ("Class", "Failed", "Excluded", "Measured")] for row in rows_of(page, "cohort")
        ]
        lost = {row["Slide"]: (row["Class"], row["Fate"]) for row in rows_of(page, "exclusions")}
        thumbnails = page.locator("#quality-control figcaption").all_inner_texts()
    assert counts == [
        ["low", "0", "1", "4"],
        ["intermediate", "0", "0", "4"],
        ["high", "1", "0", "4"],
        ["All", "1", "1", "12"],
    ]
    assert lost == {"broken": ("high", "failed"), "blank": ("low", "excluded")}
    assert any(text.startswith("blank: excluded") for text in thumbnails)


def test_a_grading_report_has_every_figure_with_its_data(browser, grade):
    assert figures_of(grade) == {"roc", "confusion", "calibration", "sizes", "resolutions", "cumulative"}
    sizes = pd.read_csv(folder_of(grade) / "figures/sizes.csv")
    assert sizes.dropna(subset="size_um")["auc"].tolist() == pytest.approx(grade.tables["sizes"]["auc"].tolist())
    with reading(browser, grade.report) as page:
        maps = page.locator("#heat-maps .gallery").first.locator("figcaption").all_inner_texts()
        assert [text.partition(":")[0] for text in maps] == ["As scanned", "300 µm", "150 µm"]
        assert page.locator("#confident-and-doubtful-fields h3").all_inner_texts() == [
            "Most confident",
            "Least confident",
        ]
        assert rows_of(page, "features-1")[0]["Meaning"] == grade.selected_features["meaning"].iloc[0]
        assert len(rows_of(page, "balance")) == 9
        assert "2 repeats of 2-fold" in page.inner_text("#methods")
        assert "colour threshold and a watershed" in page.inner_text("#methods")
        assert page.pdf().startswith(b"%PDF")


def test_a_hostile_id_is_shown_as_text_on_a_phone_too(browser, grade):
    with reading(browser, grade.report, width=420) as page:
        assert HOSTILE in [row["Slide"] for row in rows_of(page, "predictions")]
        assert page.locator("img:not([src^='data:']), script").count() == 0


def test_the_page_refuses_outside_requests_by_itself(browser, grade):
    with visit(browser, Path(grade.report).as_uri()) as seen:
        seen.page.evaluate("fetch('http://127.0.0.1:9/').catch(() => {})")
    assert not seen.outside
    assert any("Content Security Policy" in error for error in seen.errors)


def test_a_damaged_slide_leaves_a_gap_and_no_more(browser, grade, tmp_path):
    view = copy_of(grade, tmp_path)
    name = grade.tables["row_scores"].query("shown_as == 'most confident'")["slide"].iloc[0]
    for shard in Path(view.slide(name).result("image").url).glob("*/c/0/*/*"):
        shard.write_bytes(b"")
    report = report_again(view, grade)
    with reading(browser, report, gaps=Path(report).read_text().count('class="gap"')) as page:
        assert f"Slide {name} could not be shown" in page.inner_text("#heat-maps .gap")
        assert page.locator("#heat-maps .gallery").count() >= 2
        assert page.locator("#segmentation .gallery").count() >= 3
        assert page.locator("#confident-and-doubtful-fields img").count() >= 3


def test_a_thousand_slides_stay_small(browser, grade, tmp_path):
    store, done = copy_of(grade, tmp_path).store, [entry for entry in grade.entries if entry.state == "done"]
    run = Run.new(store.url)
    run.describe(**view_of(grade).pinned.about)
    more = [replace(done[n % 12], slide=f"copy-{n}", state="failed" if n % 5 == 0 else "done") for n in range(988)]
    run.save_manifest(done + more)
    predictions = pd.concat([grade.predictions.iloc[np.arange(1000) % 12]], ignore_index=True)
    predictions["slide"] = [entry.slide for entry in done + more]
    flags = [{"slide": entry.slide, "reason": "is pale"} for entry in more if entry.state == "done"]
    caveats = [f"{entry.slide}: It lies far from the training data." for entry in more]
    findings = replace(grade.findings, predictions=predictions)
    report = write_report(View(store, run), findings=findings, predictions=predictions, flags=flags, caveats=caveats)

    assert Path(report).stat().st_size < 1.5 * Path(grade.report).stat().st_size
    assert len(pd.read_csv(Path(run.url) / "figures/flags.csv")) == len(flags)
    with reading(browser, report) as page:
        assert page.locator("aside li").count() < 8
        assert "and 984 more: It lies far" in page.inner_text("aside")
        assert page.locator("tr").count() < 700
        assert page.locator("#quality-control img").count() == 12


def test_a_prediction_shows_its_flags_and_maps(browser, grade, tmp_path):
    view, entries = copy_of(grade, tmp_path), grade.entries[1:3]
    predicted = hgdist.predict([entry.url for entry in entries], store=view.store.url, model=grade.model)
    view = view_of(predicted)

    def scores_of(slide):
        return read_scores(view, slide).compute(scheduler="sync")

    with reading(browser, report_again(view, predicted, caveats=predicted.caveats, scores_of=scores_of)) as page:
        assert "A saved model scored 2 of 2 slides" in page.inner_text(".answer")
        assert page.inner_text("aside").count("trained on this slide") == 1
        assert [row["Predicted"] for row in rows_of(page, "predictions")] == list(predicted.predictions["predicted"])
        assert page.locator("#heat-maps .gallery", has_text="The model leans to").count() == 2


@pytest.mark.parametrize("kept", [slice(0, 3), slice(12, 14)], ids=["too few patients", "no slide measured"])
def test_a_run_without_a_model_still_reports(browser, grade, tmp_path, kept):
    entries = grade.entries[kept]
    cohort = pd.DataFrame({"slide": [e.url for e in entries], "grade": [e.columns["grade"] for e in entries]})
    store = copy_of(grade, tmp_path).store.url
    with pytest.raises(TooFewError) as raised:
        hgdist.run(cohort, store=store, method="hsv", overrides={"fov.sizes_um": [300, 150]})
    with reading(browser, raised.value.outcome.report) as page:
        assert "No model was trained" in page.inner_text(".answer")


def test_a_report_of_measurements_needs_no_matplotlib(grade, tmp_path):
    code = (
        "import sys, hgdist, hgdist.report as report\n"
        "view = hgdist.open_store(sys.argv[1], run=sys.argv[2])\n"
        "url = report.write_report(view, findings=None, predictions=None, flags=[], caveats=[])\n"
        "assert 'matplotlib' not in sys.modules and 'Nuclei per mm² of tissue' in open(url, encoding='utf-8').read()"
    )
    subprocess.run([sys.executable, "-c", code, copy_of(grade, tmp_path).store.url, grade.run], check=True)


def test_a_dcis_report_has_the_papers_figures(browser, cluster, tmp_path):
    cohort = make_cohort(tmp_path, study="dcis", patients=18, side_um=100)
    pd.read_csv(cohort).drop(columns="grade").to_csv(cohort, index=False)
    options = {"study": "dcis", "method": "hsv", "validate_on": "site=B", "overrides": QUICK}
    outcome = hgdist.run(cohort, store=tmp_path / "store", **options)
    assert figures_of(outcome) >= {"roc", "lambda-path", "weights", "ablations", "case-scores", "perimeter-circularity"}
    nuclei = pd.read_csv(folder_of(outcome) / "figures/perimeter-circularity.csv")
    assert set(nuclei["label"]) == {"UDH", "DCIS"}
    assert nuclei["circularity"].between(0, 1).all()
    external = outcome.metrics.query("protocol == 'external' and features == 'all'").iloc[0]
    with reading(browser, outcome.report) as page:
        assert f"6 cases held out (site=B), the fixed model has an AUC of {external.auc:.2f}" in page.inner_text(
            ".answer"
        )


def test_hostile_classes_and_features_stay_text_in_figures(browser, cluster, tmp_path):
    classes, rng = ["_$a^$<b>", "=癌&</text>"], np.random.default_rng(0)
    table = pd.DataFrame({"patient": [f"p{n}" for n in range(24)], "kind": classes * 12, "site": "<i>"})
    table = table.assign(**{"$\\x$<svg>": np.arange(24) % 2 + rng.normal(0, 0.3, 24), "noise": rng.normal(size=24)})
    outcome = hgdist.evaluate(table, store=tmp_path, study="dcis", label="kind", overrides=QUICK)
    with reading(browser, outcome.report) as page:
        assert page.inner_text("h1") == "Predicting kind"
        assert "Synthetic" not in page.inner_text("header")
        sources = page.locator(".chart img").evaluate_all("images => images.map(image => image.src)")
    drawn = [ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in sources]
    texts = {text.text for svg in drawn for text in svg.findall(".//{*}text")}
    assert texts >= {*classes, "$\\x$<svg>"}
    assert "'=癌" in (folder_of(outcome) / "figures/confusion.csv").read_text(encoding="utf-8")


def test_a_her2_report_has_the_papers_figures(browser, cluster, tmp_path):
    cohort = make_cohort(tmp_path, study="her2", patients=12, side_um=256)
    outcome = hgdist.run(cohort, store=tmp_path / "store", study="her2", overrides=QUICK | {"her2.tile_px": 256})
    papers = {"curves-by-score", "box-plots", "slope-intercept", "entropy-energy", "curve-points", "lbp-similarity"}
    assert figures_of(outcome) == papers | {"roc", "confusion", "calibration"}
    assert ">30%<" in (folder_of(outcome) / "figures/curves-by-score.svg").read_text(encoding="utf-8")
    with reading(browser, outcome.report) as page:
        assert "2+ is equivocal" in page.inner_text("aside")
        assert "2+ (equivocal)" in page.inner_text("#heat-maps")


def test_her2_without_labels_shows_each_piece_and_no_score(browser, stained):
    stored = view_of(stained).slide("pair").table("pieces")
    with reading(browser, stained.report) as page:
        assert [row["Area"] for row in rows_of(page, "pieces")] == [f"{area:.2f}" for area in stored["curve_area"]]
        focal = [row["Area, most stained fifth"] for row in rows_of(page, "pieces")]
        assert focal == [f"{area:.2f}" for area in stored["focal_curve_area"]]
        assert page.locator("svg.curve").count() == 2
        assert page.locator("#staining figcaption", has_text="Its stained pixels").count() == 2
        assert set(page.locator(".mark").all_inner_texts()) == {"1", "2"}
        text = page.inner_text("body")
    assert "No score is given" in text
    assert "of pixels, not" in text
    assert "3+" not in text
    assert "predicted" not in text.lower()

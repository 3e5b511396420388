from itertools import combinations

import dask
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference

from hgdist.errors import InputError, TooFewError
from hgdist.learn import metrics, ranks
from hgdist.learn.agreement import kappa_influence
from hgdist.learn.bags import with_keys
from hgdist.learn.crossval import Outcome, Trial, cross_validate, site_baseline
from hgdist.learn.design import Roster, Task, check_cohort, order_classes, permute_labels, plan_tasks
from hgdist.learn.folds import inner_splits
from hgdist.learn.multi_fov import MultiFovClassifier
from hgdist.learn.ordinal import OrdinalClassifier
from hgdist.learn.packing import Packed
from tests.learn.cohorts import GRADES, settings_for, slide_table
from tests.learn.simulation import coverage, simulate


def external(y, probabilities, patients=None, features="all"):
    """The outcome of a fixed model, and its cases."""
    task = Task("task", GRADES[: probabilities.shape[1]], True, y, np.full((1, len(y)), -1))
    cases = pd.DataFrame({"patient_number": np.arange(len(y)) if patients is None else patients, "site": ""})
    return Outcome(task, features, "external", probabilities[None]), cases


def binary(scores):
    high = 1 / (1 + np.exp(-scores))
    return np.column_stack([1 - high, high])


def planned(slides, **changes):
    settings = settings_for("grade", **changes)
    cases = Roster.of(slides, settings).cases
    return plan_tasks(cases, settings), cases


@pytest.mark.parametrize("seed", range(3))
def test_auc_its_variance_and_the_roc_curve_match_the_definitions(seed):
    random = np.random.default_rng(seed)
    y = np.repeat([0, 1], [25, 10])
    scores = (y + random.normal(size=35)).round()
    wins = (np.sign(scores[y == 1, None] - scores[y == 0]) + 1) / 2
    probabilities = binary(scores)[None]
    assert ranks.auc(y, probabilities)[0] == pytest.approx(reference.roc_auc_score(y, scores))
    delong = wins.mean(axis=1).var(ddof=1) / 10 + wins.mean(axis=0).var(ddof=1) / 25
    assert (ranks.auc_influence(y, probabilities) ** 2).sum() == pytest.approx(delong)
    curve = metrics.roc_table(external(y, probabilities[0])[0])
    assert np.trapezoid(curve["tpr"], curve["fpr"]) == pytest.approx(wins.mean(), abs=0.005)


def test_metrics_of_three_classes_match_scikit_learn():
    random = np.random.default_rng(0)
    y = random.integers(3, size=60)
    probabilities = np.array([random.dirichlet(1 + 1.5 * np.eye(3)[label]) for label in y])
    outcome, cases = external(y, probabilities)
    row, called = metrics.metric_row(outcome, cases), probabilities.argmax(axis=1)
    assert row["kappa"] == pytest.approx(reference.cohen_kappa_score(y, called, weights="quadratic"))
    assert row["balanced_accuracy"] == pytest.approx(reference.balanced_accuracy_score(y, called))
    wilson = binomtest(int((called == y).sum()), 60).proportion_ci(method="wilson")
    assert (row["accuracy_low"], row["accuracy_high"]) == pytest.approx(wilson, abs=0.005)
    areas = [
        reference.roc_auc_score(y[both] == b, probabilities[both, b] / probabilities[both, a])
        for a, b in combinations(range(3), 2)
        for both in [np.isin(y, [a, b])]
    ]
    assert row["auc"] == pytest.approx(np.mean(areas))
    table = metrics.class_table(outcome)[["precision", "recall", "f1", "n"]]
    np.testing.assert_allclose(table.T, reference.precision_recall_fscore_support(y, called))
    assert metrics.confusion_table(outcome)["n"].tolist() == reference.confusion_matrix(y, called).ravel().tolist()
    without = [
        reference.cohen_kappa_score(np.delete(y, i), np.delete(called, i), weights="quadratic") for i in range(60)
    ]
    np.testing.assert_allclose(kappa_influence(y, probabilities[None], ordered=True)[0], np.mean(without) - without)


def test_a_perfect_score_on_few_patients_is_not_certain_and_copies_add_no_certainty():
    y = np.repeat([0, 1], 5)
    row = metrics.metric_row(*external(y, binary(2.0 * y - 1)))
    assert row["auc"] == row["auc_high"] == 1 and 0.5 < row["auc_low"] < 0.8 and row["kappa_low"] < 0.5
    y = np.repeat([0, 1], 20)
    scores = binary(y + np.random.default_rng(0).normal(size=40))
    once = metrics.metric_row(*external(y, scores))
    thrice = metrics.metric_row(*external(y.repeat(3), scores.repeat(3, axis=0), np.arange(40).repeat(3)))
    assert thrice["auc_low"] == pytest.approx(once["auc_low"], abs=0.005)


def test_paired_intervals_cover_the_true_difference_and_use_the_pairing():
    random, y, rows = np.random.default_rng(0), np.repeat([0, 1], 40), []
    for _ in range(200):
        shared = 0.9 * random.normal(size=80)
        one, two = (external(y, binary(gap * y + shared + 0.436 * random.normal(size=80))) for gap in (1.19, 0.742))
        rows.append(metrics.comparison_row(one[0], two[0], one[1]))  # AUCs of 0.8 and 0.7
    table = pd.DataFrame(rows)
    assert 0.92 <= ((table["low"] < 0.1) & (table["high"] > 0.1)).mean() <= 0.99
    assert (table["p_value"] < 0.05).mean() > 0.6
    assert ((table["p_value"] < 0.05) == (table["low"] > 0)).all()


@pytest.mark.parametrize("signal", [0, 1.5])
def test_intervals_cover_the_true_auc_and_null_labels_are_rarely_significant(signal):
    table = simulate(MultiFovClassifier(trees=20), (25, 15), signal, cohorts=100, repeats=5)
    assert coverage(table, table["fold_models"].mean()) >= 0.91
    assert (table["auc_high"] - table["auc_low"]).mean() < 5.2 * table["auc"].std()  # an exact interval has 3.9
    assert signal or (table["p_value"] < 0.05).mean() <= 0.05


def test_site_alone_predicts_labels_that_follow_it_and_within_site_auc_removes_that():
    slides = slide_table("grade", ("low", "high"), (20, 20)).assign(site=np.repeat(list("abab"), [17, 3, 3, 17]))
    plan, cases = planned(slides)
    row = metrics.metric_row(site_baseline(plan.whole, cases["site"].to_numpy(str)), cases)
    assert 0.75 < row["auc"] < 0.9
    scores = binary((slides["site"] == "b").to_numpy(float))[None]
    assert ranks.auc_within(plan.whole.y, scores, slides["site"].to_numpy(str)) == 0.5


@pytest.mark.parametrize("sites", [2, 5, 10])
def test_sites_that_hold_the_classes_evenly_score_as_chance(sites):
    plan, cases = planned(slide_table("grade", ("low", "high"), 10).assign(site=np.arange(20) % sites))
    row = metrics.metric_row(site_baseline(plan.whole, cases["site"].to_numpy(str)), cases)
    assert row["auc"] == row["balanced_accuracy"] == 0.5


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_patients_together_and_hold_every_class(seed):
    random = np.random.default_rng(seed)
    slides = slide_table("grade", GRADES, random.integers(3, 15, 3), slides_each=3)
    slides = slides.assign(case=slides["slide"])[random.random(len(slides)) < 0.7]
    slides = pd.concat([slides, slide_table("grade", GRADES, 3).add("x").assign(grade=np.repeat(GRADES, 3))])
    plan, cases = planned(slides, seed=seed)
    for folds in plan.whole.folds:
        assert (cases.groupby(["patient"]).apply(lambda own, folds=folds: len(set(folds[own.index]))) == 1).all()
        counts = pd.crosstab(plan.whole.y, folds)
        assert counts.shape == (3, 3) and counts.min().min() > 0 and (np.ptp(counts.to_numpy(), axis=1) <= 4).all()
    assert len({tuple(folds) for folds in plan.whole.folds}) == 2


def test_inner_folds_shrink_to_the_smallest_class():
    y = np.repeat([0, 1], [10, 4])
    assert len(inner_splits(y, np.arange(14) // 2, 5, 0)) == 2
    assert inner_splits(y, np.minimum(np.arange(14), 10), 5, 0) == []


def test_folds_by_site_and_permutations_within_site():
    slides = slide_table("grade", ("low", "high"), (12, 12)).assign(site=list("aaaabbbbccddabccccddddee"))
    plan, cases = planned(slides, cv={"group_by": "site", "repeats": 5})
    assert all(pd.Series(folds).groupby(cases["site"]).nunique().max() == 1 for folds in plan.whole.folds)
    shuffled = permute_labels(plan.whole, cases, settings_for("grade"), 0)
    assert (shuffled.y != plan.whole.y).any()
    assert pd.crosstab(cases["site"], shuffled.y).equals(pd.crosstab(cases["site"], plan.whole.y))
    with pytest.raises(TooFewError, match="every class in at least two"):
        planned(slides.assign(site=slides["grade"]), cv={"group_by": "site"})
    with pytest.raises(InputError, match="needs a `site` column"):
        planned(slides.drop(columns="site"), cv={"group_by": "site"})


def test_classes_and_tasks_are_ordered():
    assert order_classes(["10", "9", "9"]) == (("9", "10"), True)
    assert order_classes(["malignant", "benign"]) == (("benign", "malignant"), False)
    plan, _ = planned(slide_table("grade", GRADES, 3))
    assert [task.name for task in plan.pairs] == ["low_vs_high", "low_vs_intermediate", "intermediate_vs_high"]
    plan, _ = planned(slide_table("grade", GRADES, (3, 3, 2), slides_each=2))
    assert [task.name for task in plan.pairs] == ["low_vs_intermediate"] and "'high'" in plan.caveats[0]


@pytest.mark.parametrize("condition", ["Scanner = new", "scanner==New", "scanner != old"])
def test_a_patient_with_one_held_out_slide_is_held_out_whole(condition):
    slides = slide_table("grade", ("low", "high"), 4, slides_each=2).assign(scanner=["New", *["old"] * 15])
    plan, _ = planned(slides, validate_on=condition)
    assert plan.whole.external.tolist() == [True, *[False] * 7]


@pytest.mark.parametrize(
    ("columns", "changes", "error", "message"),
    [
        ({}, {"cv": {"folds": 5}}, TooFewError, r"low: 6, high: 4\. .*cv.folds=4"),
        ({"grade": None}, {}, TooFewError, "by class: none"),
        ({"pixels": list("abcdefghia")}, {}, InputError, r"s000 \(patient p000\) and s009 \(patient p009\)"),
        ({}, {"validate_on": "site"}, InputError, "COLUMN=VALUE"),
        ({"site": "MGH"}, {"validate_on": "site=BI"}, InputError, "values include: MGH"),
        ({"site": "MGH"}, {"validate_on": "site=MGH"}, InputError, "every patient"),
        ({"site": "MGH"}, {"validate_on": "site!=MGH"}, InputError, "nobody"),
        ({}, {"validate_on": "lab=2"}, InputError, "no column 'lab'"),
    ],
)
def test_cohorts_that_cannot_be_validated_are_refused_with_the_cause(columns, changes, error, message):
    with pytest.raises(error, match=message):
        check_cohort(slide_table("grade", ("low", "high"), (6, 4)).assign(**columns), settings_for("grade", **changes))


def test_calibrating_to_each_folds_classes_leaves_a_model_of_noise_at_chance():
    plan, cases = planned(slide_table("grade", GRADES, (8, 7, 5)), cv={"repeats": 1})
    random, ordinal, trials = np.random.default_rng(0), OrdinalClassifier(MultiFovClassifier(trees=5)), []
    for _ in range(100):
        X = with_keys(random.normal(size=(20, 5)), slide=np.arange(20))
        data = Packed(dask.delayed(X), pd.DataFrame({"rows": [1] * 20}), 1, 1)
        trials.append(Trial(plan.whole, "noise", ordinal, data))
    with dask.config.set(scheduler="sync"):
        outcomes = [result.patient for result in cross_validate(trials, np.arange(20))]
    assert np.mean([metrics.auc_row(each, cases)["auc"] for each in outcomes]) == pytest.approx(0.5, abs=0.025)
    assert np.mean([ranks.auc(each.y, each.probabilities) for each in outcomes]) < 0.465

import glum
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from hgdist.learn.bags import Bags, equal_weights, with_keys
from hgdist.learn.forest import Forest
from hgdist.learn.lasso import Lasso, best_step
from hgdist.learn.linear import OneAgainstAll
from hgdist.learn.mrmr import MRMR, quantile_codes
from hgdist.learn.multi_fov import MultiFovClassifier
from hgdist.learn.ordinal import OrdinalClassifier


def noisy(count, features=5, classes=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, features))
    score = X[:, 0] + X[:, 1] / 2 + random.normal(size=count) * 0.7
    return X, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


@pytest.mark.parametrize("estimator", [Forest(), Lasso(), OneAgainstAll(), OneAgainstAll("svm")], ids=repr)
def test_estimators_work_in_a_pipeline_with_named_classes_gaps_and_constants(estimator):
    X, y = noisy(150, 12)
    X[::7, 0], X[:, 5], X[:, 6] = np.nan, 3.0, np.nan
    labels = np.array(["UDH", "DCIS"])[y]
    assert cross_val_score(make_pipeline(MRMR(3), estimator), X, labels, cv=3, scoring="roc_auc").mean() > 0.75
    assert cross_val_score(estimator, X, labels, cv=3).mean() > 0.65


@pytest.mark.parametrize("seed", range(3))
def test_mrmr_matches_its_plain_twin(seed):
    X, y = noisy(200, 10, classes=3, seed=seed)
    X[:, 4] = X[:, 0] + X[:, 4] / 5
    codes = [np.searchsorted(np.quantile(column, [0.25, 0.5, 0.75], method="lower"), column) for column in X.T]
    chosen = []

    def merit(j):
        redundancy = np.mean([mutual_info_score(codes[j], codes[i]) for i in chosen] or [0])
        return mutual_info_score(codes[j], y) - redundancy

    for _ in range(5):
        chosen.append(max(set(range(10)) - set(chosen), key=merit))
    assert MRMR(5).fit(X, y).ranking_.tolist() == chosen


def test_mrmr_skips_copies_and_constants_and_sees_a_rare_value():
    X, y = noisy(400, 3)
    X = np.column_stack([np.ones(400), X[:, 0], X[:, 0], X[:, 1]])
    assert MRMR(4).fit(X, y).ranking_.tolist() == [1, 3, 2]
    assert quantile_codes(np.float32([[0], *[[1]] * 9]), 4).tolist() == [[0, *[3] * 9]]


def test_a_tree_of_one_feature_is_scikit_learns_on_the_same_bootstrap():
    X, y = noisy(300, classes=3)
    X, new = X[:, :1].round(1), np.linspace(-3, 3, 500)[:, None] + 1e-4
    drawn = np.random.default_rng(5).multinomial(300, np.full(300, 1 / 300))
    tree = DecisionTreeClassifier().fit(X[drawn > 0], y[drawn > 0], sample_weight=drawn[drawn > 0])
    forest = Forest(trees=1, seed=5).fit(X, y)
    assert forest.threshold_[0] == pytest.approx(tree.tree_.threshold[0], abs=1e-6)
    np.testing.assert_allclose(forest.predict_proba(new), tree.predict_proba(new), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_forest_is_as_near_scikit_learns_as_two_of_those_are(classes):
    (X, y), (new, _) = noisy(300, classes=classes), noisy(2500, seed=1)
    theirs = [RandomForestClassifier(200, random_state=seed).fit(X, y) for seed in range(2)]
    ours = Forest(200).fit(X, y)
    first, second = (forest.predict_proba(new) for forest in theirs)
    assert np.std(ours.predict_proba(new) - first) < 1.1 * np.std(second - first)
    assert len(ours.left_) == pytest.approx(sum(tree.tree_.node_count for tree in theirs[0].estimators_), rel=0.03)


def test_the_forest_draws_by_weight_and_splits_neighbouring_floats():
    y = np.repeat([0, 1], [90, 10])
    assert Forest(200).fit(np.zeros((100, 2)), y, 1 + 8 * y).predict_proba([[0, 0]])[0, 1] == pytest.approx(
        0.5, abs=0.02
    )
    X = np.where(y, np.nextafter(np.float32(3e38), np.float32(np.inf)), np.float32(3e38))[:, None]
    assert (Forest().fit(X, y).predict(X) == y).all()


@pytest.mark.parametrize("step", [3, 20, 40])
def test_the_lasso_matches_glum(step):
    X, y = noisy(80, 120, classes=3)
    X[:, 10:40] += 2 * X[:, :1]
    y, scaled = y > 0, StandardScaler().fit_transform(X)
    ours = Lasso(step=step).fit(X, y)
    theirs = glum.GeneralizedLinearRegressor(
        family="binomial", l1_ratio=1, alpha=ours.lambdas_[step], gradient_tol=1e-8
    )
    theirs.fit(scaled, y * 1.0)
    np.testing.assert_allclose(ours.coef_[0], theirs.coef_, atol=0.02)
    assert ours.intercept_[0] + np.log(y.mean() / (1 - y.mean())) == pytest.approx(theirs.intercept_, abs=0.02)
    assert not ours.path_[0, :, :-1].any() and ours.path_[1, :, :-1].any()


def test_a_lasso_that_chooses_its_step_has_the_whole_paths_weights_there():
    X, y = noisy(80, 30)
    chosen = Lasso().fit(X, y)
    assert 0 < chosen.step_ < 49
    np.testing.assert_array_equal(chosen.coef_, Lasso(step=chosen.step_).fit(X, y).coef_)


def test_the_lasso_has_no_opinion_without_features_and_takes_the_middle_of_a_tie():
    y = np.repeat([0, 1, 2], [20, 5, 1])
    np.testing.assert_allclose(Lasso().fit(np.ones((25, 3)), y[:25]).predict_proba([[1, 2, 3]]), 0.5)
    np.testing.assert_allclose(Lasso().fit(np.ones((26, 3)), y).predict_proba([[1, 2, 3]]), 1 / 3)
    assert best_step(np.array([0.5, 1, 1, 1, 0.9])) == 2


def test_one_against_all_matches_glum_and_liblinear():
    X, y = noisy(200, classes=4)
    scaled, weights = StandardScaler().fit_transform(X), np.linspace(0.5, 1.5, 200)
    logistic = OneAgainstAll(cost=0.5).fit(X, y, weights)
    for label in range(4):
        theirs = glum.GeneralizedLinearRegressor(family="binomial", l1_ratio=0, alpha=1 / 100, gradient_tol=1e-9)
        theirs.fit(scaled, (y == label) * 1.0, sample_weight=weights)
        np.testing.assert_allclose(logistic.coef_[label], theirs.coef_, atol=1e-3)
    svm = LinearSVC(intercept_scaling=100, tol=1e-10, dual=False).fit(scaled, y)
    np.testing.assert_allclose(OneAgainstAll("svm").fit(X, y).coef_, svm.coef_, atol=1e-3)


def test_slides_and_classes_weigh_alike():
    weights = equal_weights(np.array([0, 0, 0, 1, 2]), np.array([0, 0, 0, 0, 1]))
    np.testing.assert_allclose(weights / weights.sum(), [1 / 12, 1 / 12, 1 / 12, 1 / 4, 1 / 2])


def test_the_consensus_averages_fovs_then_the_sizes_that_a_slide_has():
    X = with_keys(np.zeros((6, 1)), slide=list("aaaabb"), part=[250, 250, 250, 500, 250, 500])
    high = np.array([0.1, 0.2, 0.3, 0.8, 0.6, np.nan])
    slides, probabilities = MultiFovClassifier().conclude(Bags.of(X, np.column_stack([1 - high, high])))
    assert slides.tolist() == [0, 1]
    np.testing.assert_allclose(probabilities[:, 1], [0.5, 0.6])


def test_the_multi_fov_classifier_votes_and_skips_a_size_that_one_class_lacks():
    values, y = noisy(120)
    sizes = np.where((y == 1) & (np.arange(120) % 4 == 0), 500, 250)
    X = with_keys(values, slide=np.arange(120), part=sizes)
    votes = MultiFovClassifier(votes=True).fit(X, y).predict_proba(X)
    assert np.isnan(votes[sizes == 500]).all() and set(votes[sizes == 250].ravel()) <= {0, 0.5, 1}
    pipeline, X = make_pipeline(MultiFovClassifier(features=2)), X[sizes == 250]
    assert cross_val_score(pipeline, X, y[sizes == 250], groups=X[:, 0], cv=GroupKFold(3)).mean() > 0.65


def test_ordinal_probabilities_are_calibrated_on_new_slides():
    def cohort(seed):
        random = np.random.default_rng(seed)
        y = random.choice(3, 600, p=[0.6, 0.3, 0.1])
        values = (y + random.normal(size=600)).repeat(8)[:, None] + 2 * random.normal(size=(4800, 3))
        return with_keys(values, slide=np.arange(600).repeat(8)), y

    (X, y), (new, truth) = cohort(0), cohort(1)
    model = OrdinalClassifier(MultiFovClassifier(trees=10)).fit(X, y.repeat(8))
    calibrated, raw = (each.predict_slides(new)[1] for each in (model, model.estimator_))
    assert calibrated.min() >= 0 and np.allclose(calibrated.sum(axis=1), 1)
    for third in np.split(np.argsort(calibrated[:, 0]), 3):
        np.testing.assert_allclose(
            calibrated[third].mean(axis=0), np.bincount(truth[third], minlength=3) / 200, atol=0.1
        )
    assert np.log(calibrated[np.arange(600), truth]).mean() > np.log(raw[np.arange(600), truth]).mean() + 0.05

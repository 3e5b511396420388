"""The forest and the lasso beside their peers, the full grading protocol, and how often the intervals cover."""

import tempfile
import time

import dask.dataframe as dd
import glum
import numpy as np
import pandas as pd
from distributed import Client
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from hgdist.learn.bags import RowClassifier
from hgdist.learn.forest import Forest
from hgdist.learn.lasso import Lasso
from hgdist.learn.linear import OneAgainstAll
from hgdist.learn.multi_fov import MultiFovClassifier
from hgdist.settings.root import Settings
from hgdist.studies import grade_analysis
from tests.benchmarks.harness import Row, cpu_seconds, data
from tests.learn.cohorts import LOOPBACK, grade_cohort
from tests.learn.simulation import coverage, simulate

FOVS = {4000: 8, 2000: 32, 1000: 125, 500: 500, 250: 2000}
METHODS = {
    "forest, 10 × 3 folds": (MultiFovClassifier(), {"repeats": 10, "folds": 3}),
    "logistic, 5 × 5 folds": (RowClassifier(OneAgainstAll()), {"repeats": 5, "folds": 5}),
    "nested lasso, 3 × 9 folds": (RowClassifier(Lasso(steps=20, folds=3)), {"repeats": 3, "folds": 9}),
}


def run():
    with threadpool_limits(1):
        yield from (forest(50, 25), forest(5600, 56000), lasso())
        yield from intervals()
    yield protocol()


def forest(trained, scored):
    random = np.random.default_rng(0)
    X = random.normal(size=(trained + max(scored, 5000), 5)).astype(np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=len(X)) > 0
    models = Forest(), RandomForestClassifier(50, random_state=0)
    ours, peer = (
        cpu_seconds(lambda m=m: m.fit(X[:trained], y[:trained]).predict_proba(X[-scored:]), repeats=3) for m in models
    )
    areas = [roc_auc_score(y[trained:], model.predict_proba(X[trained:])[:, 1]) for model in models]
    assert areas[0] > areas[1] - 0.03
    work = f"50 trees: fit {trained:,} FOVs, score {scored:,}"
    return Row(work, f"{1e3 * ours:.1f} ms", f"scikit-learn {1e3 * peer:.0f} ms", f"{peer / ours:.1f}×", "2×")


def lasso():
    table = pd.read_csv(data() / "dcis-table" / "features.csv")
    X, y = table.filter(regex="^(Mean|SD)_").to_numpy(), (table["diagnosis"] == "DCIS").to_numpy(float)
    fitted, scaled = Lasso(step=0).fit(X, y), StandardScaler().fit_transform(X)
    theirs = glum.GeneralizedLinearRegressor(
        family="binomial", l1_ratio=1, alpha_search=True, alpha=fitted.lambdas_.tolist()
    )
    ours, peer = cpu_seconds(lambda: fitted.fit(X, y)), cpu_seconds(lambda: theirs.fit(scaled, y), repeats=3)
    assert np.corrcoef(scaled @ fitted.path_[-1, 0, :-1], scaled @ theirs.coef_path_[-1])[0, 1] > 0.999
    return Row(
        "Lasso path, 167 × 392, 50 λ", f"{1e3 * ours:.0f} ms", f"glum {1e3 * peer:.0f} ms", f"{peer / ours:.1f}×", "2×"
    )


def intervals(cohorts=200):
    for name, (estimator, folds) in METHODS.items():
        tables = [simulate(estimator, (46, 20), signal, cohorts=cohorts, **folds) for signal in (0, 1.5, 3)]
        truths = [table["fold_models"].mean() for table in tables]
        covered = ", ".join(
            f"{coverage(t, truth):.1%} at AUC {truth:.2f}" for t, truth in zip(tables, truths, strict=True)
        )
        null = f"{(tables[0]['p_value'] < 0.05).mean():.1%} of null cohorts significant"
        yield Row(f"95% intervals, {cohorts} simulated cohorts each: {name}", covered, result=null, target="95%; 5%")


def protocol(repeats=20, workers=2):
    """All of a default run's experiments, which are more than the paper's, on stored simulated features."""
    measured = grade_cohort((46, 60, 20), fovs=FOVS, widths=(50, 117, 36))
    with tempfile.TemporaryDirectory() as folder, Client(n_workers=workers, **LOOPBACK):
        measured.rows.to_parquet(folder, write_index=False, compute_kwargs={"scheduler": "sync"})
        measured.rows = dd.read_parquet(folder, split_row_groups=False)
        start = time.perf_counter()
        metrics = grade_analysis.analyse(measured, Settings(cv={"repeats": repeats})).metrics
        minutes = (time.perf_counter() - start) / 60
    assert metrics.loc[0, "auc"] > 0.95 and metrics.query("features == 'texture'")["auc"].max() < 0.7
    work = f"Grading protocol, 126 slides × 2,665 FOVs, {repeats} × 3 folds, {workers} workers"
    return Row(work, f"{minutes:.1f} min", target="10 min")

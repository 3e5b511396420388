"""A fitted classifier over a whole Dask table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask_ml.wrappers import ParallelPostFit
from sklearn.base import BaseEstimator

from hgdist.learn.bags import PART, SLIDE, Bags, mean_of_known_by
from hgdist.learn.packing import parts_of, shuffle_keys, to_matrix, values_of

IDENTIFIERS = ("slide", "case", "piece", "size_um", "x_um", "y_um")


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


class TableScorer(BaseEstimator):
    """A fitted classifier that reads columns by name, and keeps each row's identifiers beside its probabilities."""

    def __init__(self, classifier: Any, classes: Sequence[str], features: Sequence[str], part: str) -> None:
        self.classifier = classifier
        self.classes = classes
        self.features = features
        self.part = part

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> "TableScorer":
        return self

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame:
        probabilities = self.classifier.predict_proba(to_matrix(rows, self.features, self.part))
        return self.label(rows, probabilities)

    def label(self, rows: pd.DataFrame, probabilities: np.ndarray) -> pd.DataFrame:
        scores = dict(zip(probability_columns(self.classes), probabilities.T, strict=True))
        return rows[[name for name in IDENTIFIERS if name in rows]].assign(**scores)

    def over(self, rows: dd.DataFrame) -> dd.DataFrame:
        meta = self.label(rows._meta, np.empty((0, len(self.classes))))
        return ParallelPostFit(self, predict_proba_meta=meta).predict_proba(narrow(rows, self.features))


def narrow(rows: dd.DataFrame, features: Sequence[str]) -> dd.DataFrame:
    """The identifiers and these features."""
    return rows[[name for name in dict.fromkeys([*IDENTIFIERS, *features]) if name in rows.columns]]


@dataclass(frozen=True)
class Scores:
    bags: Bags
    means: pd.DataFrame
    """Of each slide's features, by slide number."""


def score_slides(scorer: TableScorer, rows: dd.DataFrame, slides: pd.Index) -> Scores:
    """Score every row on the workers, and bring back one line a bag. A slide's number is its place in `slides`."""
    # Optimising would fuse the reading into each of the two, and so read every partition twice.
    pairs = zip(*(table.to_delayed(optimize_graph=False) for table in (rows, scorer.over(rows))), strict=True)
    reduce = dask.delayed(partial(_reduce, slides, list(scorer.features), scorer.part, len(scorer.classes)))
    bags, means = zip(*dask.compute(*(reduce(*pair) for pair in pairs)), strict=True)
    return Scores(join_bags(bags), pd.concat(means).sort_index())


def join_bags(bags: Sequence[Bags]) -> Bags:
    return Bags(*(np.concatenate(parts) for parts in zip(*(vars(each).values() for each in bags), strict=True)))


def _reduce(
    slides: pd.Index, features: list[str], part: str, classes: int, rows: pd.DataFrame, scored: pd.DataFrame
) -> tuple[Bags, pd.DataFrame]:
    keys = np.zeros((len(rows), PART + 1), np.float32)
    keys[:, SLIDE], keys[:, PART] = slides.get_indexer(rows["slide"]), parts_of(rows, part)
    order = np.argsort(shuffle_keys(rows, features, 0), kind="stable")  # sums must not depend on the rows' order
    order = order[keys[order, SLIDE] >= 0]
    numbers, means = mean_of_known_by(keys[order, SLIDE].astype(int), values_of(rows, features)[order])
    return Bags.of(keys[order], scored.iloc[order, -classes:].to_numpy()), pd.DataFrame(means, numbers)

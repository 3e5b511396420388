"""The multi-FOV classifier (Basavanhally 2013): selection and a forest for each size, and their consensus."""

from typing import Any, Self

import numpy as np

from hgdist.learn.bags import KEYS, PART, SLIDE, Bags, SlideClassifier, equal_weights, mean_by, take
from hgdist.learn.forest import Forest
from hgdist.learn.mrmr import MRMR


class MultiFovClassifier(SlideClassifier):
    """X comes from `with_keys`, with the FOV size (or the resolution) as each row's part.

    A size that some class lacks gets no forest, and its rows no score. `balance` is `equal` (classes weigh alike),
    `natural` (as they come) or `undersampled` (every class keeps as many slides as the rarest has).
    """

    def __init__(
        self,
        features: int = 5,
        trees: int = 50,
        bins: int = 4,
        votes: bool = False,
        balance: str = "equal",
        columns: tuple[int, ...] | None = None,
        seed: int = 0,
    ) -> None:
        self.features = features
        self.trees = trees
        self.bins = bins
        self.votes = votes
        self.balance = balance
        self.columns = columns
        self.seed = seed

    def fit(self, X: np.ndarray, y: Any) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        columns = np.arange(X.shape[1] - KEYS) if self.columns is None else np.array(self.columns)
        sizes, slides = X[:, PART].copy(), X[:, SLIDE].copy()
        kept = self._undersample(slides, y) if self.balance == "undersampled" else True
        self.forests_: dict[float, tuple[np.ndarray, Forest]] = {}
        previous: tuple[np.ndarray, ...] = ()
        for size in np.unique(sizes).tolist():
            rows = np.flatnonzero((sizes == size) & kept)
            if len(np.unique(y[rows])) < len(self.classes_):
                continue
            data = slides[rows], take(X, rows, columns)
            # Sizes larger than the images all hold the same FOVs.
            if not previous or not all(
                np.array_equal(*two, equal_nan=True) for two in zip(data, previous, strict=True)
            ):
                ranking, forest = self._fit_size(*data, y[rows])
            self.forests_[size], previous = (columns[ranking], forest), data
        return self

    def _fit_size(self, slides: np.ndarray, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Forest]:
        weights = equal_weights(slides, y, by_class=self.balance == "equal")
        ranking = MRMR(self.features, self.bins).fit(values, y, weights).ranking_
        return ranking, Forest(self.trees, self.seed).fit(values[:, ranking], y, weights)

    def _undersample(self, slides: np.ndarray, y: np.ndarray) -> np.ndarray:
        members = [np.unique(slides[y == label]) for label in range(len(self.classes_))]
        random, fewest = np.random.default_rng(self.seed), min(map(len, members))
        return np.isin(slides, [random.choice(group, fewest, replace=False) for group in members])

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        probabilities = np.full((len(X), len(self.classes_)), np.nan)
        sizes = X[:, PART].copy()
        for size, (columns, forest) in self.forests_.items():
            rows = np.flatnonzero(sizes == np.float32(size))
            probabilities[rows] = forest.predict_proba(take(X, rows, columns))
        if self.votes:
            winners = np.floor(probabilities / probabilities.max(axis=1, keepdims=True))  # a tie shares the vote
            return winners / winners.sum(axis=1, keepdims=True)
        return probabilities

    def conclude(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """The mean over the sizes that a slide has, however many FOVs each holds."""
        return mean_by(bags.slide, bags.probabilities)

    def chosen(self) -> dict[float, np.ndarray]:
        return {size: columns for size, (columns, _) in self.forests_.items()}

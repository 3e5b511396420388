"""Folds that keep a group (a patient or a site) together and spread each class evenly."""

from typing import Any

import numpy as np


def deal(y: np.ndarray, groups: np.ndarray, folds: int, random: np.random.Generator) -> np.ndarray:
    """Each sample's fold. Groups go in random order, large ones first, to the fold that most lacks their classes."""
    labels, members = np.unique(y, return_inverse=True)[1], np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((members.max() + 1, labels.max() + 1))
    np.add.at(counts, (members, labels), 1)
    # Blurring the sizes lets repeats differ even where no two groups are the same size.
    order = np.argsort(-counts.sum(axis=1) * random.uniform(0.3, 1, len(counts)))
    # The first group of a class in a fold counts extra, so that every fold gets every class where it can.
    shares = counts / counts.sum(axis=0) + (counts > 0)
    held, fold_of = np.zeros((folds, counts.shape[1])), np.zeros(len(counts), int)
    for group in order:
        fold_of[group] = np.argmin(held @ (shares[group] + 1e-6))
        held[fold_of[group]] += shares[group]
    return fold_of[members]


def groups_per_class(y: np.ndarray, groups: np.ndarray) -> list[int]:
    return [len(np.unique(groups[y == label])) for label in np.unique(y)]


def trains_on_every_class(y: np.ndarray, fold_of: np.ndarray) -> bool:
    return min(groups_per_class(y, fold_of)) > 1


def inner_splits(y: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> list[tuple[Any, Any]]:
    """Training and test masks, both with every class. Folds shrink to the smallest class, perhaps to none."""
    folds = min(folds, *groups_per_class(y, groups))
    fold_of = deal(y, groups, folds, np.random.default_rng(seed))
    splits = [(fold_of != fold, fold_of == fold) for fold in range(folds)]
    return [split for split in splits if all(len(np.unique(y[side])) == len(np.unique(y)) for side in split)]

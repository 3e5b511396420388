"""How well calls agree with labels. Probabilities are runs × cases × classes; the call is the most probable class."""

import numpy as np


def confusion(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Runs × actual × predicted."""
    classes = np.eye(probabilities.shape[2])
    return classes[y].T @ classes[calls(probabilities)]


def calls(probabilities: np.ndarray) -> np.ndarray:
    """A tie goes to the lower class, whatever the order of a sum left in the last bit."""
    return probabilities.round(12).argmax(axis=-1)


def kappa(tables: np.ndarray, *, ordered: bool) -> np.ndarray:
    """Cohen's kappa of confusion tables, with quadratic weights if the classes are ordered."""
    numbers = np.arange(tables.shape[-1])
    costs = (numbers[:, None] - numbers) ** 2 if ordered else numbers[:, None] != numbers
    by_chance = tables.sum(axis=-1, keepdims=True) * tables.sum(axis=-2, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return 1 - (costs * tables).sum(axis=(-2, -1)) * tables.sum(axis=(-2, -1)) / (costs * by_chance).sum(
            axis=(-2, -1)
        )


def kappa_influence(y: np.ndarray, probabilities: np.ndarray, *, ordered: bool) -> np.ndarray:
    """Runs × cases, by the jackknife."""
    count = probabilities.shape[2]
    one_less = confusion(y, probabilities)[:, None] - np.eye(count**2).reshape(-1, count, count)
    without = np.take_along_axis(kappa(one_less, ordered=ordered), y * count + calls(probabilities), axis=1)
    without = np.nan_to_num(without, nan=0, posinf=0, neginf=0)
    return without.mean(axis=1, keepdims=True) - without


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN of nothing."""
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)

"""Fitted classifiers as named arrays, and back. Saved models depend on these names: add to them, never change them."""

from typing import Any

import numpy as np

from hgdist.learn.bags import RowClassifier, SlideClassifier
from hgdist.learn.forest import Forest
from hgdist.learn.linear import LinearClassifier
from hgdist.learn.multi_fov import MultiFovClassifier
from hgdist.learn.ordinal import OrdinalClassifier

Arrays = dict[str, np.ndarray]
_LINEAR = ("fill", "centre", "scale", "coef", "intercept")
_FOREST = ("fill", "roots", "feature", "threshold", "left", "shares")


def features_used(classifier: SlideClassifier) -> np.ndarray:
    """A model reads at least one, so that its arrays have a shape."""
    used = np.unique(np.concatenate([*classifier.chosen().values(), []])).astype(int)
    return used if len(used) else np.array([0])


def capture(classifier: Any, used: np.ndarray) -> Arrays:
    """The arrays of a classifier that reads only the features `used`."""
    if isinstance(classifier, OrdinalClassifier):
        odds = {"ordinal/slope": np.array(classifier.slope_), "ordinal/cuts": classifier.cuts_}
        return odds | capture(classifier.estimator_, used)
    if isinstance(classifier, RowClassifier):
        fitted, kept = classifier.estimator_, np.searchsorted(classifier.columns_, used)
        arrays = {f"linear/{name}": getattr(fitted, f"{name}_")[..., kept] for name in _LINEAR[:-1]}
        return arrays | {"linear/intercept": fitted.intercept_}
    arrays = {"forests/sizes": np.array(list(classifier.forests_)), "forests/votes": np.array(classifier.votes)}
    for number, (columns, forest) in enumerate(classifier.forests_.values()):
        arrays[f"forests/{number}/columns"] = np.searchsorted(used, columns)
        arrays |= {f"forests/{number}/{name}": getattr(forest, f"{name}_") for name in _FOREST}
    return arrays


def restore(arrays: Arrays, *, classes: int, features: int) -> SlideClassifier:
    """KeyError or ValueError unless the arrays make a sound model: the forest's kernel checks no bounds."""

    def get(name: str, *shape: int, dtype: type = np.float64) -> np.ndarray:
        array = arrays[name]
        fits = array.ndim == len(shape) and all(
            want in (-1, have) for want, have in zip(shape, array.shape, strict=True)
        )
        if not fits or not np.can_cast(array.dtype, dtype) or np.isnan(array).any():
            raise ValueError(f"{name} has the wrong shape or content")
        return np.array(array, dtype)

    for name, shape in (("centre", (features,)), ("scale", (features,)), ("limit", ())):
        get(f"training/{name}", *shape)
    restored: Any = _linear(get, classes, features) if "linear/coef" in arrays else _forests(get, classes, features)
    restored.classes_ = np.arange(classes)
    if "ordinal/slope" not in arrays:
        return restored
    ordinal = OrdinalClassifier(restored)
    ordinal.estimator_, ordinal.classes_ = restored, restored.classes_
    ordinal.slope_, ordinal.cuts_ = float(get("ordinal/slope")), get("ordinal/cuts", classes - 1)
    return ordinal


def _linear(get: Any, classes: int, features: int) -> RowClassifier:
    fitted, rows = LinearClassifier(), classes if classes > 2 else 1
    for name, shape in zip(_LINEAR, [(features,)] * 3 + [(rows, features), (rows,)], strict=True):
        setattr(fitted, f"{name}_", get(f"linear/{name}", *shape))
    classifier = RowClassifier(fitted)
    classifier.estimator_, classifier.columns_ = fitted, np.arange(features)
    return classifier


def _forests(get: Any, classes: int, features: int) -> MultiFovClassifier:
    classifier = MultiFovClassifier(votes=bool(get("forests/votes")))
    classifier.forests_ = {}
    for number, size in enumerate(get("forests/sizes", -1).tolist()):
        folder, forest = f"forests/{number}", Forest()
        columns = get(f"{folder}/columns", -1, dtype=np.int64)
        forest.left_ = left = get(f"{folder}/left", -1, dtype=np.uint32)
        forest.roots_ = get(f"{folder}/roots", -1, dtype=np.uint32)
        forest.feature_ = get(f"{folder}/feature", len(left), dtype=np.uint32)
        forest.fill_ = get(f"{folder}/fill", len(columns), dtype=np.float32)
        forest.threshold_ = get(f"{folder}/threshold", len(left), dtype=np.float32)
        forest.shares_ = get(f"{folder}/shares", len(left), classes, dtype=np.float32)
        nodes = np.arange(len(left))
        # Children come after their parent, so every descent ends, and no value exceeds a leaf's threshold.
        sound = np.where(left == nodes, forest.threshold_ == np.inf, (left > nodes) & (left < len(left) - 1))
        inside = forest.roots_.max() < len(left) and forest.feature_.max() < len(columns)
        if not (sound.all() and inside and columns.min() >= 0 and columns.max() < features):
            raise ValueError(f"{folder} is not a forest")
        classifier.forests_[size] = columns, forest
    return classifier

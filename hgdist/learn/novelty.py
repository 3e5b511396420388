"""How far a slide lies from those that a model was trained on. A slide is the mean of its rows."""

import numpy as np
import pandas as pd

from hgdist.learn.bags import CASE, KEYS, SLIDE
from hgdist.learn.state import Arrays

MIN_LIMIT = 3.0


def describe_training(X: np.ndarray, trained: np.ndarray, used: np.ndarray) -> Arrays:
    """The limit is beyond 99% of the training slides, each measured against the others."""
    rows = np.flatnonzero(trained[X[:, CASE].astype(int)])
    slides = pd.DataFrame(X[np.ix_(rows, KEYS + used)], dtype=np.float64).groupby(X[rows, SLIDE]).mean()
    centre, scale, count = slides.mean().fillna(0).to_numpy(), slides.std().to_numpy(), len(slides)
    scale = np.where(scale > 0, scale, np.inf)
    squares = np.nan_to_num((slides.to_numpy() - centre) / scale) ** 2
    # The squared z-score against the mean and deviation of the other slides, in closed form.
    left_out = (
        squares * count**2 * max(count - 2, 1) / ((count - 1) * np.maximum((count - 1) ** 2 - count * squares, 1e-9))
    )
    own = np.sqrt(np.minimum(left_out, 100).mean(axis=1))
    limit = max(float(np.quantile(own, 0.99)), MIN_LIMIT)
    return {"training/centre": centre, "training/scale": scale, "training/limit": np.array(limit)}


def distances(arrays: Arrays, slides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The root mean square of each slide's z-scores, and whether it is far or lacks most features."""
    scores = (slides - arrays["training/centre"]) / arrays["training/scale"]
    known = np.isfinite(scores).sum(axis=1)
    distance = np.sqrt(np.nansum(scores**2, axis=1) / np.maximum(known, 1))
    return distance, (distance > arrays["training/limit"]) | (2 * known < scores.shape[1])

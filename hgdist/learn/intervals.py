"""Confidence intervals for scores from repeated cross-validation. docs/statistics.md gives the reasoning."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit


class Interval(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True)
class Estimate:
    """A score between 0 and 1."""

    values: np.ndarray
    """Its value in each repeat."""
    influence: np.ndarray
    """Repeats × patients: how much each patient moves it."""
    size: float
    """The number of coin tosses that would tell as much, where the score is so extreme that nobody moves it."""
    folds: int | None
    """None for a fixed model on an external set."""

    def interval(self, chance: float = 0.5) -> Interval:
        """Wilson's 95% interval at the number of tosses that the corrected variance is worth."""
        value, variance = float(self.values.mean()), corrected_variance(self.values, self.influence, self.folds)
        if np.isnan(value):
            return Interval(np.nan, np.nan, np.nan, np.nan)
        tosses = min(value * (1 - value) / variance, self.size) if variance > 0 and 0 < value < 1 else self.size
        pull = self.critical**2 / tosses
        spread = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
        low, high = ((value + pull / 2 + sign * spread) / (1 + pull) for sign in (-1, 1))
        above = stdtr(self.freedom, (chance - value) * np.sqrt(tosses / (chance * (1 - chance))))
        return Interval(value, max(min(low, value), 0), min(max(high, value), 1), min(2 * above, 1))

    @property
    def freedom(self) -> int:
        return max(self.influence.shape[1] - 2, 1)

    @property
    def critical(self) -> float:
        return float(stdtrit(self.freedom, 0.975))


def corrected_variance(values: np.ndarray, influence: np.ndarray, folds: int | None) -> float:
    """The variance of the mean over repeats, from cohort to cohort.

    Treating the out-of-fold scores as fixed counts each patient as a test case only. But a patient also trains the
    models that score the others. That adds at most as much again, and shows in how far each patient's influence
    varies between repeats, which train on different patients.
    """
    fixed = float((influence.mean(axis=0) ** 2).sum())
    if folds is None:
        return fixed
    if len(values) == 1:
        return 2 * fixed
    unsteady = float(influence.var(axis=0, ddof=1).sum())
    return fixed + min(fixed, (folds - 1) * unsteady) + float(values.var(ddof=1)) / len(values)


def difference(first: Estimate, second: Estimate) -> Interval:
    """First minus second, on the same patients and folds, by recovering variances from the two intervals (MOVER)."""
    one, two = first.interval(), second.interval()
    variances = [corrected_variance(each.values, each.influence, each.folds) for each in (first, second)]
    apart = corrected_variance(first.values - second.values, first.influence - second.influence, first.folds)
    product = np.sqrt(np.prod(variances))
    correlation = np.clip((sum(variances) - apart) / (2 * product), -1, 1) if product > 0 else 0.0

    def reach(a: float, b: float) -> float:
        return float(np.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0)))

    value = one.value - two.value
    down, up = reach(one.value - one.low, two.high - two.value), reach(one.high - one.value, two.value - two.low)
    error = max(down if value > 0 else up, 1e-12) / first.critical
    return Interval(value, value - down, value + up, float(2 * stdtr(first.freedom, -abs(value) / error)))

"""Misses against false alarms. Only a score above the threshold is accepted, so a tie is never split."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtrik

from fusion_worker.compiled import FloatArray, IntArray
from fusion_worker.errors import SettingsError
from fusion_worker.evaluation.intervals import share
from fusion_worker.evaluation.results import Curve, Estimate, OperatingPoint

EXACT_SCORES = 1 << 20
_THINNING = 1.005
_CURVE_POINTS = 120


def require_rate(name: str, rate: float) -> None:
    if not 1e-15 <= rate < 1:
        raise SettingsError(f"{name} must be between 0 and 1, such as 0.01 for 1%, not {rate}")


def trials_needed(false_rate: float) -> int:
    """The rule of three: fewer trials could not show this rate even if none of them went wrong."""
    return math.ceil(3 / false_rate - 1e-6)


def alarms_allowed(false_rate: float, trials: ArrayLike) -> IntArray:
    allowed: IntArray = np.floor(false_rate * np.asarray(trials) + 1e-9).astype(np.int64)
    return allowed


class Strangers:
    """The scores of the trials that ought to be rejected. Trials beyond them had no score."""

    def __init__(self, scores: FloatArray, trials: int, counts: IntArray | None = None) -> None:
        order = np.argsort(-scores)
        self.trials = trials
        self._negated = np.append(-scores[order], np.inf)
        self._above = np.arange(len(order) + 1) if counts is None else np.append(0, np.cumsum(counts[order]))

    @property
    def scored(self) -> int:
        return int(self._above[-1])

    def threshold(self, alarms: ArrayLike) -> FloatArray:
        """The lowest threshold with at most so many scores above it."""
        places = np.searchsorted(self._above, alarms, "right") - 1
        return np.where(places < 0, np.inf, -self._negated[places])

    def above(self, thresholds: FloatArray) -> IntArray:
        return self._above[np.searchsorted(self._negated, -thresholds, "left")]

    def at_least(self, thresholds: FloatArray) -> IntArray:
        places = np.searchsorted(self._negated[:-1], -thresholds, "right")
        return np.where(thresholds == -np.inf, self.trials, self._above[places])


class ScoreTally:
    """Gathers any number of scores in little memory.

    Beyond `EXACT_SCORES`, neighbours are raised to the highest of them. The count above any threshold is
    then too high by at most 0.5%, and never too low.
    """

    def __init__(self) -> None:
        self._fresh: list[FloatArray] = []
        self._fresh_count = 0
        self._thinned: list[tuple[FloatArray, IntArray]] = []

    def add(self, scores: FloatArray) -> None:
        self._fresh.append(scores)
        self._fresh_count += len(scores)
        if self._fresh_count > EXACT_SCORES:
            falling = np.sort(np.concatenate(self._fresh))[::-1]
            steps = _THINNING ** np.arange(math.log(len(falling), _THINNING))
            starts = np.unique(steps.astype(np.int64)) - 1
            self._thinned.append((falling[starts], np.diff(starts, append=len(falling))))
            self._fresh, self._fresh_count = [], 0

    def strangers(self, trials: int) -> Strangers:
        parts: list[tuple[NDArray[Any], NDArray[Any]]] = [*self._thinned]
        parts += [(scores, np.ones(len(scores), np.int64)) for scores in [np.empty(0), *self._fresh]]
        scores, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
        return Strangers(scores, trials, counts)


class Tradeoff:
    """Mates against strangers. `credits` is what each mate counts for when it is accepted."""

    def __init__(self, scores: FloatArray, credits: FloatArray, people: IntArray, strangers: Strangers):
        self.scores, self.credits, self.people, self.strangers = scores, credits, people, strangers

    def misses(self, false_rate: float) -> FloatArray:
        return self._misses(alarms_allowed(false_rate, self.strangers.trials))

    def at(self, false_rate: float) -> OperatingPoint:
        trials = self.strangers.trials
        if trials < trials_needed(false_rate):
            return OperatingPoint(false_rate, None)
        fixed = share(self.misses(false_rate), self.people)
        # The threshold is an estimate too. Its distribution-free bounds are squared and added to the
        # interval that a fixed threshold would have (Zou and Donner's method of variance recovery).
        fewest, most = np.ceil(bdtrik([0.025, 0.975], trials, false_rate) - 1e-9)
        strict, lax = (float(self._misses(alarms).mean()) for alarms in (fewest - 1, most))
        low = fixed.value - math.hypot(fixed.value - fixed.low, fixed.value - lax)
        high = fixed.value + math.hypot(fixed.high - fixed.value, strict - fixed.value)
        at_most = self.strangers.scored < int(alarms_allowed(false_rate, trials)) and fixed.value > 0
        return OperatingPoint(false_rate, Estimate(fixed.value, max(low, 0), min(high, 1)), at_most)

    def curve(self) -> Curve:
        """The rates that thresholds really give, from no false alarm to as many as the lists hold."""
        alarms = np.append(0, np.geomspace(1, max(self.strangers.scored, 1), _CURVE_POINTS).round())
        thresholds = np.unique(self.strangers.threshold(alarms))[::-1]
        order = np.argsort(self.scores)
        rejected = np.append(0, np.cumsum(self.credits[order]))
        accepted = rejected[-1] - rejected[np.searchsorted(self.scores[order], thresholds, "right")]
        false_rates = self.strangers.above(thresholds) / max(self.strangers.trials, 1)
        return Curve(false_rates.tolist(), (1 - accepted / len(order)).tolist())

    def area(self) -> Estimate:
        """The chance that a mate outscores a stranger, a tie counting half: the area under the ROC."""
        if self.strangers.trials == 0:
            return Estimate(0.5, 0, 1)
        beaten_by = (self.strangers.above(self.scores) + self.strangers.at_least(self.scores)) / 2
        return share(1 - beaten_by / self.strangers.trials, self.people)

    def _misses(self, alarms: ArrayLike) -> FloatArray:
        return 1 - self.credits * (self.scores > self.strangers.threshold(alarms))

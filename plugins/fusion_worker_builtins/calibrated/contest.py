"""Corrects a subset's derived weights by a softmax on the sample."""

import math
from typing import NamedTuple

import numpy as np

from fusion_worker.plugin import BoolArray, FloatArray, IntArray
from fusion_worker_builtins.calibrated.newton import Loss, minimise
from fusion_worker_builtins.calibrated.sample import Sample

# Weights are fitted on at most this many enrolled probes, and as many unenrolled.
MOST_FOR_WEIGHTS = 4000
_CONTENDERS = 5
# From a prior that lets the data move the weights freely, to one that all but holds them to theory.
_PRIOR_WIDTHS = 0.5 ** np.arange(5)
# A slope may lose the first share of its derived value freely. A stiff penalty holds it short of the second.
_FREE_FALL, _MOST_FALL, _WALL = 0.9, 0.99, 3000.0


class Contest(NamedTuple):
    """Each probe's leading candidates, who compete in a softmax with "none of these"."""

    features: FloatArray  # (probe, contender, direction)
    odds: FloatArray  # (probe, contender): log odds against "none of these" under the derived weights
    is_mate: BoolArray
    folds: IntArray

    def without(self, fold: int) -> "Contest":
        others = self.folds != fold
        return Contest(self.features[others], self.odds[others], self.is_mate[others], self.folds[others])

    def correction(self, start: FloatArray, falls: FloatArray) -> FloatArray:
        """The likeliest move along each direction with which no higher score counts against a candidate.

        Slopes and offsets balance each other, so the limit is part of the fit and not applied after it.
        """

        def loss(change: FloatArray) -> tuple[float, FloatArray, FloatArray]:
            value, gradient, curvature = self._loss(change)
            steep = falls[falls @ change > _FREE_FALL]
            excess = steep @ change - _FREE_FALL
            return (
                value + _WALL * float(excess @ excess) / 2,
                gradient + _WALL * excess @ steep,
                curvature + _WALL * steep.T @ steep,
            )

        move = _averaged_over_priors(loss, minimise(loss, np.eye(len(start)), start))
        return move / max(float((falls @ move).max()) / _MOST_FALL, 1)

    def free_correction(self, start: FloatArray) -> FloatArray:
        """The likeliest move under the widest prior and no limit, as models of format 1 have it."""
        return minimise(self._loss, np.eye(len(start)), start)

    def _loss(self, change: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        features, odds, is_mate, _ = self
        flat = features.reshape(-1, len(change))
        logits = odds + (flat @ change).reshape(odds.shape)
        peaks = logits.max(axis=1, initial=0)
        chances = np.exp(logits - peaks[:, None])
        totals = chances.sum(axis=1) + np.exp(-peaks)
        chances /= totals[:, None]
        # A probe that is beyond doubt adds nothing to the curvature, and most are.
        open_ = np.flatnonzero(np.maximum(chances.max(axis=1), np.exp(-peaks) / totals) < 1 - 1e-4)
        weighted = features[open_] * chances[open_, :, None]
        means = weighted.sum(axis=1)
        squares = weighted.reshape(-1, len(change)).T @ features[open_].reshape(-1, len(change))
        value = (np.log(totals) + peaks).sum() - logits[is_mate].sum()
        return value, (chances - is_mate).ravel() @ flat, squares - means.T @ means


def contest(
    sample: Sample,
    usable: BoolArray,
    missed: BoolArray,
    miss_rate: float,
    weighed: tuple[FloatArray, FloatArray],
    derived_ratios: FloatArray,
    directions: FloatArray,
) -> Contest:
    """`missed` marks the probes whose mate, if they have one, is listed by none of the subset."""
    enrolled, unenrolled = (
        np.flatnonzero(usable & (sample.enrolled == kind))[:MOST_FOR_WEIGHTS] for kind in (1, 0)
    )
    rows = np.concatenate([enrolled, unenrolled])
    ratios = np.append(derived_ratios, -np.inf)  # the last stands for no candidate
    slots = np.arange(max(sample.candidate_counts.max(), 1))
    firsts, mates = sample.candidate_starts[rows, None], sample.mates[rows, None]
    table = np.where(slots < sample.candidate_counts[rows, None], firsts + slots, -1)
    contenders = np.take_along_axis(table, np.argsort(-ratios[table], 1, "stable")[:, :_CONTENDERS], 1)
    is_mate = (contenders == firsts + mates) & (mates >= 0) & ~missed[rows, None]
    # Odds among some of a softmax's classes do not depend on the rest, so a probe whose mate is among
    # the rest can be left out.
    kept = is_mate.any(axis=1) | missed[rows]
    contenders = contenders[kept]

    (evidence, shares), cells = weighed, np.full(len(ratios), -1)
    cells[contenders.ravel()] = np.arange(contenders.size)
    entries = np.flatnonzero((cells[sample.candidates] >= 0) & (shares > 0))
    inputs = np.zeros((contenders.size, sample.lengths.shape[1], 4))
    values, parts = evidence[entries], shares[entries]
    inputs[cells[sample.candidates[entries]], sample.entry_matchers[entries]] = np.column_stack(
        [values * parts, parts, values, np.ones(len(entries))]
    )
    features = (
        inputs.reshape(contenders.size, directions.shape[1] - 1) @ directions[:, :-1].T + directions[:, -1]
    )
    odds = ratios[contenders] - math.log(len(unenrolled) / len(enrolled) + miss_rate)
    return Contest(
        features.reshape(*odds.shape, len(directions)), odds, is_mate[kept], sample.folds[rows[kept]]
    )


def _averaged_over_priors(loss: Loss, near: FloatArray) -> FloatArray:
    """The best move under each width of prior, weighted by Laplace's approximation of its evidence.

    Where the derived weights are already right, as for independent matchers, a correction is only noise.
    """
    _, gradient, curvature = loss(near)
    pull = curvature @ near - gradient
    precisions = np.outer(_PRIOR_WIDTHS**-2, np.ones(len(near)))
    precisions[:, 0] = 1  # the bias stays free, so that probabilities are right on average
    posteriors = curvature + precisions[:, None] * np.eye(len(near))
    moves = np.linalg.inv(posteriors) @ pull
    logs = (moves @ pull + np.log(precisions).sum(axis=1) - np.linalg.slogdet(posteriors)[1]) / 2
    average: FloatArray = np.average(moves, axis=0, weights=np.exp(logs - logs.max()))
    return average

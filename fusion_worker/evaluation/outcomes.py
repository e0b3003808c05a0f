"""The few numbers that are kept of each probe, so that its lists need not be."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fusion_worker.align.batch import Batch
from fusion_worker.compiled import BoolArray, FloatArray, IntArray
from fusion_worker.errors import PluginError
from fusion_worker.evaluation.folds import Keys
from fusion_worker.fusion.order import places
from fusion_worker.fusion.pipeline import checked_scores
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.messages import Decision

DECISIONS: tuple[Decision, ...] = get_args(Decision)
_DECISION_CODES = {None: DECISIONS.index("inconclusive")} | {name: at for at, name in enumerate(DECISIONS)}
# A list without scores is ordered by rank, below every list with them.
_UNSCORED = -1e30

OUTCOME = np.dtype(
    [
        # The first and last place that the mate shares with its equals; 0 where it is not listed.
        ("first", np.int32),
        ("last", np.int32),
        ("length", np.int32),
        ("mate_score", np.float64),  # minus infinity where there is none, as for the next
        ("top_score", np.float64),
        ("decision", np.int8),
    ]
)
Outcomes = NDArray[Any]


@dataclass(frozen=True)
class Travellers:
    """What is true of each probe, whoever ranks it."""

    person_keys: Keys
    enrolled: BoolArray
    impostors: IntArray  # gallery entries other than the mate

    @cached_property
    def people(self) -> IntArray:
        return np.unique(self.person_keys, return_inverse=True)[1].astype(np.int64)

    @cached_property
    def enrolled_people(self) -> IntArray:
        return self.people[self.enrolled]

    @property
    def comparisons(self) -> int:
        """With impostors. The sum is in floating point, as large galleries could overflow an integer."""
        return int(self.impostors.sum(dtype=np.float64))


def impostor_counts(batch: Batch, mates: IntArray, enrolled: BoolArray) -> IntArray:
    """Without a gallery size, the listed candidates are all the gallery that is known."""
    listed = np.diff(batch.candidate_starts) - (mates >= 0)
    counts: IntArray = np.maximum(batch.gallery_sizes.max(axis=1) - enrolled, listed)
    return counts


def rank1_credits(outcomes: Outcomes) -> FloatArray:
    """A mate that shares first place with n - 1 others counts 1/n, as it would if lots were drawn."""
    credits: FloatArray = (outcomes["first"] == 1) / np.maximum(outcomes["last"], 1)
    return credits


def matcher_outcomes(batch: Batch, mates: IntArray, matcher: int) -> tuple[Outcomes, FloatArray]:
    """What one matcher's own lists give, and its impostors' scores."""
    entries = np.flatnonzero(batch.entry_matchers == matcher)
    owners, ranks = batch.entry_probes[entries], batch.entry_ranks[entries]
    scores = batch.entry_scores[entries]
    scores = np.where(np.isnan(scores), _UNSCORED * ranks, scores)
    is_mate = batch.entry_candidates[entries] == mates[owners]
    outcomes = _outcomes(scores, batch.lengths[:, matcher])
    found = owners[is_mate]
    outcomes["mate_score"][found] = scores[is_mate]
    equals = np.bincount(owners[scores == outcomes["mate_score"][owners]], minlength=len(batch))[found]
    outcomes["first"][found] = ranks[is_mate] - (equals - 1) / 2
    outcomes["last"][found] = ranks[is_mate] + (equals - 1) / 2
    return outcomes, scores[~is_mate]


def fused_outcomes(batch: Batch, mates: IntArray, strategy: Strategy) -> tuple[Outcomes, FloatArray]:
    """What a strategy gives, and its impostors' scores."""
    scores = checked_scores(strategy, batch)
    outcomes = _outcomes(scores, np.diff(batch.candidate_starts))
    listed = mates[mates >= 0]
    outcomes["mate_score"][mates >= 0] = scores[listed]
    # A worker settles the last ties by id, which is no evidence. With all ids blank the mate comes before
    # its equals, and with only its own id left it comes after them.
    is_mate = np.zeros(batch.candidate_count, np.bool_)
    is_mate[listed] = True
    outcomes["first"] = places(replace(batch, id_lengths=np.zeros_like(batch.id_lengths)), scores, mates)
    outcomes["last"] = places(replace(batch, id_lengths=batch.id_lengths * is_mate), scores, mates)
    if strategy.decides:
        codes = [_DECISION_CODES.get(decision) for decision in strategy.decide(batch, scores)]
        if len(codes) != len(batch) or None in codes:
            raise PluginError("decide must give one known decision for each probe")
        outcomes["decision"] = np.where(batch.ok.any(axis=1), np.array(codes), _DECISION_CODES[None])
    return outcomes, scores[~is_mate]


def _outcomes(scores: FloatArray, lengths: IntArray) -> Outcomes:
    outcomes = np.zeros(len(lengths), OUTCOME)
    outcomes["length"] = lengths
    outcomes["mate_score"] = outcomes["top_score"] = -np.inf
    starts = np.cumsum(lengths) - lengths
    outcomes["top_score"][lengths > 0] = np.maximum.reduceat(scores, starts[lengths > 0])
    return outcomes

"""Works out the rule of one subset of matchers when it is first met: there are too many to store."""

import math
from typing import NamedTuple

import numpy as np

from fusion_worker.plugin import BoolArray, FloatArray, IntArray
from fusion_worker_builtins.calibrated import thresholds
from fusion_worker_builtins.calibrated.contest import Contest, contest
from fusion_worker_builtins.calibrated.evidence import add_up, weigh
from fusion_worker_builtins.calibrated.parameters import (
    BY_RANK,
    FOLDS,
    KNOTS,
    STEPS_PER_UNIT,
    UNREAD,
    Parameters,
)
from fusion_worker_builtins.calibrated.reading import curve_rows
from fusion_worker_builtins.calibrated.sample import Sample
from fusion_worker_builtins.calibrated.weights import clip_slopes, derive, slope_falls

_Weighed = tuple[FloatArray, FloatArray]
# Rounding the weights hides their last bits, in which linear algebra libraries differ.
_DECIMALS = 6


class Rule(NamedTuple):
    # (matcher, 4): a slope and an offset that are shared with related listers, and two that are not.
    weights: FloatArray
    bias: float
    # The log-likelihood ratio of a candidate none of whose entries count.
    unheard: float
    # The share of enrolled travellers whom none of the matchers lists.
    miss_rate: float
    threshold: float
    # On held-out people: the enrolled who were not matched, and the unenrolled behind the threshold.
    fnir: float
    unenrolled_probes: int


class Rules:
    def __init__(self, parameters: Parameters, target_fpir: float | None) -> None:
        self._target_fpir = target_fpir
        # Rules are worked out on loading, so an older model needs the older steps to give its results.
        self._format_1 = parameters.format_version == 1
        self._sample = sample = Sample.unpacked(parameters.sample)
        self._hubness = sample.hubness / STEPS_PER_UNIT
        self._log_galleries = np.log([profile.gallery_size for profile in parameters.profiles])
        self._log_misses = np.log([profile.miss_rate for profile in parameters.profiles])
        self.dependence = np.array(parameters.dependence)
        curves, count = parameters.curves.array() / STEPS_PER_UNIT, len(parameters.profiles)
        shapes = curves.shape, self.dependence.shape, sample.lengths.shape[1]
        if shapes != ((FOLDS + 1, 2, count, KNOTS), (count, count), count):
            raise ValueError("its arrays do not fit together")
        # To be listed anywhere is no worse than to be left out.
        floors = 0.01 * (1 + np.arange(KNOTS)) + (self._log_misses - self._log_galleries)[:, None]
        self.curves = np.maximum(curves, floors).reshape(-1, KNOTS)
        subsets, counts = np.unique(sample.readings, axis=0, return_counts=True)
        # The subset that reported most often in training.
        self.usual: IntArray = subsets[counts.argmax()]

    def refusal(self) -> str | None:
        """Why the sample cannot support the target FPIR, if it cannot."""
        if self._target_fpir is None:
            return None
        needed = thresholds.probes_needed(self._target_fpir)
        held = int((self._usable(self.usual) & (self._sample.enrolled == 0)).sum())
        if held >= needed:
            return None
        return (
            f"a target FPIR of {self._target_fpir:g} takes probes of at least {needed:,} people whom the "
            f"usual matchers all searched, and there are {held:,}; fit on more, or choose a higher target"
        )

    def rule(self, readings: IntArray) -> Rule:
        """`readings` says for each matcher whether it is absent, read by rank or read by score."""
        sample, present, usable = self._sample, readings != UNREAD, self._usable(readings)
        enrolled, unenrolled = usable & (sample.enrolled == 1), usable & (sample.enrolled == 0)
        log_gallery = float(self._log_galleries[present if present.any() else ~present].max())
        derived, directions = derive(present, self.dependence, self._log_misses, log_gallery)
        missed = sample.mate_listers & (present @ (1 << np.arange(len(present)))) == 0
        miss_rate = ((missed & enrolled).sum() + math.exp(derived[-1] + log_gallery)) / (enrolled.sum() + 1)

        evidence, shares = self._weigh(readings, usable, sample.folds)
        held_out = evidence - self._hubness, shares
        fits = np.tile(derived.round(_DECIMALS), (FOLDS + 1, 1))
        if present.any() and enrolled.any() and unenrolled.any():
            ratios = self._add_up(held_out, derived[None], np.zeros_like(sample.folds))[0]
            everyone = contest(sample, usable, missed, miss_rate, held_out, ratios, directions)
            fits = np.round(derived + self._changes(everyone, present, directions) @ directions, _DECIMALS)
        if self._format_1:
            clip_slopes(fits)

        threshold, fnir = math.inf, 1.0
        if self._target_fpir is not None and present.any():
            ratios, bests = self._add_up(held_out, fits, sample.folds)
            # Lists without scores give few distinct values. The final fit shifts them all a little, and
            # must not lift a whole group of unenrolled probes over the threshold.
            final = np.full_like(sample.folds, FOLDS)
            evidence, shares = self._weigh(readings, unenrolled, final)
            trials = [bests, self._add_up((evidence - self._hubness, shares), fits, final)[1]]
            if self._hubness.any():  # the FPIR must also hold for entries enrolled since the fit
                trials.append(self._add_up((evidence, shares), fits, final)[1])
            threshold = max(thresholds.threshold(trial[unenrolled], self._target_fpir) for trial in trials)
            found = np.flatnonzero(enrolled & (sample.mates >= 0) & (bests > max(threshold, 0)))
            right = ratios[sample.candidate_starts[found] + sample.mates[found]] == bests[found]
            fnir = float(1 - right.sum() / max(enrolled.sum(), 1))
        weights, bias = fits[FOLDS, :-1].reshape(-1, 4), fits[FOLDS, -1]
        unheard = min(bias, math.log(miss_rate) - log_gallery)
        return Rule(weights, bias, unheard, miss_rate, threshold, fnir, int(unenrolled.sum()))

    def _changes(self, everyone: Contest, present: BoolArray, directions: FloatArray) -> FloatArray:
        """(fold, direction): the correction without each fold, and last with all of them."""
        falls = slope_falls(present, self.dependence, directions)

        def correct(probes: Contest, start: FloatArray) -> FloatArray:
            return probes.free_correction(start) if self._format_1 else probes.correction(start, falls)

        changes = np.tile(correct(everyone, np.zeros(len(directions))), (FOLDS + 1, 1))
        for fold in range(FOLDS if self._target_fpir else 0):
            changes[fold] = correct(everyone.without(fold), changes[FOLDS])
        return changes

    def _usable(self, readings: IntArray) -> BoolArray:
        """The probes that can stand for this subset. A list with scores can also be read by rank."""
        return np.asarray((self._sample.readings >= readings).all(axis=1))

    def _weigh(self, readings: IntArray, probes: BoolArray, folds: IntArray) -> _Weighed:
        sample = self._sample
        by_rank = (readings == BY_RANK)[sample.entry_matchers]
        positions = np.where(by_rank, sample.rank_positions, sample.positions)
        rows = curve_rows(readings * probes[:, None], folds[:, None])
        layout = sample.list_starts, sample.candidates, int(sample.candidate_starts[-1])
        return weigh(*layout, positions, rows, self.curves, self.dependence)

    def _add_up(
        self, weighed: _Weighed, fits: FloatArray, probe_fits: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Each candidate's log-likelihood ratio, and each probe's best."""
        sample = self._sample
        layout = sample.list_starts, sample.candidates, sample.candidate_starts
        rules = fits[:, :-1].reshape(len(fits), -1, 4).copy(), fits[:, -1].copy(), np.full(len(fits), -np.inf)
        return add_up(*layout, *weighed, np.zeros(len(probe_fits)), probe_fits, *rules, math.inf)[1:3]

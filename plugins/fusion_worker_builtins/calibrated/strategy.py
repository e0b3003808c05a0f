"""Probabilities that each candidate is the traveller, and decisions at a target FPIR."""

import functools
import math
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from fusion_worker.plugin import (
    FAILED,
    TIMED_OUT,
    Batch,
    Decision,
    FloatArray,
    IntArray,
    SettingsError,
    Strategy,
    StrategyOptions,
    Training,
)
from fusion_worker_builtins.calibrated import fitting
from fusion_worker_builtins.calibrated.evidence import add_up, weigh
from fusion_worker_builtins.calibrated.hubs import HubTable
from fusion_worker_builtins.calibrated.parameters import FOLDS, read_parameters
from fusion_worker_builtins.calibrated.reading import Reader, curve_rows
from fusion_worker_builtins.calibrated.rules import Rule, Rules

_RULES_KEPT = 65_536
# Matchers that miss more of the enrolled than this cannot rule anyone out.
_HIGHEST_FNIR_FOR_NO_MATCH = 0.5
_DECISIONS = np.array(["match", "review", "no_match", "inconclusive"], object)
_MATCH, _REVIEW, _NO_MATCH, _INCONCLUSIVE = range(4)


class _Weighed(NamedTuple):
    """One batch's log-likelihood ratios, with what each probe's subset of matchers says of them."""

    batch: Batch
    growths: FloatArray
    terms: FloatArray
    ratios: FloatArray
    bests: FloatArray
    rivals: FloatArray
    miss_rates: FloatArray
    thresholds: FloatArray
    fnirs: FloatArray


class Calibrated(Strategy):
    """The probability that each candidate is the traveller; the remainder is "none of these"."""

    name = "calibrated"
    probabilities = True

    class Options(StrategyOptions, frozen=True):
        target_fpir: Annotated[
            Annotated[float, msgspec.Meta(gt=0, lt=1)] | None,
            msgspec.Meta(description="The highest share of unenrolled travellers to match; gives decisions"),
        ] = None
        enrolled_share: Annotated[
            Annotated[float, msgspec.Meta(gt=0, le=1)] | None,
            msgspec.Meta(description="The share of travellers expected to be enrolled; by default as fitted"),
        ] = None
        hubs: Annotated[
            bool,
            msgspec.Meta(description="Learn which gallery entries resemble many; makes the model personal"),
        ] = False

    options: Options

    @classmethod
    def fit(cls, training: Training, options: Options) -> dict[str, Any]:
        parameters: dict[str, Any] = msgspec.json.decode(
            msgspec.json.encode(fitting.fit(training, options.target_fpir, options.hubs))
        )
        return parameters

    def prepare(self) -> None:
        if self.parameters is None:
            raise SettingsError(
                "strategy 'calibrated' needs a model: make one with `fusion-worker fit --strategy calibrated`"
            )
        parameters, target_fpir = read_parameters(self.parameters), self.options.target_fpir
        if len(parameters.profiles) != len(self.matchers):
            raise SettingsError(
                f"the model is for {len(parameters.profiles)} matchers, not {len(self.matchers)}"
            )
        self.decides = target_fpir is not None
        self._enrolled_share = self.options.enrolled_share or parameters.enrolled_share
        self._reader, self._rules = Reader(parameters.profiles), Rules(parameters, target_fpir)
        if reason := self._rules.refusal():
            raise SettingsError(reason)
        self.personal = parameters.hubs is not None
        self._hubs = HubTable(parameters.hubs) if parameters.hubs else None
        self._matters = np.array([profile.matters for profile in parameters.profiles])
        # By Markov's inequality, a matcher gives a stranger this much less often than the target FPIR.
        self._strong_evidence = -math.log(target_fpir) if target_fpir else math.inf
        self._rule = functools.lru_cache(_RULES_KEPT)(self._work_out_rule)
        self._rule(self._rules.usual.tobytes())  # so that the first probe does not wait for it
        self._last: _Weighed | None = None

    def score(self, batch: Batch) -> FloatArray:
        weighed = self._weigh(batch)
        counts = np.diff(batch.candidate_starts)
        nobodies = self._log_nobodies(weighed)
        peaks = np.maximum(weighed.bests, nobodies)
        chances: FloatArray = np.exp(weighed.ratios - np.repeat(peaks, counts))
        totals = np.exp(nobodies - peaks)
        totals[counts > 0] += np.add.reduceat(chances, batch.candidate_starts[:-1][counts > 0])
        chances /= np.repeat(totals, counts)
        return chances

    def decide(self, batch: Batch, scores: FloatArray) -> list[Decision]:
        weighed = self._weigh(batch)
        # A gallery of another size changes the rate of chance hits by at most the ratio of the sizes.
        bars = np.maximum(weighed.thresholds + np.abs(weighed.growths), 0)
        familiar = self._reader.familiar(batch, weighed.growths)
        missing = (batch.statuses == FAILED) | (batch.statuses == TIMED_OUT)
        # A list from a matcher that training could not judge is as good as lost.
        unread = (batch.lengths > 0) & (self._reader.depths == 0)
        outage = ((missing | unread) & self._matters).any(axis=1)
        can_rule_out = familiar & ~outage & (weighed.fnirs <= _HIGHEST_FNIR_FOR_NO_MATCH)
        codes = np.where(can_rule_out, _NO_MATCH, _INCONCLUSIVE)
        # Where a subset has no threshold, strong evidence still deserves a person's look.
        notable = np.where(weighed.thresholds < np.inf, weighed.thresholds, self._strong_evidence)
        codes[weighed.bests > notable] = _REVIEW
        codes[familiar & (weighed.bests > bars)] = _MATCH
        codes[(weighed.rivals > bars) | (weighed.rivals == np.inf)] = _REVIEW
        decisions: list[Decision] = _DECISIONS[codes].tolist()
        return decisions

    def explain(self, batch: Batch) -> FloatArray:
        """A candidate's contributions add up to its log odds against "none of these"."""
        weighed = self._weigh(batch)
        terms = batch.spread(weighed.terms, 0.0)
        rest = weighed.ratios - self._log_nobodies(weighed)[batch.candidate_probes] - terms.sum(axis=0)
        # The prior odds are borne equally by the matchers that had a say, so not listing counts against.
        heard = batch.ok & (self._reader.depths > 0)
        heard = np.where(heard.any(axis=1, keepdims=True), heard, batch.ok)[batch.candidate_probes].T
        contributions: FloatArray = terms + heard * rest / heard.sum(axis=0)
        return contributions

    def _log_nobodies(self, weighed: _Weighed) -> FloatArray:
        """The weight of "none of these": the traveller is not enrolled, or no matcher listed them."""
        return np.log((1 - self._enrolled_share) / self._enrolled_share + weighed.miss_rates)

    def _work_out_rule(self, readings: bytes) -> Rule:
        return self._rules.rule(np.frombuffer(readings, np.int64))

    def _weigh(self, batch: Batch) -> _Weighed:
        """`score`, `decide` and `explain` are called in turn on one batch, which is weighed once."""
        last = self._last
        if last is not None and last.batch is batch:
            return last
        growths = self._reader.growths(batch)
        positions, readings = self._reader.positions(batch, growths)
        numbers: dict[bytes, int] = {}
        keys = readings.view(f"V{8 * len(self.matchers)}").ravel().tolist()
        probe_rules: IntArray = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
        rules = [self._rule(key) for key in numbers]
        weights = np.array([rule.weights for rule in rules]).reshape(-1, len(self.matchers), 4)
        facts = np.array([rule[1:] for rule in rules]).reshape(-1, len(Rule._fields) - 1)
        biases, unheard, *others = facts.T.copy()
        lists = batch.list_starts, batch.entry_candidates
        rows, model = curve_rows(readings, FOLDS), self._rules
        evidence, shares = weigh(
            *lists, batch.candidate_count, positions, rows, model.curves, model.dependence
        )
        if self._hubs:
            evidence -= self._hubs.hubness(batch)
        sums = add_up(
            *lists,
            batch.candidate_starts,
            evidence,
            shares,
            growths,
            probe_rules,
            weights,
            biases,
            unheard,
            self._strong_evidence,
        )
        miss_rates, thresholds, fnirs = (column[probe_rules] for column in others[:3])
        self._last = weighed = _Weighed(batch, growths, *sums, miss_rates, thresholds, fnirs)
        return weighed

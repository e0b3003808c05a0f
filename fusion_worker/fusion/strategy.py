"""The contract of a fusion strategy."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from fusion_worker.align.batch import OK, STATUS_NAMES, Batch
from fusion_worker.align.training import Training
from fusion_worker.compiled import FloatArray
from fusion_worker.messages import Decision, FinalStatus


class StrategyOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Subclass this to declare typed options. They are checked before the strategy sees them."""


class ProbeLists(NamedTuple):
    """One probe as plain dicts. `ranks` and `scores` go by matcher, then by candidate, best first."""

    id: str
    candidates: list[str]
    ranks: dict[str, dict[str, float]]  # only the matchers that are `ok`
    scores: dict[str, dict[str, float]]  # only those that sent scores
    statuses: dict[str, FinalStatus]
    unlisted_rank: float


class Strategy:
    """Gives each candidate a score, higher for better. Override `score` or `score_probe`.

    A probe's scores must not depend on the other probes in its batch, or on earlier calls.
    """

    name: ClassVar[str]
    Options: ClassVar[type[StrategyOptions]] = StrategyOptions
    # The model names people, and must be kept as personal data.
    personal: bool = False
    # `decide` gives decisions, so a probe that this strategy fails on is `inconclusive`.
    decides: bool = False
    # Each score is the probability that the candidate is the traveller.
    probabilities: bool = False

    def __init__(self, matchers: tuple[str, ...], options: Any, parameters: dict[str, Any] | None) -> None:
        self.matchers = matchers
        self.options = options
        self.parameters = parameters  # what `fit` returned; None without a model
        self.prepare()

    def prepare(self) -> None:
        """Check the options and parameters, raising `SettingsError`, and work out what `score` needs."""

    @classmethod
    def fit(cls, training: Training, options: Any) -> dict[str, Any] | None:
        """Learn parameters that JSON can hold. None means that these options leave nothing to learn."""
        return None

    def score(self, batch: Batch) -> FloatArray:
        """One finite score for each of the batch's candidates."""
        scores: list[float] = []
        for index in range(len(batch)):
            probe = probe_lists(batch, index)
            fused = self.score_probe(probe) if probe.candidates else {}
            scores += [fused[candidate] for candidate in probe.candidates]
        return np.array(scores, np.float64)

    def score_probe(self, probe: ProbeLists) -> Mapping[str, float]:
        """One finite score for each of `probe.candidates`. Simpler than `score`, and much slower."""
        raise NotImplementedError(f"strategy {self.name!r} defines neither score nor score_probe")

    def decide(self, batch: Batch, scores: FloatArray) -> Sequence[Decision | None]:
        """A decision for each probe. Called only where `decides` is true."""
        raise NotImplementedError

    def explain(self, batch: Batch) -> FloatArray | None:
        """(matcher, candidate): each matcher's contribution to each score, where that has a meaning."""
        return None


def probe_lists(batch: Batch, probe: int) -> ProbeLists:
    first = batch.candidate_starts[probe]
    candidates = batch.ids(slice(first, batch.candidate_starts[probe + 1]))
    ranks, scores, statuses = {}, {}, {}
    for matcher, name in enumerate(batch.matchers):
        statuses[name] = STATUS_NAMES[batch.statuses[probe, matcher]]
        if batch.statuses[probe, matcher] == OK:
            at = probe * len(batch.matchers) + matcher
            entries = slice(batch.list_starts[at], batch.list_starts[at + 1])
            listed = [candidates[index] for index in (batch.entry_candidates[entries] - first).tolist()]
            ranks[name] = dict(zip(listed, batch.entry_ranks[entries].tolist(), strict=True))
            if batch.scored[probe, matcher]:
                scores[name] = dict(zip(listed, batch.entry_scores[entries].tolist(), strict=True))
    return ProbeLists(
        batch.probes[probe], candidates, ranks, scores, statuses, float(batch.unlisted_ranks[probe])
    )


def can_fit(strategy: type[Strategy]) -> bool:
    return inspect.getattr_static(strategy, "fit") is not vars(Strategy)["fit"]

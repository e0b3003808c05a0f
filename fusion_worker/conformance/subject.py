"""A strategy under test, run as a worker would run it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fusion_worker.conformance import samples
from fusion_worker.errors import PluginError
from fusion_worker.fusion.encoding import decode_result
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.options import parse_options
from fusion_worker.fusion.pipeline import Pipeline, checked_scores
from fusion_worker.fusion.recipe import Recipe
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.join.probe import Probe
from fusion_worker.matchers import Matchers
from fusion_worker.messages import Result

_ALL_CANDIDATES = 10_000
# A matrix product's last bits can vary with the size of the batch.
_ROUNDING = 1e-9


class Subject:
    def __init__(self, strategy: type[Strategy], options: Mapping[str, Any], matchers: Matchers) -> None:
        self.strategy, self.options, self.matchers = strategy, dict(options), matchers
        self.rankings = samples.ordinary(matchers)
        self.probes = samples.joined(self.rankings, matchers)
        self.model = self.fitted()

    def fitted(self) -> Model:
        options = parse_options(self.strategy, self.options)
        return Model(
            strategy=self.strategy.name,
            matchers=list(self.matchers.names),
            options=self.options,
            parameters=self.strategy.fit(samples.training(self.matchers), options),
        )

    def pipeline(self, model: Model | None = None, explain: bool = False) -> Pipeline:
        return Pipeline(
            Recipe(model=model or self.model, top_k=_ALL_CANDIDATES, explain=explain), self.strategy
        )


def fuse(pipeline: Pipeline, probes: Sequence[Probe]) -> list[Result]:
    """The results of one batch. Where a worker would fall back, this raises what the strategy raised."""
    batch, strategy = pipeline.aligner.align(probes), pipeline.strategy
    scores = checked_scores(strategy, batch)
    if strategy.decides:
        strategy.decide(batch, scores)
    if pipeline.recipe.explain:
        strategy.explain(batch)
    fused = pipeline.fuse(probes, batch)
    if fused.fallbacks:
        raise PluginError("a worker would fall back, as `decide` or `explain` gave something it cannot use")
    return [decode_result(value) for value in fused.values]


def require_same(first: Iterable[Result], second: Iterable[Result], when: str) -> None:
    expected = {result.probe: result for result in first}
    for result in second:
        other = expected[result.probe]
        if (result.candidates, result.decision) != (other.candidates, other.decision) or not all(
            math.isclose(one, two, rel_tol=_ROUNDING, abs_tol=_ROUNDING**2)
            for one, two in zip(result.scores, other.scores, strict=True)
        ):
            raise PluginError(f"the result for probe {result.probe!r} changes {when}")


def describe(error: BaseException) -> str:
    return str(error) if type(error) is PluginError else f"{type(error).__name__}: {error}"

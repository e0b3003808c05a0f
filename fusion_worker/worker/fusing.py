"""The live strategy, under the watchdog or, after it has taken a worker down, in a process of its own."""

import logging
from collections.abc import Callable, Sequence

from fusion_worker.align import reshape
from fusion_worker.align.batch import Batch
from fusion_worker.fusion.child import START_SECONDS, PluginLost
from fusion_worker.fusion.isolation import Isolated, IsolatedPipeline
from fusion_worker.fusion.pipeline import Fused, Pipeline
from fusion_worker.fusion.recipe import Recipe
from fusion_worker.fusion.trial import trial_probes
from fusion_worker.join.probe import Probe
from fusion_worker.worker.health import STRATEGY, Health
from fusion_worker.worker.metrics import Metrics

logger = logging.getLogger(__name__)

# A strategy that hangs on this many probes in a row is left out for a while, or nothing would move.
_LOSSES_IN_A_ROW, _LEFT_OUT_SECONDS = 3, 60


class LiveFusion:
    def __init__(
        self,
        pipeline: Pipeline,
        hang_seconds: float,
        health: Health,
        metrics: Metrics,
        clock: Callable[[], float],
        isolate: Callable[[Recipe, float], Isolated] = IsolatedPipeline,
    ) -> None:
        self._health, self._metrics, self._clock, self._isolate = health, metrics, clock, isolate
        self._isolated: Isolated | None = None
        self.swap(pipeline, hang_seconds)

    def swap(self, pipeline: Pipeline, hang_seconds: float) -> None:
        self.close()
        self.pipeline, self.hang_seconds = pipeline, hang_seconds
        self._losses, self._left_out_until = 0, float("-inf")
        self._metrics.strategy.clear()
        self._metrics.strategy.labels(pipeline.strategy.name, pipeline.model_hash).set(1)

    def warm_up(self) -> None:
        """Compile now, or the first batch would look like a hang."""
        self._health.doing("the strategy's first run", START_SECONDS)
        self.pipeline.fuse_all(trial_probes(self.pipeline.recipe))

    def fuse(self, probes: Sequence[Probe], batch: Batch, isolated: bool) -> Fused:
        if isolated:
            return self._fuse_isolated(probes, batch)
        self._health.doing(STRATEGY, self.hang_seconds)
        return self.pipeline.fuse(probes, batch)

    def close(self) -> None:
        if self._isolated is not None:
            self._isolated.close()
            self._isolated = None

    def _fuse_isolated(self, probes: Sequence[Probe], batch: Batch) -> Fused:
        if self._clock() < self._left_out_until:
            return self.pipeline.fall_back(probes, batch)
        self._isolated = self._isolated or self._isolate(self.pipeline.recipe, self.hang_seconds)
        self._health.doing("the isolated strategy", START_SECONDS + 2 * self.hang_seconds)
        try:
            fused = self._isolated.fuse(probes)
            self._losses = 0
            return fused
        except PluginLost as error:
            if len(probes) == 1:
                logger.error("%s; the default strategy stands in for that probe", error)
                self._losses += 1
                if self._losses >= _LOSSES_IN_A_ROW:
                    self._left_out_until = self._clock() + _LEFT_OUT_SECONDS
                return self.pipeline.fall_back(probes, batch)
        fused = Fused([], [])
        for index, probe in enumerate(probes):
            fused.extend(self._fuse_isolated([probe], reshape.select(batch, [index])))
        return fused

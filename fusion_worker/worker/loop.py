"""The worker's loop: follow the group's assignment, and start again from the log after any failure."""

import logging
import time
from collections.abc import Callable
from contextlib import closing

from fusion_worker.log.interface import AccessError, Assignment, Log, LogError, Member, TooLargeError
from fusion_worker.settings import Settings
from fusion_worker.worker.context import Context
from fusion_worker.worker.fusing import LiveFusion
from fusion_worker.worker.health import PLUGINS, Health
from fusion_worker.worker.inputs import STUCK_SECONDS, TopicsChanged
from fusion_worker.worker.intake import Intake
from fusion_worker.worker.journal import find_home_count
from fusion_worker.worker.lookback import Lookback
from fusion_worker.worker.metrics import Metrics
from fusion_worker.worker.monitoring import Monitoring
from fusion_worker.worker.ownership import Ownership
from fusion_worker.worker.reload import Strategies
from fusion_worker.worker.shadows import Shadows
from fusion_worker.worker.topics import InternalTopics, ensure_worker_topics

logger = logging.getLogger(__name__)

_WAIT_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.05, 2.0
_SETUP_SECONDS = 180


class _Superseded(Exception):
    """The assignment ended, or the worker was told to stop, while it waited for the log."""


class Worker:
    """`step` does a bounded amount of work. Time comes only from `clock` and `sleep`."""

    def __init__(
        self,
        settings: Settings,
        strategies: Strategies,
        log: Log,
        metrics: Metrics,
        health: Health,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        matchers, registry = strategies.pipeline.matchers, metrics.registry
        self.context = Context(
            settings=settings,
            log=log,
            clock=clock,
            topics=InternalTopics.of(settings),
            metrics=metrics,
            health=health,
            intake=Intake(settings, matchers),
            fusion=LiveFusion(strategies.pipeline, strategies.hang_seconds, health, metrics, clock),
            shadows=Shadows(log, registry),
            monitoring=Monitoring(matchers, settings.monitor, metrics),
        )
        self.context.shadows.configure(strategies.shadows)
        self.stopping = False
        self._sleep = sleep
        self._member: Member | None = None
        self._ownership: Ownership | None = None
        self._home_count = self._failures = 0
        self._failing_since: float | None = None

    def run(self, new_strategies: Callable[[], Strategies | None] = lambda: None) -> None:
        """Work until `stopping` is set, then commit and leave the group."""
        try:
            self.context.fusion.warm_up()
            while not self.stopping:
                self.step()
                if (self._ownership is None or self._ownership.between_transactions) and (
                    new := new_strategies()
                ):
                    self._swap(new)
            self.finish()
        finally:
            self.close()

    def step(self) -> None:
        try:
            self._advance()
        except _Superseded:
            self._drop("rebalancing")
        except TopicsChanged:
            self._fail(LogError("an input topic was deleted or made anew"))
        except AccessError:
            raise
        except LogError as error:
            self._fail(error)

    def finish(self) -> None:
        try:
            if self._ownership is not None:
                self._ownership.hand_over()
        except LogError as error:
            logger.warning("the last transaction is left to the next owner: %s", error)

    def close(self) -> None:
        self._drop("stopping")
        self.context.shadows.configure([])
        if self._member is not None:
            self._member.close()
            self._member = None

    def last_words(self, activity: str) -> None:
        """For the watchdog's thread, when the loop has hung."""
        try:
            if activity in PLUGINS and self._ownership is not None:
                self._ownership.note_hang()
        except LogError as error:
            logger.warning("could not tell the next owner about the hang: %s", error)
        if self._member is not None:
            self._member.close()

    def _advance(self) -> None:
        context = self.context
        if self._member is None:
            self._member = self._join_group()
        assignment = self._member.assignment()
        if self._ownership is not None:
            if self._ownership.assignment is assignment:
                self._ownership.step()
                if self._ownership.commits:
                    self._failures, self._failing_since, context.health.failing = 0, None, None
                return
            self._drop("rebalancing")
        if assignment is not None and any(home < self._home_count for home in assignment.partitions):
            self._take_over(assignment)
            return
        # With more workers than homes, some stand by.
        context.health.not_ready = None if assignment else "joining the group"
        if assignment:
            self._failing_since = context.health.failing = None
        context.health.doing("waiting", _SETUP_SECONDS)
        self._sleep(_WAIT_SECONDS)

    def _join_group(self) -> Member:
        context = self.context
        context.health.doing("setting up topics", _SETUP_SECONDS)
        ensure_worker_topics(context.log, context.settings)
        with closing(context.log.reader()) as reader:
            lookback = Lookback(context.log, reader, context.clock, lambda: self._check(None))
            self._home_count = find_home_count(context.log, lookback, context.topics)
        return context.log.member(context.topics.forwarded)

    def _take_over(self, assignment: Assignment) -> None:
        context, began = self.context, self.context.clock()
        context.health.not_ready = "recovering"
        if self._failures:
            context.busy()
            ensure_worker_topics(context.log, context.settings)
        self._ownership = Ownership(context, assignment, self._home_count, lambda: self._check(assignment))
        context.busy()
        self._ownership.recover()
        # The broker answers, then. If work still fails at every try, this worker is stuck.
        if self._failures and self._failing_since is None:
            self._failing_since = began
        elif self._failing_since is not None and began - self._failing_since > STUCK_SECONDS:
            context.health.failing = "stuck: every transaction fails"
        join, seconds = self._ownership.join, context.clock() - began
        context.metrics.homes.set(len(join.homes))
        context.metrics.recovery_seconds.set(seconds)
        logger.info(
            "took over %d of %d homes with %d open probes in %.2f s",
            len(join.homes),
            self._home_count,
            len(join.open),
            seconds,
        )

    def _check(self, assignment: Assignment | None) -> None:
        if self.stopping or (self._member is not None and self._member.assignment() is not assignment):
            raise _Superseded

    def _fail(self, error: LogError) -> None:
        """The transaction may or may not have committed. Only the log knows, so memory is dropped."""
        context = self.context
        context.metrics.log_errors.inc()
        if isinstance(error, TooLargeError):
            context.size_share /= 2
        logger.warning("recovering from the log after: %s", error)
        self._drop("recovering")
        self._failures += 1
        self._sleep(min(_WAIT_SECONDS * 2 ** min(self._failures, 10), _LONGEST_BACKOFF_SECONDS))

    def _drop(self, reason: str) -> None:
        ownership, self._ownership = self._ownership, None
        self.context.health.not_ready = reason
        self.context.metrics.homes.set(0)
        if ownership is not None:
            self.context.busy()
            ownership.close()
            # Its parts refer to one another, and the next owner's state needs the room now.
            vars(ownership).clear()

    def _swap(self, strategies: Strategies) -> None:
        context, pipeline = self.context, strategies.pipeline
        context.fusion.swap(pipeline, strategies.hang_seconds)
        context.shadows.configure(strategies.shadows)
        context.monitoring.guarded(
            context.monitoring.fleet.offer_model_baseline, pipeline.recipe.model.baseline
        )
        context.metrics.reloads["applied"].inc()
        logger.info("now fusing with %s, model %s", pipeline.strategy.name, pipeline.model_hash)

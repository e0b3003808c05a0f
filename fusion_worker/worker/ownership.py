"""A worker's hold on its homes for one generation of the group: recover, then read, join, fuse and commit.

All state here is dropped after any failure or rebalance, and the next `Ownership` reads it from the log.
"""

import collections
import contextlib
import logging
import operator
import time
from collections.abc import Callable

from fusion_worker.join.state import Closings, Join, JoinLimits
from fusion_worker.log.interface import AccessError, Assignment, LogError, Reader
from fusion_worker.settings import JoinSettings
from fusion_worker.worker.clock import LogClock
from fusion_worker.worker.context import Context
from fusion_worker.worker.deadlines import Deadlines
from fusion_worker.worker.drift import DriftOwner
from fusion_worker.worker.formats import GuardedFormats
from fusion_worker.worker.inputs import Inputs
from fusion_worker.worker.journal import Journal
from fusion_worker.worker.lookback import Lookback
from fusion_worker.worker.outbox import Outbox
from fusion_worker.worker.pace import Pace
from fusion_worker.worker.publishing import Publishing
from fusion_worker.worker.routing import Routing
from fusion_worker.worker.strikes import Strikes
from fusion_worker.worker.topics import MAX_BYTES, keeps_append_time

logger = logging.getLogger(__name__)

_LOOK_AROUND_EVERY_MS, _RETRY_SWEEP_MS = 5_000, 2_000
# The broker expires offsets that are not sent for days.
_RESEND_OFFSETS_EVERY_MS = 3_600_000
_BATCH_BYTES = 1_000_000  # within Kafka's default limit
_last_appended_ms = operator.attrgetter("last_appended_ms")


def join_limits(join: JoinSettings) -> JoinLimits:
    windows_ms = (int(1000 * join.remember_complete_seconds), int(1000 * join.remember_incomplete_seconds))
    return JoinLimits(
        int(1000 * join.timeout_seconds), windows_ms, join.max_open_bytes, join.max_incomplete_bytes
    )


class Ownership(contextlib.ExitStack):
    """`check` raises once the assignment has ended or the worker must stop."""

    def __init__(
        self, context: Context, assignment: Assignment, home_count: int, check: Callable[[], None]
    ) -> None:
        super().__init__()
        self.assignment = assignment
        self._context, self._check = context, check
        homes = sorted(home for home in assignment.partitions if home < home_count)
        self.join = Join(
            context.fusion.pipeline.matchers.names, home_count, homes, join_limits(context.settings.join)
        )
        self._journal = Journal(context.topics, home_count, context.metrics)
        self._pace = Pace()
        self.commits = 0
        self._drift: DriftOwner | None = None
        self._last_appends: collections.Counter[int] = collections.Counter()
        self._sweep_after_ms = self._look_around_ms = 0

    def recover(self) -> None:
        context, join, topics = self._context, self.join, self._context.settings.topics
        self.callback(self._let_go)
        # A worker writes under the id of its lowest home. Every home has a new owner, so between them
        # they fence every worker of the last generation, and no open transaction waits to expire.
        own_id, *other_ids = (f"{context.settings.kafka.group_id}-{home}" for home in join.homes)
        context.log.fence(other_ids)
        outputs = [topics.results, topics.revisions, topics.dead_letters]
        configs = context.log.topic_configs([*outputs, *context.intake.topics])
        stated = {name: int(configs.get(name, {}).get(MAX_BYTES, _BATCH_BYTES)) for name in outputs}
        limits = {
            name: max(int(limit * context.size_share), min(limit, 1024)) for name, limit in stated.items()
        }
        writer = context.log.writer(own_id, min(_BATCH_BYTES, *limits.values()))
        self._writer = self.enter_context(contextlib.closing(writer))
        self._outbox = Outbox(topics, limits, context.metrics)
        lookback = Lookback(context.log, self._new_reader(), context.clock, self._keep_waiting)

        hang_noted = self._journal.recover(join, lookback)
        self._strikes = Strikes(join.homes.values(), context.name, hang_noted)
        self._formats = GuardedFormats(context, self._strikes.isolate, self._check)
        self.callback(self._formats.end_isolation)
        self._routing = Routing(context, join, self._outbox, self._formats.translate)
        self._publishing = Publishing(context, self._outbox, lookback, self._formats.translate)
        self._inputs = Inputs(context, join, self._new_reader())
        self._inputs.timed_topics.update(
            name for name, config in configs.items() if keeps_append_time(config)
        )
        if 0 in join.homes:
            self._drift = DriftOwner(context, lookback)
            self._inputs.also_read(self._drift.partition, self._drift.position)
        self._inputs.discover()

        # The first transaction proves that the generation still stands, and its append time sets the clock.
        began = context.clock()
        self._write()
        ended = context.clock()
        appended_ms = self._journal.last_append_ms(min(join.homes), lookback) or int(1000 * time.time())
        self._clock = LogClock(context.clock, appended_ms, began, ended)
        now_ms = self._clock.now_ms()
        join.adopt_clock(now_ms)
        self._deadlines = Deadlines(context, join, self._inputs, now_ms)
        self._resend_ms = now_ms + _RESEND_OFFSETS_EVERY_MS

    def step(self) -> None:
        self._context.busy()
        clock, deadlines, closings = self._clock, self._deadlines, Closings()
        patience_seconds = self._pace.patience_seconds(clock.now_ms(), deadlines.patience_seconds)
        chunks = self._inputs.poll(patience_seconds, self._formats.records_per_step)
        now_ms = clock.now_ms()
        if self._drift:
            chunks = self._drift.take_own(chunks)
        chunks = [chunk for chunk in chunks if chunk.offsets]
        for appended_ms in self._routing.take(chunks, now_ms, closings):
            deadlines.saw(appended_ms, now_ms)
            clock.saw(appended_ms, now_ms)
        self._last_appends.update(map(_last_appended_ms, closings.results))
        self._look_at_log(now_ms)
        deadlines.close_due(closings)
        self._publishing.publish(closings, self._strikes.isolate)
        if deadlines.caught_up and self._strikes.pending:
            self._strikes.clear()
            self._context.fusion.close()
            self._formats.end_isolation()
        now_ms, records = clock.now_ms(), sum(len(chunk.offsets) for chunk in chunks)
        if self._pace.due(now_ms, self._changed(now_ms), bool(self._outbox), records):
            self.commit()

    @property
    def between_transactions(self) -> bool:
        return not self._outbox

    def commit(self) -> None:
        context, began_ms = self._context, self._clock.now_ms()
        monitoring = context.monitoring
        if summary := monitoring.guarded(monitoring.sampler.summary):
            self._outbox.add(context.topics.monitor, 0, [None], [summary])
        if self._drift and self._drift.due(began_ms):
            self._drift.store(began_ms, self._outbox)
        if began_ms >= self._resend_ms:
            self._inputs.unsent |= self._inputs.positions
            self._resend_ms = began_ms + _RESEND_OFFSETS_EVERY_MS
        self._write()
        ended_ms = self._clock.now_ms()
        self._pace.committed(ended_ms)
        self.commits += 1
        context.metrics.commit_seconds.observe((ended_ms - began_ms) / 1000)
        for appended_ms, count in self._last_appends.items():
            context.metrics.latency_seconds.observe(self._clock.age_seconds(appended_ms), count)
        self._last_appends.clear()
        monitoring.guarded(monitoring.sampler.committed)
        context.shadows.committed()

    def hand_over(self) -> None:
        """The last commit of a worker that is stopping."""
        self._strikes.withdraw()
        self.commit()

    def note_hang(self) -> None:
        """Called by the watchdog, while the loop is stuck in a plugin and so not using the writer."""
        self._writer.commit(self._journal.hang_notes(self.join.homes), self._fence_offset, self.assignment)

    def _write(self) -> None:
        """One transaction: output, state and offsets, all or none."""
        self._context.busy()
        metrics = self._context.metrics
        for changes in self.join.changes():
            self._journal.write(changes, self._outbox)
            self._outbox.count(metrics.limits["incomplete_bytes"], changes.forgotten_early)
        # The broker checks the generation only when offsets are sent, so one is sent even if none moved.
        anchor = self._inputs.forwarded[0]
        fence_offset = {anchor: self._inputs.positions[anchor]}
        self._writer.commit(self._outbox.take(), self._inputs.unsent or fence_offset, self.assignment)
        self._fence_offset = fence_offset
        self._inputs.unsent = {}
        self._outbox.committed()
        metrics.transactions.inc()
        metrics.open_probes.set(len(self.join.open))
        metrics.open_bytes.set(self.join.open_bytes)

    def _changed(self, now_ms: int) -> bool:
        if self._outbox or now_ms >= self._resend_ms or (self._drift and self._drift.due(now_ms)):
            return True
        return any(home.dirty for home in self.join.homes.values())

    def _look_at_log(self, now_ms: int) -> None:
        if now_ms < self._sweep_after_ms:
            return
        health = self._context.health
        try:
            self._deadlines.sweep(now_ms)
            if now_ms >= self._look_around_ms:
                self._inputs.discover()
                self._inputs.measure_lag()
                self._context.metrics.measure_memory(self.join.homes.values())
                self._look_around_ms, health.not_ready = now_ms + _LOOK_AROUND_EVERY_MS, None
        except AccessError:
            raise
        except LogError as error:
            # Only deadlines have to wait. Complete probes can go on, as far as their partitions answer.
            logger.warning("deadlines wait until the broker answers: %s", error)
            health.not_ready = "the broker does not answer"
            self._sweep_after_ms = self._look_around_ms = self._clock.now_ms() + _RETRY_SWEEP_MS

    def _new_reader(self) -> Reader:
        return self.enter_context(contextlib.closing(self._context.log.reader()))

    def _keep_waiting(self) -> None:
        self._check()
        self._context.busy()

    def _let_go(self) -> None:
        context = self._context
        context.monitoring.sampler.discard()
        context.shadows.discard()
        context.fusion.close()
        context.monitoring.fleet.stop()
        context.health.stuck = None
        context.metrics.measure_memory([])
        for gauge in (context.metrics.open_probes, context.metrics.open_bytes, context.metrics.lag):
            gauge.set(0)

"""Runs the fleet's one drift detector in the worker that owns home 0, and keeps its state in the log."""

from collections.abc import Callable
from typing import Any

import msgspec

from fusion_worker.join import stored
from fusion_worker.log.interface import Chunk, Partition
from fusion_worker.worker.context import Context
from fusion_worker.worker.lookback import Lookback, Record
from fusion_worker.worker.outbox import Outbox

_STORE_EVERY_MS = 1_000
_KEY = b"detector"


class _Stored(msgspec.Struct):
    position: int
    detector: bytes
    format_version: int = stored.STATE_FORMAT_VERSION


class DriftOwner:
    """The state is stored with its position in the monitor topic, so a replay counts nothing twice.

    After a fault the detector stops, and the stored state is left as it was for the next owner to try.
    """

    def __init__(self, context: Context, lookback: Lookback) -> None:
        self._monitoring, self._fleet = context.monitoring, context.monitoring.fleet
        self.partition = Partition(context.topics.monitor, 0)
        self._state_partition = Partition(context.topics.monitor_state, 0)
        self._changed, self._stored_ms, self._running = False, 0, True
        self.position = context.log.start_offsets([self.partition])[self.partition]
        [tail] = lookback.tails({self._state_partition: 2}, lambda _, records: bool(records)).values()
        self._attempt(lambda: self._start(tail.records, context.fusion.pipeline.recipe.model.baseline))
        if not self._running:
            self.position = context.log.end_offsets([self.partition])[self.partition]

    def take_own(self, chunks: list[Chunk]) -> list[Chunk]:
        """Returns the chunks of other partitions."""
        own = [chunk for chunk in chunks if chunk.partition == self.partition]
        if not own:
            return chunks
        self.position = own[-1].next_offset
        if values := [value for chunk in own for value in chunk.values]:
            self._changed = True
            self._attempt(lambda: self._fleet.consume(values))
        return [chunk for chunk in chunks if chunk.partition != self.partition]

    def due(self, now_ms: int) -> bool:
        return self._running and self._changed and now_ms - self._stored_ms >= _STORE_EVERY_MS

    def store(self, now_ms: int, outbox: Outbox) -> None:
        def add() -> None:
            value = stored.encode(_Stored(self.position, self._fleet.state()))
            outbox.add(*self._state_partition, [_KEY], [value])

        self._attempt(add)
        self._changed, self._stored_ms = False, now_ms

    def _start(self, records: list[Record], model_baseline: dict[str, Any] | None) -> None:
        last = stored.decode(records[-1].value, _Stored) if records else None
        self._fleet.start(last.detector if last else None, model_baseline)
        self.position = last.position if last else self.position

    def _attempt(self, action: Callable[[], None]) -> None:
        faults = self._monitoring.faults
        if self._running:
            self._monitoring.guarded(action)
        if self._monitoring.faults > faults:
            self._running = False
            self._fleet.stop()

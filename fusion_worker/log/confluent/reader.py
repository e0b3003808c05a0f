"""Reads committed records through librdkafka."""

import contextlib
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Consumer, KafkaError, TopicPartition

from fusion_worker.log.confluent.bounding import bounded
from fusion_worker.log.confluent.options import Alarm, common_options, translate, translated
from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.interface import Chunk, LogError, Partition
from fusion_worker.log.kafka_python.admin import Admin
from fusion_worker.log.tuning import FETCH_BYTES, PARTITION_BYTES

# librdkafka's message objects are large, and more would not stay in the processor's cache until fused.
POLL_RECORDS = 512
_CLOSE_SECONDS = 1.0
_OPTIONS = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    # The only way to learn that markers or aborted records end a log.
    "enable.partition.eof": True,
    "check.crcs": True,
    "fetch.max.bytes": FETCH_BYTES,
    "max.partition.fetch.bytes": PARTITION_BYTES,
    "queued.max.messages.kbytes": FETCH_BYTES // 1000,
    "fetch.queue.backoff.ms": 2,
    "fetch.error.backoff.ms": 100,
    # A new assignment waits for the fetch in flight, which librdkafka cannot call back.
    "fetch.wait.max.ms": 25,
}


class ConfluentReader:
    """It can be polled again after an error."""

    def __init__(self, settings: KafkaSettings, admin: Admin) -> None:
        self._settings = settings
        self._admin = admin
        self._consumer: Consumer | None = None
        self._alarm = Alarm()
        self._positions: dict[Partition, int] = {}
        self._assigned = True
        self._heard_at = 0.0

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._positions, self._assigned = dict(positions), False
        if self._consumer is not None:
            with translated("read"):
                self._consumer.unassign()

    def poll(self, timeout_seconds: float) -> list[Chunk]:
        deadline = time.monotonic() + timeout_seconds
        try:
            with translated("read"):
                while not (chunks := self._gather(self._consume(max(deadline - time.monotonic(), 0)))):
                    self._check_silence()
                    if time.monotonic() >= deadline:
                        return []
        except LogError:
            self.close()  # The next poll starts afresh, from the last positions returned.
            self._admin.check_access()
            raise
        self._heard_at = time.monotonic()
        for chunk in chunks:
            self._positions[chunk.partition] = chunk.next_offset
        return chunks

    def close(self) -> None:
        consumer, self._consumer, self._assigned = self._consumer, None, False
        if consumer is not None:
            with contextlib.suppress(LogError), translated("close"):
                bounded(consumer.close, _CLOSE_SECONDS, "close")

    def _consume(self, timeout_seconds: float) -> list[Any]:
        if self._consumer is None:
            self._alarm = Alarm()
            # librdkafka insists on a group, but never joins it without a subscription.
            group = {"group.id": self._settings.group_id, "error_cb": self._alarm}
            self._consumer = Consumer(common_options(self._settings) | _OPTIONS | group)
        if not self._assigned:
            self._consumer.assign([TopicPartition(*each, at) for each, at in self._positions.items()])
            self._assigned, self._heard_at = True, time.monotonic()
        # `consume` alone would wait until it had all it was asked for. The binding rounds down to whole
        # milliseconds, and what was left over would be spent spinning.
        timeout_seconds += 0.001 if timeout_seconds else 0
        first = self._consumer.poll(min(timeout_seconds, self._settings.request_timeout_seconds))
        self._alarm.check("read")
        return [] if first is None else [first, *self._consumer.consume(POLL_RECORDS - 1, 0)]

    def _gather(self, messages: list[Any]) -> list[Chunk]:
        chunks: dict[tuple[str, int], Chunk] = {}
        lasts, events = {}, []
        topic = number = None
        for message in messages:
            if message.error() is not None:
                events.append(message)
                continue
            if message.partition() != number or message.topic() != topic:
                where = topic, number = message.topic(), message.partition()
                if (chunk := chunks.get(where)) is None:
                    chunk = chunks[where] = Chunk(Partition(topic, number), [], [], [], 0)
                offsets, keys, values = chunk.offsets, chunk.keys, chunk.values
            offsets.append(message.offset())
            keys.append(message.key())
            values.append(message.value())
            lasts[where] = message
        for where, chunk in chunks.items():
            kind, time_ms = lasts[where].timestamp()
            chunk.appended_at_ms = time_ms if kind == TIMESTAMP_LOG_APPEND_TIME else None
            chunk.next_offset = chunk.offsets[-1] + 1
        lost = [gap for event in events if (gap := self._apply(event, chunks))]
        return [*chunks.values(), *lost]

    def _apply(self, event: Any, chunks: dict[tuple[str, int], Chunk]) -> Chunk | None:
        """Move a chunk's end to where the log ends, or return one that says that the position is lost."""
        partition, code = Partition(event.topic(), event.partition()), event.error().code()
        if code == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return None  # librdkafka looks up a coordinator that it will never need.
        if code not in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
            raise translate(event.error(), f"read {partition.topic}")
        position = chunks[partition].next_offset if partition in chunks else self._positions[partition]
        if code == KafkaError._PARTITION_EOF:
            if event.offset() > position:
                chunks.setdefault(partition, Chunk(partition, [], [], [], 0)).next_offset = event.offset()
            return None
        self._assigned = False
        start = self._admin.start_offsets([partition])[partition]
        if start <= position <= self._admin.end_offsets([partition])[partition]:
            return None
        return Chunk(partition, [], [], [], start, position_lost=True)

    def _check_silence(self) -> None:
        """librdkafka retries in silence, so ask whether the leaders are quiet or gone."""
        if time.monotonic() > self._heard_at + self._settings.request_timeout_seconds:
            self._admin.end_offsets(self._positions)
            self._heard_at = time.monotonic()

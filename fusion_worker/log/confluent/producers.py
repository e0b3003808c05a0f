"""The transactional writer and the idempotent publisher, through librdkafka."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from fusion_worker.log.confluent.bounding import bounded
from fusion_worker.log.confluent.options import common_options, milliseconds, translate, translated
from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.interface import Assignment, LogError, Outgoing, Partition, require_offsets
from fusion_worker.log.tuning import ABORT_SECONDS, METADATA_AGE_SECONDS, PUBLISHER_BATCH_BYTES

_OPTIONS = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    # Records come in bulk and are then flushed, which does not wait for this.
    "linger.ms": 50,
    "message.max.bytes": 64 << 20,
    "queue.buffering.max.kbytes": 64 << 10,
    "delivery.report.only.error": True,
    # Back-to-back transactions are told to retry until the previous one is closed.
    "retry.backoff.ms": 1,
    "retry.backoff.max.ms": 250,
    "topic.metadata.refresh.interval.ms": milliseconds(METADATA_AGE_SECONDS),
}


class _Sender:
    """A producer whose `send` returns once every record is acknowledged, and raises if one is not."""

    def __init__(self, settings: KafkaSettings, options: dict[str, Any]) -> None:
        self._timeout_seconds = settings.request_timeout_seconds
        self._topics: set[str] = set()
        failures: list[LogError] = []
        self._failures = failures

        # Not a method: a cycle through the producer would keep its threads alive.
        def report(error: KafkaError, message: Any) -> None:
            if not failures:
                failures.append(translate(error, f"write to {message.topic()}"))

        with translated("start a producer"):
            self.producer = Producer(common_options(settings) | _OPTIONS | options | {"on_delivery": report})

    def send(self, records: Sequence[Outgoing]) -> None:
        produce = self.producer.produce
        for each in records:
            topic, partition = each.topic, each.partition
            with self._blaming_first_failure(f"write to {topic}"):
                if topic not in self._topics:
                    self._look_up(topic)
                for key, value in zip(each.keys, each.values, strict=True):
                    try:
                        produce(topic, value, key, partition)
                    except BufferError:
                        self._flush()
                        produce(topic, value, key, partition)
        with translated("write"):
            self._flush()

    def discard(self) -> None:
        with contextlib.suppress(LogError), translated("discard"):
            self.producer.purge(blocking=False)
            self.producer.poll(0)

    @contextlib.contextmanager
    def _blaming_first_failure(self, action: str) -> Iterator[None]:
        """Once one record has failed, librdkafka refuses the next for being in the wrong state."""
        try:
            with translated(action):
                yield
        except LogError as error:
            with translated(action):
                self.producer.poll(0)
            raise (self._failures or [error])[0] from None

    def _look_up(self, topic: str) -> None:
        # Left to itself, librdkafka may wait a second before it asks about a new topic.
        if error := self.producer.list_topics(topic, self._timeout_seconds).topics[topic].error:
            raise KafkaException(error)
        self._topics.add(topic)

    def _flush(self) -> None:
        unsent = self.producer.flush(self._timeout_seconds)
        if self._failures:
            raise self._failures[0]
        if unsent:
            raise LogError("cannot write: the broker did not answer in time")


class ConfluentWriter:
    def __init__(self, settings: KafkaSettings, transactional_id: str, batch_bytes: int) -> None:
        self._timeout_seconds = settings.request_timeout_seconds
        transaction_ms = milliseconds(settings.transaction_timeout_seconds)
        options = {
            "transactional.id": transactional_id,
            "transaction.timeout.ms": transaction_ms,
            "socket.timeout.ms": min(milliseconds(self._timeout_seconds), transaction_ms - 100),
            "batch.size": batch_bytes,
        }
        sender = _Sender(settings, options)
        with translated(f"take over transactional id {transactional_id}"):
            sender.producer.init_transactions(self._timeout_seconds)
        self._sender: _Sender | None = sender
        self._unfinished = False

    def commit(
        self, records: Sequence[Outgoing], offsets: Mapping[Partition, int], assignment: Assignment
    ) -> None:
        require_offsets(offsets)
        if self._unfinished or self._sender is None:
            raise LogError("this writer has failed, and must be replaced")
        self._unfinished = True
        producer = self._sender.producer
        positions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]

        def send_offsets() -> None:
            # This ignores its time limit while the group's coordinator is away (librdkafka issue 5456).
            producer.send_offsets_to_transaction(positions, assignment.group_metadata, self._timeout_seconds)

        with translated("commit"):
            producer.begin_transaction()
            try:
                self._sender.send(records)
            except LogError as error:
                if type(error) is LogError:
                    _raise_cause(producer)
                raise
            bounded(send_offsets, self._timeout_seconds, "commit")
            producer.commit_transaction(self._timeout_seconds)
        self._unfinished = False

    def close(self) -> None:
        sender, self._sender = self._sender, None
        if sender is not None and self._unfinished:
            with contextlib.suppress(LogError), translated("abort"):
                bounded(lambda: sender.producer.abort_transaction(ABORT_SECONDS), 2 * ABORT_SECONDS, "abort")
            sender.discard()


def _raise_cause(producer: Producer) -> None:
    """Records of a failed transaction are only reported as purged. Its next call tells why it failed."""
    try:
        producer.begin_transaction()
    except KafkaException as error:
        if error.args[0].txn_requires_abort():
            raise


class ConfluentPublisher:
    """It may be shared between threads, and used again after an error."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._sender: _Sender | None = None
        self._lock = threading.Lock()

    def publish(self, records: Outgoing) -> None:
        with self._lock:
            sender = self._sender or _Sender(self._settings, {"batch.size": PUBLISHER_BATCH_BYTES})
            self._sender = None
            try:
                sender.send([records])
            except BaseException:
                sender.discard()
                raise
            self._sender = sender

    def close(self) -> None:
        self._sender = None

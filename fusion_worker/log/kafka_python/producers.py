"""The transactional writer, and the idempotent publisher."""

import contextlib
import threading
import time
from collections.abc import Mapping, Sequence

from kafka.protocol.producer import InitProducerIdRequest

from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.interface import Assignment, LogError, Outgoing, Partition, require_offsets
from fusion_worker.log.kafka_python.appending import Appender, enqueue
from fusion_worker.log.kafka_python.brokers import Brokers
from fusion_worker.log.kafka_python.encoding import Identity
from fusion_worker.log.kafka_python.faults import check
from fusion_worker.log.kafka_python.transactions import Transactions
from fusion_worker.log.tuning import ABORT_SECONDS, PUBLISHER_BATCH_BYTES


class KafkaPythonWriter:
    def __init__(self, settings: KafkaSettings, transactional_id: str, batch_bytes: int) -> None:
        self._brokers = Brokers(settings)
        try:
            self._transactions = Transactions(self._brokers, transactional_id)
        except BaseException:
            self._brokers.close()
            raise
        self._appender = Appender(self._brokers, self._transactions.identity, batch_bytes)
        self._unfinished = False

    def commit(
        self, records: Sequence[Outgoing], offsets: Mapping[Partition, int], assignment: Assignment
    ) -> None:
        require_offsets(offsets)
        if self._unfinished:
            raise LogError("this writer has failed, and must be replaced")
        self._unfinished = True
        if queues := enqueue(self._brokers, records):
            self._transactions.add_partitions(queues)
            self._appender.append(queues)
        self._transactions.add_offsets(offsets, assignment.group_metadata)
        self._transactions.commit()
        self._unfinished = False

    def close(self) -> None:
        if self._unfinished:
            with contextlib.suppress(LogError):
                self._transactions.abort(time.monotonic() + ABORT_SECONDS)
        self._brokers.close()


class KafkaPythonPublisher:
    """It may be shared between threads, and used again after an error."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._brokers = Brokers(settings)
        self._appender: Appender | None = None
        self._lock = threading.Lock()

    def publish(self, records: Outgoing) -> None:
        with self._lock:
            queues = enqueue(self._brokers, [records])
            appender, self._appender = self._appender or self._brokers.persist(self._enrol), None
            appender.append(queues)
            self._appender = appender

    def close(self) -> None:
        with self._lock:
            self._brokers.close()

    def _enrol(self, deadline: float) -> Appender:
        request = InitProducerIdRequest(transactional_id=None, transaction_timeout_ms=0, max_version=4)
        [answer] = self._brokers.ask_any([request], deadline)
        check(answer.error_code, "write to any topic")
        identity = Identity(answer.producer_id, answer.producer_epoch, None)
        return Appender(self._brokers, identity, PUBLISHER_BATCH_BYTES)

"""Appends records to their partitions, each once and in order, however often a request is repeated."""

import collections
import dataclasses
import random
from collections.abc import Sequence

from kafka import errors
from kafka.protocol.producer import ProduceRequest

from fusion_worker.log.interface import ANY_PARTITION, LogError, Outgoing, Partition, TooLargeError
from fusion_worker.log.kafka_python.brokers import Brokers, by_broker, by_topic
from fusion_worker.log.kafka_python.encoding import Identity, build_batch
from fusion_worker.log.kafka_python.faults import TransientError, fault
from fusion_worker.log.partitioner import partitions_of

_ALL_REPLICAS = -1
_ROUND_BYTES = 4 << 20


@dataclasses.dataclass(slots=True)
class Queue:
    """One partition's records on their way out."""

    keys: list[bytes | None] = dataclasses.field(default_factory=list)
    values: list[bytes] = dataclasses.field(default_factory=list)
    acknowledged: int = 0
    # The batch that was last sent, with its count. A repeat must be the same batch to be recognised.
    batch: tuple[bytearray, int] | None = None


def enqueue(brokers: Brokers, records: Sequence[Outgoing]) -> dict[Partition, Queue]:
    queues: dict[Partition, Queue] = collections.defaultdict(Queue)
    for each in records:
        if len(each.keys) != len(each.values):
            raise ValueError("keys and values differ in length")
        if not each.values:
            continue
        if each.partition != ANY_PARTITION:
            queue = queues[Partition(each.topic, each.partition)]
            queue.keys += each.keys
            queue.values += each.values
            continue
        numbers = _choose_partitions(each.keys, _partition_count(brokers, each.topic))
        of_topic = {number: queues[Partition(each.topic, number)] for number in set(numbers)}
        for number, key, value in zip(numbers, each.keys, each.values, strict=True):
            queue = of_topic[number]
            queue.keys.append(key)
            queue.values.append(value)
    return dict(queues)


def _partition_count(brokers: Brokers, topic: str) -> int:
    def look_up(deadline: float) -> int:
        if not (leaders := brokers.leaders([topic], deadline).get(topic)):
            raise TransientError(f"cannot write to {topic}: there is no such topic")
        return len(leaders)

    return brokers.persist(look_up)


def _choose_partitions(keys: Sequence[bytes | None], count: int) -> list[int]:
    if count == 1:
        return [0] * len(keys)
    numbers = partitions_of([key or b"" for key in keys], count)
    if None not in keys:
        return numbers
    anywhere = random.randrange(count)
    return [anywhere if key is None else number for key, number in zip(keys, numbers, strict=True)]


class Appender:
    """Keeps a producer's sequence numbers. After an error they are in doubt, and it must be replaced."""

    def __init__(self, brokers: Brokers, identity: Identity, batch_bytes: int) -> None:
        self._brokers = brokers
        self._identity = identity
        self._batch_bytes: dict[str, int] = collections.defaultdict(lambda: batch_bytes)
        self._sequences: dict[Partition, int] = collections.defaultdict(int)

    def append(self, queues: dict[Partition, Queue]) -> None:
        """Return once every record is acknowledged."""
        while queues:
            self._brokers.persist(lambda deadline: self._send_round(queues, deadline))

    def _send_round(self, queues: dict[Partition, Queue], deadline: float) -> None:
        batches = self._next_batches(queues)
        requests = []
        for address, led in by_broker(self._brokers.locate_all(batches, deadline)).items():
            request = ProduceRequest(
                transactional_id=self._identity.transactional_id,
                acks=_ALL_REPLICAS,
                timeout_ms=round(self._brokers.settings.request_timeout_seconds * 1000),
                topic_data=by_topic((each, (each.number, batches[each][0])) for each in led),
                max_version=8,
            )
            requests.append((address, request))
        failures: list[LogError] = []
        for response in self._brokers.exchange(requests, deadline):
            for topic in response.responses:
                for answer in topic.partition_responses:
                    partition = Partition(topic.name, answer.index)
                    batch, count = batches[partition]
                    if answer.error_code in (0, errors.DuplicateSequenceNumberError.errno):
                        self._acknowledge(queues, partition, count)
                        continue
                    failure = fault(answer.error_code, f"write to {topic.name}")
                    if isinstance(failure, TooLargeError) and count > 1:
                        self._batch_bytes[topic.name], queues[partition].batch = len(batch) // 2, None
                    else:
                        failures.append(failure)
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, TransientError))

    def _next_batches(self, queues: dict[Partition, Queue]) -> dict[Partition, tuple[bytearray, int]]:
        batches, size = {}, 0
        for partition, queue in queues.items():
            if queue.batch is None:
                limit, sequence = self._batch_bytes[partition.topic], self._sequences[partition]
                queue.batch = build_batch(
                    queue.keys, queue.values, queue.acknowledged, limit, self._identity, sequence
                )
            batches[partition] = queue.batch
            if (size := size + len(queue.batch[0])) >= _ROUND_BYTES:
                break
        return batches

    def _acknowledge(self, queues: dict[Partition, Queue], partition: Partition, count: int) -> None:
        self._sequences[partition] = (self._sequences[partition] + count) % 2**31
        queue = queues[partition]
        queue.acknowledged, queue.batch = queue.acknowledged + count, None
        if queue.acknowledged == len(queue.values):
            del queues[partition]

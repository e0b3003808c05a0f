"""Fetches from one broker, in a session, so that a request names only the partitions that moved."""

import time
from collections.abc import Mapping

from kafka import errors
from kafka.protocol.consumer import FetchRequest

from fusion_worker.log.interface import Partition
from fusion_worker.log.kafka_python.brokers import Brokers, Leader, by_topic
from fusion_worker.log.kafka_python.channel import Address, Channel, Message
from fusion_worker.log.kafka_python.faults import check
from fusion_worker.log.tuning import FETCH_BYTES, PARTITION_BYTES

# The first fetch after an assignment is small and opens no session: often a few records are all it is for.
GLANCE_PARTITION_BYTES = 64 << 10

_READ_COMMITTED = 1
_NO_SESSION, _NEW_SESSION = -1, 0
_UNKNOWN_LOG_START = -1
_SESSION_LOST = (errors.FetchSessionIdNotFoundError.errno, errors.InvalidFetchSessionEpochError.errno)


class Fetcher:
    """At most one request is in flight. `channel` is the connection that it is on."""

    def __init__(self, brokers: Brokers, address: Address) -> None:
        self.channel: Channel | None = None
        self.answer_due_at = 0.0
        self._brokers = brokers
        self._address = address
        self._leaders: Mapping[Partition, Leader] = {}
        self._session_id = 0
        self._epoch = _NO_SESSION
        # Partitions whose position differs from the one that the session holds.
        self._moved: set[Partition] = set()
        self._outdated = False

    @property
    def partitions(self) -> Mapping[Partition, Leader]:
        return self._leaders

    def restart(self, leaders: Mapping[Partition, Leader]) -> None:
        """Fetch these partitions from now on, and disregard the request in flight."""
        self._leaders, self._epoch = leaders, _NO_SESSION
        self._outdated = self.channel is not None

    def note_moved(self, partition: Partition) -> None:
        self._moved.add(partition)

    def send(self, positions: Mapping[Partition, int], wait_seconds: float) -> None:
        leaders = self._leaders
        named = self._moved if self._epoch > _NEW_SESSION else leaders
        glance = self._epoch == _NO_SESSION
        limit = GLANCE_PARTITION_BYTES if glance else PARTITION_BYTES
        wait_seconds = 0 if glance else wait_seconds
        request = FetchRequest(
            max_wait_ms=round(wait_seconds * 1000),
            min_bytes=1,
            max_bytes=FETCH_BYTES,
            isolation_level=_READ_COMMITTED,
            session_id=self._session_id,  # With either of the first two epochs, this closes the old session.
            session_epoch=self._epoch,
            topics=by_topic(
                (each, (each.number, leaders[each].epoch, positions[each], _UNKNOWN_LOG_START, limit))
                for each in named
            ),
            forgotten_topics_data=[],
            min_version=11,
            max_version=11,
        )
        deadline = self._brokers.deadline()
        channel = self._brokers.channel(self._address, deadline)
        channel.send(request, deadline)
        self.channel, self.answer_due_at = channel, time.monotonic() + wait_seconds
        self._moved = set()

    def receive(self) -> list[tuple[Partition, Message]] | None:
        """The partitions that have news; None if the answer is to be disregarded."""
        channel, self.channel = self.channel, None
        outdated, self._outdated = self._outdated, False
        assert channel is not None
        response = channel.receive(self._brokers.deadline())
        self._session_id = response.session_id
        if outdated:
            return None
        if response.error_code in _SESSION_LOST:
            self._epoch = _NEW_SESSION
            return None
        check(response.error_code, "fetch")
        self._epoch = self._epoch % (2**31 - 1) + 1 if self._session_id else _NEW_SESSION
        if not self._session_id:
            # A broker with no room for a session serves partitions in the order asked, so take turns.
            served = {
                (t.topic, p.partition_index) for t in response.responses for p in t.partitions if p.records
            }
            self._leaders = dict(sorted(self._leaders.items(), key=lambda item: item[0] in served))
        return [
            (Partition(topic.topic, each.partition_index), each)
            for topic in response.responses
            for each in topic.partitions
        ]

    def abandon(self) -> None:
        """Hang up. A broker answers a connection's requests in order, so a long poll would hold others up."""
        if self.channel is not None:
            self.channel.close()
        self.channel, self._outdated, self._epoch = None, False, _NO_SESSION

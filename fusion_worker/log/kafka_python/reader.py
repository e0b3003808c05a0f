"""Reads committed records on the caller's thread."""

import collections
import contextlib
import math
import time
from collections.abc import Iterator, Mapping

from kafka import errors

from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.interface import Chunk, LogError, Partition
from fusion_worker.log.kafka_python.brokers import Brokers, Leader, by_broker, leaderless
from fusion_worker.log.kafka_python.channel import Address, readable
from fusion_worker.log.kafka_python.decoding import read_chunks
from fusion_worker.log.kafka_python.faults import TransientError, fault
from fusion_worker.log.kafka_python.fetching import Fetcher
from fusion_worker.log.kafka_python.offsets import END, START, list_offsets

# A poll stops at the first chunk that takes it past either limit.
POLL_RECORDS = 3072
POLL_BYTES = 6 << 20

_LONGEST_WAIT_SECONDS = 0.5
# A wait with less than this to run is sat out, rather than ended by hanging up.
_SHORT_WAIT_SECONDS = 0.005
_REPAIR_SECONDS = 0.1
# An answer this large suggests that there is more.
_BACKLOG_BYTES = 512 << 10


class KafkaPythonReader:
    """Holds at most one fetch from each broker. It can be polled again after an error."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._timeout_seconds = settings.request_timeout_seconds
        self._brokers = Brokers(settings)
        # A broker that holds a long poll could answer nothing else on the same connection.
        self._fetch_brokers = Brokers(settings)
        self._fetchers: dict[Address, Fetcher] = {}
        self._unread: collections.deque[Iterator[tuple[Chunk, int]]] = collections.deque()
        self.assign({})

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._positions = dict(positions)
        self._assigned_at = time.monotonic()
        self._unread.clear()
        self._owner: dict[Partition, Fetcher] = {}
        self._behind: set[Fetcher] = set()
        # Since when each partition has been failing, and the latest cause.
        self._failing: dict[Partition, float] = {}
        self._cause: LogError | None = None
        self._route_at = 0.0
        for fetcher in self._fetchers.values():
            self._redirect(fetcher, {})

    def poll(self, timeout_seconds: float) -> list[Chunk]:
        deadline = time.monotonic() + timeout_seconds
        try:
            while not (chunks := self._take()):
                self._raise_lasting_failure()
                if time.monotonic() >= self._route_at:
                    self._route()
                for fetcher in self._fetchers.values():
                    self._send(fetcher)
                self._receive(min(deadline, self._route_at) - time.monotonic())
                if not self._unread and time.monotonic() >= deadline:
                    return []
        except LogError:
            self.assign(self._positions)
            raise
        # Only a backlog is fetched ahead. At the end of the log, a fetch sent later brings more.
        while self._behind and not self._unread:
            with contextlib.suppress(LogError):  # The next poll sends it again, and raises.
                self._send(self._behind.pop())
        return chunks

    def close(self) -> None:
        self.assign({})
        self._brokers.close()
        self._fetch_brokers.close()

    def _take(self) -> list[Chunk]:
        chunks: list[Chunk] = []
        records = size = 0
        while self._unread and records < POLL_RECORDS and size < POLL_BYTES:
            if (piece := next(self._unread[0], None)) is None:
                self._unread.popleft()
                continue
            chunks.append(piece[0])
            records, size = records + len(piece[0].offsets), size + piece[1]
        # Positions move last, so that a damaged batch loses none of the records before it.
        for chunk in chunks:
            self._positions[chunk.partition] = chunk.next_offset
            self._owner[chunk.partition].note_moved(chunk.partition)
        return chunks

    def _route(self) -> None:
        """Give each partition that has a leader to that broker's fetcher."""
        self._route_at = math.inf
        try:
            leaders = self._brokers.locate(self._positions, self._brokers.deadline())
        except TransientError as error:
            self._fail([each for each in self._positions if each not in self._owner], error)
            return
        routes = by_broker(leaders)
        for address in routes.keys() - self._fetchers.keys():
            self._fetchers[address] = Fetcher(self._fetch_brokers, address)
        for address, fetcher in self._fetchers.items():
            led = {partition: leaders[partition] for partition in routes.get(address, ())}
            if led != fetcher.partitions:
                self._redirect(fetcher, led)
        self._owner = {partition: self._fetchers[leader.address] for partition, leader in leaders.items()}
        if missing := [partition for partition in self._positions if partition not in leaders]:
            self._fail(missing, leaderless(missing[0]))

    def _redirect(self, fetcher: Fetcher, leaders: dict[Partition, Leader]) -> None:
        if fetcher.answer_due_at > time.monotonic() + _SHORT_WAIT_SECONDS:
            fetcher.abandon()
        fetcher.restart(leaders)

    def _send(self, fetcher: Fetcher) -> None:
        if fetcher.channel is None and fetcher.partitions:
            # Waits grow with the age of the assignment, so that a brief one leaves no long poll behind.
            wait_seconds = min(time.monotonic() - self._assigned_at, _LONGEST_WAIT_SECONDS)
            try:
                fetcher.send(self._positions, wait_seconds)
            except TransientError as error:
                self._drop(fetcher, error)

    def _receive(self, timeout_seconds: float) -> None:
        waiting = {fetcher.channel: fetcher for fetcher in self._fetchers.values() if fetcher.channel}
        timeout_seconds = min(timeout_seconds, self._route_at - time.monotonic(), _LONGEST_WAIT_SECONDS)
        ready = readable(waiting, max(timeout_seconds, 0))
        for channel, fetcher in waiting.items():
            try:
                if channel in ready:
                    self._accept(fetcher)
                elif time.monotonic() > fetcher.answer_due_at + self._timeout_seconds / 2:
                    raise channel.give_up()
            except TransientError as error:
                self._drop(fetcher, error)

    def _accept(self, fetcher: Fetcher) -> None:
        if (news := fetcher.receive()) is None:
            return
        strayed, refused = [], {}
        for partition, answer in news:
            if answer.error_code == errors.OffsetOutOfRangeError.errno:
                strayed.append(partition)
            elif answer.error_code:
                refused[partition] = fault(answer.error_code, f"read {partition.topic}")
            elif answer.records:
                position = self._positions[partition]
                aborted = [
                    (each.producer_id, each.first_offset) for each in answer.aborted_transactions or ()
                ]
                self._unread.append(read_chunks(partition, position, answer.records, aborted))
        if sum(len(answer.records or b"") for _, answer in news) >= _BACKLOG_BYTES:
            self._behind.add(fetcher)
        if strayed:
            self._restart_lost(strayed)
        if self._failing:
            for partition in fetcher.partitions.keys() - refused.keys():
                self._failing.pop(partition, None)
        for partition, error in refused.items():
            if not isinstance(error, TransientError):
                raise error
            self._fail([partition], error)
        if refused:
            fetcher.restart(
                {each: leader for each, leader in fetcher.partitions.items() if each not in refused}
            )

    def _restart_lost(self, partitions: list[Partition]) -> None:
        """Go back to the log's start, once the present leader confirms that the position is gone."""
        self._brokers.forget()
        self._route_at, deadline = 0.0, self._brokers.deadline()
        starts = list_offsets(self._brokers, partitions, START, deadline)
        ends = list_offsets(self._brokers, partitions, END, deadline)
        for partition in partitions:
            if not starts[partition] <= self._positions[partition] <= ends[partition]:
                chunk = Chunk(partition, [], [], [], starts[partition], position_lost=True)
                self._unread.append(iter([(chunk, 0)]))

    def _drop(self, fetcher: Fetcher, cause: LogError) -> None:
        self._fail(list(fetcher.partitions), cause)
        fetcher.abandon()
        fetcher.restart({})

    def _fail(self, partitions: list[Partition], cause: LogError) -> None:
        now = time.monotonic()
        for partition in partitions:
            self._failing.setdefault(partition, now)
        self._cause = cause
        self._brokers.forget()
        self._route_at = min(self._route_at, now + _REPAIR_SECONDS)

    def _raise_lasting_failure(self) -> None:
        if self._failing and min(self._failing.values()) + self._timeout_seconds < time.monotonic():
            raise LogError(str(self._cause))

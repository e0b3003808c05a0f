"""Finds the broker for a request, and tries again while the cluster changes under it."""

import collections
import random
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, TypeVar

from kafka import errors
from kafka.protocol.metadata import CoordinatorType, FindCoordinatorRequest, MetadataRequest

from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.interface import Partition
from fusion_worker.log.kafka_python.channel import Address, Channel, Message, failed_at
from fusion_worker.log.kafka_python.faults import BusyError, TransientError, check
from fusion_worker.log.tuning import METADATA_AGE_SECONDS

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.25


class Leader(NamedTuple):
    address: Address
    # Sent with reads, so that a deposed leader refuses them.
    epoch: int


class Brokers:
    """One thread's connections, and what it knows of the cluster.

    Requests carry a `max_version` wherever later versions change the fields or the transaction protocol.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.controller: Address | None = None
        # Whom to ask about the cluster. The first is kept for as long as it answers.
        self._informants = random.sample(settings.addresses, len(settings.addresses))
        self._channels: dict[Address, Channel] = {}
        self._leaders: dict[str, list[Leader | None]] = {}
        self._coordinators: dict[tuple[int, str], Address] = {}
        self._forgotten_at = 0.0

    def deadline(self) -> float:
        return time.monotonic() + self.settings.request_timeout_seconds

    def persist(self, attempt: Callable[[float], T]) -> T:
        """Call `attempt` with a deadline until it stops raising `TransientError`, or the time is up."""
        deadline, pause_seconds = self.deadline(), _FIRST_PAUSE_SECONDS
        while True:
            try:
                return attempt(deadline)
            except TransientError as error:
                if not isinstance(error, BusyError):
                    self.forget()
                    pause_seconds = max(pause_seconds, 0.01)
                if time.monotonic() + 2 * pause_seconds >= deadline:
                    raise
            time.sleep(pause_seconds)
            pause_seconds = min(1.3 * pause_seconds, _LONGEST_PAUSE_SECONDS)

    def channel(self, address: Address, deadline: float) -> Channel:
        channel = self._channels.get(address)
        if channel is None or not channel.usable():
            if channel is not None:
                channel.close()
            channel = self._channels[address] = Channel(address, self.settings, self._share_of(deadline))
        return channel

    def exchange(self, requests: Sequence[tuple[Address, Message]], deadline: float) -> list[Message]:
        """Send all the requests before waiting for any response. They must be safe to send again."""
        channels = {address: self.channel(address, deadline) for address in dict(requests)}
        deadline = self._share_of(deadline)
        for address, request in requests:
            channels[address].send(request, deadline)
        return [channels[address].receive(deadline) for address, _ in requests]

    def ask(self, address: Address, request: Message, deadline: float) -> Message:
        return self.exchange([(address, request)], deadline)[0]

    def ask_any(self, requests: Sequence[Message], deadline: float) -> list[Message]:
        untried = len(self._informants)
        while True:
            self._informants.sort(key=lambda address: failed_at.get(address, 0))
            try:
                return self.exchange([(self._informants[0], request) for request in requests], deadline)
            except TransientError:
                untried -= 1
                if not untried or time.monotonic() >= deadline:
                    raise

    def describe(self, topics: Collection[str], deadline: float) -> dict[str, list[Leader | None]]:
        """Ask afresh for the leaders of each topic's partitions. Missing topics are left out."""
        named = [MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics]
        request = MetadataRequest(topics=named, allow_auto_topic_creation=False, min_version=4, max_version=8)
        [response] = self.ask_any([request], deadline)
        addresses = {broker.node_id: (broker.host, broker.port) for broker in response.brokers}
        self.controller = addresses.get(response.controller_id)
        known = [self._informants[0], *addresses.values(), *self.settings.addresses]
        self._informants = list(dict.fromkeys(known))
        described = {}
        for topic in response.topics:
            if topic.error_code == errors.UnknownTopicOrPartitionError.errno:
                continue
            check(topic.error_code, f"describe topic {topic.name}")
            described[topic.name] = [
                Leader(addresses[each.leader_id], each.leader_epoch) if each.leader_id in addresses else None
                for each in sorted(topic.partitions, key=lambda each: each.partition_index)
            ]
        return described

    def leaders(self, topics: Iterable[str], deadline: float) -> dict[str, list[Leader | None]]:
        """As `describe`, but from memory where that is recent. Other topics may be there too."""
        self._forget_if_doubtful()
        if unknown := set(topics) - self._leaders.keys():
            self._leaders |= self.describe(unknown, deadline)
        return self._leaders

    def locate(self, partitions: Collection[Partition], deadline: float) -> dict[Partition, Leader]:
        """The leaders of those partitions that have one."""
        leaders = self.leaders((partition.topic for partition in partitions), deadline)
        located = {}
        for partition in partitions:
            of_topic = leaders.get(partition.topic, ())
            if 0 <= partition.number < len(of_topic) and (leader := of_topic[partition.number]):
                located[partition] = leader
        return located

    def locate_all(self, partitions: Collection[Partition], deadline: float) -> dict[Partition, Leader]:
        located = self.locate(partitions, deadline)
        for partition in partitions:
            if partition not in located:
                raise leaderless(partition)
        return located

    def coordinators(self, kind: int, keys: Collection[str], deadline: float) -> list[Address]:
        self._forget_if_doubtful()
        if unknown := [key for key in keys if (kind, key) not in self._coordinators]:
            requests = [FindCoordinatorRequest(key=key, key_type=kind, max_version=2) for key in unknown]
            for key, found in zip(unknown, self.ask_any(requests, deadline), strict=True):
                check(found.error_code, f"find the coordinator of {key}")
                self._coordinators[kind, key] = (found.host, found.port)
        return [self._coordinators[kind, key] for key in keys]

    def group_coordinator(self, deadline: float) -> Address:
        return self.coordinators(CoordinatorType.GROUP, [self.settings.group_id], deadline)[0]

    def forget(self) -> None:
        self._leaders, self._coordinators, self._forgotten_at = {}, {}, time.monotonic()

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].close()

    def _forget_if_doubtful(self) -> None:
        last_failure_at = max(failed_at.copy().values(), default=0)
        if self._forgotten_at < max(last_failure_at, time.monotonic() - METADATA_AGE_SECONDS):
            self.forget()

    def _share_of(self, deadline: float) -> float:
        """A nearer deadline, so that one frozen broker leaves time to try another."""
        return min(deadline, time.monotonic() + self.settings.request_timeout_seconds / 2)


def leaderless(partition: Partition) -> TransientError:
    return TransientError(f"partition {partition.number} of {partition.topic} is missing or has no leader")


def by_topic(entries: Iterable[tuple[Partition, T]]) -> list[tuple[str, list[T]]]:
    """Entries nested as requests list them. kafka-python encodes plain tuples in the order of the fields."""
    nested = collections.defaultdict(list)
    for partition, entry in entries:
        nested[partition.topic].append(entry)
    return list(nested.items())


def by_broker(leaders: dict[Partition, Leader]) -> dict[Address, list[Partition]]:
    grouped = collections.defaultdict(list)
    for partition, leader in leaders.items():
        grouped[leader.address].append(partition)
    return grouped

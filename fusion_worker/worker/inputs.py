"""The partitions that one worker reads, and how far it has read each."""

import logging
import math
from collections.abc import Collection

from msgspec.structs import replace

from fusion_worker.join.state import Join
from fusion_worker.log.interface import Chunk, Partition, Reader
from fusion_worker.worker.context import Context

logger = logging.getLogger(__name__)

STUCK_SECONDS = 90


class TopicsChanged(Exception):
    """An input topic was deleted or made anew, so the positions in memory mean nothing."""


def _split(chunks: list[Chunk], count: int) -> tuple[list[Chunk], list[Chunk]]:
    """The first `count` records, and the rest."""
    for place, chunk in enumerate(chunks):
        if len(chunk.offsets) > count:
            head, tail = (
                replace(chunk, offsets=chunk.offsets[part], keys=chunk.keys[part], values=chunk.values[part])
                for part in (slice(count), slice(count, None))
            )
            head.next_offset, tail.position_lost = tail.offsets[0], False
            return [*chunks[:place], head], [tail, *chunks[place + 1 :]]
        count -= len(chunk.offsets)
    return chunks, []


class Inputs:
    """Input partition p of any topic belongs to home p modulo the number of homes."""

    def __init__(self, context: Context, join: Join, reader: Reader) -> None:
        self._context, self._reader = context, reader
        self._homes, self._home_count = join.homes, join.home_count
        self.forwarded = [Partition(context.topics.forwarded, home) for home in join.homes]
        self.everyones: list[Partition] = []
        self.positions: dict[Partition, int] = {}
        self.unsent: dict[Partition, int] = {}
        self.timed_topics: set[str] = set()
        self._others: dict[Partition, int] = {}
        self._held: list[Chunk] = []  # fetched, but beyond `positions`
        self._paused: Collection[Partition] = ()
        self._behind: dict[Partition, tuple[int, float]] = {}
        self._last_appended_ms: dict[Partition, int] = {}
        self._topic_names = [*context.intake.topics, context.topics.forwarded]
        self._topic_ids = context.log.topic_ids(self._topic_names)
        if len(self._topic_ids) < len(self._topic_names):
            raise TopicsChanged
        self._rewind_new_topics()

    def also_read(self, partition: Partition, position: int) -> None:
        """Read a partition whose position is stored elsewhere."""
        self._others[partition] = position

    def discover(self) -> None:
        """Take up partitions that are new to this worker."""
        log = self._context.log
        if log.topic_ids(self._topic_names) != self._topic_ids:
            raise TopicsChanged
        counts = log.partition_counts(self._context.intake.topics)
        self.everyones = [
            Partition(topic, number) for topic, count in counts.items() for number in range(count)
        ]
        new = [
            p
            for p in self.everyones + self.forwarded
            if p not in self.positions and p.number % self._home_count in self._homes
        ]
        if not new:
            return
        known = {p: self._homes[p.number % self._home_count].positions.get(p) for p in new}
        unknown = [partition for partition, position in known.items() if position is None]
        fallbacks = log.start_offsets(unknown) | log.committed_offsets(unknown) if unknown else {}
        for partition, position in known.items():
            self._move(partition, fallbacks[partition] if position is None else position)
        self._assign()

    def poll(self, timeout_seconds: float, most_records: int | None) -> list[Chunk]:
        chunks, self._held = self._held or self._reader.poll(timeout_seconds), []
        if most_records is not None:
            chunks, self._held = _split(chunks, most_records)
        for chunk in chunks:
            partition = chunk.partition
            if partition in self._others:
                self._others[partition] = chunk.next_offset
                continue
            if chunk.position_lost:
                self._context.metrics.lost["position"].inc()
                logger.error(
                    "offset %d of %s partition %d is no longer in the log, most likely through retention: "
                    "rankings may have been deleted unread",
                    self.positions[partition],
                    *partition,
                )
            if chunk.appended_at_ms:
                self.timed_topics.add(partition.topic)
                # A chunk that was cut short has its tail's time. Paused for that, it would hold up a sweep.
                if not (self._held and self._held[0].partition == partition):
                    self._last_appended_ms[partition] = chunk.appended_at_ms
            elif chunk.offsets:
                self.timed_topics.discard(partition.topic)
            self._move(partition, chunk.next_offset)
        return chunks

    def pause(self, partitions: Collection[Partition]) -> None:
        """Stop reading exactly these."""
        if partitions != self._paused and (partitions or self._paused):
            self._paused = partitions
            self._assign()

    def measure_lag(self) -> None:
        """A stuck partition has unread records and has not moved for long. An idle one has none."""
        context, now = self._context, self._context.clock()
        lags = {p: end - self.positions[p] for p, end in context.log.end_offsets(self.positions).items()}
        context.metrics.lag.set(sum(max(lag, 0) for lag in lags.values()))
        behind = {}
        for partition, lag in lags.items():
            if lag > 0 and partition not in self._paused:
                position, since = self._behind.get(partition, (None, now))
                behind[partition] = (
                    self.positions[partition],
                    since if position == self.positions[partition] else now,
                )
        self._behind = behind
        stuck = [partition for partition, (_, since) in behind.items() if now - since > STUCK_SECONDS]
        context.health.stuck = "stuck on {} partition {}".format(*stuck[0]) if stuck else None

    def read_past(self, time_ms: int) -> set[Partition]:
        """The input partitions that have been read beyond an append time."""
        return {p for p, last_ms in self._last_appended_ms.items() if last_ms > time_ms} - set(self.forwarded)

    def slowest_ms(self) -> float:
        """The append time that the slowest input partition with unread records has reached; 0 if unknown."""
        timed = [p for p in self.positions if p.topic in self.timed_topics and p not in self.forwarded]
        unread = (p for p, end in self._context.log.end_offsets(timed).items() if end > self.positions[p])
        return min((self._last_appended_ms.get(partition, 0) for partition in unread), default=math.inf)

    def _rewind_new_topics(self) -> None:
        remade = set()
        for home in self._homes.values():
            topics = {name for name, now in self._topic_ids.items() if home.topic_ids.get(name, now) != now}
            home.positions |= {partition: 0 for partition in home.positions if partition[0] in topics}
            home.topic_ids = self._topic_ids
            remade |= topics
        for topic in sorted(remade):
            self._context.metrics.lost["position"].inc()
            logger.error(
                "topic %s was made anew, and is read from its start; unread rankings are lost", topic
            )

    def _move(self, partition: Partition, position: int) -> None:
        if self.positions.get(partition) != position:
            home = self._homes[partition.number % self._home_count]
            self.positions[partition] = self.unsent[partition] = home.positions[partition] = position
            home.dirty = True

    def _assign(self) -> None:
        self._held = []
        self._reader.assign(
            {p: at for p, at in self.positions.items() if p not in self._paused} | self._others
        )

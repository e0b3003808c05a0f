"""Where the join's state lies in the log: writing it in a transaction, and reading it back."""

import logging
from collections.abc import Collection

from fusion_worker.errors import FusionError, SettingsError
from fusion_worker.join import stored
from fusion_worker.join.state import Changes, Join
from fusion_worker.join.stored import LONG, SHORT, Checkpoint, Segment
from fusion_worker.log.interface import Log, Outgoing, Partition
from fusion_worker.worker.lookback import Lookback, Record
from fusion_worker.worker.metrics import Metrics
from fusion_worker.worker.outbox import Outbox
from fusion_worker.worker.topics import InternalTopics

logger = logging.getLogger(__name__)

# Checkpoints take their keys from a ring. Compaction then bounds the journal's size, and unlike
# retention by time it never takes the last state of a fleet that was down for long.
_KEY_RING = 65_536
_HANG_KEY = b"hang"
_FIRST_SPAN = 160


def find_home_count(log: Log, lookback: Lookback, topics: InternalTopics) -> int:
    """The count that the first worker chose. It stays, even if partitions are added to internal topics."""
    counts = log.partition_counts(topics)
    first = Partition(topics.journal, 0)
    # Any checkpoint will do, and the oldest is not behind a dead worker's open transaction.
    checkpoint = _last_checkpoint(lookback.head(first))
    count = checkpoint.home_count if checkpoint else counts[topics.journal]
    if counts[topics.forwarded] < count or counts[topics.closed] < 2 * count:
        raise SettingsError(
            f"topic {topics.forwarded} needs {count} partitions, and {topics.closed} {2 * count}"
        )
    return count


def _last_checkpoint(records: list[Record]) -> Checkpoint | None:
    return next(
        (stored.decode(value, Checkpoint) for key, value in reversed(records) if key != _HANG_KEY), None
    )


def _reaches_snapshot(_: Partition, records: list[Record]) -> bool:
    last = _last_checkpoint(records)
    return last is not None and sum(key != _HANG_KEY for key, _ in records) > last.sequence - last.base


class Journal:
    def __init__(self, topics: InternalTopics, home_count: int, metrics: Metrics) -> None:
        self._topics, self._home_count, self._metrics = topics, home_count, metrics

    def write(self, changes: Changes, outbox: Outbox) -> None:
        keys = [b"%d" % (checkpoint.sequence % _KEY_RING) for checkpoint in changes.checkpoints]
        outbox.add(self._topics.journal, changes.home, keys, list(map(stored.encode, changes.checkpoints)))
        for memory, segments in enumerate(changes.segments):
            outbox.add(
                *self._shelf(changes.home, memory), [None] * len(segments), list(map(stored.encode, segments))
            )

    def hang_notes(self, homes: Collection[int]) -> list[Outgoing]:
        """Tell the next owner that a plugin hung here."""
        return [Outgoing(self._topics.journal, home, [_HANG_KEY], [b""]) for home in homes]

    def recover(self, join: Join, lookback: Lookback) -> bool:
        """Load the state of the join's homes. Returns whether the last owner of any left a hang note."""
        spans = {Partition(self._topics.journal, home): _FIRST_SPAN for home in join.homes}
        tails = lookback.tails(spans, _reaches_snapshot)
        checkpoints = {
            partition.number: self._since_snapshot(partition, tail.records)
            for partition, tail in tails.items()
        }
        for some in checkpoints.values():
            if some and some[-1].home_count != self._home_count:
                raise FusionError(
                    f"{self._topics.journal} has {some[-1].home_count} homes, not {self._home_count}"
                )
        live = {
            (home, memory): range(*some[-1].segments[memory])
            for home, some in checkpoints.items()
            if some
            for memory in (SHORT, LONG)
        }
        join.restore(
            checkpoints, self._segments({shelf: some for shelf, some in live.items() if some}, lookback)
        )
        return any(tail.records and tail.records[-1].key == _HANG_KEY for tail in tails.values())

    def last_append_ms(self, home: int, lookback: Lookback) -> int | None:
        partition = Partition(self._topics.journal, home)
        return lookback.tails({partition: 2}, lambda _, records: bool(records))[partition].appended_at_ms

    def _shelf(self, home: int, memory: int) -> Partition:
        # A partition for each memory, so that a day of the short one need not be read to find the long one.
        return Partition(self._topics.closed, memory * self._home_count + home)

    @staticmethod
    def _since_snapshot(partition: Partition, records: list[Record]) -> list[Checkpoint]:
        last = _last_checkpoint(records)
        if last is None:
            return []
        values = [value for key, value in records if key != _HANG_KEY][last.base - last.sequence - 1 :]
        checkpoints = [stored.decode(value, Checkpoint) for value in values]
        if [checkpoint.sequence for checkpoint in checkpoints] != list(range(last.base, last.sequence + 1)):
            raise FusionError(
                f"checkpoints are missing from {partition.topic} partition {partition.number}, so probes "
                "could be lost or repeated; restore the topic, or delete it to go on from the group's offsets"
            )
        return checkpoints

    def _segments(
        self, live: dict[tuple[int, int], range], lookback: Lookback
    ) -> dict[tuple[int, int], list[Segment]]:
        wanted = {self._shelf(*shelf): sequences for shelf, sequences in live.items()}
        # Each segment is followed by one transaction marker at most.
        spans = {partition: 2 * len(sequences) for partition, sequences in wanted.items()}
        tails = lookback.tails(spans, lambda partition, records: len(records) >= len(wanted[partition]))
        found = {}
        for shelf, sequences in live.items():
            partition = self._shelf(*shelf)
            segments = [
                stored.decode(value, Segment) for _, value in tails.pop(partition).records[-len(sequences) :]
            ]
            found[shelf] = [segment for segment in segments if segment.sequence in sequences]
            if missing := len(sequences) - len(found[shelf]):
                self._metrics.lost["segment"].inc(missing)
                logger.error(
                    "%d segments of closed probes are gone from %s partition %d; a late ranking for one of "
                    "those probes would get a second result",
                    missing,
                    *partition,
                )
        return found

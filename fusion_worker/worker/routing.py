"""Sends each record where it belongs: into the join, to another worker, or to the dead letters."""

import collections
import operator
from collections.abc import Iterable, Sequence

import msgspec

from fusion_worker.decode.report import Rejection, Report
from fusion_worker.join.probe import CONFLICT_REASON
from fusion_worker.join.state import Closings, Join
from fusion_worker.log.interface import Chunk, Partition
from fusion_worker.log.partitioner import partitions_of
from fusion_worker.versioned import DECODE_ERRORS
from fusion_worker.worker.context import Context
from fusion_worker.worker.intake import Decoded, Translate
from fusion_worker.worker.outbox import Outbox

FORWARD_FORMAT_VERSION = 1


class Forward(msgspec.Struct, array_like=True, gc=False):
    """A record on its way home. It keeps its bytes and origin, which a dead letter or an auditor may need."""

    format_version: int
    topic: str
    partition: int
    offset: int
    appended_at_ms: int
    key: bytes | None
    value: bytes | None


_encode, _decode_forward = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Forward).decode
_matcher_of, _partition_of = operator.attrgetter("matcher"), operator.attrgetter("source.partition")


class Routing:
    def __init__(self, context: Context, join: Join, outbox: Outbox, translate: Translate) -> None:
        self._context, self._join, self._outbox, self._translate = context, join, outbox, translate

    def take(self, chunks: Sequence[Chunk], now_ms: int, closings: Closings) -> list[int]:
        """Returns when the records were first appended, a time for each run of them."""
        forwarded_topic = self._context.topics.forwarded
        direct = [chunk for chunk in chunks if chunk.partition.topic != forwarded_topic]
        forwarded = self._unwrap(chunk for chunk in chunks if chunk.partition.topic == forwarded_topic)
        if forwarded:
            self._add(forwarded, now_ms, closings)
        if direct:
            self._outbox.count(self._context.metrics.forwarded, self._add(direct, now_ms, closings))
        return [chunk.appended_at_ms or now_ms for chunk in forwarded + direct]

    def _add(self, chunks: list[Chunk], now_ms: int, closings: Closings) -> int:
        """Returns how many rankings had arrived away from their home."""
        join, outbox, count = self._join, self._outbox, self._join.home_count
        decoded = self._context.intake.decode(chunks, now_ms, self._translate)
        reports, homes = decoded.reports, partitions_of(decoded.probe_keys, count)
        arrivals = list(map(_partition_of, reports))
        strays = (
            0
            if arrivals == homes
            else sum(at % count != home for at, home in zip(arrivals, homes, strict=True))
        )
        if not join.homes.keys() >= set(homes):
            reports, homes = self._forward(decoded, homes)
        join.add(reports, homes, max(chunk.appended_at_ms or now_ms for chunk in chunks), closings)
        for matcher, amount in collections.Counter(map(_matcher_of, reports)).items():
            outbox.count(self._context.metrics.rankings[matcher], amount)
        for record, rejection in decoded.refused:
            outbox.add_dead_letter(*record, rejection)
        for report in closings.conflicts:
            outbox.add_dead_letter(*decoded.record(report), Rejection("conflict", CONFLICT_REASON))
        closings.conflicts.clear()
        return strays

    def _forward(self, decoded: Decoded, homes: Sequence[int]) -> tuple[list[Report], list[int]]:
        """Send on what belongs to other workers, and return the rest."""
        kept_reports, kept_homes = [], []
        leaving: dict[int, list[bytes]] = collections.defaultdict(list)
        for report, home, key, value in zip(decoded.reports, homes, *decoded.records, strict=True):
            if home in self._join.homes:
                kept_reports.append(report)
                kept_homes.append(home)
            else:
                source = report.source
                assert source is not None
                origin = (source.topic, source.partition, report.offset, source.appended_at_ms)
                forward = Forward(FORWARD_FORMAT_VERSION, *origin, key, value)
                leaving[home].append(_encode(forward))
        for home, values in leaving.items():
            self._outbox.add(self._context.topics.forwarded, home, [None] * len(values), values)
        return kept_reports, kept_homes

    def _unwrap(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        """Forwarded records, as chunks of the partitions that they first arrived on."""
        originals: dict[tuple[str, int], Chunk] = {}
        for chunk in chunks:
            for offset, key, value in zip(chunk.offsets, chunk.keys, chunk.values, strict=True):
                try:
                    forward = _decode_forward(value or b"")
                    if forward.format_version > FORWARD_FORMAT_VERSION:
                        raise msgspec.DecodeError(f"its format_version is {forward.format_version}")
                except DECODE_ERRORS as error:
                    rejection = Rejection("malformed", f"not a forwarded ranking: {error}")
                    self._outbox.add_dead_letter(chunk.partition, offset, key, value, rejection)
                    continue
                original = originals.get((forward.topic, forward.partition))
                if original is None:
                    origin = Partition(forward.topic, forward.partition)
                    original = originals[origin] = Chunk(origin, [], [], [], 0)
                original.offsets.append(forward.offset)
                original.keys.append(forward.key)
                original.values.append(forward.value)
                original.appended_at_ms = max(original.appended_at_ms or 0, forward.appended_at_ms)
        return list(originals.values())

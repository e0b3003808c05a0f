"""The join's state as the log stores it. Rankings are stored as their place in the input, not their bytes."""

import zlib
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

import msgspec

from fusion_worker.decode.report import Report, Source
from fusion_worker.join.probe import Probe
from fusion_worker.versioned import read_stored

STATE_FORMAT_VERSION = 1

# The two memories of closed probes: the short one for complete probes, the long one for the rest.
SHORT, LONG = 0, 1


class StoredReport(msgspec.Struct, array_like=True, gc=False):
    digest: int
    size_bytes: int
    topic: str
    partition: int
    offset: int


class StoredProbe(msgspec.Struct, gc=False, rename=lambda name: name[:3]):
    reports: list[StoredReport | None]
    awaited_bits: int
    revision: int
    read_at_ms: int
    appended_at_ms: int


# A probe that nothing can add to needs only its digests, to tell a repeat from a conflict.
Row: TypeAlias = list[int] | StoredProbe


class Checkpoint(msgspec.Struct, kw_only=True):
    """One transaction's changes to one home. Those from `base` onward add up to its whole state."""

    format_version: int = STATE_FORMAT_VERSION
    sequence: int
    base: int
    home_count: int
    matchers: tuple[str, ...]
    positions: list[tuple[str, int, int]]
    opened: dict[str, StoredProbe]
    ended: list[str]
    # For each memory: closed probes that are in no segment yet, when the last closed, and the live segments.
    closed: tuple[dict[str, Row], dict[str, Row]]
    newest_ms: tuple[int, int]
    segments: tuple[tuple[int, int], tuple[int, int]]
    # Who wrote it, and how many owners in a row have ended before catching up.
    owner: str
    strikes: int
    # Positions hold only for these topics, and not for new ones of the same name. In snapshots only.
    topic_ids: dict[str, str] = {}


class Segment(msgspec.Struct, kw_only=True, gc=False):
    """A few hundred closed probes. It is held in memory just as it is stored."""

    format_version: int = STATE_FORMAT_VERSION
    sequence: int
    newest_ms: int
    matchers: tuple[str, ...]
    ids: bytes  # a msgpack list
    rows: bytes  # a msgpack list, in zlib's format


_Stored = TypeVar("_Stored")
encode = msgspec.msgpack.Encoder().encode


def decode(value: bytes | None, kind: type[_Stored]) -> _Stored:
    return read_stored(
        msgspec.msgpack.decode, value or b"", kind, STATE_FORMAT_VERSION, "record of the worker's state"
    )


def seal(
    rows: Sequence[tuple[str, Row]], memory: int, sequence: int, newest_ms: int, matchers: tuple[str, ...]
) -> Segment:
    ids, values = zip(*rows, strict=True)
    # The short memory holds mostly digests, which do not compress.
    packed = zlib.compress(encode(values), 1 if memory == LONG else 0)
    return Segment(sequence=sequence, newest_ms=newest_ms, matchers=matchers, ids=encode(ids), rows=packed)


def segment_ids(segment: Segment) -> list[str]:
    return msgspec.msgpack.decode(segment.ids, type=list[str])


def segment_rows(segment: Segment) -> dict[str, msgspec.Raw]:
    rows = msgspec.msgpack.decode(zlib.decompress(segment.rows), type=list[msgspec.Raw])
    return dict(zip(segment_ids(segment), rows, strict=True))


decode_row = msgspec.msgpack.Decoder(Row).decode


def store(probe: Probe, opened: Source) -> StoredProbe:
    reports = [
        StoredReport(r.digest, r.size_bytes, r.source.topic, r.source.partition, r.offset)
        if r and r.source
        else None
        for r in probe.reports
    ]
    return StoredProbe(reports, probe.awaited_bits, probe.revision, opened.read_at_ms, opened.appended_at_ms)


def restore(probe_id: str, row: Row) -> Probe:
    """The probe without its rankings, which must be fetched again before it is fused."""
    if isinstance(row, list):
        row = _without_places(row)
    probe = Probe(probe_id, [None] * len(row.reports), row.awaited_bits, 0, row.revision)
    for matcher, stored in enumerate(row.reports):
        if stored is not None:
            source = Source(stored.topic, stored.partition, row.read_at_ms, row.appended_at_ms)
            probe.add(Report(probe_id, matcher, 0, stored.size_bytes, source, stored.offset, stored.digest))
    return probe


def rematched(row: Row, then: tuple[str, ...], now: tuple[str, ...]) -> Row:
    """A row that was stored when other matchers were configured."""
    if then == now:
        return row
    old = _without_places(row) if isinstance(row, list) else row
    places = [then.index(name) if name in then else None for name in now]
    return msgspec.structs.replace(
        old,
        reports=[None if place is None else old.reports[place] for place in places],
        awaited_bits=sum(
            (old.awaited_bits >> was & 1) << at for at, was in enumerate(places) if was is not None
        ),
    )


def _without_places(digests: list[int]) -> StoredProbe:
    return StoredProbe(
        [StoredReport(digest, 0, "", 0, 0) for digest in digests], (1 << len(digests)) - 1, 0, 0, 0
    )

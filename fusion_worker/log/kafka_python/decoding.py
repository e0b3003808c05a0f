"""Fetched record batches (Kafka's format 2) as columns.

Python only slices `bytes` here, so damaged input can raise, but never reach outside its buffer.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import TypeAlias, cast

import numpy as np
from crc32c import crc32c
from kafka.record.default_records import DefaultRecordBase as Format

from fusion_worker.compiled import concatenated
from fusion_worker.log.interface import Chunk, LogError, Partition
from fusion_worker.log.kafka_python.inflating import inflate
from fusion_worker.log.kafka_python.records import RUN, find_records

CHUNK_BYTES = 1 << 20
CHUNK_RECORDS = 1024

# Kafka's batch header, less the fields that only a broker needs.
_HEADER = struct.Struct(">qi4xbIhi8xqq10x")
_HEADER_BYTES, _unpack_header = _HEADER.size, _HEADER.unpack_from
_LENGTH_END, _CRC_END = Format.AFTER_LEN_OFFSET, Format.ATTRIBUTES_OFFSET
_CODEC, _APPEND_TIME = Format.CODEC_MASK, Format.TIMESTAMP_TYPE_MASK
_TRANSACTIONAL, _CONTROL = Format.TRANSACTIONAL_MASK, Format.CONTROL_MASK
_ABORT_KEY = b"\0\0\0\0"

# Whole records in a row, with their batch's base offset and append time.
_Run: TypeAlias = tuple[bytes | memoryview, int, int | None]


class _Aborts:
    """Follows which producers are inside an aborted transaction, as batches go by in order."""

    def __init__(self, aborted: Iterable[tuple[int, int]]) -> None:
        self._ahead = sorted(aborted, key=lambda abort: -abort[1])
        self._producers: set[int] = set()

    def covers(self, producer: int, offset: int) -> bool:
        while self._ahead and self._ahead[-1][1] <= offset:
            self._producers.add(self._ahead.pop()[0])
        return producer in self._producers

    def note_marker(self, producer: int, offset: int, marker: bytes) -> None:
        # Compaction can leave a marker's batch empty.
        if marker and self.covers(producer, offset):
            keys = [chunk.keys for chunk, _ in _cut(Partition("", 0), 0, [(marker, 0, None)], 0)]
            if keys == [[_ABORT_KEY]]:
                self._producers.remove(producer)


def read_chunks(
    partition: Partition, position: int, data: bytes, aborted: Iterable[tuple[int, int]]
) -> Iterator[tuple[Chunk, int]]:
    """The committed records from `position` on, in bounded chunks, each with its size in bytes.

    `aborted` holds the producer id and first offset of every aborted transaction that overlaps the data.
    """
    try:
        for runs, next_offset in _committed_runs(data, _Aborts(aborted)):
            for chunk, size_bytes in _cut(partition, position, runs, next_offset):
                position = chunk.next_offset
                yield chunk, size_bytes
            if next_offset > position:
                position = next_offset
                yield Chunk(partition, [], [], [], position), 0
    except Exception as error:  # Each codec has errors of its own.
        raise LogError(
            f"partition {partition.number} of {partition.topic} has a batch that is damaged, or older than "
            f"Kafka 0.11, at or after offset {position} ({type(error).__name__})"
        ) from None


def _committed_runs(data: bytes, aborts: _Aborts) -> Iterator[tuple[list[_Run], int]]:
    """About a chunk's worth at a time, with the offset after the last batch that is wholly dealt with."""
    view, end = memoryview(data), 0
    runs: list[_Run] = []
    size_bytes = next_offset = 0
    while (body := end + _HEADER_BYTES) <= len(data):
        start = end
        base, length, magic, crc, flags, span, time_ms, producer = _unpack_header(data, start)
        if (end := start + _LENGTH_END + length) > len(data):
            break  # The broker cuts the last batch off at the fetch's limit.
        if magic != 2 or end < body or crc32c(view[start + _CRC_END : end]) != crc:
            raise ValueError
        if flags & _CONTROL:
            aborts.note_marker(producer, base + span, data[body:end])
        elif not (flags & _TRANSACTIONAL and aborts.covers(producer, base + span)):
            for block in inflate(flags & _CODEC, data[body:end]) if flags & _CODEC else (view[body:end],):
                if size_bytes >= CHUNK_BYTES:
                    yield runs, next_offset
                    runs, size_bytes = [], 0
                runs.append((block, base, time_ms if flags & _APPEND_TIME else None))
                size_bytes += len(block)
        next_offset = base + span + 1
    yield runs, next_offset


def _cut(
    partition: Partition, position: int, runs: list[_Run], next_offset: int
) -> Iterator[tuple[Chunk, int]]:
    if not runs:
        return
    blocks, bases, times_ms = zip(*runs, strict=True)
    buffer, sizes = concatenated(blocks)
    table, data = find_records(buffer, sizes, np.array(bases, np.int64), position), cast(bytes, buffer.base)
    for first in range(0, table.shape[1], CHUNK_RECORDS):
        some = table[:, first : first + CHUNK_RECORDS]
        offsets, key_starts, key_ends, value_starts, value_ends = some[:RUN].tolist()
        keys = [data[at:end] if at else None for at, end in zip(key_starts, key_ends, strict=True)]
        values = [data[at:end] if at else None for at, end in zip(value_starts, value_ends, strict=True)]
        chunk = Chunk(partition, offsets, keys, values, offsets[-1] + 1, times_ms[some[RUN, -1]])
        if first + CHUNK_RECORDS >= table.shape[1]:
            chunk.next_offset = max(chunk.next_offset, next_offset)
        yield chunk, len(data) * len(offsets) // table.shape[1]

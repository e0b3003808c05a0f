"""Decompresses record batches in bounded memory: a batch of one megabyte can inflate to gigabytes."""

import gzip
import io
from collections.abc import Callable, Iterator
from typing import Any

import lz4.frame  # type: ignore[import-untyped, unused-ignore]
import zstandard
from kafka.codec import snappy_decode
from kafka.record.default_records import DefaultRecordBase as Format
from kafka.record.util import decode_varint

from fusion_worker.log.kafka_python.encoding import varint

WHOLE_BATCH_BYTES = 2 << 20
# A longer record is cut short. It is still far above any limit of the worker's, which then refuses it.
LONGEST_RECORD_BYTES = 32 << 20

_OPENERS: dict[int, Callable[[bytes], Any]] = {
    Format.CODEC_GZIP: lambda data: gzip.GzipFile(fileobj=io.BytesIO(data)),
    Format.CODEC_SNAPPY: lambda data: io.BytesIO(snappy_decode(data)),  # It inflates 22-fold at most.
    Format.CODEC_LZ4: lambda data: lz4.frame.LZ4FrameFile(io.BytesIO(data)),
    Format.CODEC_ZSTD: lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True),
}


def inflate(codec: int, data: bytes) -> Iterator[bytes]:
    """Runs of whole records."""
    whole = _OPENERS[codec](data).read(WHOLE_BATCH_BYTES)
    if len(whole) < WHOLE_BATCH_BYTES:
        yield whole
        return
    stream = _OPENERS[codec](data)
    while prefix := stream.read(1):
        while prefix[-1] > 127 and len(prefix) < 5:
            prefix += stream.read(1) or b"\0"
        length, _ = decode_varint(prefix)
        body = stream.read(min(max(length, 0), LONGEST_RECORD_BYTES))
        if length > LONGEST_RECORD_BYTES:
            for done in range(len(body), length, WHOLE_BATCH_BYTES):
                stream.read(min(WHOLE_BATCH_BYTES, length - done))
            body = _close_off(body)
            prefix = varint(len(body))
        yield prefix + body


def _close_off(body: bytes) -> bytes:
    """A well-formed record with as much key and value as the start of a longer one holds."""
    _, at = decode_varint(body, 1)
    _, at = decode_varint(body, at)
    parts = [body[:at]]
    for _ in ("key", "value"):
        length, at = decode_varint(body, at) if at + 5 < len(body) else (-1, at)
        field = body[at : (at := at + max(length, 0))]
        parts += [varint(-1 if length < 0 else len(field)), field]
    return b"".join([*parts, varint(0)])

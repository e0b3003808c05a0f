"""Record batches built by kafka-python, and read by our code."""

import struct

from crc32c import crc32c
from kafka.record.default_records import DefaultRecordBatchBuilder

from fusion_worker.log.interface import Partition
from fusion_worker.log.kafka_python.decoding import read_chunks

PARTITION = Partition("topic", 0)
CODECS = range(5)
ZSTD, TRANSACTIONAL, CONTROL = 4, 0x10, 0x20


def sealed(batch):
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, crc32c(batch[21:]))
    return bytes(batch)


def library_batch(rows, codec=0, producer=-1, flags=0):
    """A batch of (offset, key, value) rows, built by kafka-python."""
    builder, base = DefaultRecordBatchBuilder(2, codec, False, producer, 0, 0, 2**31), rows[0][0]
    for offset, key, value in rows:
        builder.append(offset - base, offset * 1000, key, value, [("header", b"x")] * (offset % 3))
    batch = builder.build()
    struct.pack_into(">q", batch, 0, base)
    batch[22] |= flags
    return sealed(batch)


def random_rows(generator, offset, count):
    def field():
        size = generator.choice(
            [None, 0, 1, 63, 64, generator.randrange(200), generator.randrange(8000, 8400)]
        )
        return None if size is None else generator.randbytes(1) * size

    gaps = [1, 1, 1, 1, 63, 9000]  # As compaction leaves them.
    return [(offset := offset + generator.choice(gaps), field(), field()) for _ in range(count)]


def read(data, position=0, aborted=()):
    chunks = [chunk for chunk, _ in read_chunks(PARTITION, position, data, aborted)]
    rows = [row for chunk in chunks for row in zip(chunk.offsets, chunk.keys, chunk.values, strict=True)]
    return rows, chunks

"""Our record batch code, against kafka-python's own."""

import random
import tracemalloc

import pytest
from kafka.record import MemoryRecords

from fusion_worker.log.interface import LogError
from fusion_worker.log.kafka_python import inflating
from fusion_worker.log.kafka_python.decoding import CHUNK_RECORDS
from fusion_worker.log.kafka_python.encoding import Identity, build_batch
from tests.log.batches import CODECS, CONTROL, TRANSACTIONAL, ZSTD, library_batch, random_rows, read


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("codec", CODECS)
def test_batches_are_read_from_any_position_and_a_cut_one_is_left(codec, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(inflating, "WHOLE_BATCH_BYTES", 100)
    generator = random.Random(codec)
    for _ in range(10):
        rows = random_rows(generator, 2**40, 60)
        last = library_batch(rows[50:], codec)
        data = b"".join(library_batch(rows[a:b], codec) for a, b in [(0, 1), (1, 30), (30, 50)])
        skipped = generator.randrange(50)
        found, chunks = read(data + last[: generator.randrange(len(last))], rows[skipped][0])
        assert found == rows[skipped:50]
        assert chunks[-1].next_offset == rows[49][0] + 1


def test_a_long_batch_comes_in_bounded_chunks():
    rows = [(offset, None, b"v") for offset in range(3 * CHUNK_RECORDS + 5)]
    found, chunks = read(library_batch(rows))
    assert found == rows
    assert [chunk.next_offset for chunk in chunks] == [
        *range(CHUNK_RECORDS, len(rows), CHUNK_RECORDS),
        len(rows),
    ]


def test_only_the_aborted_transactions_of_interleaved_producers_are_dropped():
    # Producer and event. The offset is the place in the list.
    events = [(1, "a"), (2, "b"), (1, "c"), (1, "ABORT"), (1, "d"), (2, "COMMIT"), (2, "e"), (1, "COMMIT")]
    events += [(1, "f"), (1, "ABORT"), (2, "ABORT")]
    markers = {"ABORT": b"\0\0\0\0", "COMMIT": b"\0\0\0\1"}
    data = b"".join(
        library_batch(
            [(offset, markers.get(event), event.encode())],
            0,
            producer,
            TRANSACTIONAL | CONTROL * (event in markers),
        )
        for offset, (producer, event) in enumerate(events)
    )
    found, chunks = read(data, aborted=[(1, 8), (1, 0), (2, 6)])
    assert found == [(1, None, b"b"), (4, None, b"d")]
    assert chunks[-1].next_offset == len(events)


def test_a_flipped_bit_is_caught():
    batch = bytearray(library_batch([(7, b"key", b"value")]))
    batch[-8] ^= 1
    with pytest.raises(LogError, match="partition 0 of topic has a batch that is damaged"):
        read(bytes(batch))


@pytest.mark.parametrize("huge", ["key", "value"])
def test_a_batch_that_inflates_enormously_is_read_in_bounded_memory(huge, monkeypatch):
    monkeypatch.setattr(inflating, "LONGEST_RECORD_BYTES", 3 << 20)
    fields = {"key": b"key", "value": b"value", huge: bytes(64 << 20)}
    data = library_batch(
        [(0, b"a", b"before"), (1, fields["key"], fields["value"]), (2, b"c", b"after")], ZSTD
    )
    tracemalloc.start()
    (before, (offset, key, value), after), _ = read(data)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (before, offset, after) == ((0, b"a", b"before"), 1, (2, b"c", b"after"))
    small, cut = (value, key) if huge == "key" else (key, value)
    assert small == (None if huge == "key" else b"key")
    assert (3 << 20) - 32 < len(cut) < 3 << 20
    assert peak_bytes < 24 << 20


def test_built_batches_are_read_by_kafka_python_and_keep_to_their_limit():
    rows = [(key, value or b"") for _, key, value in random_rows(random.Random(3), 0, 300)]
    keys, values = zip(*rows, strict=True)
    found = []
    while len(found) < len(rows):
        data, count = build_batch(keys, values, len(found), 12_000, Identity(9, 2, "id"), len(found))
        batch = MemoryRecords(bytes(data)).next_batch()
        assert batch.validate_crc()
        assert len(data) <= 12_000 or count == 1
        assert (batch.producer_id, batch.producer_epoch, batch.base_sequence) == (9, 2, len(found))
        assert batch.is_transactional
        found += [(record.key, record.value) for record in batch]
    assert found == rows

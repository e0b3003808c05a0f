"""Record batches that are damaged behind a valid checksum."""

from unittest import mock

from fusion_worker.log.interface import LogError
from fusion_worker.log.kafka_python import inflating
from tests.fuzzing.mutation import mutated
from tests.log.batches import CODECS, CONTROL, TRANSACTIONAL, library_batch, random_rows, read, sealed

VARINTS = [b"\0", b"\x01", b"\x7f", b"\x80", b"\xfe\xff\xff\xff\x0f", b"\xff" * 11]


def cases(choice):
    while True:
        flags = choice.choice([0, 0, TRANSACTIONAL, TRANSACTIONAL | CONTROL])
        rows = random_rows(choice, 0, choice.randint(1, 4))
        whole = library_batch(rows, choice.choice([0, 0, *CODECS]), 1, flags)
        batch = bytearray(mutated(choice, whole, VARINTS, (0, 1, 1, 2, 4)))
        data = (sealed(batch) if len(batch) > 21 and choice.random() < 0.9 else bytes(batch)) * 2
        aborted = choice.choice([[], [(1, 0)]])
        limits = {
            "WHOLE_BATCH_BYTES": choice.choice([4096, 1 << 20]),
            "LONGEST_RECORD_BYTES": (longest := choice.choice([8192, 1 << 20])),
        }
        try:
            with mock.patch.multiple(inflating, **limits):
                found, chunks = read(data, 1, aborted)
        except LogError:
            assert batch != whole or flags & CONTROL  # a real marker is never compressed
            yield False
            continue
        if batch == whole and not flags and longest > 8192:
            assert found == rows
        offsets = [offset for offset, _, _ in found]
        assert offsets == sorted(set(offsets)), data
        assert all(0 < offset < chunk.next_offset for chunk in chunks for offset in chunk.offsets), data
        yield True

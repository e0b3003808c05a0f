"""The partitioner's kernel against kafka-python's murmur2, and with lengths that do not fit its buffer."""

import numpy as np
from kafka.partitioner import murmur2

from fusion_worker.log import partitioner


def cases(choice):
    while True:
        sizes = [
            choice.choice([0, 1, 2, 3, 4, 5, 7, 8, choice.randrange(300)]) for _ in range(choice.randrange(6))
        ]
        keys = [choice.choice([b"\xff" * size, choice.randbytes(size)]) for size in sizes]
        count = choice.choice([1, 2, 12, 2**31 - 1])
        assert partitioner.partitions_of(keys, count) == [(murmur2(key) & 0x7FFFFFFF) % count for key in keys]

        # Whatever lies beyond the buffer must make no difference.
        inside, lengths = choice.randbytes(choice.randrange(40)), [choice.randrange(-9, 60) for _ in range(4)]
        answers = [
            partitioner._murmur2_partitions(
                np.frombuffer(around + inside + around, np.uint8)[256:-256], np.array(lengths), count
            ).tolist()
            for around in (bytes(256), choice.randbytes(256))
        ]
        assert answers[0] == answers[1], (inside, lengths)
        yield True

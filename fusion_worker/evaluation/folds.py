"""Seeded chance that does not depend on the order of the files, and folds by person."""

import hashlib
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fusion_worker.align.training import Training
from fusion_worker.compiled import IntArray

Keys: TypeAlias = NDArray[np.uint64]


def seeded_keys(names: Iterable[str], seed: int, purpose: bytes) -> Keys:
    """A random number for each name."""
    prefix = purpose + str(seed).encode() + b":"
    digests = [hashlib.blake2b(prefix + name.encode(), digest_size=8).digest() for name in names]
    return np.frombuffer(b"".join(digests), "<u8")


def person_keys(training: Training, seed: int) -> Keys:
    """A key for each probe's person, the same in every chunk. Those of enrolled people are the higher."""
    nobody = [None] * len(training.batch)
    known = [a or b for a, b in zip(training.identities or nobody, training.removed or nobody, strict=True)]
    names = (name or probe for name, probe in zip(known, training.batch.probes, strict=True))
    in_gallery = (training.enrolled | training.synthetic).astype(np.uint64)
    return seeded_keys(names, seed, b"person") >> np.uint64(1) | in_gallery << np.uint64(63)


class Folds:
    """Deals people into folds in turn, so that sizes and the enrolled share are even.

    A person outside the sample gets the fold of a neighbour, and is in no fold's training data.
    """

    def __init__(self, sample: Training, count: int, seed: int) -> None:
        self._sample, self._keys = sample, person_keys(sample, seed)
        self._people = np.unique(self._keys)
        self.count = min(count, len(self._people))

    def of(self, keys: Keys) -> IntArray:
        return np.searchsorted(self._people, keys) % self.count

    def training_for(self, fold: int) -> Training:
        return self._sample.select(np.flatnonzero(self.of(self._keys) != fold))

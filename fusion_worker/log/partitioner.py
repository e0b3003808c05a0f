"""The partition of a key, as Java's client chooses it: MurmurHash2, made positive, modulo the count."""

from collections.abc import Sequence

import numpy as np

from fusion_worker.compiled import ByteArray, IntArray, concatenated, kernel, load_word, step

_SEED, _MULTIPLIER, _LOW_32 = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


@step
def _little_endian(data: ByteArray, at: int) -> int:
    word = int(np.int64(load_word(data, at) >> np.uint64(32)))
    return word >> 24 | word >> 8 & 0xFF00 | word << 8 & 0xFF0000 | word << 24 & 0xFF000000


@kernel
def _murmur2_partitions(data: ByteArray, lengths: IntArray, count: int) -> IntArray:
    partitions = np.empty(len(lengths), np.int64)
    at = 0
    for key in range(len(lengths)):
        end = at + lengths[key]
        mixed = _SEED ^ lengths[key]
        while at + 4 <= end:
            word = _little_endian(data, at) * _MULTIPLIER & _LOW_32
            word = (word ^ word >> 24) * _MULTIPLIER & _LOW_32
            mixed, at = (mixed * _MULTIPLIER & _LOW_32) ^ word, at + 4
        if at < end:
            mixed = (mixed ^ _little_endian(data, at) & (1 << 8 * (end - at)) - 1) * _MULTIPLIER & _LOW_32
        mixed = (mixed ^ mixed >> 13) * _MULTIPLIER & _LOW_32
        partitions[key], at = ((mixed ^ mixed >> 15) & 0x7FFFFFFF) % count, end
    return partitions


def partitions_of(keys: Sequence[bytes], count: int) -> list[int]:
    partitions: list[int] = _murmur2_partitions(*concatenated(keys), count).tolist()
    return partitions

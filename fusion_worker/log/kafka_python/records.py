"""The kernel that finds the records inside record batches. Every read goes through `load_word`."""

import numpy as np

from fusion_worker.compiled import ByteArray, IntArray, kernel, load_word, step

# The rows of a table of records. A null key or value starts at 0.
OFFSET, KEY_START, KEY_END, VALUE_START, VALUE_END, RUN = range(6)
_SHORTEST_RECORD_BYTES = 6


@step
def _varint(data: ByteArray, at: int) -> tuple[int, int]:
    """A zigzag-coded number of up to five bytes, and where it ends. A longer one ends past the data."""
    word, number = load_word(data, at), 0
    for size in range(5):
        byte = int(np.int64(word >> np.uint64(56 - 8 * size))) & 0xFF
        number |= (byte & 0x7F) << 7 * size
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1), at + size + 1
    return 0, len(data)


@step
def _field(data: ByteArray, at: int) -> tuple[int, int]:
    length, at = _varint(data, at)
    return (0, at) if length < 0 else (at, at + length)


@step
def _count(data: ByteArray, sizes: IntArray) -> int:
    """-1 unless every run is a row of whole records."""
    at = count = 0
    for size in sizes:
        end = at + size
        while at < end:
            length, at = _varint(data, at)
            at, count = at + length, count + 1
            if length < _SHORTEST_RECORD_BYTES or at > end:
                return -1
    return count


@kernel
def find_records(data: ByteArray, sizes: IntArray, bases: IntArray, wanted: int) -> IntArray:
    """The records from offset `wanted` on, in runs of these sizes and base offsets."""
    count = _count(data, sizes)
    if count < 0:
        raise ValueError
    table = np.empty((RUN + 1, count), np.int64)
    at = found = 0
    for run in range(len(sizes)):
        end = at + sizes[run]
        while at < end:
            length, at = _varint(data, at)
            following, at = at + length, at + 1
            while load_word(data, at) >> np.uint64(
                63
            ):  # The producer's timestamp, which nothing here trusts.
                at += 1
            delta, at = _varint(data, at + 1)
            key_start, key_end = _field(data, at)
            value_start, value_end = _field(data, key_end)
            if value_end >= following:
                raise ValueError
            if bases[run] + delta >= wanted:
                wanted = bases[run] + delta + 1
                table[OFFSET, found], table[RUN, found] = wanted - 1, run
                table[KEY_START, found], table[KEY_END, found] = key_start, key_end
                table[VALUE_START, found], table[VALUE_END, found] = value_start, value_end
                found += 1
            at = following
    return table[:, :found]

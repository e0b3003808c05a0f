"""Kernels that read a ranking's two msgpack arrays without making a Python object per candidate.

The bytes are untrusted. Every read goes through `load_word`, which is bounds-checked, and every write
is checked against the room left.
"""

from typing import NamedTuple

import numpy as np

from fusion_worker.compiled import ByteArray, FloatArray, IntArray, WordArray, kernel, load_word, step
from fusion_worker.decode.framing import ARRAY, BROKEN, NIL, leading, read_head

MAX_ID_BYTES = 256
MAX_CANDIDATES = 100_000

# What a list has in place of a count.
NOT_A_LIST, TOO_LONG, BAD_ID, ID_LENGTH, BAD_SCORES, UNEQUAL, NOT_FINITE, UNSCORED = range(-1, -9, -1)

_ALL_BITS = np.uint64(0xFFFFFFFFFFFFFFFF)


class Entries(NamedTuple):
    """Room for one list. Ids go to `words` as zero-padded big-endian words, which sort as the text does."""

    words: WordArray
    starts: IntArray
    lengths: IntArray
    hashes: WordArray
    scores: FloatArray


@step
def _read_integer(data: ByteArray, at: int) -> tuple[np.uint64, bool, int]:
    """Magnitude, whether it is negative, and the bytes taken, which are 0 if this is no integer."""
    tag = int(np.int64(leading(data, at, 1)))
    if tag < 0x80:
        return np.uint64(tag), False, 1
    if tag >= 0xE0:
        return np.uint64(256 - tag), True, 1
    if not 0xCC <= tag <= 0xD3:
        return np.uint64(0), False, 0
    size = 1 << (tag & 3)
    signed = np.int64(load_word(data, at + 1)) >> (64 - 8 * size)
    if tag >= 0xD0 and signed < 0:
        return np.uint64(0) - np.uint64(signed), True, size + 1
    return leading(data, at + 1, size), False, size + 1


@step
def _eight_digits(number: np.uint64) -> np.uint64:
    """The decimal digits of a number below 10^8, one to a byte, with leading zeros."""
    high = number // np.uint64(10_000)
    fours = (high << np.uint64(32)) | (number - high * np.uint64(10_000))
    high = ((fours * np.uint64(10_486)) >> np.uint64(20)) & np.uint64(0x0000007F0000007F)
    twos = (high << np.uint64(16)) | (fours - high * np.uint64(100))
    high = ((twos * np.uint64(103)) >> np.uint64(10)) & np.uint64(0x000F000F000F000F)
    return (high << np.uint64(8)) | (twos - high * np.uint64(10)) | np.uint64(0x3030303030303030)


@step
def _spell(magnitude: np.uint64, negative: bool, words: WordArray, used: int) -> int:
    """Write an integer id as its decimal text, so that 17 and "17" are one identity."""
    length, bound = 1, np.uint64(10)
    while length < 20 and magnitude >= bound:
        length, bound = length + 1, bound * np.uint64(10)
    length += negative
    eight, none = np.uint64(10**8), np.uint64(0)
    first, second, third = _eight_digits(magnitude % eight), none, none
    if length > 8:
        first, second = _eight_digits(magnitude // eight % eight), first
    if length > 16:
        first, second, third = _eight_digits(magnitude // eight // eight), first, second
    left = np.uint64(8 * (-length & 7))
    right, one = np.uint64(63) - left, np.uint64(1)
    words[used] = (first << left) | (second >> right >> one)
    words[used + 1] = (second << left) | (third >> right >> one)
    words[used + 2] = third << left
    if negative:
        words[used] ^= np.uint64((ord("0") ^ ord("-")) << 56)
    return length


@step
def _absorb(mixed: np.uint64, word: np.uint64) -> np.uint64:
    mixed = (mixed ^ word) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)


@step
def copy_text(data: ByteArray, at: int, length: int, words: WordArray, used: int) -> np.uint64:
    """Returns the text's hash."""
    mixed, place, rest = np.uint64(length), np.uint64(used), length
    # A plain loop, as the compiler would set up vector code for a counted one, and most ids are short.
    while rest > 8:
        words[place] = word = load_word(data, at)
        mixed, place, at, rest = _absorb(mixed, word), place + np.uint64(1), at + 8, rest - 8
    words[place] = word = load_word(data, at) & (_ALL_BITS << np.uint64(64 - 8 * rest))
    return _absorb(mixed, word)


@step
def read_ids(data: ByteArray, at: int, end: int, entries: Entries, used: int) -> tuple[int, int, int]:
    """Returns the count and where the list ends, or a problem and `BROKEN`; and the words then used."""
    words, starts, lengths, hashes, _ = entries
    kind, count, at = read_head(data, at)
    if kind != ARRAY or count > end - at:
        return NOT_A_LIST, BROKEN, used
    if count > len(starts):
        return TOO_LONG, BROKEN, used
    for entry in range(np.uint64(count)):
        tag = int(np.int64(leading(data, at, 1)))
        if 0xA0 <= tag <= 0xBF or 0xD9 <= tag <= 0xDB:
            length, at = tag & 0x1F, at + 1
            if tag >= 0xD9:
                size = 1 << (tag - 0xD9)
                length, at = int(np.int64(leading(data, at, size))), at + size
            if not 0 < length <= MAX_ID_BYTES:
                return ID_LENGTH, BROKEN, used
            if at + length > end or used + ((length + 7) >> 3) > len(words):
                return NOT_A_LIST, BROKEN, used
            mixed = copy_text(data, at, length, words, used)
            at += length
        else:
            magnitude, negative, size = _read_integer(data, at)
            if size == 0:
                return BAD_ID, BROKEN, used
            at += size
            if at > end or used + 3 > len(words):
                return NOT_A_LIST, BROKEN, used
            length = _spell(magnitude, negative, words, used)
            mixed = np.uint64(length)
            for word in range(used, used + ((length + 7) >> 3)):
                mixed = _absorb(mixed, words[np.uint64(word)])
        starts[entry], lengths[entry], hashes[entry] = used, length, mixed
        used += (length + 7) >> 3
    return count, at, used


@step
def read_scores(data: ByteArray, at: int, end: int, scores: FloatArray) -> tuple[int, int]:
    """Returns the count and where the list ends, or a problem or `UNSCORED`, and `BROKEN`."""
    if leading(data, at, 1) == np.uint64(NIL):
        return UNSCORED, BROKEN
    kind, count, at = read_head(data, at)
    if kind != ARRAY:
        return BAD_SCORES, BROKEN
    if count > len(scores):
        return UNEQUAL, BROKEN
    for entry in range(np.uint64(count)):
        tag = np.int64(leading(data, at, 1))
        if tag == 0xCB:
            score, at = np.uint64(load_word(data, at + 1)).view(np.float64), at + 9
        elif tag == 0xCA:
            score, at = np.float64(np.uint32(leading(data, at + 1, 4)).view(np.float32)), at + 5
        else:
            magnitude, negative, size = _read_integer(data, at)
            if size == 0:
                return BAD_SCORES, BROKEN
            score, at = -np.float64(magnitude) if negative else np.float64(magnitude), at + size
        if not np.isfinite(score):
            return NOT_FINITE, BROKEN
        scores[entry] = score + 0.0  # -0.0 and 0.0 are one score
    return (count, at) if at <= end else (BAD_SCORES, BROKEN)


@kernel
def make_entries(longest: int, word_count: int) -> Entries:
    return Entries(
        np.empty(word_count, np.uint64),
        np.empty(longest, np.int64),
        np.empty(longest, np.int64),
        np.empty(longest, np.uint64),
        np.empty(longest, np.float64),
    )


@step
def words_needed(byte_count: int, entry_count: int) -> int:
    """Enough for any list: no id takes more than two words beyond its share of the bytes."""
    return byte_count // 8 + 2 * entry_count + 4

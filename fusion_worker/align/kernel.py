"""The kernel that puts each list in order and gives each of a probe's identities one index."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusion_worker.compiled import (
    BoolArray,
    ByteArray,
    FloatArray,
    IntArray,
    WordArray,
    kernel,
    scramble,
    step,
)
from fusion_worker.decode.framing import read_head
from fusion_worker.decode.lists import Entries, copy_text, make_entries, read_ids, read_scores, words_needed

# Unsigned indices spare numba its check for negative ones.
_ONE = np.uint64(1)


@step
def same_text(words: WordArray, first: int, second: int, length: int) -> bool:
    for word in range(np.uint64((length + 7) >> 3)):
        if words[np.uint64(first) + word] != words[np.uint64(second) + word]:
            return False
    return True


@step
def _sort(order: IntArray, spare: IntArray, low: int, high: int, scores: FloatArray, ties: WordArray) -> None:
    """Merge sort by falling score, then by rising tie key."""
    width = 1
    while width < high - low:
        for start in range(low, high - width, 2 * width):
            middle, end = start + width, min(start + 2 * width, high)
            for at in range(start, middle):
                spare[at] = order[at]
            left, right, at = start, middle, start
            while left < middle and right < end:
                one, other = spare[left], order[right]
                overtakes = (scores[other] > scores[one]) | (
                    (scores[other] == scores[one]) & (ties[other] < ties[one])
                )
                order[at] = other if overtakes else one
                left, right, at = left + 1 - overtakes, right + overtakes, at + 1
            for rest in range(left, middle):
                order[at + rest - left] = spare[rest]
        width *= 2


@step
def _put_in_order(
    entries: Entries, count: int, seed: np.uint64, order: IntArray, spare: IntArray, ties: WordArray
) -> bool:
    """Order by score, and return whether that took any work.

    A fixed hash orders ties, so that the matcher's own order among them has no effect.
    """
    scores = entries.scores
    rising = tied = False
    for entry in range(np.uint64(max(count - 1, 0))):
        rising |= scores[entry + _ONE] > scores[entry]
        tied |= scores[entry + _ONE] == scores[entry]
    if not (rising or tied):
        return False
    for entry in range(np.uint64(count)):
        ties[entry] = scramble(entries.hashes[entry] ^ seed)
    start = 0
    for entry in range(1, count + 1):
        if entry == count or (not rising and scores[entry] != scores[start]):
            _sort(order, spare, start, entry, scores, ties)
            start = entry
    return True


@step
def _share_ranks(scores: FloatArray, ranks: FloatArray, first: int, end: int) -> None:
    """Equal scores share their mean rank."""
    start = first
    for entry in range(first + 1, end + 1):
        if entry == end or scores[entry] != scores[start]:
            for tied in range(start, entry):
                ranks[tied] = (start + entry + 1) * 0.5 - first
            start = entry


class _Identities(NamedTuple):
    """The candidates met so far. Their indices only rise, so what earlier probes left reads as empty."""

    table: NDArray[np.int32]  # a candidate, by the leading bits of its id's hash
    listed_by: ByteArray  # for the same slot, the last matcher to list it
    shift: np.uint64
    id_starts: IntArray
    id_lengths: IntArray


@step
def _enter(
    entries: Entries,
    order: IntArray,
    matcher: int,
    depth: int,
    identities: _Identities,
    first_candidate: int,
    known: int,
    candidates: IntArray,
    scores: FloatArray,
) -> tuple[int, int]:
    """Write one list's candidates and scores. Returns how many, and how many candidates are then known."""
    table, listed_by, shift, id_starts, id_lengths = identities
    mask, kept = np.uint64(len(table) - 1), np.uint64(0)
    for place in range(np.uint64(len(order))):
        entry = np.uint64(order[place])
        score, start, length = entries.scores[entry], entries.starts[entry], entries.lengths[entry]
        if np.int64(kept) >= depth and score != scores[kept - _ONE]:
            break
        slot = entries.hashes[entry] >> shift
        candidate = np.int64(table[slot])
        while candidate >= first_candidate and not (
            id_lengths[np.uint64(candidate)] == length
            and same_text(entries.words, id_starts[np.uint64(candidate)], start, length)
        ):
            slot = (slot + _ONE) & mask
            candidate = np.int64(table[slot])
        if candidate < first_candidate:
            table[slot] = candidate = np.int64(known)
            id_starts[np.uint64(known)], id_lengths[np.uint64(known)] = start, length
            known += 1
        elif listed_by[slot] == matcher:
            continue  # a second template of the same person: the first keeps its place
        listed_by[slot], candidates[kept], scores[kept] = matcher, candidate, score
        kept += _ONE
    return int(np.int64(kept)), known


@step
def _measure(data: ByteArray, sizes: IntArray, places: IntArray) -> tuple[int, int, int]:
    """The entries in the longest list, in the probe that has most, and in all."""
    probes, matchers, _ = places.shape
    at = longest = most = total = 0
    for probe in range(probes):
        at, listed = at + sizes[probe, 0], 0
        for matcher in range(matchers):
            size = sizes[probe, 1 + matcher]
            count = read_head(data, at + places[probe, matcher, 0])[1] if size else 0
            at, listed, longest = at + size, listed + count, max(longest, count)
        total, most = total + listed, max(most, listed)
    return longest, most, total


@kernel
def align_lists(
    data: ByteArray,
    sizes: IntArray,
    places: IntArray,
    matcher_seeds: WordArray,
    signs: FloatArray,
    depth: int,
) -> tuple[IntArray, BoolArray, IntArray, FloatArray, FloatArray, IntArray, WordArray, IntArray, IntArray]:
    """Align checked rankings. For each probe `data` holds its id, then each matcher's message or nothing.

    `sizes` has a row of their lengths for each probe. `places` is (probe, matcher, list): where in a
    message its ids and its scores start.
    """
    probes, matchers, _ = places.shape
    longest, most, total = _measure(data, sizes, places)
    entries = make_entries(longest, words_needed(len(data), total + probes))
    order, spare = np.empty(longest, np.int64), np.empty(longest, np.int64)
    ties = np.empty(longest, np.uint64)
    list_starts, scored = np.zeros(probes * matchers + 1, np.int64), np.zeros((probes, matchers), np.bool_)
    candidates, candidate_starts = np.empty(total, np.int64), np.zeros(probes + 1, np.int64)
    ranks, scores = np.empty(total, np.float64), np.empty(total, np.float64)
    bits = 4
    while 1 << bits < 8 * most:
        bits += 1
    identities = _Identities(
        np.full(1 << bits, -1, np.int32),
        np.empty(1 << bits, np.uint8),
        np.uint64(64 - bits),
        np.empty(total, np.int64),
        np.empty(total, np.int64),
    )

    at = used = kept = known = 0
    for probe in range(probes):
        probe_seed = scramble(copy_text(data, at, sizes[probe, 0], entries.words, used))
        at, first_candidate = at + sizes[probe, 0], known
        for matcher in range(matchers):
            end, ids_at, scores_at = (
                at + sizes[probe, 1 + matcher],
                places[probe, matcher, 0],
                places[probe, matcher, 1],
            )
            count, sign, reordered = 0, signs[matcher], False
            if end > at:
                count, _, used = read_ids(data, at + ids_at, end, entries, used)
            if scores_at:
                read_scores(data, at + scores_at, end, entries.scores)
            for entry in range(np.uint64(count)):
                order[entry], entries.scores[entry] = (
                    entry,
                    entries.scores[entry] * sign if scores_at else np.nan,
                )
            if scores_at:
                seed = scramble(probe_seed ^ matcher_seeds[matcher])
                reordered = _put_in_order(entries, count, seed, order, spare, ties)
            count, known = _enter(
                entries, order[:count], matcher, depth, identities, first_candidate, known,
                candidates[kept:], scores[kept:],
            )  # fmt: skip
            if reordered:
                _share_ranks(scores, ranks, kept, kept + count)
            else:
                for entry in range(np.uint64(count)):
                    ranks[np.uint64(kept) + entry] = np.int64(entry) + 1
            at, kept = end, kept + count
            list_starts[probe * matchers + matcher + 1], scored[probe, matcher] = kept, scores_at > 0
        candidate_starts[probe + 1] = known
    return (
        list_starts,
        scored,
        candidates[:kept],
        ranks[:kept],
        scores[:kept],
        candidate_starts,
        entries.words[:used],
        identities.id_starts[:known],
        identities.id_lengths[:known],
    )

"""The kernel that checks whole msgpack rankings, and takes from each the little that Python needs.

A message is split into its probe id, its two lists, and its *terms*: the other known fields, which
seldom change from one of a matcher's messages to the next.
"""

import numpy as np

from fusion_worker.compiled import ByteArray, IntArray, kernel, load_word, scramble, step, store_word
from fusion_worker.decode import framing, lists
from fusion_worker.decode.framing import leading, put, read_head
from fusion_worker.decode.lists import MAX_CANDIDATES, MAX_ID_BYTES, Entries
from fusion_worker.messages import Ranking

# What a message has in place of a count, beside the problems of `lists`.
NOT_ASCII, MALFORMED, TOO_DEEP, PROBE_LENGTH = range(-10, -14, -1)

_HIGH_BITS = np.uint64(0x8080808080808080)
_EXPONENT = np.uint64(0x7FF0000000000000)
_BIN_32, _ARRAY_32, _MAP_32 = 0xC6, 0xDD, 0xDF
_HEAD_BYTES = 5

# Each field's name as its length and two words, the second of which is the name's last eight bytes.
_NAMES = np.array(
    [
        (len(name), int.from_bytes(name[:8].encode()), int.from_bytes(name[-8:].encode()))
        for name in Ranking.__struct_fields__
    ],
    np.uint64,
)
_PROBE, _CANDIDATES, _SCORES = map(Ranking.__struct_fields__.index, ("probe", "candidates", "scores"))
_UNKNOWN = -1


@step
def _field(data: ByteArray, at: int, length: int) -> int:
    size = min(max(length, 1), 8)
    first, last = leading(data, at, size), leading(data, at + length - size, size)
    for field in range(len(_NAMES)):
        if _NAMES[field, 1] == first and _NAMES[field, 2] == last and _NAMES[field, 0] == np.uint64(length):
            return field
    return _UNKNOWN


@step
def _split(
    data: ByteArray, at: int, end: int, entries: Entries, stack: IntArray, out: ByteArray, written: int
) -> tuple[int, int, int, int, int]:
    """Read the lists into `entries`, and write the terms and then the probe id to `out`.

    Returns the count or a problem, where the ids and the scores start, words used, and bytes written.
    """
    kind, fields, at = read_head(data, at)
    count, score_count, ids_at, scores_at, used = lists.NOT_A_LIST, lists.UNSCORED, 0, 0, 0
    terms, terms_end, probe_at, probe_end = 0, written + 2 * _HEAD_BYTES, 0, 0
    problem = 0 if kind == framing.MAP else MALFORMED
    while fields and not problem:
        fields, name_at = fields - 1, at
        kind, length, at = read_head(data, at)
        field, value_at = _field(data, at, length), at + length
        at = framing.BROKEN
        if field == _CANDIDATES:
            ids_at = value_at
            count, at, used = lists.read_ids(data, value_at, end, entries, 0)
        elif field == _SCORES:
            scores_at = value_at
            score_count, at = lists.read_scores(data, value_at, end, entries.scores)
        if at < 0:  # Bad lists are passed over too, as they do no harm beside a `failed`.
            at = framing.skip(data, value_at, end, stack)
        if kind != framing.TEXT or at < 0:
            problem = TOO_DEEP if at == framing.TOO_DEEP else MALFORMED
        elif field == _PROBE:
            kind, length, probe_at = read_head(data, value_at)
            probe_end, problem = at, 0 if kind == framing.TEXT else MALFORMED
        elif field not in (_CANDIDATES, _SCORES, _UNKNOWN):
            terms, terms_end = terms + 1, framing.copy(data, name_at, at, out, terms_end)
    if not problem and (at != end or not probe_at):
        problem = MALFORMED
    if not problem and not 0 < probe_end - probe_at <= MAX_ID_BYTES:
        problem = PROBE_LENGTH
    if problem:
        return problem, 0, 0, 0, put(out, put(out, written, _BIN_32, 0, 4), _BIN_32, 0, 4)

    first_terms = load_word(out, written + 2 * _HEAD_BYTES)  # which the two heads will overwrite
    at = put(out, put(out, written, _BIN_32, terms_end - written - _HEAD_BYTES, 4), _MAP_32, terms, 4)
    store_word(out, at, first_terms)
    at = put(out, terms_end, _BIN_32, probe_end - probe_at, 4)
    written = framing.copy(data, probe_at, probe_end, out, at)
    if count >= 0 and score_count != lists.UNSCORED and score_count != count:
        count = score_count if score_count < 0 else lists.UNEQUAL
    return count, ids_at, scores_at if score_count >= 0 else 0, used, written


@step
def _digest(entries: Entries, count: int, scored: bool) -> np.uint64:
    digest = np.uint64(0)
    for entry in range(np.uint64(count)):
        place = np.float64(entries.scores[entry]).view(np.uint64) if scored else _EXPONENT + np.uint64(entry)
        digest += scramble(entries.hashes[entry] ^ place)
    # The low values are left to the statuses that carry no list.
    return (digest >> np.uint64(2)) | np.uint64(1 << 62)


@kernel
def split_messages(data: ByteArray, sizes: IntArray) -> tuple[ByteArray, IntArray]:
    """A msgpack list of each message's terms and probe id in turn, and five rows with a number for each.

    The rows hold its problem, or 0; its count of candidates; a digest of its lists, the same however they
    were encoded; and where in it the ids and the scores start, which is 0 where there are no scores.
    """
    largest = 0
    for size in sizes:
        largest = max(largest, size)
    longest = min(largest, MAX_CANDIDATES)
    entries = lists.make_entries(longest, lists.words_needed(largest, longest))
    stack = np.empty(framing.MAX_NESTING - 1, np.int64)
    out = np.empty(len(data) + 3 * _HEAD_BYTES * (len(sizes) + 1), np.uint8)
    facts = np.zeros((5, len(sizes)), np.int64)
    at, written = 0, put(out, 0, _ARRAY_32, 2 * len(sizes), 4)
    for message in range(len(sizes)):
        end = at + sizes[message]
        count, ids_at, scores_at, used, written = _split(data, at, end, entries, stack, out, written)
        if count < 0:
            facts[0, message] = count
        else:
            bits = np.uint64(0)
            for word in range(np.uint64(used)):
                bits |= entries.words[word]
            facts[0, message] = NOT_ASCII if bits & _HIGH_BITS else 0
            facts[1, message], facts[2, message] = count, _digest(entries, count, scores_at > 0)
            facts[3, message], facts[4, message] = ids_at - at, scores_at - at if scores_at else 0
        at = end
    return out[:written], facts

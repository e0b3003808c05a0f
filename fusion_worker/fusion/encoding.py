"""Writes results as msgpack straight from the arrays. Every other form is decoded from these bytes."""

import functools
import itertools
from collections.abc import Sequence

import msgspec
import numpy as np

from fusion_worker.align.batch import OK, SKIPPED, STATUS_NAMES, Batch
from fusion_worker.compiled import (
    ByteArray,
    FloatArray,
    IntArray,
    WordArray,
    concatenated,
    kernel,
    step,
    store_word,
)
from fusion_worker.decode.framing import put
from fusion_worker.messages import FORMAT_VERSION, Decision, Result

_encode = msgspec.msgpack.Encoder().encode
_FIELD_COUNT = 12
_HEAD = bytes([0x80 | _FIELD_COUNT]) + _encode("probe")

decode_result = msgspec.msgpack.Decoder(Result).decode


@step
def _put_float(out: ByteArray, at: int, value: float) -> int:
    store_word(out, put(out, at, 0xCB, 0, 0), np.float64(value).view(np.uint64))
    return at + 9


@step
def _put_list_header(
    out: ByteArray, at: int, labels: ByteArray, label_ends: IntArray, label: int, count: int
) -> int:
    for byte in range(label_ends[label - 1] if label else 0, label_ends[label]):
        at = put(out, at, labels[byte], 0, 0)
    return put(out, at, 0x90 | count, 0, 0) if count < 16 else put(out, at, 0xDD, count, 4)


@kernel
def _write_lists(
    best: IntArray,
    scores: FloatArray,
    list_starts: IntArray,
    entry_candidates: IntArray,
    entry_ranks: FloatArray,
    id_words: WordArray,
    id_starts: IntArray,
    id_lengths: IntArray,
    labels: ByteArray,
    label_ends: IntArray,
) -> tuple[ByteArray, IntArray]:
    """The `candidates`, `scores` and `ranks` of each probe, and where each probe's bytes end."""
    (probes, width), matchers = best.shape, len(label_ends) - 2
    room = 16 + probes * (len(labels) + (5 + 9 * width) * (matchers + 2))
    places = np.full(len(scores), width, np.int32)
    for probe in range(probes):
        for place in range(width):
            if best[probe, place] >= 0:
                room += id_lengths[best[probe, place]]
                places[best[probe, place]] = place
    out, ends, ranks = np.empty(room, np.uint8), np.zeros(probes + 1, np.int64), np.empty(width + 1)
    at = 0
    for probe in range(probes):
        count = 0
        while count < width and best[probe, count] >= 0:
            count += 1
        at = _put_list_header(out, at, labels, label_ends, 0, count)
        for place in range(count):
            start, length = id_starts[best[probe, place]], id_lengths[best[probe, place]]
            at = put(out, at, 0xA0 | length, 0, 0) if length < 32 else put(out, at, 0xDA, length, 2)
            for word in range((length + 7) >> 3):
                store_word(out, at + 8 * word, id_words[start + word])
            at += length
        at = _put_list_header(out, at, labels, label_ends, 1, count)
        lowest = np.inf
        for place in range(count):
            # Scores that tie within rounding must still never rise.
            lowest = min(lowest, scores[best[probe, place]])
            at = _put_float(out, at, lowest + 0.0)
        for matcher in range(matchers):
            at = _put_list_header(out, at, labels, label_ends, 2 + matcher, count)
            for place in range(count):
                ranks[place] = 0
            listed = probe * matchers + matcher
            for entry in range(np.uint64(list_starts[listed]), np.uint64(list_starts[listed + 1])):
                ranks[np.uint64(places[np.uint64(entry_candidates[entry])])] = entry_ranks[entry]
            for place in range(count):
                whole = int(ranks[place])
                if whole != ranks[place]:
                    at = _put_float(out, at, ranks[place])
                elif whole < 128:
                    at = put(out, at, whole if whole else 0xC0, 0, 0)
                else:
                    at = put(out, at, 0xCE, whole, 4)
        ends[probe + 1] = at
    return out[:at], ends


class ResultEncoder:
    """Encodes the results of one strategy."""

    def __init__(self, matchers: tuple[str, ...], strategy: str, model: str, fallback: bool) -> None:
        self._matchers = matchers
        self._maker = {"strategy": strategy, "model": model, "fallback": fallback}
        labels = [_encode("candidates"), _encode("scores"), *map(_encode, matchers)]
        labels[2] = _encode("ranks") + b"\xde" + len(matchers).to_bytes(2, "big") + labels[2]
        self._labels, lengths = concatenated(labels)
        self._label_ends = np.cumsum(lengths)
        # Few probes differ in these fields, so their bytes are made once.
        self._tail = functools.lru_cache(maxsize=4096)(self._encode_tail)

    def encode(
        self,
        batch: Batch,
        scores: FloatArray,
        best: IntArray,
        decisions: Sequence[Decision | None],
        revisions: Sequence[int],
    ) -> list[bytes]:
        out, ends = _write_lists(
            best,
            scores,
            batch.list_starts,
            batch.entry_candidates,
            batch.entry_ranks,
            batch.id_words,
            batch.id_starts,
            batch.id_lengths,
            self._labels,
            self._label_ends,
        )
        lists = out.tobytes()
        tails = map(self._tail, map(tuple, batch.statuses.tolist()), decisions, revisions)
        return [
            b"".join((_HEAD, _encode(probe), lists[start:end], tail))
            for probe, (start, end), tail in zip(
                batch.probes, itertools.pairwise(ends.tolist()), tails, strict=True
            )
        ]

    def _encode_tail(self, statuses: tuple[int, ...], decision: Decision | None, revision: int) -> bytes:
        fields = {
            "matchers": {
                name: STATUS_NAMES[status] for name, status in zip(self._matchers, statuses, strict=True)
            },
            "complete": all(status in (OK, SKIPPED) for status in statuses),
            **self._maker,
            "decision": decision if OK in statuses else "inconclusive",
            "revision": revision,
            "format_version": FORMAT_VERSION,
        }
        return _encode(fields)[1:]  # without the map's own header

"""Every check on a ranking, for Kafka, files and the Python API alike. All reach it as msgpack."""

import itertools
from collections.abc import Iterable, Sequence

import msgspec

from fusion_worker.compiled import concatenated
from fusion_worker.decode import formats, lists, splitting
from fusion_worker.decode.lists import MAX_CANDIDATES, MAX_ID_BYTES
from fusion_worker.decode.report import (
    FAILED_DIGEST,
    SKIPPED_DIGEST,
    Rejection,
    RejectionKind,
    Report,
    Source,
    Terms,
)
from fusion_worker.errors import suggestion
from fusion_worker.matchers import Matchers
from fusion_worker.messages import FORMAT_VERSION, Ranking, SharedFields
from fusion_worker.versioned import DECODE_ERRORS

MAX_VERSION_LENGTH = 64

_PROBLEMS: dict[int, tuple[RejectionKind, str]] = {
    lists.NOT_A_LIST: ("malformed", "`candidates` must be a list; an empty one means that nobody was found"),
    lists.TOO_LONG: ("too_large", f"`candidates` has more than {MAX_CANDIDATES} entries"),
    lists.BAD_ID: ("malformed", "a candidate is neither a string nor an integer"),
    lists.ID_LENGTH: ("malformed", f"a candidate's id is empty or longer than {MAX_ID_BYTES} bytes"),
    lists.BAD_SCORES: ("malformed", "`scores` must be a list of numbers"),
    lists.UNEQUAL: ("malformed", "`candidates` and `scores` differ in length"),
    lists.NOT_FINITE: ("malformed", "a score is NaN or infinite"),
}
_STATUS_DIGESTS = {"failed": FAILED_DIGEST, "skipped": SKIPPED_DIGEST}
_SHOWN_CHARACTERS = 80
_KEPT_TERMS, _LONGEST_KEPT_BYTES = 512, 4096
# Few enough to stay in the processor's cache from being copied together to being read.
_MESSAGES_AT_ONCE = 128

_decode_texts = msgspec.msgpack.Decoder(list[bytes]).decode
_decode_terms = msgspec.msgpack.Decoder(SharedFields).decode


class _Ids(msgspec.Struct):
    candidates: msgspec.Raw


class Checker:
    def __init__(self, matchers: Matchers) -> None:
        self._matchers = matchers
        self._known_terms: dict[bytes, Terms] = {}

    def read(
        self, messages: Sequence[bytes], offsets: Iterable[int], sources: Iterable[Source | None] = ()
    ) -> tuple[list[Report], dict[int, Rejection]]:
        """The good messages in their order, and by its place among `messages` each that is refused."""
        reports: list[Report] = []
        refused: dict[int, Rejection] = {}
        known, offsets, sources = self._known_terms, iter(offsets), iter(sources or itertools.repeat(None))
        for first in range(0, len(messages), _MESSAGES_AT_ONCE):
            some = messages[first : first + _MESSAGES_AT_ONCE]
            packed_texts, facts = splitting.split_messages(*concatenated(some))
            texts = iter(_decode_texts(packed_texts.data))
            for (
                message,
                packed_terms,
                probe,
                problem,
                count,
                digest,
                ids_at,
                scores_at,
                offset,
                source,
            ) in zip(some, texts, texts, *facts.tolist(), offsets, sources, strict=False):
                try:
                    terms = known.get(packed_terms) or self._learn(packed_terms, problem, message)
                    if problem or count > terms.most_candidates:
                        digest = _look_closer(message, terms, problem, count) or digest
                    reports.append(
                        Report(
                            probe.decode(),
                            terms.matcher,
                            terms.awaited_bits,
                            len(message),
                            source,
                            offset,
                            digest ^ terms.gallery_size,
                            message,
                            terms,
                            ids_at,
                            scores_at,
                        )
                    )
                except Rejection as rejection:
                    refused[len(reports) + len(refused)] = rejection
                except DECODE_ERRORS:
                    refused[len(reports) + len(refused)] = formats.why_malformed(message)
        return reports, refused

    def check(self, rankings: Iterable[Ranking]) -> list[Report]:
        """For callers that stop at the first bad ranking."""
        rankings = list(rankings)
        reports, refused = self.read(list(map(formats.to_msgpack, rankings)), itertools.repeat(0))
        for place, rejection in refused.items():
            raise Rejection(
                rejection.kind, f"{naming(rankings[place].probe, rankings[place].matcher)}: {rejection}"
            )
        return reports

    def _learn(self, packed_terms: bytes, problem: int, message: bytes) -> Terms:
        if problem == splitting.TOO_DEEP:
            raise formats.too_deep()
        if problem == splitting.PROBE_LENGTH:
            raise Rejection("malformed", f"`probe` is empty or longer than {MAX_ID_BYTES} bytes")
        if problem == splitting.MALFORMED:
            raise formats.why_malformed(message)
        terms = self._terms(_decode_terms(packed_terms))
        if len(self._known_terms) >= _KEPT_TERMS:
            self._known_terms.clear()
        if len(packed_terms) <= _LONGEST_KEPT_BYTES:
            self._known_terms[packed_terms] = terms
        return terms

    def _terms(self, fields: SharedFields) -> Terms:
        if fields.format_version not in (None, FORMAT_VERSION):
            raise formats.newer_version(int(fields.format_version))
        matcher = self._index_of(fields.matcher, "matcher")
        awaited_bits = 1 << matcher if fields.expected else self._matchers.all_bits
        for name in fields.expected or ():
            awaited_bits |= 1 << self._index_of(name, "`expected` matcher")
        version = None if fields.matcher_version is None else str(fields.matcher_version)[:MAX_VERSION_LENGTH]
        if status_digest := _STATUS_DIGESTS.get(fields.status or "ok", 0):
            return Terms(matcher, awaited_bits, version, status_digest, 0, -1)
        size = None if fields.gallery_size is None else int(fields.gallery_size)
        return Terms(matcher, awaited_bits, version, 0, size or 0, MAX_CANDIDATES if size is None else size)

    def _index_of(self, name: str, what: str) -> int:
        if name not in self._matchers.index:
            name = name[:_SHOWN_CHARACTERS]
            hint = suggestion(name, self._matchers.names)
            raise Rejection("unknown_matcher", f"unknown {what} {name!r}; {hint}")
        return self._matchers.index[name]


def _look_closer(message: bytes, terms: Terms, problem: int, count: int) -> int:
    """Raise, or return the digest of a status that carries no list, or else 0."""
    if terms.status_digest:
        return terms.status_digest
    if problem in _PROBLEMS:
        raise Rejection(*_PROBLEMS[problem])
    if count > terms.most_candidates:
        raise Rejection(
            "malformed", f"`gallery_size` is {terms.gallery_size}, fewer than the {count} candidates listed"
        )
    try:
        msgspec.msgpack.decode(msgspec.msgpack.decode(message, type=_Ids).candidates)
    except DECODE_ERRORS:
        raise Rejection("malformed", "a candidate's id is not UTF-8") from None
    return 0


def naming(probe: str, matcher: str) -> str:
    return f"probe {probe!r:.80}, matcher {matcher!r:.80}"

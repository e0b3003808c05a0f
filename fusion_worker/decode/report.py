"""A checked ranking, and the refusal of a bad one."""

from typing import Literal, TypeAlias

import msgspec

from fusion_worker.errors import InputError

# The digests of the statuses that carry no list. Any other digest is an `ok`.
FAILED_DIGEST = 1
SKIPPED_DIGEST = 2

RejectionKind: TypeAlias = Literal[
    "malformed", "too_large", "unknown_matcher", "wrong_matcher", "wrong_key", "conflict"
]


class Rejection(InputError):
    """A ranking that cannot be used. `kind` is one of a few fixed words, fit for a metric's label."""

    def __init__(self, kind: RejectionKind, reason: str) -> None:
        super().__init__(reason)
        self.kind: RejectionKind = kind


class Source(msgspec.Struct, gc=False, frozen=True, array_like=True):
    """Where and when a run of records was read. Times are on the brokers' clock."""

    topic: str
    partition: int
    read_at_ms: int
    appended_at_ms: int


class Terms(msgspec.Struct, gc=False, frozen=True):
    """What a ranking says beside its probe and its lists. A matcher's rankings mostly share one."""

    matcher: int
    awaited_bits: int
    matcher_version: str | None
    status_digest: int  # 0 for `ok`
    gallery_size: int  # 0 where none was sent
    most_candidates: int  # -1 where lists do not count


class Report(msgspec.Struct, gc=False):
    """A ranking that has passed every check."""

    probe: str
    matcher: int
    awaited_bits: int
    size_bytes: int
    source: Source | None
    offset: int
    digest: int
    message: bytes = b""  # empty while only its place in the log is held
    terms: Terms | None = None
    # Where the two lists start in the message. There are no scores at 0.
    ids_at: int = 0
    scores_at: int = 0

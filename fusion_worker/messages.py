"""The messages that outside programs send and receive."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

import msgspec

from fusion_worker.matchers import MAX_MATCHERS

FORMAT_VERSION = 1

Status: TypeAlias = Literal["ok", "failed", "skipped"]
FinalStatus: TypeAlias = Literal["ok", "failed", "skipped", "timed_out"]
Decision: TypeAlias = Literal["match", "review", "no_match", "inconclusive"]
MatcherNames: TypeAlias = Annotated[list[str], msgspec.Meta(max_length=MAX_MATCHERS)]
# JSON Schema counts 517.0 as an integer, and pandas writes any column with a gap in it that way.
_WHOLE = msgspec.Meta(ge=0, le=2**48, multiple_of=1)
WholeNumber: TypeAlias = Annotated[int, _WHOLE] | Annotated[float, _WHOLE]


class Ranking(msgspec.Struct, omit_defaults=True):
    """One matcher's answer for one probe."""

    probe: str
    matcher: str
    candidates: Sequence[str | int] | None = None
    scores: Sequence[float] | None = None
    status: Status | None = None
    gallery_size: WholeNumber | None = None
    expected: MatcherNames | None = None
    matcher_version: str | int | float | None = None
    format_version: WholeNumber | None = None


class SharedFields(msgspec.Struct):
    """A `Ranking` less its probe and its lists."""

    matcher: str
    status: Status | None = None
    gallery_size: WholeNumber | None = None
    expected: MatcherNames | None = None
    matcher_version: str | int | float | None = None
    format_version: WholeNumber | None = None


class Evidence(msgspec.Struct):
    """What one matcher said of each of the fused top K, null where it did not list the candidate."""

    scores: list[float | None]
    contributions: list[float] | None
    # Where the ranking lies in Kafka. Null for files.
    topic: str | None
    partition: int | None
    offset: int | None


class Result(msgspec.Struct, omit_defaults=True):
    """The fused answer for one probe."""

    probe: str
    candidates: list[str]
    scores: list[float]
    ranks: dict[str, list[int | float | None]]
    matchers: dict[str, FinalStatus]
    complete: bool
    strategy: str
    model: str
    fallback: bool
    decision: Decision | None
    revision: int
    format_version: int
    # Fewer than K candidates, because the whole result would not fit in its topic.
    truncated: bool = False
    explanation: dict[str, Evidence] | None = None


class DeadLetter(msgspec.Struct):
    """A message that could not be used, with where it came from."""

    reason: str
    kind: str
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    truncated: bool
    format_version: int

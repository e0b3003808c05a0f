"""The contract of a message format, and the product's own two encodings."""

from collections.abc import Callable
from typing import Any, ClassVar

import msgspec
import numpy as np

from fusion_worker.decode.framing import MAX_NESTING
from fusion_worker.decode.report import Rejection
from fusion_worker.errors import SettingsError
from fusion_worker.messages import FORMAT_VERSION, Ranking
from fusion_worker.versioned import DECODE_ERRORS, Versioned

_decode_msgpack = msgspec.msgpack.Decoder(Ranking).decode
_decode_json = msgspec.json.Decoder(Ranking).decode


class _PlainRanking(Ranking, forbid_unknown_fields=True):
    pass


_decode_plain_json = msgspec.json.Decoder(_PlainRanking).decode


class MessageFormat:
    """Turns the records of an input topic into rankings."""

    name: ClassVar[str]
    # True where a message does not name its matcher, so that its topic must be bound to one.
    needs_matcher: ClassVar[bool] = False
    # The matchers whose scores are distances. It is set before the first message.
    distances: frozenset[str] = frozenset()

    def decode(self, value: bytes, key: bytes | None, matcher: str | None) -> Ranking | bytes:
        """The ranking, or its msgpack. An exception makes the record a dead letter.

        `matcher` is the one that the topic is bound to.
        """
        raise NotImplementedError

    def encode(self, ranking: Ranking) -> bytes:
        """The message that `decode` reads. Only `send` and the client need it."""
        raise SettingsError(f"the format {self.name!r} can be read, but not written")


def newer_version(version: int) -> Rejection:
    return Rejection("malformed", f"format_version is {version}, and this release reads {FORMAT_VERSION}")


def too_deep() -> Rejection:
    return Rejection("too_large", f"the message is nested more than {MAX_NESTING} levels deep")


def _refusal(error: Exception, value: bytes, decode: Callable[..., Any]) -> Rejection:
    if isinstance(error, RecursionError):
        return too_deep()
    try:
        version = decode(value, type=Versioned).format_version
    except DECODE_ERRORS:
        version = FORMAT_VERSION
    return newer_version(version) if version > FORMAT_VERSION else Rejection("malformed", str(error))


def _check_nesting(message: object) -> None:
    level = [message]
    for _ in range(MAX_NESTING + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if type(item) in (dict, list)
        ]
        if not containers:
            return
        level = [item for container in containers for item in container]  # type: ignore[attr-defined]
    raise too_deep()


def why_malformed(message: bytes) -> Rejection:
    """The cause, in msgspec's words, for msgpack that has been refused."""
    if message.lstrip().startswith(b"{"):
        return Rejection("malformed", "the message looks like JSON, and msgpack is expected")
    try:
        _decode_msgpack(message)
    except DECODE_ERRORS as error:
        return _refusal(error, message, msgspec.msgpack.decode)
    return Rejection("malformed", "the message is not a ranking")


def from_json(value: bytes) -> Ranking:
    try:
        return _decode_plain_json(value)  # with no unknown field, nothing can be deep
    except DECODE_ERRORS:
        pass
    try:
        ranking = _decode_json(value)
        if value.count(b"[") + value.count(b"{") > MAX_NESTING:
            _check_nesting(msgspec.json.decode(value))
    except DECODE_ERRORS as error:
        if "invalid character" in str(error) and (b"NaN" in value or b"Infinity" in value):
            raise Rejection("malformed", f"NaN and Infinity are not scores: {error}") from None
        raise _refusal(error, value, msgspec.json.decode) from None
    return ranking


def _from_numpy(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be part of a ranking")


_encode = msgspec.msgpack.Encoder(enc_hook=_from_numpy).encode


def to_msgpack(ranking: Ranking) -> bytes:
    """Encode a ranking that a program built, whose fields may be of any type."""
    try:
        try:
            return _encode(ranking)
        except OverflowError:
            # msgpack stops at 64 bits, and a longer number is the same identity as its text.
            candidates = () if ranking.candidates is None else ranking.candidates
            spelled = [str(item) if type(item) is int else item for item in candidates]
            return _encode(msgspec.structs.replace(ranking, candidates=spelled))
    except (*DECODE_ERRORS, TypeError, OverflowError) as error:
        raise Rejection("malformed", str(error)) from None

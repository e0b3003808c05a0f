"""Runs an input topic's format plugin: records in, msgpack rankings out."""

from collections.abc import Callable
from typing import NamedTuple

from fusion_worker.decode.formats import MessageFormat, to_msgpack
from fusion_worker.decode.report import Rejection, RejectionKind
from fusion_worker.errors import InputError, SettingsError
from fusion_worker.fusion.child import serve
from fusion_worker.fusion.registry import installed, is_built_in
from fusion_worker.messages import Ranking


class InputPlan(NamedTuple):
    topic: str
    format_name: str
    matcher: str | None  # the one that the topic is bound to
    distances: frozenset[str]
    max_bytes: int


class Records(NamedTuple):
    keys: list[bytes | None]
    values: list[bytes | None]


class Translated(NamedTuple):
    messages: list[bytes]  # empty for each refused record
    refusals: dict[int, tuple[RejectionKind, str]]  # by place


class Translator:
    def __init__(self, plan: InputPlan) -> None:
        self.plan = plan
        self._format: MessageFormat = installed().find("format", plan.format_name)()
        self._format.distances = plan.distances
        self.built_in = is_built_in(type(self._format))
        if self._format.needs_matcher and plan.matcher is None:
            raise SettingsError(
                f"{plan.format_name} messages name no matcher, so list topic {plan.topic} under "
                "[[topics.inputs]] with its `matcher`"
            )

    def translate(self, records: Records) -> Translated:
        decode, matcher, max_bytes = self._format.decode, self.plan.matcher, self.plan.max_bytes
        messages, refusals = translated = Translated([], {})
        for key, value in zip(*records, strict=True):
            try:
                if not value:
                    raise Rejection("malformed", "the message is empty")
                if len(value) > max_bytes:
                    raise Rejection(
                        "too_large", f"the message has {len(value)} bytes, and the limit is {max_bytes}"
                    )
                ranking = decode(value, key, matcher)
                if type(ranking) is not bytes:
                    ranking = (
                        to_msgpack(ranking) if isinstance(ranking, Ranking) else bytes(memoryview(ranking))
                    )
                messages.append(ranking)
            except (Exception, SystemExit) as error:  # a plugin may raise anything
                refusals[len(messages)] = self._refusal(error)
                messages.append(b"")
        return translated

    def _refusal(self, error: BaseException) -> tuple[RejectionKind, str]:
        if isinstance(error, Rejection):
            kind, reason = error.kind, str(error)
        else:
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            kind, reason = "malformed", f"not a {self.plan.format_name} ranking: {cause}"
        return kind, reason.encode(errors="replace").decode()


def _prepare(plan: InputPlan) -> tuple[Callable[[Records], Translated], Records]:
    return Translator(plan).translate, Records([], [])


if __name__ == "__main__":
    serve(InputPlan, Records, _prepare)

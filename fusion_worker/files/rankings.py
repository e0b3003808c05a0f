"""Between the rankings that programs handle and the packed ones that the kernels read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import msgspec

from fusion_worker.align.aligner import Aligner
from fusion_worker.decode.report import SKIPPED_DIGEST, Rejection, Report
from fusion_worker.errors import InputError
from fusion_worker.files.joining import Placed
from fusion_worker.files.packed import pack
from fusion_worker.join.probe import gather
from fusion_worker.matchers import Matchers
from fusion_worker.messages import Ranking, SharedFields

RankingLike: TypeAlias = Ranking | Mapping[str, Any]

_decode = msgspec.msgpack.Decoder(Ranking).decode


def by_number(place: int) -> str:
    return f"ranking {place}"


def numbered(rankings: Iterable[RankingLike], first: int = 1) -> list[Placed]:
    """Pack a program's rankings, each after its number."""
    records: list[Placed] = []
    try:
        for place, item in enumerate(rankings, first):
            records.append((place, pack(item if isinstance(item, Ranking) else _from_fields(item))))
    except Rejection as rejection:
        raise InputError(f"{by_number(first + len(records))}: {rejection}") from None
    return records


def matchers_named_in(records: Iterable[Placed]) -> tuple[str, ...]:
    return tuple(sorted({name for _, item in records for name in (item.matcher, *(item.expected or ()))}))


def _from_fields(fields: Mapping[str, Any]) -> Ranking:
    try:
        return Ranking(**fields)
    except TypeError:  # unknown fields are ignored
        pass
    if not isinstance(fields, Mapping):
        raise Rejection("malformed", f"expected a Ranking or a dict, not {type(fields).__name__}")
    for name in ("probe", "matcher"):
        if name not in fields:
            raise Rejection("malformed", f"`{name}` is missing")
    return Ranking(**{name: fields[name] for name in Ranking.__struct_fields__ if name in fields})


def unpacked(reports: Sequence[Report], matchers: Matchers, depth: int | None = None) -> Iterator[Ranking]:
    """With `depth`, each list is also put in order and cut, exactly as fusion would."""
    aligner = Aligner(matchers, depth)
    for report in reports:
        if report.digest <= SKIPPED_DIGEST:  # its lists do not count, and were not checked
            fields = msgspec.msgpack.decode(report.message, type=SharedFields)
            yield Ranking(report.probe, **msgspec.structs.asdict(fields))
            continue
        ranking = _decode(report.message)
        if depth is not None:
            batch = aligner.align(gather([report], len(matchers)))
            ranking.candidates = batch.ids(batch.entry_candidates)
            if ranking.scores is not None:
                sign = -1 if ranking.matcher in matchers.distances else 1
                ranking.scores = (sign * batch.entry_scores).tolist()
        yield ranking

"""Between the rankings that programs handle and the packed ones that the kernels read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import msgspec

from fusion_worker.align.aligner import Aligner
from fusion_worker.decode.formats import pack
from fusion_worker.decode.report import SKIPPED_DIGEST, Rejection, Report
from fusion_worker.errors import InputError
from fusion_worker.files.joining import Placed
from fusion_worker.join.probe import Probe
from fusion_worker.matchers import Matchers
from fusion_worker.messages import PackedRanking, Ranking

RankingLike: TypeAlias = Ranking | Mapping[str, Any]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Ranking).decode


def by_number(place: int) -> str:
    return f"ranking {place}"


def numbered(rankings: Iterable[RankingLike], first: int = 1) -> list[Placed]:
    """Pack a program's rankings, each after its number."""
    records: list[Placed] = []
    try:
        for place, item in enumerate(rankings, first):
            records.append((place, _packed(item)))
    except Rejection as rejection:
        raise InputError(f"{by_number(first + len(records))}: {rejection}") from None
    return records


def matchers_named_in(records: Iterable[Placed]) -> tuple[str, ...]:
    return tuple(sorted({name for _, item in records for name in (item.matcher, *(item.expected or ()))}))


def _packed(item: RankingLike | PackedRanking) -> PackedRanking:
    if isinstance(item, Ranking):
        return pack(item)
    if isinstance(item, PackedRanking):
        return item
    try:
        ranking = Ranking(**item)
    except TypeError:
        ranking = _known_fields(item)
    return pack(ranking)


def _known_fields(fields: object) -> Ranking:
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
        listing, packed = report.digest > SKIPPED_DIGEST, pack(report.message)
        if not listing:
            packed.candidates = packed.scores = msgspec.Raw(b"\xc0")
        ranking = _decode(_encode(packed))
        if listing and depth is not None:
            probe = Probe(report.probe, [None] * len(matchers))
            probe.add(report)
            batch = aligner.align([probe])
            ranking.candidates = batch.ids(batch.entry_candidates)
            if ranking.scores is not None:
                sign = -1 if ranking.matcher in matchers.distances else 1
                ranking.scores = (sign * batch.entry_scores).tolist()
        yield ranking

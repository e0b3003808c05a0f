"""An unchecked ranking as msgpack, with the few fields that sorting it by probe needs."""

import msgspec

from fusion_worker.decode.formats import to_msgpack, why_malformed
from fusion_worker.messages import Ranking
from fusion_worker.versioned import DECODE_ERRORS


class Names(msgspec.Struct, gc=False):
    probe: str
    matcher: str
    expected: list[str] | None = None


class PackedRanking(Names, gc=False):
    message: bytes = b""


_decode_names = msgspec.msgpack.Decoder(Names).decode


def pack(ranking: Ranking) -> PackedRanking:
    message = to_msgpack(ranking)
    if type(ranking.probe) is str and type(ranking.matcher) is str and ranking.expected is None:
        return PackedRanking(ranking.probe, ranking.matcher, None, message)
    try:
        names = _decode_names(message)
    except DECODE_ERRORS:
        raise why_malformed(message) from None
    return PackedRanking(names.probe, names.matcher, names.expected, message)

"""The ranking message itself, in its two encodings."""

import msgspec

from fusion_worker.plugin import MessageFormat, Ranking, from_json


class Msgpack(MessageFormat):
    name = "msgpack"

    def decode(self, value: bytes, key: bytes | None, matcher: str | None) -> bytes:
        return value

    def encode(self, ranking: Ranking) -> bytes:
        return msgspec.msgpack.encode(ranking)


class Json(MessageFormat):
    name = "json"

    def decode(self, value: bytes, key: bytes | None, matcher: str | None) -> Ranking:
        return from_json(value)

    def encode(self, ranking: Ranking) -> bytes:
        return msgspec.json.encode(ranking)

"""Mutated rankings, from bytes to result, against msgspec for the fields and msgpack for the lists."""

import math

import msgpack
import msgspec

from fusion_worker.decode.checker import Checker
from fusion_worker.fusion.encoding import decode_result
from fusion_worker.fusion.pipeline import Pipeline
from fusion_worker.fusion.recipe import Recipe, choose_model
from fusion_worker.join.probe import gather
from fusion_worker.messages import Ranking, SharedFields
from tests import reference
from tests.fuzzing.mutation import mutated

TAGS = [bytes([tag]) for tag in (0x00, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, *range(0xC0, 0xE1), 0xFF)]
EXTRAS = [
    ("status", "ok"),
    ("status", "failed"),
    ("status", None),
    ("gallery_size", 4),
    ("gallery_size", 4.0),
    ("gallery_size", 2**40),
    ("expected", ["a"]),
    ("matcher_version", "é" * 70),
    ("format_version", 1),
    ("candidates", [1]),
    ("scores", None),
    ("candidatez", {"x": [1, {"y": b"z" * 300}], 2: []}),
    ("", [msgpack.ExtType(3, bytes(size)) for size in (0, 1, 2, 4, 8, 16, 17, 256)]),
    ("matcher_versio", -1.5),
]


class Fields(SharedFields, kw_only=True):
    probe: str
    candidates: msgspec.Raw = msgspec.Raw()
    scores: msgspec.Raw = msgspec.Raw()


def some_message(choice):
    def number():
        return choice.choice([-1, 1]) * choice.getrandbits(choice.choice([3, 8, 16, 32, 63]))

    def name(text):
        wide = choice.choice([b"\xd9", b"\xda\0", b"\xdb\0\0\0"]) + bytes([len(text)]) + text.encode()
        return choice.choice([msgpack.packb(text), wide])

    count = choice.choice([0, 1, 2, 5, 17])
    ids = [
        choice.choice([number(), choice.choice("abé") * choice.choice([1, 8, 9, 32, 128])])
        for _ in range(count)
    ]
    scores = [choice.choice([number(), choice.random(), 1.0]) for _ in ids]
    fields = [("probe", choice.choice(["p", "é" * 128])), ("matcher", "a"), ("candidates", ids)]
    fields += choice.sample([("scores", scores)] * 8 + EXTRAS, choice.randrange(4))
    choice.shuffle(fields)
    single = choice.random() < 0.3
    head = choice.choice([bytes([0x80 | len(fields)]), bytes([0xDE, 0, len(fields)])])
    return head + b"".join(name(key) + msgpack.packb(value, use_single_float=single) for key, value in fields)


def by_the_libraries(message):
    """The ranking, or None if it must be refused."""
    try:
        packed = msgspec.msgpack.decode(message, type=Fields)
        if not 0 < len(packed.probe.encode()) <= 256 or packed.format_version not in (None, 1):
            return None
        if {packed.matcher, *(packed.expected or ())} != {"a"}:
            return None
        if packed.status in ("failed", "skipped"):
            return Ranking(packed.probe, "a", status=packed.status)
        ids, scores = msgpack.unpackb(packed.candidates), msgpack.unpackb(packed.scores or b"\xc0")
    except (msgspec.DecodeError, ValueError, TypeError, msgpack.UnpackException):
        return None
    if type(ids) is not list or (packed.gallery_size is not None and packed.gallery_size < len(ids)):
        return None
    if not all(type(i) is int or (type(i) is str and 0 < len(i.encode()) <= 256) for i in ids):
        return None
    numeric = type(scores) is list and all(type(s) in (int, float) and math.isfinite(s) for s in scores)
    if scores is not None and not (numeric and len(scores) == len(ids)):
        return None
    return Ranking(packed.probe, "a", ids, scores, gallery_size=packed.gallery_size)


def cases(choice):
    pipeline = Pipeline(Recipe(model=choose_model(["a"]), top_k=1000))
    checker = Checker(pipeline.matchers)
    while True:
        # Several at once, as a bad message must do nothing to its neighbours in the buffer.
        messages = [mutated(choice, some_message(choice), TAGS) for _ in range(choice.randint(1, 4))]
        reports, refused = checker.read(messages, range(len(messages)))
        by_place = {report.offset: report for report in reports}
        for place, message in enumerate(messages):
            expected = by_the_libraries(message)
            assert (place in refused, place in by_place) == (expected is None, expected is not None), message
            if expected is not None:
                result = decode_result(pipeline.fuse_all(gather([by_place[place]], 1)).values[0])
                assert (result.probe, result.matchers["a"]) == (expected.probe, expected.status or "ok"), (
                    message
                )
                ranks = dict(zip(result.candidates, result.ranks["a"], strict=True))
                assert ranks == ({} if expected.status else reference.ranks_of(expected)), message
                assert checker.check([expected])[0].digest == by_place[place].digest, message
            yield expected is not None

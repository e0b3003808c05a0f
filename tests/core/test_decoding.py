import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion_worker.decode.checker import Checker
from fusion_worker.decode.formats import from_json, to_msgpack
from fusion_worker.decode.framing import MAX_NESTING
from fusion_worker.decode.lists import MAX_CANDIDATES
from fusion_worker.decode.report import Rejection
from fusion_worker.matchers import Matchers

GOOD = {"probe": "p", "matcher": "face", "candidates": ["x", 17], "scores": [0.5, 0.25]}
ENCODINGS = [msgspec.msgpack.encode, lambda message: to_msgpack(from_json(msgspec.json.encode(message)))]
MATCHERS = Matchers(["face", "finger"])


def checked(message, encoding=ENCODINGS[0]):
    reports, refused = Checker(MATCHERS).read([encoding(message)], [0])
    if refused:
        raise refused[0]
    return reports[0]


def nested(levels):
    value = 0
    for _ in range(levels):
        value = [value]
    return value


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"probe": ""}, "`probe` is empty"),
        ({"probe": "é" * 129}, "longer than 256 bytes"),
        ({"probe": 7}, r"\$.probe"),
        ({"matcher": "fase"}, "did you mean 'face'"),
        ({"expected": ["face", "iris"]}, "unknown `expected` matcher 'iris'"),
        ({"expected": ["face"] * 64}, "length <= 63"),
        ({"candidates": None, "scores": None}, "`candidates` must be a list"),
        ({"candidates": "xy"}, "candidates"),
        ({"candidates": ["x", True]}, "candidate"),
        ({"candidates": ["x", 1.0]}, "candidate"),
        ({"candidates": ["x", "y" * 257]}, "longer than 256 bytes"),
        ({"candidates": [0] * (MAX_CANDIDATES + 1), "scores": None}, "more than 100000 entries"),
        ({"scores": []}, "differ in length"),
        ({"scores": [1, "2"]}, "scores"),
        ({"scores": [1, float("inf")]}, "scores?"),
        ({"status": "timed_out"}, "status"),
        ({"gallery_size": 1}, "fewer than the 2 candidates"),
        ({"format_version": 2, "probe": {}}, "format_version is 2"),
        ({"extra": nested(MAX_NESTING)}, "nested more than 256"),
    ],
)
def test_a_bad_ranking_is_refused_with_its_cause(encoding, change, cause):
    with pytest.raises(Rejection, match=cause):
        checked(GOOD | change, encoding)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_digest_follows_content_and_not_encoding(encoding):
    same = [
        {"extra": nested(MAX_NESTING - 1)},
        {
            "candidates": ["17", "x"],
            "scores": [0.25, 0.5],
            "status": "ok",
            "matcher_version": "2",
            "format_version": 1,
        },
    ]
    different = [
        {"scores": [0.25, 0.5]},
        {"scores": None},
        {"candidates": ["x", "017"]},
        {"gallery_size": 9},
        {"status": "failed"},
    ]
    assert {checked(GOOD | change, encoding).digest for change in same} == {checked(GOOD).digest}
    assert len({checked(GOOD | change, encoding).digest for change in [{}, *different]}) == 6


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_whole_number_may_have_a_decimal_point(encoding):
    plain = checked(GOOD | {"gallery_size": 517, "format_version": 1}, encoding)
    pointed = checked(GOOD | {"gallery_size": 517.0, "format_version": 1.0}, encoding)
    assert (pointed.terms.gallery_size, pointed.digest) == (517, plain.digest)


@pytest.mark.parametrize("identity", ["e", "é"])
def test_the_last_of_a_repeated_list_counts(identity):
    def twice(message):
        return b"\x85\xaacandidates\x01" + msgspec.msgpack.encode(message)[1:]

    message = GOOD | {"candidates": [identity, 17]}
    assert checked(message, twice).digest == checked(message).digest


def test_json_on_a_msgpack_topic_is_named():
    with pytest.raises(Rejection, match="looks like JSON"):
        checked(GOOD, msgspec.json.encode)


anything = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=5,
)


@given(
    st.dictionaries(
        st.sampled_from([*GOOD, "status", "expected", "gallery_size", "other"]), anything, max_size=2
    )
)
def test_any_value_in_any_field_leaves_its_neighbours_as_they_were(change):
    good = msgspec.msgpack.encode(GOOD)
    reports, refused = Checker(MATCHERS).read([good, msgspec.msgpack.encode(GOOD | change), good], [0, 1, 0])
    assert reports[0] == reports[-1] == checked(GOOD)
    assert list(refused) == [1] * (3 - len(reports))
    assert change.keys() - {"other"} or reports[1].digest == reports[0].digest


def test_terms_that_differ_in_every_message_take_bounded_memory():
    checker = Checker(MATCHERS)
    changes = [{"gallery_size": size} for size in range(2, 2000)] + [{"matcher_version": "v" * 10_000}]
    reports, _ = checker.read([msgspec.msgpack.encode(GOOD | change) for change in changes], range(2000))
    assert [report.terms.gallery_size for report in reports] == [*range(2, 2000), 0]
    assert reports[-1].terms.matcher_version == "v" * 64
    assert sum(map(len, checker._known_terms)) < 20_000

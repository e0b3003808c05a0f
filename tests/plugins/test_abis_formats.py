import json

import pytest

from fusion_worker.errors import InputError
from fusion_worker.fuser import Fuser
from fusion_worker.messages import Ranking
from fusion_worker.plugin import installed
from tests.building import result_of_message


def format_of(name, distances=()):
    message_format = installed().find("format", name)()
    message_format.distances = frozenset(distances)
    return message_format


def decode(name, body, key=b"p", distances=()):
    return format_of(name, distances).decode(json.dumps(body).encode(), key, "abis")


def osia(*entries):
    return [
        {"personId": person, "rank": rank, "score": score, "scoreList": []} for person, rank, score in entries
    ]


def mosip(*candidates, **fields):
    listed = {"count": str(len(candidates)), "candidates": candidates}
    return {
        "id": "mosip.abis.identify",
        "requestId": "r",
        "returnValue": "1",
        "candidateList": listed,
        **fields,
    }


@pytest.mark.parametrize("base", [0, 1])
def test_osia(base):
    reply = osia(("b", base + 1, 10), ("a", base, 3500.5))
    assert decode("osia", reply) == Ranking("p", "abis", ["a", "b"], [3500.5, 10])
    assert decode("osia", []) == Ranking("p", "abis", [], [])
    assert decode("osia", {"code": 7, "message": "no template"}).status == "failed"


def test_osia_scores_never_reverse_its_ranks():
    reply = osia(("a", 1, 0.1), ("b", 2, 0.4))
    assert decode("osia", reply) == Ranking("p", "abis", ["a", "b"])
    assert decode("osia", reply, distances=["abis"]) == Ranking("p", "abis", ["a", "b"], [0.1, 0.4])


def test_mosip():
    low = {"referenceId": "a", "analytics": {"internalScore": "9", "confidence": "90"}}
    high = {"referenceId": "b", "analytics": {"internalScore": "112", "confidence": "80"}}
    assert decode("mosip", mosip(low, high), key=None) == Ranking("r", "abis", ["a", "b"], [9, 112])
    assert decode("mosip", mosip(low, high)).probe == "p"
    nested = {
        "referenceId": "c",
        "modalities": [{"biometricType": "FIR", "analytics": {"confidence": "7.5"}}],
    }
    assert decode("mosip", mosip(nested)).scores == [7.5]
    for nobody in (mosip(), mosip(candidateList=None), mosip(candidateList={"count": "0"})):
        assert decode("mosip", nobody) == Ranking("p", "abis", [], [])
    failure = {"id": "mosip.id.identify", "requestId": "r", "returnValue": "2", "failureReason": "7"}
    assert decode("mosip", failure).status == "failed"


def test_mosip_candidates_without_scores_tie():
    ranking = decode("mosip", mosip({"referenceId": "b"}, {"referenceId": "a"}))
    assert Fuser().fuse_one([ranking]).ranks == {"abis": [1.5, 1.5]}


@pytest.mark.parametrize(
    ("name", "body", "key", "message"),
    [
        ("osia", [], None, "the record's key must"),
        ("osia", [], b"\xff", "not UTF-8"),
        ("osia", [{"personId": "a", "rank": 1}], b"p", "score"),
        ("osia", {"taskId": "1"}, b"p", "code"),
        ("mosip", mosip(id="mosip.abis.insert"), None, "not to an Identify"),
        ("mosip", mosip(returnValue="3"), None, "must be 1 or 2"),
        ("mosip", mosip(requestId=None), None, "no requestId"),
        ("mosip", mosip({"referenceId": "a", "analytics": {"internalScore": "high"}}), None, "not a number"),
    ],
)
def test_bad_replies(name, body, key, message):
    with pytest.raises(InputError, match=message):
        decode(name, body, key)


@pytest.mark.parametrize("name", ["msgpack", "json", "osia", "mosip"])
@pytest.mark.parametrize("distances", [[], ["abis"]])
@pytest.mark.parametrize(
    "fields",
    [{"candidates": ["z", 7, "a"]}, {"candidates": [*"zyx"], "scores": [1e-7, 3, 3]}, {"status": "failed"}],
)
def test_what_is_written_fuses_as_the_original_does(name, distances, fields):
    original, message_format = Ranking("p", "abis", **fields), format_of(name, distances)
    decoded = message_format.decode(message_format.encode(original), b"p", "abis")
    assert result_of_message(decoded, ["abis"], distances) == Fuser(distances=distances).fuse_one([original])

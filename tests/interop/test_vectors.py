"""The vectors are also the stored samples of format version 1, which every later release must open."""

import json
from pathlib import Path

import jsonschema
import msgpack
import msgspec
import pytest

from fusion_worker.client import decode_output
from fusion_worker.decode.formats import from_json
from fusion_worker.errors import InputError
from fusion_worker.fuser import Fuser, read_rankings
from fusion_worker.messages import DeadLetter, Evidence, Ranking, Result
from tests.building import result_of_message
from tests.files.helpers import EXAMPLES

SCHEMAS = Path(__file__).parents[2] / "docs" / "schema"
KINDS = {"ranking": Ranking, "result": Result, "dead-letter": DeadLetter}
PATHS = {kind: SCHEMAS / "vectors" / f"{kind}.jsonl" for kind in KINDS}
VECTORS = [
    (kind, json.loads(line)) for kind, path in PATHS.items() for line in path.read_bytes().splitlines()
]


def schema(kind):
    return json.loads((SCHEMAS / f"{kind}.schema.json").read_text())


def meaning(kind, value, from_bytes=bytes):
    if kind == "ranking":
        return result_of_message(from_bytes(value), ["face", "finger"], top_k=99, explain=True)
    return decode_output(value, KINDS[kind])


@pytest.mark.parametrize(("kind", "vector"), VECTORS, ids=[vector["name"] for _, vector in VECTORS])
def test_both_encodings_hold_the_same_valid_message(kind, vector):
    packed = bytes.fromhex(vector["msgpack"])
    jsonschema.validate(vector["json"], schema(kind))
    assert json.loads(msgspec.json.encode(msgpack.unpackb(packed))) == vector["json"]
    opened = meaning(kind, packed)
    assert opened == meaning(kind, json.dumps(vector["json"]).encode(), from_json)
    if kind == "ranking":
        assert opened.candidates == [str(item) for item in vector["json"].get("candidates", [])]
    else:
        assert json.loads(msgspec.json.encode(opened)) == vector["json"]
    with pytest.raises(InputError, match=r"format_version (is )?2"):
        meaning(kind, msgpack.packb(msgpack.unpackb(packed) | {"format_version": 2}))


def test_java_reads_and_writes_every_vector(java):
    answers = java(Path(__file__).with_name("Vectors.java"), *PATHS.values()).splitlines()
    for (kind, vector), answer in zip(VECTORS, map(json.loads, answers), strict=True):
        original = meaning(kind, bytes.fromhex(vector["msgpack"]))
        if kind == "result":  # the example leaves out the optional fields
            original = msgspec.structs.replace(original, truncated=False, explanation=None)
        jsonschema.validate(answer["json"], schema(kind))
        assert meaning(kind, bytes.fromhex(answer["msgpack"])) == original, vector["name"]
        assert meaning(kind, json.dumps(answer["json"]).encode(), from_json) == original, vector["name"]


def test_the_schemas_have_every_field_and_fit_today_s_results():
    for kind, struct in KINDS.items():
        assert tuple(schema(kind)["properties"]) == struct.__struct_fields__
    evidence = schema("result")["properties"]["explanation"]["additionalProperties"]
    assert tuple(evidence["properties"]) == Evidence.__struct_fields__
    for result in Fuser(explain=True).fuse(read_rankings(EXAMPLES / "rankings.jsonl")):
        jsonschema.validate(msgspec.to_builtins(result), schema("result"))


@pytest.mark.parametrize(
    "change",
    [
        {"probe": ""},
        {"probe": 7},
        {"candidates": None},
        {"candidates": [1.5]},
        {"candidates": [""]},
        {"candidates": ["x" * 257]},
        {"scores": ["1"]},
        {"status": "OK"},
        {"gallery_size": -1},
        {"gallery_size": 5.5},
        {"gallery_size": 1e300},
        {"format_version": 1.5},
        {"expected": "face"},
        {"format_version": 2},
    ],
    ids=lambda change: str(change)[:30],
)
def test_the_schema_and_the_worker_refuse_alike(change):
    message = {"probe": "p", "matcher": "face", "candidates": ["a"]} | change
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(message, schema("ranking"))
    with pytest.raises(InputError):
        meaning("ranking", json.dumps(message).encode(), from_json)


def test_the_schema_allows_a_decimal_point_in_a_whole_number():
    message = {"probe": "p", "matcher": "face", "candidates": ["a"]}
    jsonschema.validate(message | {"gallery_size": 517.0, "format_version": 1.0}, schema("ranking"))

import contextlib
import importlib
import itertools
import random
import time

import pytest
from kafka.protocol.metadata import MetadataRequest

from fusion_worker.log.interface import LogError
from fusion_worker.log.kafka_python.channel import Channel
from tests.fuzzing import TARGETS, responses


@pytest.mark.parametrize("target", TARGETS)
def test_a_seeded_stretch_of_each_fuzzer_finds_nothing(target):
    with contextlib.closing(
        importlib.import_module(f"tests.fuzzing.{target}").cases(random.Random(0))
    ) as cases:
        outcomes = list(itertools.islice(cases, 2500))
    assert sum(outcomes) > 100
    assert target == "keys" or not all(outcomes)


@pytest.mark.parametrize(
    "bodies",
    [
        pytest.param([b"\0\0\0\1\0\0" + b"\xff" * 4 + bytes(4)], id="a null list of versions"),
        pytest.param(
            [
                b"\0\0\0\1\0\0" + b"\0\0\0\1" + b"\0\3\0\0\0\x0c" + bytes(4),
                b"\0\0\0\2" + bytes(5) + b"\2" + bytes(4) + b"\xff" * 10 + b"\1",
            ],
            id="a length beyond 64 bits",
        ),
    ],
)
def test_nonsense_from_a_broker_is_a_connection_error(bodies):
    request = MetadataRequest(topics=[], version=12)
    with responses.scripted_broker() as (address, scripts):
        scripts.put([len(body).to_bytes(4) + body for body in bodies])
        deadline = time.monotonic() + 30
        with pytest.raises(LogError, match="did not answer as a Kafka broker does"):
            Channel(address, responses.PLAIN, deadline)._call(request, deadline)

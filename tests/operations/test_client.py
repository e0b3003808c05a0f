import json
import signal
import subprocess

import msgspec
import pytest

from fusion_worker.client import Client
from fusion_worker.errors import InputError, SettingsError
from fusion_worker.fuser import Fuser
from fusion_worker.messages import Ranking
from fusion_worker.worker.topics import ensure_topics
from tests.files.helpers import EXAMPLES, command, fuse, json_lines, ranking, saved
from tests.operations.commands import sent
from tests.running import PROGRAM

MATRICES = [EXAMPLES / "face.csv", EXAMPLES / "finger.csv"]


def result_of(probe):
    return Fuser().fuse_one([ranking(probe, "face", "x")])


def put_results(deployment, *probes, encode=msgspec.msgpack.encode, topic="results"):
    values = [encode(result_of(probe)) for probe in probes]
    deployment.send_raw([None] * len(values), values, getattr(deployment.settings.topics, topic))


def test_send_interleaves_files_and_cuts_lists(deployment):
    command("send", *MATRICES, "--config", deployment.config, "--depth", 3)
    rankings = sent(deployment)
    assert [(item.probe, item.matcher) for item in rankings] == [
        (probe, matcher) for probe in ("p1", "p2", "p3", "p4") for matcher in ("face", "finger")
    ]
    assert rankings[0] == Ranking("p1", "face", ["0204", "0331", "0017"], [0.88, 0.42, 0.31], gallery_size=5)
    assert rankings[1].scores == [140, 31, 12, 12]


def test_send_passes_a_pipe_on_as_it_is(deployment):
    twice = [ranking("p", "face", "x")] * 2
    command("send", "-", "--config", deployment.config, stdin=json_lines(twice))
    assert sent(deployment) == [Ranking("p", "face", ["x"])] * 2


def test_nothing_of_a_bad_input_is_sent(deployment, tmp_path):
    ensure_topics(deployment.log, deployment.settings)
    rankings = [ranking(f"p{index}", "face", "x") for index in range(9000)] + [ranking("q", "face", "")]
    with pytest.raises(InputError, match="line 9001"):
        command("send", saved(tmp_path, "r.jsonl", json_lines(rankings)), "--config", deployment.config)
    with pytest.raises(SettingsError, match="list it in `distances`"):
        command("send", *MATRICES, "--config", deployment.config, "--distance", "face")
    with Client(deployment.config) as client:
        with pytest.raises(InputError, match="ranking 9001"):
            client.publish(rankings)
        client.publish(rankings[0])
    assert sent(deployment) == [Ranking("p0", "face", ["x"])]


def test_files_go_through_a_worker_in_each_topic_s_format(deployment):
    inputs = [{"topic": f"{deployment.name}-{name}", "format": name} for name in ("osia", "mosip", "json")]
    inputs[0]["matcher"], inputs[1]["matcher"] = "face", "finger"
    deployment.configure(matchers=["face", "finger", "iris"], distances=["face"], topics={"inputs": inputs})
    files = [*MATRICES, f"iris={MATRICES[0]}", "--config", deployment.config]
    deployment.start()
    command("send", *files)
    assert [json.loads(value)[0]["rank"] for value in deployment.values(inputs[0]["topic"])] == [1] * 4
    tailed = command("tail", "--config", deployment.config, "--count", 4, "--timeout", 120).splitlines()
    assert sorted(map(json.loads, tailed), key=lambda result: result["probe"]) == fuse(*files)
    deployment.send_raw([b"p9"], [b"junk"], inputs[0]["topic"])
    with Client(deployment.config) as client:
        letter = next(client.dead_letters(timeout_seconds=60))
    assert (letter.key, letter.value, letter.topic) == (b"p9", b"junk", inputs[0]["topic"])


def test_reading_starts_and_ends_where_asked(deployment):
    with Client(deployment.config) as client:
        with pytest.raises(SettingsError, match="does not exist"):
            client.results(follow=False)
        before_the_topic = client.results(timeout_seconds=30)
        put_results(deployment, "old")
        put_results(deployment, "json", encode=msgspec.json.encode)
        assert list(client.results(follow=False)) == [result_of("old"), result_of("json")]
        only_new = client.results(only_new=True, timeout_seconds=30)
        put_results(deployment, "new")
        assert (next(before_the_topic).probe, next(only_new).probe) == ("old", "new")
        assert list(client.revisions(timeout_seconds=0.1)) == []
    put_results(deployment, "revised", topic="revisions")
    tailed = command("tail", "--config", deployment.config, "--revisions", "--no-follow")
    assert json.loads(tailed)["probe"] == "revised"


def test_an_aborted_result_is_never_read(deployment):
    import confluent_kafka

    ensure_topics(deployment.log, deployment.settings)
    servers = deployment.settings.kafka.bootstrap_servers
    producer = confluent_kafka.Producer({"bootstrap.servers": servers, "transactional.id": deployment.name})
    producer.init_transactions(30)
    for probe, end in (("aborted", producer.abort_transaction), ("kept", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(deployment.settings.topics.results, msgspec.msgpack.encode(result_of(probe)))
        producer.flush(30)
        end(30)
    with Client(deployment.config) as client:
        assert [result.probe for result in client.results(follow=False)] == ["kept"]


def test_tail_follows_until_it_is_interrupted(deployment):
    put_results(deployment, "first")
    arguments = [PROGRAM, "tail", "--config", deployment.config]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["probe"] == "first"
            put_results(deployment, "second")
            assert json.loads(process.stdout.readline())["probe"] == "second"
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (0, b"")
        finally:
            process.kill()

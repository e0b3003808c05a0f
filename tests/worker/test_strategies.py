"""Plugins that fail, hang, are swapped, or run in the shadow, on a real broker."""

import signal
from pathlib import Path

import msgspec
import pytest

from fusion_worker.fusion.model import Model
from fusion_worker.messages import Ranking, Result
from fusion_worker.worker.health import HUNG_EXIT_STATUS
from tests.building import results_of
from tests.running import Deployment, wait_until
from tests.worker.traffic import Traffic

pytestmark = pytest.mark.broker
WITH_PLUGIN = {"PYTHONPATH": str(Path(__file__).with_name("unruly"))}


def lone(*probes):
    return [Ranking(probe, "a", ["secret-1", "secret-2"]) for probe in probes]


def outcomes(results):
    return sorted((result.probe, result.strategy, result.fallback, result.decision) for result in results)


def expected(good, bad):
    return sorted(
        [
            *((p, "unruly", False, "match") for p in good),
            *((p, "reciprocal-rank", True, "inconclusive") for p in bad),
        ]
    )


def test_a_strategy_that_fails_or_hangs_on_one_probe(broker, tmp_path):
    fusion = {"strategy": "unruly", "hang_seconds": 2}
    with Deployment(broker, tmp_path, "a", fusion=fusion, topics={"partitions": 1}) as deployment:
        worker = deployment.start(environment=WITH_PLUGIN)
        deployment.send(lone("p1", "raise", "p2", "nan"))
        assert outcomes(deployment.results(4)) == expected(["p1", "p2"], ["raise", "nan"])
        wait_until(lambda: worker.metric("fusion_fallbacks_total") == 2)
        assert "ValueError" in worker.output

        deployment.send(lone("p3", "hang", "p4"))
        wait_until(lambda: worker.get("/healthz") == (503, "hung in the strategy\n"))
        assert worker.process.wait(60) == HUNG_EXIT_STATUS
        assert "secret" not in worker.output

        successor = deployment.start(environment=WITH_PLUGIN)
        assert outcomes(deployment.results(7)[4:]) == expected(["p3", "p4"], ["hang"])
        assert successor.stop() == 0


def test_a_probe_that_kills_the_process_does_not_kill_it_for_ever(broker, tmp_path):
    with Deployment(
        broker, tmp_path, "a", fusion={"strategy": "unruly"}, topics={"partitions": 1}
    ) as deployment:
        deployment.send(lone("p1", "crash", "p2"))
        for _ in range(2):
            assert deployment.start(environment=WITH_PLUGIN).process.wait(120) == -signal.SIGKILL
        survivor = deployment.start(environment=WITH_PLUGIN)
        assert outcomes(deployment.results(3)) == expected(["p1", "p2"], ["crash"])
        assert survivor.stop() == 0


def test_a_record_that_hangs_or_crashes_a_format_gets_a_dead_letter(broker, tmp_path):
    topics = {"partitions": 1, "rankings_format": "unruly"}
    with Deployment(broker, tmp_path, "a", fusion={"hang_seconds": 2}, topics=topics) as deployment:
        worker = deployment.start(environment=WITH_PLUGIN).wait_ready()
        bad = [b"exit", b"nothing", b"hang", b"crash"]
        deployment.send_raw([None] * 6, [b"p1", *bad, b"p2"])
        wait_until(lambda: worker.get("/healthz") == (503, "hung in a format plugin\n"))
        assert worker.process.wait(60) == HUNG_EXIT_STATUS

        successor = deployment.start(environment=WITH_PLUGIN)
        assert [result.probe for result in deployment.results(2)] == ["p1", "p2"]
        letters = deployment.dead_letters(4)
        assert [letter.value for letter in letters] == bad
        assert [letter.reason for letter in letters[2:]] == [
            "the format unruly gave no answer in 2 s",
            "the format unruly's process ended",
        ]
        assert successor.stop() == 0


class DisagreeingTraffic(Traffic):
    """Lists on which the strategies differ."""

    @staticmethod
    def ranking(probe, matcher):
        return Ranking(probe, matcher, [1, 2, 3, 4] if matcher == "a" else [4, 2, 5])


def test_swaps_under_load(broker, tmp_path):
    def linear(weight):
        return Model(
            strategy="linear", matchers=["a", "b"], options={"weights": {"a": weight, "b": 1 - weight}}
        )

    def mount(version, model):
        """As the kubelet updates a ConfigMap: it moves one link."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "model.json").write_bytes(
            model if isinstance(model, bytes) else msgspec.json.encode(model)
        )
        (tmp_path / "..next").symlink_to(version)
        (tmp_path / "..next").replace(tmp_path / "..data")

    mount("v1", linear(0.9))
    (tmp_path / "model.json").symlink_to("..data/model.json")
    with Deployment(broker, tmp_path, "ab", join={"timeout_seconds": 60}) as deployment:
        worker = deployment.start(environment=WITH_PLUGIN).wait_ready()

        def reloaded(applied, refused):
            counts = [applied, refused]
            wait_until(
                lambda: (
                    [worker.metric("fusion_reloads_total", outcome=o) for o in ("applied", "refused")]
                    == counts
                ),
                what=lambda: worker.output,
            )
            deployment.results(len(traffic.probes) + 10)

        with DisagreeingTraffic(deployment) as traffic:
            reloaded(0, 0)
            deployment.configure(fusion={"model": "model.json"})
            reloaded(1, 0)
            mount("v2", b"{ half a model")
            reloaded(1, 1)
            mount("v3", Model(strategy="linear", matchers=["a", "other"]))
            reloaded(1, 2)
            mount("v4", linear(0.1))
            reloaded(2, 2)
            deployment.configure(fusion={"strategy": "broken"})
            reloaded(2, 3)
            deployment.configure(fusion={"strategy": "highest-rank"})
            worker.signal(signal.SIGHUP)
            reloaded(3, 3)
        deployment.wait_consumed()
        results = deployment.results()
        assert worker.output.count("took over") == 1

    lists = [DisagreeingTraffic.ranking("p", matcher) for matcher in "ab"]
    makers = [{}, {"model": linear(0.9)}, {"model": linear(0.1)}, {"strategy": "highest-rank"}]
    by_hash = {result.model: result for maker in makers for result in results_of(lists, **maker)}
    assert sorted(result.probe for result in results) == sorted(traffic.probes)
    assert {result.model for result in results} == by_hash.keys()
    assert all(msgspec.structs.replace(result, probe="p") == by_hash[result.model] for result in results)


def test_shadows_report_and_publish_and_a_hung_one_holds_nothing_up(broker, tmp_path):
    with Deployment(broker, tmp_path, "a") as deployment:
        topic = f"{deployment.name}-shadow"
        shadows = [
            {"name": "same", "strategy": "linear", "topic": topic},
            {"name": "stuck", "strategy": "unruly"},
            {"name": "absent", "model": "no-such-model.json"},
        ]
        deployment.configure(shadows=shadows, fusion={"hang_seconds": 600})
        worker = deployment.start(environment=WITH_PLUGIN).wait_ready()
        deployment.send(lone("p1", "p2"))
        wait_until(
            lambda: worker.metric("fusion_shadow_probes_total", shadow="stuck", outcome="differed") == 2, 200
        )
        deployment.send(lone("hang"))
        deployment.results(3)
        deployment.send(lone("p3"))
        assert {result.strategy for result in deployment.results(4)} == {"reciprocal-rank"}
        published = [msgspec.msgpack.decode(value, type=Result) for value in deployment.values(topic, 4)]
        assert outcomes(published) == [(probe, "linear", False, None) for probe in ("hang", "p1", "p2", "p3")]
        wait_until(lambda: worker.metric("fusion_shadow_probes_total", shadow="same", outcome="agreed") == 4)
        assert worker.metric("fusion_shadow_seconds_total", shadow="same") > 0
        assert worker.metric("fusion_shadow_probes_total", shadow="stuck") == 2
        assert worker.get("/healthz")[0] == 200
        assert worker.stop() == 0

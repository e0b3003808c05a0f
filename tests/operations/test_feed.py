import signal
import subprocess

import pytest

from fusion_worker.matchers import Matchers
from fusion_worker.simulation.feed import Script, play, scenario_for, travellers
from fusion_worker.simulation.simulator import Mix, Simulator
from tests.operations.commands import command, sent
from tests.running import PROGRAM

MATCHERS = Matchers(["a", "b", "c", "d", "e"], distances=["b"])


def drawn(**script):
    simulator = Simulator(scenario_for(MATCHERS, 100_000, 20), seed=1)
    return list(travellers(simulator, Script(**script), MATCHERS))


def lists(traveller):
    return {ranking.matcher: ranking.candidates or [] for ranking in traveller.rankings}


@pytest.mark.parametrize("publish_seconds", [0, 3])
def test_each_ranking_is_published_once_and_no_sooner_than_its_delay(publish_seconds):
    arrivals, now, published = drawn(probes=300), [0.0], {}

    def publish(rankings):
        for ranking in rankings:
            assert published.setdefault((ranking.probe, ranking.matcher), now[0]) == now[0]
        sleep(publish_seconds)

    def sleep(seconds):
        now[0] += seconds

    assert play(iter(arrivals), 100, publish, lambda: now[0], sleep) == 300
    for number, traveller in enumerate(arrivals):
        for ranking, delay in zip(traveller.rankings, traveller.delays_seconds, strict=True):
            late = published.pop((ranking.probe, ranking.matcher)) - number / 100 - delay
            assert -1e-9 <= late <= 0.011 + 2 * publish_seconds
    assert not published


def test_an_outage_silences_one_matcher_for_its_length():
    plain, silenced = drawn(probes=30), drawn(probes=30, outage_after=10, outage_probes=5, outage_matcher="c")
    for number, (before, after) in enumerate(zip(plain, silenced, strict=True)):
        expected = {name: ids for name, ids in lists(before).items() if name != "c" or not 10 <= number < 15}
        assert lists(after) == expected
        assert len(after.delays_seconds) == len(after.rankings)


def test_a_drift_begins_when_it_is_told_to():
    drifting = drawn(probes=100, drift_after=50, drift=Mix("a", "c", 0.8))
    assert drifting[:50] == drawn(probes=50)
    shared = [len(set(one.get("a", ())) & set(one.get("c", ()))) for one in map(lists, drifting)]
    assert sum(shared[:50]) < 50 < 400 < sum(shared[50:])


def test_a_distance_matchers_scores_rise_down_its_list():
    scores = {ranking.matcher: ranking.scores for ranking in drawn(probes=1)[0].rankings}
    assert scores["b"] == sorted(scores["b"]) != scores["b"][::-1]
    assert scores["a"] == sorted(scores["a"], reverse=True)


def test_a_second_run_has_the_same_lists_under_new_ids(deployment):
    for _ in range(2):
        outcome = command("simulate", deployment.config, "--probes", 10, "--rate", 1000)
        assert outcome == (0, "", "simulated 10 probes\n")
    rankings = sent(deployment, 40)
    assert len({ranking.probe for ranking in rankings}) == 20
    assert [one.candidates for one in rankings[:20]] == [one.candidates for one in rankings[20:]]


def test_an_endless_run_finishes_its_travellers_on_a_signal(deployment):
    arguments = [PROGRAM, "simulate", "--config", deployment.config, "--rate", "20"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            sent(deployment, 1)
        finally:
            process.send_signal(signal.SIGTERM)
        count = int(process.communicate(timeout=30)[1].split()[1])
    assert process.returncode == 0
    simulator = Simulator(scenario_for(Matchers(["face", "finger"]), 1_000_000, 50))
    assert len(sent(deployment)) == sum(len(one.rankings) for one in simulator.travellers(count))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--rate 0", "--rate must be"),
        ("--rate nan", "--rate must be"),
        ("--outage face", "need --outage-after"),
        ("--outage-after 1 --outage fase", "did you mean 'face'"),
        ("--drift face finger", "needs --drift-after"),
        ("--drift-after 1 --drift face face", "two different"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_sent(deployment, arguments, message):
    assert message in command("simulate", deployment.config, "--probes", 5, *arguments.split()).err
    assert not deployment.partitions(deployment.settings.topics.rankings)

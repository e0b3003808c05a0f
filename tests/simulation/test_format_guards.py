"""The guards around a format plugin, with the process that isolates it played in this one."""

import pytest

from fusion_worker.fusion.child import PluginLost
from fusion_worker.worker import formats, strikes, translation
from fusion_worker.worker.health import FORMAT, Health
from tests.simulation import run
from tests.simulation.helpers import names, output, quiet_world, restart, send


class PretendedChild:
    def __init__(self, module, what, plan, answer_type, hang_seconds):
        self._translator = translation.Translator(plan)

    def start(self):
        pass

    def ask(self, records):
        if any(key and key.startswith(b"hang") for key in records.keys):
            raise PluginLost("no answer")
        return self._translator.translate(records)

    def close(self):
        pass


@pytest.fixture(autouse=True)
def _as_a_plugin(monkeypatch):
    monkeypatch.setattr(translation, "is_built_in", lambda _: False)
    monkeypatch.setattr(formats, "Child", PretendedChild)


@pytest.fixture
def _isolated(monkeypatch):
    monkeypatch.setattr(strikes, "_STRIKES_TO_ISOLATE", 0)


def test_the_watchdog_times_a_few_records_at_once_and_refetched_ones_too(monkeypatch):
    activities, doing = [], Health.doing
    monkeypatch.setattr(Health, "doing", lambda *given: (activities.append(given[1]), doing(*given)))
    world = quiet_world(partitions=1)
    send(world, names(80), ["a"])
    world.run_for(20)
    assert activities.count(FORMAT) == 10
    restart(world)
    send(world, names(80), ["b"])
    world.run_for(10)
    assert len(output(world, "revisions")) == 80
    assert activities.count(FORMAT) == 30


@pytest.mark.usefixtures("_isolated")
def test_progress_is_committed_between_records_that_hang():
    world = quiet_world(partitions=1)
    send(world, [*names(20, "hang"), *names(30), *names(20, "hangs")])
    world.run_for(60, tick=0.1)
    letters = [entry for _, _, entry in world.committed(world.settings.topics.dead_letters)]
    assert sorted(result.probe for result in output(world)) == sorted(names(30))
    assert len(letters) == 120
    assert len({entry.transaction for entry in letters}) >= 120 // 8


@pytest.mark.usefixtures("_isolated")
def test_a_child_that_cannot_start_costs_no_record(monkeypatch):
    def start(_):
        raise PluginLost("it ended")

    monkeypatch.setattr(PretendedChild, "start", start)
    world = quiet_world(partitions=1)
    send(world, names(3))
    with pytest.raises(PluginLost):
        world.run_for(10)
    assert not world.committed(world.settings.topics.dead_letters)


def test_a_format_may_return_a_view_of_its_record():
    translator = translation.Translator(translation.InputPlan("t", "msgpack", None, frozenset(), 100))
    translator._format.decode = lambda value, key, matcher: memoryview(value)[1:]
    assert translator.translate(translation.Records([None], [b"-body"])) == ([b"body"], {})


@pytest.mark.usefixtures("_isolated")
@pytest.mark.parametrize("seed", range(24, 42))
def test_the_promises_hold_while_polls_are_taken_in_pieces(monkeypatch, seed):
    monkeypatch.setattr(formats, "_RECORDS_AT_ONCE", 2)
    settle = run.settle
    # A step takes two records here, so finishing needs more of them.
    monkeypatch.setattr(run, "settle", lambda world: [settle(world) for _ in range(8)])
    run.simulate(seed)

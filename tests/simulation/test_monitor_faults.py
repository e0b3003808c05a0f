"""A fault in the monitor costs no probe its result."""

import msgspec
import pytest

from fusion_worker.log.interface import Outgoing
from fusion_worker.monitor.fleet import Fleet
from fusion_worker.monitor.sampler import Sampler
from tests.simulation.helpers import names, output, quiet_world, restart, send

PARTS = [(Sampler, name) for name in ("observe", "summary", "committed")]
PARTS += [(Fleet, name) for name in ("start", "consume", "state")]


@pytest.mark.parametrize(("owner", "method"), PARTS)
def test_results_go_on_whichever_part_raises(monkeypatch, owner, method):
    monkeypatch.setattr(owner, method, lambda *_: 1 / 0)
    world = quiet_world()
    for prefix in "pq":
        send(world, names(20, prefix))
        world.run_for(10)
    assert len(output(world)) == 40
    assert world.total("fusion_monitor_faults_total") > 0


@pytest.mark.parametrize("state", [b"\xc1", msgspec.msgpack.encode({"format_version": 99})])
def test_unreadable_detector_state_is_kept_and_stops_only_the_detector(state):
    world = quiet_world()
    world.run_for(10)
    topic = f"{world.settings.kafka.group_id}.monitor-state"
    world.log.publish(Outgoing(topic, 0, [b"detector"], [state]))
    restart(world)
    send(world, names(20))
    world.run_for(10)
    assert len(output(world)) == 20
    assert world.total("fusion_monitor_faults_total") == 1
    assert [entry.value for _, _, entry in world.committed(topic)][-1] == state


def test_the_text_of_a_fault_stays_out_of_the_log(monkeypatch, caplog):
    monkeypatch.setattr(Sampler, "observe", lambda _, probes, batch: {}[probes[0].id])
    world = quiet_world()
    send(world, ["passport-1"])
    world.run_for(10)
    assert "KeyError" in caplog.text
    assert "passport" not in caplog.text

import json
import math
from pathlib import Path

import msgspec
import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest

from fusion_worker.align.aligner import Aligner
from fusion_worker.decode.report import Source
from fusion_worker.errors import InputError
from fusion_worker.matchers import Matchers
from fusion_worker.messages import Ranking
from fusion_worker.monitor.baseline import BASELINE_FORMAT_VERSION, Baseline, baseline_from
from fusion_worker.monitor.fleet import Fleet
from fusion_worker.monitor.layout import STATE_FORMAT_VERSION
from fusion_worker.monitor.records import accept_baseline_command
from fusion_worker.monitor.sampler import Sampler
from fusion_worker.monitor.settings import MonitorSettings
from fusion_worker.monitor.survey import Survey
from fusion_worker.simulation.simulator import Scenario
from tests.building import joined

MATCHERS = Matchers(Scenario().names)
FACES = {"matcher_a": "face_a", "matcher_b": "face_b"}
STORED = Path(__file__).with_name("stored")


class Worker:
    def __init__(self, matchers=MATCHERS, **settings):
        self.registry, self.seconds, self.aligner = CollectorRegistry(), 0.0, Aligner(matchers)
        self.sampler = Sampler(matchers, MonitorSettings(**settings), self.registry, lambda: self.seconds)
        self.fleet = Fleet(matchers, MonitorSettings(**settings), self.registry)

    def transact(self, probes, commit=True):
        self.sampler.observe(probes, self.aligner.align(probes))
        summary = self.sampler.summary()
        (self.sampler.committed if commit else self.sampler.discard)()
        return summary

    def value(self, name, **labels):
        return self.registry.get_sample_value(f"fusion_{name}", labels)

    def samples(self):
        return {
            (s.name, *s.labels.items()): s.value for family in self.registry.collect() for s in family.samples
        }


def owner(records=(), state=None, in_model=None, **settings):
    worker = Worker(**settings)
    worker.fleet.start(state, in_model)
    worker.fleet.consume(records)
    return worker


@pytest.fixture(scope="module")
def probes(travellers):
    return joined([ranking for traveller in travellers for ranking in traveller.rankings], MATCHERS)


@pytest.fixture(scope="module")
def groups(probes):
    return [probes[first : first + 20] for first in range(0, len(probes), 20)]


@pytest.fixture(scope="module")
def summaries(groups):
    return list(map(Worker().transact, groups))


@pytest.fixture(scope="module")
def baseline(probes):
    return baseline_from([Aligner(MATCHERS).align(probes[:1000])])


def test_the_worker_finds_what_the_offline_survey_does(probes, groups):
    worker, survey = owner(), Survey(MATCHERS, window=10)
    worker.fleet.consume(list(map(worker.transact, groups)))
    survey.add(probes)
    found, (alarm,) = survey.result(), worker.fleet.alarms
    assert [alarm] == found.alarms
    assert 1000 < alarm.probe_index < 1060
    assert str(alarm) == "dependence between face_a and face_b went up; face_b went from version '1' to '2'"

    def mean(name, **labels):
        return worker.value(f"{name}_sum", **FACES, **labels) / worker.value(
            f"{name}_count", **FACES, **labels
        )

    faces = found.pairs[0]
    assert mean("scan_observed", start="11") == pytest.approx(faces.scan[10])
    assert mean("scan_expected", start="11") == pytest.approx(100 / 10**6)
    assert worker.value("scan_observed_count", **FACES, start="31") == 0
    assert mean("partial_correlation_plus_one", coefficient="kendall") - 1 == pytest.approx(
        faces.partial_kendall
    )
    recent = worker.value("recent_partial_correlation", **FACES, coefficient="spearman")
    assert faces.partial_spearman < recent < faces.partial_spearman + 0.03
    assert worker.value("minimum_variance_weight", matcher="face_a") == pytest.approx(
        found.weights["face_a"], abs=0.01
    )
    assert [worker.value("drift_alarm", **FACES, direction=way) for way in ("up", "down")] == [1, 0]
    assert [worker.value("matcher_version_changed", matcher=name) for name in MATCHERS.names] == [0, 1, 0, 0]
    assert worker.value("matcher_version_info", matcher="face_b", version="2", baseline_version="1") == 1


def test_three_workers_add_up_to_one_and_detect_as_soon(groups, summaries):
    one, three = Worker(), [Worker() for _ in range(3)]
    records = [three[index % 3].transact(group) for index, group in enumerate(groups)]
    for group in groups:
        one.transact(group)
    parts = [worker.samples() for worker in three]
    assert {key: sum(part[key] for part in parts) for key in parts[0]} == pytest.approx(one.samples())
    assert owner(records).fleet.alarms == owner(summaries).fleet.alarms != []


def test_nothing_counts_until_it_is_committed(groups):
    worker = Worker()
    before = worker.samples()
    worker.sampler.observe(groups[0], worker.aligner.align(groups[0]))
    aborted = worker.sampler.summary()
    assert worker.samples() == before
    worker.sampler.discard()
    assert worker.sampler.summary() is None
    assert worker.transact(groups[0]) == aborted
    assert (
        worker.value("monitor_probes_total") == worker.value("scan_observed_count", **FACES, start="1") == 20
    )


def test_statuses_empty_lists_and_delays_are_counted_by_matcher():
    matchers = Matchers([*"abcd"])
    (probe,) = joined(
        [Ranking("p", "a", []), Ranking("p", "b", [1]), Ranking("p", "c", status="failed")], matchers
    )
    for report, time_ms in zip(probe.reports, (5000, 5040, 7000), strict=False):
        report.source = Source("rankings", 0, 9000, time_ms)
    worker = Worker(matchers)
    worker.transact([probe])
    for name, status in zip("abcd", ("ok", "ok", "failed", "timed_out"), strict=True):
        assert worker.value("matcher_reports_total", matcher=name, status=status) == 1
    assert [worker.value("matcher_empty_lists_total", matcher=name) for name in "abcd"] == [1, 0, 0, 0]
    assert [worker.value("matcher_delay_seconds_sum", matcher=name) for name in "abcd"] == [0, 0.04, 2, 0]
    assert [worker.value("matcher_delay_seconds_count", matcher=name) for name in "abcd"] == [1, 1, 1, 0]
    assert [worker.value("matcher_delay_seconds_bucket", matcher="b", le=le) for le in ("0.025", "0.05")] == [
        0,
        1,
    ]


@pytest.mark.parametrize(("probes_per_second", "sampled_share"), [(500, 1), (4000, 1 / 8 + 1 / 16)])
def test_it_samples_only_under_load_and_exports_the_rate(groups, probes_per_second, sampled_share):
    worker = Worker(max_probes_per_second=500)
    for _ in range(2 * probes_per_second // 20):
        worker.seconds += 20 / probes_per_second
        worker.transact(groups[0])
    seen = worker.value("monitor_probes_total")
    assert worker.value("monitor_sampled_probes_total") / seen == pytest.approx(sampled_share, abs=0.01)
    assert worker.value("matcher_reports_total", matcher="face_a", status="ok") == seen


def test_series_are_fixed_and_the_fleets_gauges_vanish_with_it(summaries):
    worker = Worker()
    idle = worker.samples().keys()
    worker.fleet.start(None, None)
    fresh = len(worker.samples())
    assert math.isnan(worker.value("minimum_variance_weight", matcher="face_a"))
    assert worker.value("drift_baseline_status", **FACES, status="warming_up") == 1
    worker.fleet.consume(summaries)
    assert len(worker.samples()) == fresh > len(idle)
    worker.fleet.stop()
    assert worker.samples().keys() == idle
    assert worker.fleet.alarms == []


def test_one_matcher_has_no_pairs_and_no_trouble():
    matchers = Matchers(["a"])
    worker = owner(matchers=matchers)
    worker.fleet.consume([worker.transact(joined([Ranking("p", "a", [1, 2, 3])], matchers))])
    worker.fleet.start(worker.fleet.state(), None)
    assert b"fusion_monitor_skipped_records_total 0" in generate_latest(worker.registry)


def test_summaries_hold_no_ids(groups, summaries):
    assert groups[0][0].id.encode() not in summaries[0]
    assert b"g00" not in summaries[0]


@pytest.mark.parametrize("restart_at", [10, 40, 55])
def test_a_new_owner_goes_on_from_the_stored_state(summaries, restart_at):
    resumed = owner(summaries[restart_at:], owner(summaries[:restart_at]).fleet.state())
    assert resumed.fleet.state() == owner(summaries).fleet.state()
    assert resumed.value("drift_alarm", **FACES, direction="up") == 1


def test_adding_a_matcher_keeps_the_other_pairs_alarm(summaries):
    worker = owner(state=owner(summaries).fleet.state(), matchers=Matchers(["ear", *MATCHERS.names]))
    assert worker.value("drift_alarm", **FACES, direction="up") == 1
    assert (
        worker.value("drift_baseline_status", matcher_a="ear", matcher_b="face_a", status="warming_up") == 1
    )


def test_a_models_baseline_needs_no_warm_up_and_is_taken_once(summaries, baseline):
    worker = owner(summaries[50:], in_model=baseline)
    assert len(worker.fleet.alarms) == 1
    assert len(owner(state=worker.fleet.state(), in_model=baseline).fleet.alarms) == 1
    worker.fleet.consume([accept_baseline_command(None)])
    restarted = owner(state=worker.fleet.state(), in_model=baseline)
    assert restarted.fleet.alarms == []
    assert restarted.value("drift_baseline_status", **FACES, status="warming_up") == 1
    restarted.fleet.offer_model_baseline({**baseline, "pairs": baseline["pairs"][:1]})
    assert restarted.value("drift_baseline_status", **FACES, status="active") == 1


def test_the_file_in_the_settings_goes_before_the_model(tmp_path, baseline):
    Baseline.from_dict(baseline).save(tmp_path / "baseline.json")
    worker = owner(in_model={**baseline, "pairs": baseline["pairs"][1:]}, baseline=tmp_path / "baseline.json")
    assert worker.value("drift_baseline_probes", **FACES) > 950


def test_an_operator_accepts_the_new_normal(probes, summaries):
    updated = baseline_from([Aligner(MATCHERS).align(probes[1000:] * 2)])
    worker = owner([*summaries, accept_baseline_command(updated), *summaries[50:]])
    assert worker.fleet.alarms == []
    assert worker.value("matcher_version_changed", matcher="face_b") == 0
    worker.fleet.consume(summaries[:10])
    assert [alarm.direction for alarm in worker.fleet.alarms] == ["down"]


def test_junk_is_skipped_and_counted(summaries):
    def altered(**fields):
        record = msgspec.msgpack.decode(summaries[0])
        return msgspec.msgpack.encode({**record, "summary": record["summary"] | fields})

    not_finite = np.full(20 * 8, np.nan, "<f4").tobytes()
    junk = [
        None,
        b"",
        b"\xc1",
        summaries[0][:-5],
        altered(levels=b"1"),
        altered(sizes=not_finite),
        altered(matchers_crc=1),
    ]
    junk += map(
        msgspec.msgpack.encode,
        [{"format_version": 99}, {"format_version": 1}, {"format_version": 1, "accept": {"baseline": {}}}],
    )
    worker = owner([*summaries, *junk])
    assert worker.value("monitor_skipped_records_total") == len(junk)
    assert worker.fleet.state() == owner(summaries).fleet.state()


def test_newer_and_damaged_state_is_refused():
    with pytest.raises(InputError, match="format_version 99"):
        owner(state=msgspec.msgpack.encode({"format_version": 99}))
    with pytest.raises(InputError, match="not a monitor state"):
        owner(state=b"\xc1")


def test_an_unusable_model_baseline_leaves_the_warm_up(caplog):
    worker = owner(in_model={"format_version": 99})
    assert worker.value("drift_baseline_status", **FACES, status="warming_up") == 1
    assert "format_version 99" in caplog.text


def test_too_few_probes_give_no_baseline(probes):
    assert baseline_from([]) is baseline_from([Aligner(MATCHERS).align(probes[:50])]) is None


@pytest.mark.parametrize("version", range(1, STATE_FORMAT_VERSION + 1))
def test_stored_state_and_summaries_still_open(summaries, version):
    state, summary = ((STORED / f"{name}-{version}.msgpack").read_bytes() for name in ("state", "summary"))
    worker = owner([summary], state)
    assert [alarm.matchers for alarm in worker.fleet.alarms] == [("face_a", "face_b")]
    assert worker.value("monitor_skipped_records_total") == 0
    assert worker.value("drift_baseline_probes", **FACES) == 500
    worker = owner(summaries[:50] * 3, worker.fleet.state())
    assert worker.fleet.alarms == []
    worker.fleet.consume(summaries[50:])
    assert len(worker.fleet.alarms) == 1


@pytest.mark.parametrize("version", range(1, BASELINE_FORMAT_VERSION + 1))
def test_stored_baselines_still_mean_what_they_meant(summaries, version):
    worker = owner(summaries[:50], in_model=json.loads((STORED / f"baseline-{version}.json").read_text()))
    assert worker.fleet.alarms == []
    assert abs(worker.value("drift_shift_deviations", **FACES)) < 0.2
    worker.fleet.consume(summaries[50:])
    assert len(worker.fleet.alarms) == 1


def test_an_upgrade_does_not_take_the_same_model_for_a_new_one():
    state = msgspec.msgpack.decode((STORED / "state-1.msgpack").read_bytes())
    # What version 1 noted on taking baseline-1.json.
    state["offered_digest"] = "a79d33dc53c53cfcb493178504418979c818554b9d8593ca692228903d4f3e4e"
    in_model = json.loads((STORED / "baseline-1.json").read_text())
    assert len(owner(state=msgspec.msgpack.encode(state), in_model=in_model).fleet.alarms) == 1

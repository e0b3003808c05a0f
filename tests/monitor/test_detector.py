from dataclasses import replace

import msgspec
import numpy as np
import pytest

from benchmarks.drift_streams import Bssr1, Simulated
from fusion_worker.monitor.baseline import Baseline
from fusion_worker.monitor.detector import Detector
from fusion_worker.monitor.findings import Alarm, Staleness, shared_matcher
from fusion_worker.monitor.observations import LEVEL_OVERLAPS, Observations
from fusion_worker.monitor.settings import MonitorSettings
from fusion_worker.simulation.simulator import BORDER_MATCHERS, Mix

FACES = ("face_c", "face_g")


@pytest.fixture(scope="module")
def source(bssr1):
    return Bssr1()


@pytest.fixture(scope="module")
def usual(source):
    return source.pool()


@pytest.fixture(scope="module")
def mixed(source):
    return source.pool(mix=Mix(*FACES, 0.2))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def warmed(pool, random, names=Bssr1.names, **settings):
    detector = Detector(names, MonitorSettings(**settings))
    assert detector.update(pool.draw(random, 600)) == []
    assert set(detector.statuses) == {"active"}
    return detector


def test_small_baselines_raise_no_alarm_whoever_travels(usual, random):
    for enrolled_share in [0.9, 0.5] * 10:
        assert warmed(usual, random).update(usual.draw(random, 50_000, enrolled_share)) == []


def test_rare_coincidences_in_a_large_gallery_raise_no_alarm(random):
    pool = Simulated(2000).pool()
    for enrolled_share in [0.9, 0.5] * 10:
        assert warmed(pool, random, Simulated.names).update(pool.draw(random, 50_000, enrolled_share)) == []


@pytest.fixture(scope="module")
def weak():
    return Simulated(3000, [replace(matcher, separation=4.5) for matcher in BORDER_MATCHERS]).pool()


@pytest.mark.parametrize("enrolled_shares", [(0.9, 0.5), (0.5, 0.9)])
@pytest.mark.parametrize("baseline_probes", [500, 20_000])
@pytest.mark.parametrize("format_version", [1, 2])
def test_weak_matchers_mates_are_no_drift(weak, random, enrolled_shares, baseline_probes, format_version):
    learner = Detector.learner(Simulated.names)
    learner.update(weak.draw(random, baseline_probes, enrolled_shares[0]))
    stored = learner.baseline().to_dict()
    if format_version == 1:
        for pair in stored["pairs"]:
            del pair["shared_firsts"]
    detector = Detector(Simulated.names, baseline=Baseline.from_dict(stored))
    assert detector.update(weak.draw(random, 200_000, enrolled_shares[1])) == []


def test_the_false_alarm_rate_is_a_bound_that_the_setting_moves(usual, random):
    def rate(setting):
        detectors = [Detector(Bssr1.names, MonitorSettings(false_alarm_rate=setting)) for _ in range(50)]
        return sum(len(detector.update(usual.draw(random, 2500))) for detector in detectors) / 100_000

    assert rate(1e-4) <= 1e-4 < rate(1e-2) <= 1e-2


@pytest.mark.parametrize(
    ("change", "direction", "most_probes"),
    [
        ({"mix": Mix(*FACES, 0.05)}, "up", 500),
        ({"mix": Mix(*FACES, 0.2)}, "up", 30),
        ({"unrelated": "face_g"}, "down", 15),
    ],
)
def test_drift_is_found_soon_with_its_pair_and_direction(
    source, usual, random, change, direction, most_probes
):
    drifted, delays = source.pool(**change), []
    for _ in range(11):
        alarm = warmed(usual, random).update(drifted.draw(random, 3000))[0]
        assert (alarm.matchers, alarm.direction) == (FACES, direction)
        delays.append(alarm.probe_index - 600)
    assert min(delays) > 0
    assert np.median(delays) < most_probes


def test_an_outage_is_no_evidence(source, usual, random):
    detector = warmed(usual, random)
    before = detector.evidence[:3]
    assert detector.update(source.pool(silent="face_c").draw(random, 100_000)) == []
    np.testing.assert_array_equal(detector.evidence[:3], before)


def test_a_grown_gallery_is_allowed_for_and_a_doubled_one_makes_the_baseline_stale(source, random):
    small, large = source.doubling()
    detector = warmed(small, random)
    assert detector.update(source.pool(gallery_share=0.6).draw(random, 100_000)) == []
    findings = detector.update(large.draw(random, 100_000))
    assert [type(finding) for finding in findings] == [Staleness] * 6
    assert "gallery size changed" in str(findings[0])
    assert set(detector.statuses) == {"stale"}
    assert np.isnan(detector.shifts).all()
    assert detector.update(small.draw(random, 1000)) == []
    assert set(detector.statuses) == {"active"}


def test_shorter_lists_make_only_their_own_pairs_stale(usual, mixed, random):
    detector, shorter = warmed(usual, random), mixed.draw(random, 1000)
    shorter.sizes[:, 1, 1] = 20
    assert {finding.reason for finding in detector.update(shorter)} == {"face_g's list length changed"}
    assert detector.statuses == ["stale" if "face_g" in pair else "active" for pair in detector.pairs]


def test_an_alarm_stays_open_while_the_drift_lasts_and_closes_after(usual, mixed, random):
    detector = warmed(usual, random)
    (alarm,) = detector.update(mixed.draw(random, 20_000))
    assert detector.alarms == [alarm]
    assert detector.evidence[0, 0] > 0.9
    assert detector.shifts[0] > 1
    assert detector.update(usual.draw(random, 5000)) == detector.alarms == []
    assert alarm.closed_at_index > 20_600


def normal_overlaps(random, shifts):
    """Two matchers whose overlaps lie `shifts` standard deviations from the usual."""
    values = 0.4 + 0.1 * (random.normal(size=len(shifts)) + shifts)
    levels = np.searchsorted(LEVEL_OVERLAPS[:-1], values).astype(np.uint8)
    levels = np.column_stack([levels, levels, np.ones_like(levels)])
    return Observations(levels[:, None], np.full((len(shifts), 2, 2), 100, np.float32))


@pytest.mark.parametrize(("shift", "alarms"), [(0.29, 0), (-0.29, 0), (0.6, 1), (-0.6, 1)])
def test_shifts_below_the_minimum_effect_are_ignored(random, shift, alarms):
    detector = Detector("ab", MonitorSettings(minimum_effect=0.3, warm_up_probes=50_000))
    assert len(detector.update(normal_overlaps(random, np.repeat([0, shift], [50_000, 500_000])))) == alarms


def test_a_new_threshold_on_lists_of_varying_length_is_reported_once(random):
    stream = normal_overlaps(random, np.zeros(200_000))
    stream.sizes[:, :, 1] = 20 * random.lognormal(0, 0.5, (200_000, 2))
    stream.sizes[100_000:, :, 1] *= 1.6
    (finding,) = Detector("ab").update(stream)
    assert "list length" in finding.reason
    assert 100_000 < finding.probe_index < 101_000


@pytest.mark.parametrize("probes", [20_000, 2_000_000])
def test_slow_drift_cannot_hide(random, probes):
    findings = Detector("ab").update(normal_overlaps(random, np.linspace(0, 1, probes)))
    assert findings[0].direction == "up"
    assert findings[0].probe_index < 0.45 * probes


def test_a_rollback_of_slow_drift_closes_the_alarm_and_opens_no_other(random):
    for _ in range(10):
        detector = Detector("ab")
        shifts = np.append(np.linspace(0, 0.6, 100_000), np.zeros(50_000))
        assert {alarm.direction for alarm in detector.update(normal_overlaps(random, shifts))} == {"up"}
        assert detector.alarms == []


def test_calm_probes_sharpen_a_small_baseline(random):
    """A shift of 0.2 lies within the error that a baseline of 200 probes must be allowed."""
    shifts = np.repeat([0, 0.2], [5000, 3000])
    runs = [
        Detector("ab", MonitorSettings(warm_up_probes=200)).update(normal_overlaps(random, shifts))
        for _ in range(20)
    ]
    assert sum(len(alarms) > 0 for alarms in runs) >= 10
    assert all(alarm.probe_index >= 5000 for alarms in runs for alarm in alarms)


def test_one_wild_probe_is_no_alarm(random):
    assert Detector("ab").update(normal_overlaps(random, np.repeat([0, 6, 0], [1000, 1, 1000]))) == []


def test_grouping_and_restarts_change_nothing(usual, mixed, random):
    stream = Observations(
        *map(np.concatenate, zip(usual.draw(random, 900), mixed.draw(random, 300), strict=True))
    )
    whole, cut, findings = Detector(Bssr1.names), Detector(Bssr1.names), []
    for rows in np.split(np.arange(1200), np.sort(random.integers(0, 1200, 40))):
        stored, cut = cut.snapshot(), Detector(Bssr1.names)
        cut.restore(msgspec.msgpack.decode(msgspec.msgpack.encode(stored), type=type(stored)))
        findings += cut.update(Observations(stream.levels[rows], stream.sizes[rows]))
    assert whole.update(stream) == findings != []
    assert whole.snapshot() == cut.snapshot()


def test_a_saved_baseline_detects_as_the_warm_up_does(usual, mixed, random):
    learner = Detector.learner(Bssr1.names)
    learner.update(usual.draw(random, 500))
    detector = Detector(Bssr1.names, baseline=learner.baseline())
    (alarm,) = detector.update(mixed.draw(random, 100))
    assert alarm.matchers == FACES
    assert detector.baseline().pairs[0].plain == learner.baseline().pairs[0].plain


@pytest.mark.parametrize(
    ("pairs", "suspect"),
    [([], None), (["ab"], None), (["ab", "ab"], None), (["ab", "bc"], "b"), (["ab", "bc", "ac"], None)],
)
def test_the_suspect_is_the_matcher_that_alarmed_pairs_share(pairs, suspect):
    assert shared_matcher(Alarm(tuple(pair), 0, "up") for pair in pairs) == suspect

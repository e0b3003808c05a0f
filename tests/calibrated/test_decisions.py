from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from fusion_worker.plugin import FAILED, SKIPPED, TIMED_OUT, Ranking, cut, silence
from fusion_worker.simulation.simulator import Simulator
from fusion_worker_builtins.calibrated.thresholds import false_matches_allowed, probes_needed
from tests.building import batch_of
from tests.calibrated.helpers import FACE, FINGER, OTHER_FACE, THREE, decisions, fitted, leaders, simulated


def with_hits(**hits):
    """An unenrolled traveller's lists, with a very high score for the named person in some."""
    rankings = Simulator(replace(THREE, enrolled_share=0), seed=9).traveller().rankings
    for ranking, matcher in zip(rankings, THREE.matchers, strict=True):
        if matcher.name in hits:
            ranking.candidates = [hits[matcher.name], *ranking.candidates]
            ranking.scores = [matcher.scale * float(np.exp(matcher.skew * 9)), *ranking.scores]
    return batch_of(rankings)


@pytest.mark.parametrize(
    ("hits", "decision"),
    [
        ({}, "no_match"),
        ({"face_a": "ann", "face_b": "ann", "finger_left": "ann"}, "match"),
        ({"face_a": "ann", "face_b": "ann", "finger_left": "bo"}, "review"),
        ({"face_a": "ann", "face_b": "bo", "finger_left": "ann"}, "review"),
    ],
)
def test_plain_cases(strategy, hits, decision):
    assert decisions(strategy, with_hits(**hits)).tolist() == [decision]


@pytest.mark.parametrize("status", [FAILED, TIMED_OUT])
@pytest.mark.parametrize("absent", [[1, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]])
def test_an_outage_is_inconclusive_where_a_skip_is_no_match(strategy, fresh, status, absent):
    skipped = decisions(strategy, silence(fresh.batch, absent, SKIPPED))
    expected = np.where(skipped == "no_match", "inconclusive", skipped)
    np.testing.assert_array_equal(decisions(strategy, silence(fresh.batch, absent, status)), expected)
    assert ("no_match" in skipped) != all(absent)


def test_a_useless_matcher_has_no_say_and_its_outage_no_effect():
    scenario = replace(THREE, matchers=(FACE, replace(FINGER, separation=0)))
    strategy, tested = fitted(simulated(scenario, 800, seed=1), target_fpir=0.02), simulated(scenario, 300, 2)
    assert "finger_left is given no say: it does no better than chance." in strategy.parameters["notes"]
    usual = decisions(strategy, tested.batch)
    np.testing.assert_array_equal(decisions(strategy, silence(tested.batch, [0, 1], FAILED)), usual)
    assert {"match", "no_match"} <= set(usual)
    assert set(decisions(strategy, silence(tested.batch, [1, 0], SKIPPED))) == {"inconclusive"}


def test_one_list_without_scores_can_neither_match_nor_rule_out(strategy):
    scenario = replace(THREE, matchers=tuple(replace(m, sends_scores=False) for m in THREE.matchers))
    batch = silence(simulated(scenario, 100, seed=3).batch, [0, 1, 1], SKIPPED)
    assert set(decisions(strategy, batch)) == {"inconclusive"}


@pytest.mark.parametrize(
    "changes",
    [
        {"gallery_size": 2_000_000},
        {"gallery_size": 500_000},
        {"matchers": (FACE, OTHER_FACE, replace(FINGER, sends_scores=False))},
        {"matchers": (replace(FACE, scale=20), OTHER_FACE, FINGER)},
        {"matchers": (replace(FACE, scale=0.22), OTHER_FACE, FINGER)},
    ],
    ids=["larger", "smaller", "no scores", "rescaled", "drifted"],
)
def test_a_moderate_change_is_corrected_for(strategy, changes):
    tested = simulated(replace(THREE, **changes), 2000, seed=4)
    made = decisions(strategy, tested.batch)
    assert (made[~tested.enrolled] == "match").mean() <= 0.02
    assert (made[~tested.enrolled] == "no_match").mean() > 0.9
    assert (made[tested.enrolled] == "match").mean() > 0.9


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_scores_beyond_those_of_training_are_read_by_rank(strategy, factor):
    stretched, ranked = (
        simulated(replace(THREE, matchers=(replace(FACE, **change), OTHER_FACE, FINGER)), 200, seed=4).batch
        for change in ({"scale": FACE.scale * factor, "decimals": 9}, {"sends_scores": False})
    )
    np.testing.assert_allclose(strategy.score(stretched), strategy.score(ranked))


@pytest.mark.parametrize(
    "changes", [{"gallery_size": 10**7}, {"gallery_size": 10**5}, {"depth": 8}, {"depth": 1}]
)
def test_a_large_change_gives_no_automatic_decision_and_still_ranks(strategy, changes):
    tested = simulated(replace(THREE, **changes), 400, seed=5)
    made = decisions(strategy, tested.batch)
    assert set(made) == {"review", "inconclusive"}
    assert (made[tested.enrolled] == "review").mean() > 0.9
    assert leaders(tested, strategy.score(tested.batch))[0, tested.enrolled].mean() > 0.9


def test_empty_lists_rule_out_only_from_matchers_known_to_send_them(strategy):
    scenario = replace(THREE, matchers=tuple(replace(m, threshold=5.2) for m in THREE.matchers))
    thresholded = fitted(simulated(scenario, 800, seed=6), target_fpir=0.02)
    empty = batch_of(Ranking("p", name, []) for name in THREE.names)
    assert decisions(thresholded, empty).tolist() == ["no_match"]
    assert decisions(strategy, empty).tolist() == ["inconclusive"]


def test_top_1_lists_work_with_real_unenrolled_probes(training, fresh):
    strategy = fitted(replace(training, batch=cut(training.batch, 1)), target_fpir=0.02)
    matched = decisions(strategy, cut(fresh.batch, 1)) == "match"
    assert matched[~fresh.enrolled].mean() <= 0.02
    assert matched[fresh.enrolled].mean() > 0.9


def test_a_subset_that_training_seldom_saw_is_not_matched(training, fresh):
    rare = np.zeros(training.batch.ok.shape, np.bool_)
    rare[100:, 2] = True
    strategy = fitted(replace(training, batch=silence(training.batch, rare, SKIPPED)), target_fpir=0.02)
    assert set(decisions(strategy, fresh.batch)) == {"review", "inconclusive"}
    assert "match" in decisions(strategy, silence(fresh.batch, [0, 0, 1], SKIPPED))


@pytest.mark.parametrize(
    ("probes", "target"), [(0, 0.01), (298, 0.01), (299, 0.01), (5000, 0.01), (10**5, 0.3)]
)
def test_allowed_false_matches_follow_the_binomial_law(probes, target):
    allowed = false_matches_allowed(probes, target)
    assert binom.cdf(allowed, probes, target) <= 0.05 < binom.cdf(allowed + 1, probes, target)
    assert (allowed >= 0) == (probes >= probes_needed(target))

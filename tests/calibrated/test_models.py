import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fusion_worker.fusion.model import Model
from fusion_worker.fusion.recipe import build_strategy
from fusion_worker.plugin import FAILED, InputError, Ranking, SettingsError, Training, silence
from fusion_worker_builtins.calibrated import Calibrated
from fusion_worker_builtins.calibrated.parameters import Packed
from tests.building import results_of
from tests.calibrated.helpers import decisions, fitted, leaders

FOLDER = Path(__file__).parent


def model_of(strategy, options=None, **changes):
    return Model(
        strategy="calibrated",
        matchers=list(strategy.matchers),
        options=options or {},
        parameters={**strategy.parameters, **changes},
    )


def only_enrolled(training):
    return training.select(np.flatnonzero(training.enrolled))


def test_an_fpir_that_rests_on_synthetic_probes_is_marked(training, strategy):
    parameters = fitted(only_enrolled(training), target_fpir=0.01).parameters
    assert parameters["synthetic_unenrolled"]
    assert any("The FPIR rests on synthetic" in note for note in parameters["notes"])
    assert not strategy.parameters["synthetic_unenrolled"]
    assert not any("synthetic" in note for note in strategy.parameters["notes"])


def test_a_target_that_the_data_cannot_support_is_refused(training, strategy):
    with pytest.raises(InputError, match=r"at least 2,995 people .* there are 1,999"):
        fitted(training, target_fpir=0.001)
    with pytest.raises(SettingsError, match="at least 2,995"):
        build_strategy(model_of(strategy, {"target_fpir": 0.001}))


def test_many_probes_of_few_people_do_not_support_a_target(training):
    with pytest.raises(InputError, match=r"at least 299 people .* there are 100"):
        fitted(only_enrolled(training).select(list(range(100)) * 5), target_fpir=0.01)


def test_too_little_truth_is_refused(training):
    with pytest.raises(InputError, match="--truth"):
        fitted(Training(training.batch))
    with pytest.raises(InputError, match="at least 10 enrolled people, not 3"):
        fitted(only_enrolled(training).select(range(3)))


def test_a_matcher_that_always_failed_is_left_out(training, fresh):
    strategy = fitted(replace(training, batch=silence(training.batch, [0, 0, 1], FAILED)), target_fpir=0.02)
    assert "finger_left is given no say: too few" in strategy.parameters["notes"][0]
    assert not strategy.explain(fresh.batch)[2].any()
    assert set(decisions(strategy, fresh.batch)) == {"match", "review", "inconclusive"}


@pytest.mark.parametrize(
    "score", [lambda s: 1.0, lambda s: s * 1e303, lambda s: s * 1e-300, lambda s: s - 1e9]
)
def test_odd_scores_still_give_probabilities(training, strategy, score):
    batch = training.select(range(300)).batch
    odd = replace(
        training.select(range(300)),
        batch=replace(batch, entry_scores=np.vectorize(score)(batch.entry_scores)),
    )
    for model in (strategy, fitted(odd)):
        scores = model.score(odd.batch)
        assert ((scores >= 0) & (scores <= 1)).all()
        assert leaders(odd, scores)[0, odd.enrolled].mean() > 0.9


def test_a_fit_repeats_exactly_and_names_nobody(training, strategy):
    assert fitted(training, target_fpir=0.02).parameters == strategy.parameters
    assert "g000" not in json.dumps(strategy.parameters)


def test_there_are_no_decisions_without_a_target(strategy):
    (result,) = results_of([Ranking("p", "face_a", ["ann"])], model=model_of(strategy))
    assert (result.decision, result.fallback) == (None, False)


def test_a_missing_newer_or_damaged_model_is_refused(strategy):
    with pytest.raises(SettingsError, match="needs a model"):
        Calibrated(("a",), Calibrated.Options(), None)
    with pytest.raises(SettingsError, match="format_version 3"):
        build_strategy(model_of(strategy, format_version=3))
    with pytest.raises(SettingsError, match="damaged"):
        build_strategy(model_of(strategy, profiles=None))
    sample = strategy.parameters["sample"]
    with pytest.raises(SettingsError, match="do not fit together"):
        build_strategy(model_of(strategy, sample={**sample, "entry_candidates": sample["positions"]}))


def test_packing_keeps_every_value():
    values = np.array([[0, -1, 2**62], [7, -(2**40), 255]])
    np.testing.assert_array_equal(Packed.of(values).array(), values)


@pytest.mark.parametrize(("version", "total_chance"), [(1, 0.009702), (2, 0.021313)])
def test_each_format_opens_decides_and_explains(version, total_chance):
    def ranking(probe, matcher, best, step):
        names = ["ann", *(f"{matcher}{place}" for place in range(9))]
        return Ranking(probe, matcher, names if best else names[1:], ([best] if best else []) + step)

    face = [0.41, 0.404, 0.4, 0.397, 0.395, 0.393, 0.392, 0.391, 0.39]
    finger = [78.0, 74.0, 72.0, 70.0, 69.0, 68.0, 67.0, 66.0, 65.0]
    rankings = [ranking("p", "face_a", 0.6, face), ranking("p", "finger_left", 250.0, finger)]
    rankings += [ranking("q", "face_a", None, face), ranking("q", "finger_left", None, finger)]
    found, nobody = results_of(rankings, model=Model.load(FOLDER / f"model-{version}.json"), explain=True)
    assert (found.decision, found.candidates[0], nobody.decision) == ("match", "ann", "no_match")
    assert found.scores[0] > 0.999
    assert sum(nobody.scores) == pytest.approx(total_chance, rel=1e-4)
    assert all(evidence.contributions[0] > 0 for evidence in found.explanation.values())

import msgspec
import numpy as np
import pytest

from fusion_worker.errors import InputError, PluginError, SettingsError
from fusion_worker.evaluation import dataset, sample
from fusion_worker.evaluation.comparing import evaluate
from fusion_worker.evaluation.dataset import Dataset
from fusion_worker.evaluation.fitting import fit
from fusion_worker.fuser import Fuser
from fusion_worker.fusion.registry import installed
from fusion_worker.monitor.baseline import Baseline
from fusion_worker.reports.progress import unwatched
from tests.evaluation.cases import Memoriser, ScoreTotal, gaussian, simulated


def test_a_model_records_its_data_and_the_baseline():
    rankings, truth = simulated(1200)
    model = fit(rankings, "score-sum", truth=truth, distances=["face_b"], check=False)
    enrolled = sum(identity is not None for identity in truth.values())
    assert (model.format_version, model.depth, model.distances) == (1, 8, ["face_b"])
    assert model.matchers == ["face_a", "face_b", "finger_left", "finger_right"]
    summary = [model.training[name] for name in ("probes", "enrolled", "unenrolled", "gallery_size")]
    assert summary == [1200, enrolled, 1200 - enrolled, 1_000_000]
    assert len(Baseline.from_dict(model.baseline).pairs) == 6


@pytest.mark.parametrize("strategy", installed().provided("strategy"))
def test_a_model_holds_no_ids(strategy):
    rankings, truth = gaussian({"a": 2.0, "b": 2.0})
    model = fit(rankings, strategy, truth=truth, check=False)
    text = msgspec.json.encode(model).decode()
    assert not any(stem in text for stem in ("person-", "probe-", "other-"))
    assert model.training["personal"] is False


def test_a_model_that_names_people_says_so():
    rankings, truth = gaussian({"a": 2.0, "b": 2.0})
    training = fit(rankings, Memoriser, truth=truth, check=False).training
    assert training["personal"] is True
    assert "personal data" in training["warnings"][0]


def test_fit_says_whether_the_model_beats_the_best_matcher(caplog):
    rankings, truth = gaussian({"a": 2.0, "b": 2.0}, people=300)
    training = fit(rankings, ScoreTotal, truth=truth).training
    assert training["warnings"] == caplog.messages == []
    assert "beats the best single matcher" in training["notes"][0]

    rankings, truth = gaussian({"good": 4.0, "noise": 0.0}, people=300)
    training = fit(rankings, "borda", truth=truth).training
    assert "loses to the best single matcher, good, by rank-1" in training["warnings"][0]
    assert training["check"]["versus_best"]["difference"]["value"] < -0.3
    assert caplog.messages == training["warnings"]


def test_the_check_is_not_on_the_training_data():
    rankings, truth = gaussian({"a": 2.0, "b": 2.0})
    assert fit(rankings, Memoriser, truth=truth).training["check"]["rank1"]["value"] < 0.05


def test_fit_says_when_it_could_not_check():
    rankings, truth = gaussian({"a": 2.0, "b": 2.0})
    assert "could not be checked" in fit(rankings, "linear").training["warnings"][0]
    rankings, truth = gaussian({"a": 2.0, "b": 2.0}, people=1, probes_each=9)
    assert "at least 2 people" in fit(rankings, "linear", truth=truth).training["warnings"][0]


def test_without_a_strategy_the_best_is_written():
    rankings, truth = gaussian({"a": 2.0, "b": 2.0, "c": 2.0}, people=300)
    model = fit(rankings, truth=truth)
    assert model.strategy in ("calibrated", "score-sum")
    assert model.training["check"]["versus_best"]["p_value"] < 0.001


def test_a_single_matcher_that_wins_is_written_as_a_model(monkeypatch):
    class OnlyBorda:
        def provided(self, kind):
            return ["borda"]

    monkeypatch.setattr("fusion_worker.evaluation.contenders.installed", OnlyBorda)
    rankings, truth = gaussian({"noise": 0.0, "sharp": 4.0})
    model = fit(rankings, truth=truth)
    assert (model.strategy, model.options) == ("single-matcher", {"matcher": "sharp"})
    result = Fuser(model=model, top_k=12).fuse_one(rankings[:2])
    own = sorted(zip(rankings[1].scores, rankings[1].candidates, strict=True), reverse=True)
    assert list(zip(result.scores, result.candidates, strict=True)) == own
    assert fit(rankings, "single-matcher", truth=truth).parameters == {"matcher": "sharp"}


def test_a_target_fpir_picks_a_strategy_that_decides():
    rankings, truth = simulated(400)
    model = fit(rankings, truth=truth, target_fpir=0.05)
    assert (model.strategy, model.options["target_fpir"]) == ("calibrated", 0.05)
    assert {result.decision for result in Fuser(model=model).fuse(rankings)} >= {"match", "no_match"}


class Unstorable(ScoreTotal):
    @classmethod
    def fit(cls, training, options):
        return {"weights": np.ones(2)}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"truth": None}, InputError, "--truth FILE, or name a --strategy"),
        ({"options": {"k": 1}}, SettingsError, "needs a --strategy"),
        ({"strategy": "linear", "target_fpir": 0.01}, SettingsError, "use calibrated"),
        ({"target_fpir": 5}, SettingsError, "between 0 and 1"),
        ({"target_fpir": 0.001}, InputError, "2,995"),
        ({"strategy": Unstorable}, PluginError, "failed to fit"),
    ],
)
def test_mistakes_are_named(arguments, error, message):
    rankings, truth = gaussian({"a": 2.0, "b": 2.0})
    with pytest.raises(error, match=message):
        fit(rankings, **{"truth": truth, **arguments})


def drawn(rankings, truth, fpir=None, seed=0):
    return sample.draw(Dataset(rankings, truth), None, fpir, seed, unwatched)


def test_the_sample_is_bounded_even_and_independent_of_order(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ENTRIES", 8000)
    monkeypatch.setattr(dataset, "CHUNK_ENTRIES", 2000)
    rankings, truth = simulated(1200)
    batch = drawn(rankings, truth).training.batch
    assert 8000 - 32 < len(batch.entry_ranks) <= 8000
    assert batch.probes == sorted(drawn(rankings[::-1], truth).training.batch.probes)
    assert batch.probes != drawn(rankings, truth, seed=1).training.batch.probes
    assert np.mean([int(probe[1:]) for probe in batch.probes]) == pytest.approx(600, abs=60)


def test_a_small_sample_of_enrolled_probes_grows_to_support_the_target():
    rankings, truth = gaussian({"a": 3.0, "b": 3.0}, people=600)
    model = fit(rankings, "calibrated", truth=truth, target_fpir=0.01, sample=100, check=False)
    assert (model.training["probes"], model.depth) == (345, 12)
    assert model.parameters["synthetic_unenrolled"] is True
    evaluation = evaluate(rankings, ["calibrated"], truth=truth, options={"target_fpir": 0.01}, sample=100)
    assert evaluation["calibrated"].decisions is not None


def test_a_target_fpir_adds_the_unenrolled_probes_that_it_needs():
    rankings, truth = simulated(1200)
    model = fit(rankings, "calibrated", truth=truth, target_fpir=0.01, sample=200, check=False)
    assert model.training["unenrolled"] == list(truth.values()).count(None)
    assert model.training["enrolled"] < 200
    assert model.options["enrolled_share"] == pytest.approx(0.6, abs=0.1)
    assert "added for the target FPIR" in model.training["notes"][0]

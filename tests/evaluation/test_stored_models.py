"""Models that users have stored must open, and give the same results, in every later release.

The files under stored/ never change. For a new strategy, add a case and run
`python -m tests.evaluation.test_stored_models`, which writes only the missing ones.
"""

from pathlib import Path

import msgspec
import pytest

from fusion_worker.evaluation.comparing import evaluate
from fusion_worker.evaluation.fitting import fit
from fusion_worker.fuser import Fuser, read_rankings
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.registry import installed
from fusion_worker.messages import Ranking, Result
from fusion_worker.monitor.baseline import Baseline
from fusion_worker.simulation.simulator import BORDER_MATCHERS, Scenario, Simulator

FOLDER = Path(__file__).parent / "stored" / "version-1"
RANKINGS, TRUTH = FOLDER / "rankings.jsonl", FOLDER / "truth.csv"
# Each strategy, and each other layout of its parameters.
CASES = {
    "borda": {},
    "calibrated": {"target_fpir": 0.05},
    "calibrated.hubs": {"hubs": True},
    "highest-rank": {},
    "linear": {},
    "linear.matrix": {"weighting": "matrix"},
    "logistic": {},
    "minimum-distance": {},
    "minimum-distance.matrix": {"metric": "matrix"},
    "pos": {},
    "pos.per-class": {"cells": "per-class", "partitioning": "first-ranks", "ranks": 1},
    "pos.uniform": {"partitioning": "borda", "sizes": "uniform"},
    "reciprocal-rank": {},
    "score-sum": {},
    "score-sum.cdf": {"normalisation": "cdf"},
    "single-matcher": {},
}


def results_of(model):
    return list(Fuser(model=model, top_k=3).fuse(read_rankings(RANKINGS)))


def test_every_built_in_strategy_has_a_stored_model():
    provided = installed().provided("strategy").items()
    built_in = {
        name for name, strategy in provided if strategy.__module__.startswith("fusion_worker_builtins")
    }
    assert built_in == {case.partition(".")[0] for case in CASES}


@pytest.mark.parametrize("case", CASES)
def test_a_stored_model_gives_its_stored_results(case):
    expected = msgspec.json.Decoder(Result).decode_lines((FOLDER / f"{case}.results.jsonl").read_bytes())
    for result, stored in zip(results_of(FOLDER / f"{case}.json"), expected, strict=True):
        assert result.scores == pytest.approx(stored.scores, rel=1e-6)
        # A new option changes the model's hash, and not what it does.
        assert msgspec.structs.replace(result, scores=stored.scores, model=stored.model) == stored
        assert not result.fallback


def test_a_stored_baseline_and_fingerprint_are_still_read():
    model = Model.load(FOLDER / "linear.json")
    assert len(Baseline.from_dict(model.baseline).pairs) == 3
    assert evaluate(RANKINGS, models=[model], truth=TRUTH).rows[-1].basis == "training data"


def write_missing():
    scenario = Scenario(BORDER_MATCHERS[:3], gallery_size=40, depth=4, quality_spread=0.45)
    travellers = list(Simulator(scenario, seed=3).travellers(600))
    travellers[1].rankings[0] = Ranking(travellers[1].probe, "face_a", status="failed")
    del travellers[2].rankings[-1]
    encode_lines = msgspec.json.Encoder().encode_lines
    if not RANKINGS.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        RANKINGS.write_bytes(encode_lines([ranking for one in travellers[:12] for ranking in one.rankings]))
        TRUTH.write_text(
            "probe,identity\n" + "".join(f"{t.probe},{t.identity or ''}\n" for t in travellers[:12])
        )
    rankings = [ranking for one in travellers for ranking in one.rankings]
    truth = {one.probe: one.identity for one in travellers}
    for case, options in CASES.items():
        if not (path := FOLDER / f"{case}.json").exists():
            model = fit(rankings, case.partition(".")[0], truth=truth, options=options)
            path.write_bytes(msgspec.json.encode(model) + b"\n")
            (FOLDER / f"{case}.results.jsonl").write_bytes(encode_lines(results_of(path)))


if __name__ == "__main__":
    write_missing()

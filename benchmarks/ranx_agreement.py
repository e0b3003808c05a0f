"""Checks borda, reciprocal-rank and score-sum against ranx on BSSR1, candidate by candidate.

    python -m benchmarks.ranx_agreement

The definitions coincide on lists of one length, without ties or a gallery size. So a slight seeded
noise splits the ties. ranx scores the unlisted 0 under z-score, which is therefore compared on lists
that all hold the same candidates. ranx adds where fusion-worker averages.
"""

import json
import subprocess
import sys

import numpy as np

from benchmarks.environments import HERE, peer_python
from fusion_worker.messages import Ranking
from tests import bssr1
from tests.building import results_of

DEPTH = 20
WEIGHTS = dict(zip(bssr1.MATCHERS, [0.1, 0.2, 0.3, 0.4], strict=True))
TOLERANCE = 1e-9


def lists(same_candidates):
    """Scores by matcher, probe and candidate."""
    random, runs = np.random.default_rng(0), {}
    for matcher in bssr1.MATCHERS:
        probes, gallery, scores = bssr1.matrix(matcher)
        noisy = scores + random.uniform(0, 1e-5 * scores.std(), scores.shape)
        runs[matcher] = {}
        for probe, row in zip(probes, noisy, strict=True):
            kept = np.argsort(-(row[:DEPTH] if same_candidates else row))[:DEPTH]
            runs[matcher][probe] = {gallery[column]: row[column] for column in kept}
    return runs


def cases():
    """Our strategy and options, ranx's arguments, the lists, and ranx's score in terms of ours."""
    top, same, count = lists(False), lists(True), len(WEIGHTS)
    by_rank = {"norm": None, "method": "bordafuse"}
    yield "borda", {}, by_rank, top, lambda scores: scores * count * len(scores)
    for k in (0, 60):
        reciprocal = {"norm": None, "method": "rrf", "params": {"k": k}}
        yield "reciprocal-rank", {"k": k}, reciprocal, top, lambda scores: scores * count
    for ours, theirs, runs in (("min-max", "min-max", top), ("sum", "sum", top), ("z-score", "zmuv", same)):
        weighted = {"norm": theirs, "method": "wsum", "params": {"weights": list(WEIGHTS.values())}}
        yield "score-sum", {"normalisation": ours, "weights": WEIGHTS}, weighted, runs, lambda scores: scores


def main():
    chosen = list(cases())
    jobs = json.dumps([{"arguments": arguments, "runs": runs} for _, _, arguments, runs, _ in chosen])
    command = [peer_python("ranx"), HERE / "peers" / "ranx_fuser.py"]
    answers = json.loads(
        subprocess.run(command, input=jobs, stdout=subprocess.PIPE, text=True, check=True).stdout
    )
    agreed = True
    for (strategy, options, _, runs, convert), theirs in zip(chosen, answers, strict=True):
        rankings = [
            Ranking(probe, matcher, list(scores), list(map(float, scores.values())))
            for matcher, run in runs.items()
            for probe, scores in run.items()
        ]
        gaps = []
        for result in results_of(rankings, strategy, options, top_k=1000):
            assert set(result.candidates) == set(theirs[result.probe])
            expected = [theirs[result.probe][candidate] for candidate in result.candidates]
            gaps += np.abs(convert(np.array(result.scores)) - expected).tolist()
        agreed &= max(gaps) < TOLERANCE
        label = "".join(f" {name}={value}" for name, value in options.items() if name != "weights")
        print(f"{strategy}{label}: {len(gaps):,} scores, largest difference {max(gaps):.1e}")
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())

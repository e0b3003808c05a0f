"""The benchmark's claims about what no detector can do rest on these."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.drift_matching import MATCHED_RATE
from benchmarks.drift_oracle import PairLaw, delay_floor, exact_evidence
from fusion_worker.simulation.simulator import BORDER_MATCHERS, Mix, Scenario, Simulator

FACES = BORDER_MATCHERS[:2]


def test_the_exact_evidence_is_a_likelihood_ratio():
    before, after = PairLaw(*FACES), PairLaw(*FACES, 0.05)
    evidence = exact_evidence(before, after, before.draw(1500, 0))
    assert evidence.std() > 0.4
    assert np.exp(evidence).mean() == pytest.approx(1, abs=0.04)


def test_the_law_is_that_of_the_simulators_mix():
    simulator = Simulator(Scenario(FACES, gallery_size=4, enrolled_share=1, mix=Mix("face_a", "face_b", 0.3)))
    mates, strangers = [], []
    for traveller in simulator.travellers(2000):
        lists = [
            dict(zip(r.candidates, np.log(r.scores), strict=True)) for r in traveller.rankings if r.scores
        ]
        for person in lists[0] if len(lists) == 2 else ():
            (mates if person == traveller.identity else strangers).append([one[person] for one in lists])
    law = PairLaw(*FACES, 0.3)
    assert np.corrcoef(np.transpose(strangers))[0, 1] == pytest.approx(law.correlation, abs=0.01)
    assert np.corrcoef(np.transpose(mates))[0, 1] == pytest.approx(law.mate_correlation, abs=0.01)


def test_the_floor_of_a_normal_shift_is_the_known_one():
    shift, probes = 0.5, np.arange(1, 200)
    scores = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000, shift)
    known = probes[stats.norm.sf(shift * np.sqrt(probes)) <= probes * MATCHED_RATE][0]
    assert delay_floor(shift * scores - shift**2 / 2) == pytest.approx(known, abs=2)

"""Frozen thresholds on traffic unlike the training data, with many matchers, and over repeated fits."""

from dataclasses import replace

import numpy as np
from scipy.stats import binom

from benchmarks.calibrated_pairs import FPIR
from benchmarks.calibrated_simulated import (
    BORDER,
    family,
    figures,
    fpir_limit,
    percents,
    trial,
)
from fusion_worker.plugin import SKIPPED, silence
from fusion_worker.simulation.simulator import Simulator
from tests.calibrated.helpers import FACE, FINGER, OTHER_FACE, SOUND, decisions, fitted, labelled, simulated

FACES = family(FACE, OTHER_FACE)
SHIFTS = {
    "none": FACES,
    "gallery x 0.5": replace(FACES, gallery_size=500_000),
    "gallery x 2": replace(FACES, gallery_size=2_000_000),
    "gallery x 10": replace(FACES, gallery_size=10_000_000),
    "top-100 lists": replace(FACES, depth=100),
    "top-10 lists": replace(FACES, depth=10),
    "one stops sending scores": family(replace(FACE, sends_scores=False), OTHER_FACE),
    "one's scores x 1.03": family(replace(FACE, scale=FACE.scale * 1.03), OTHER_FACE),
    "one's scores x 1.1": family(replace(FACE, scale=FACE.scale * 1.1), OTHER_FACE),
    "one's scores x 100": family(replace(FACE, scale=FACE.scale * 100), OTHER_FACE),
}


def show(name, strategy, tested):
    row = figures(trial(strategy, tested), tested.enrolled)
    print(name, *percents(*row[:2]), f"{row[2]:.3f}", f"{row[3]:.3f}", sep=" | ")
    return row


def report_shifts(test_probes=20_000):
    print("Two faces, trained on 10,000 top-20 probes of a million")
    print("change | FPIR % | FNIR % | calibration error, all | above 0.5")
    strategy = fitted(simulated(FACES, 10_000, seed=2), target_fpir=FPIR)
    rows = [show(name, strategy, simulated(shift, test_probes, seed=3)) for name, shift in SHIFTS.items()]
    return [("FPIR, worst shift", max(row[0] for row in rows), fpir_limit(test_probes // 2))]


def report_many(test_probes=20_000, subsets=20):
    matchers = tuple(
        replace(matcher, name=f"{matcher.name}_{copy}", separation=matcher.separation - 1.5 - copy / 2)
        for copy in range(4)
        for matcher in SOUND
    )
    scenario, random = replace(BORDER, matchers=matchers), np.random.default_rng(0)
    strategy = fitted(simulated(scenario, 3000, seed=4), target_fpir=FPIR)
    tested = simulated(scenario, test_probes, seed=5)
    rows = []
    for size in np.linspace(1, len(matchers), subsets).round():
        batch = silence(tested.batch, random.permutation(len(matchers)) >= size, SKIPPED)
        rows.append(figures(trial(strategy, replace(tested, batch=batch)), tested.enrolled))
    worst = np.max(rows, axis=0)
    return [
        (f"FPIR, worst of {subsets} subsets of 16 matchers", worst[0], fpir_limit(test_probes // 2)),
        (f"calibration error, worst of {subsets} subsets of 16 matchers", worst[2:].max(), 0.02),
    ]


def report_confidence(fits=500, people=320):
    """Weak matchers, so that the threshold alone sets the FPIR, and barely enough people for it."""
    scenario = family(*(replace(matcher, separation=5) for matcher in (FACE, OTHER_FACE, FINGER)))
    simulator = Simulator(replace(scenario, enrolled_share=1), seed=6)
    batch = simulated(replace(scenario, enrolled_share=0), 20_000, seed=7).batch
    over = []
    for _ in range(fits):
        strategy = fitted(labelled(simulator.travellers(people), scenario.names), target_fpir=FPIR)
        over.append(np.isin(decisions(strategy, batch), ["match", "review"]).mean() > FPIR)
    print(
        f"Fits on {people} people that are over the target, in each 100:",
        np.reshape(over, (-1, 100)).sum(axis=1),
    )
    label = f"share of {fits} fits on {people} people whose match or review rate is over the target"
    # One fit in twenty may be over, and the count of them has a sampling error of its own.
    return [(label, np.mean(over), binom.ppf(0.99, fits, 0.05) / fits)]

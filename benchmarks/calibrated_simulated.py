"""`calibrated` on simulated matchers, with its thresholds frozen before the test probes are drawn."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.stats import binom

from benchmarks.calibrated_pairs import FPIR, fixed_scale_sum, fnir
from fusion_worker.plugin import SKIPPED, silence
from fusion_worker.simulation.simulator import Mix, Scenario
from tests.calibrated.helpers import (
    FACE,
    FINGER,
    OTHER_FACE,
    SOUND,
    calibration_error,
    fitted,
    leaders,
    simulated,
)

CHUNK = 2000
BORDER = Scenario(SOUND, gallery_size=1_000_000, depth=20, enrolled_share=0.5)


def family(*matchers, **changes):
    return replace(BORDER, matchers=matchers, **changes)


FAMILIES = {
    "weak": family(*(replace(matcher, separation=4.6) for matcher in (FACE, OTHER_FACE, FINGER))),
    "weak beside strong": family(FACE, replace(OTHER_FACE, separation=4.5), replace(FINGER, separation=4.0)),
    "near-duplicate": family(
        FACE, replace(FACE, name="face_copy"), FINGER, mix=Mix("face_a", "face_copy", 0.8)
    ),
    "useless": family(FACE, FINGER, replace(FACE, name="noise", modality="none", separation=0)),
    "rank-only": family(*(replace(matcher, sends_scores=False) for matcher in (FACE, OTHER_FACE, FINGER))),
    "one rank-only": family(replace(FACE, sends_scores=False), OTHER_FACE, FINGER),
    "uneven searches": family(*(replace(m, level_spread=0.5, stretch_spread=0.1) for m in (FACE, FINGER))),
    "thresholded": family(*(replace(matcher, threshold=4.6) for matcher in (FACE, OTHER_FACE, FINGER))),
    "small gallery": family(
        *(replace(m, separation=4.5, level_spread=0.3) for m in (FACE, OTHER_FACE)), gallery_size=2000
    ),
}


def trial(strategy, tested):
    """Rows: those of `leaders`, and whether the decision is `match`."""
    scores = strategy.score(tested.batch)
    return np.vstack([leaders(tested, scores), np.array(strategy.decide(tested.batch, scores)) == "match"])


def single(tested, matcher):
    batch = tested.batch
    scores = batch.scores[matcher] if batch.scored[:, matcher].any() else -batch.ranks[matcher]
    return leaders(tested, np.nan_to_num(scores, nan=-1e9))


def read_off(rows, enrolled):
    """The FNIR at the target FPIR on the test probes' own curve, which a frozen threshold cannot beat."""
    return fnir(rows[0, enrolled] > 0, rows[1, enrolled], rows[1, ~enrolled])


def figures(rows, enrolled):
    """FPIR, FNIR, and the calibration errors of all top candidates and of those above 0.5."""
    right, chances, matched = rows[0] > 0, np.maximum(rows[1], 0), rows[2] > 0
    likely = chances > 0.5
    return (
        matched[~enrolled].mean(),
        1 - (right & matched)[enrolled].mean(),
        calibration_error(chances, right),
        calibration_error(chances[likely], right[likely]),
    )


def percents(*shares):
    return [f"{100 * share:.2f}" for share in shares]


def fpir_limit(probes):
    """The target, plus what sampling adds less than once in a hundred runs."""
    return binom.ppf(0.99, probes, FPIR) / probes


def report_subsets(training_probes=10_000, unenrolled_probes=100_000):
    strategy = fitted(simulated(BORDER, training_probes, seed=1), target_fpir=FPIR)
    subsets = [np.array(bits, np.bool_) for bits in itertools.product((0, 1), repeat=len(SOUND))][1:]
    subsets.sort(key=sum)
    ours, singles, enrolled = [], [], np.zeros(0, np.bool_)
    while (~enrolled).sum() < unenrolled_probes:
        tested = simulated(BORDER, CHUNK, seed=1000 + len(ours))
        parts = (replace(tested, batch=silence(tested.batch, ~subset, SKIPPED)) for subset in subsets)
        ours.append([trial(strategy, part) for part in parts])
        singles.append([single(tested, matcher) for matcher in range(len(SOUND))])
        enrolled = np.append(enrolled, tested.enrolled)
    singles = np.array([read_off(rows, enrolled) for rows in np.concatenate(singles, axis=-1)])
    table = np.array([figures(rows, enrolled) for rows in np.concatenate(ours, axis=-1)])
    best_singles = np.array([singles[subset].min() for subset in subsets])

    print(f"Gallery of a million, trained on {training_probes:,}, tested on {(~enrolled).sum():,} unenrolled")
    print("matchers | FPIR % | FNIR % | best single's FNIR % | calibration error, all | above 0.5")
    for subset, row, best in zip(subsets, table, best_singles, strict=True):
        names = " + ".join(itertools.compress(BORDER.names, subset))
        print(names, *percents(row[0], row[1], best), f"{row[2]:.3f}", f"{row[3]:.3f}", sep=" | ")
    ratios, fused = table[:, 1] / best_singles, np.sum(subsets, axis=1) > 1
    return [
        ("FPIR, worst subset", table[:, 0].max(), fpir_limit((~enrolled).sum())),
        ("FNIR over the best single's, worst subset of two or more", ratios[fused].max(), 1),
        ("FNIR of a lone matcher over its own with hindsight, worst", ratios[~fused].max(), 1),
        ("calibration error, worst subset", table[:, 2:].max(), 0.02),
    ]


def report_families(training_sizes=(500, 5000), test_probes=20_000):
    print("Families: FNIR % on the test curve (calibrated, best single, fixed-scale sum), then frozen")
    print("family | trained on | calibrated | single | sum | FPIR % | FNIR % | calibration, all | above 0.5")
    checks = []
    for seed, (name, scenario) in enumerate(FAMILIES.items()):
        tested = simulated(scenario, test_probes, seed=200 + seed)
        enrolled = tested.enrolled
        best = min(read_off(single(tested, matcher), enrolled) for matcher in range(len(scenario.matchers)))
        for size in training_sizes:
            training = simulated(replace(scenario, enrolled_share=1), size, seed=100 + seed)
            rows = trial(fitted(training, target_fpir=FPIR), tested)
            summed = "-"
            if tested.batch.scored.all() and tested.batch.lengths.all():
                (summed,) = percents(
                    read_off(leaders(tested, fixed_scale_sum(training, tested.batch)), enrolled)
                )
            own, (fpir, frozen, *errors) = read_off(rows, enrolled), figures(rows, enrolled)
            cells = *percents(own, best), summed, *percents(fpir, frozen)
            print(name, size, *cells, *(f"{error:.3f}" for error in errors), sep=" | ")
            checks.append((fpir, own / best, max(errors), size))
    table = np.array(checks)
    return [
        ("FPIR, worst family", table[:, 0].max(), fpir_limit(test_probes // 2)),
        ("FNIR over the best single's, worst family", table[:, 1].max(), 1),
        *(
            (f"calibration error, worst family trained on {size}", table[table[:, 3] == size, 2].max(), 0.02)
            for size in training_sizes
        ),
    ]

"""`calibrated` on BSSR1, beside tuned ranx, the fixed-scale sum and the single matchers."""

import functools

import numpy as np

from benchmarks.calibrated_ceiling import print_ceiling
from benchmarks.calibrated_pairs import (
    GROUPS,
    MIXED_PAIRS,
    PAIRS,
    all_cases,
    by_pair,
    calibrated,
    fixed_scale_sum,
    outcome,
    people,
    print_groups,
    single,
)
from benchmarks.calibrated_ranx import ranx_outcomes
from fusion_worker.plugin import Training, select, top
from tests import bssr1
from tests.building import batch_of

RESAMPLES = 1000
# No choice of the model's form was made on these splits, though they divide the same people.
OTHER_SPLITS = range(100, 130)


def report_pairs(reuse):
    cases = all_cases()
    methods = {
        "default": calibrated,
        "hubs": functools.partial(calibrated, hubs=True),
        "fixed": fixed_scale_sum,
        "first": single(0),
        "second": single(1),
    }
    outcomes = {name: [outcome(method, *case) for case in cases] for name, method in methods.items()}
    tables = {name: by_pair(one, cases) for name, one in outcomes.items()}
    tables["single"] = np.minimum(tables["first"], tables["second"])
    peers = {setting: by_pair(one, cases) for setting, one in ranx_outcomes(cases, reuse).items()}
    # The peer is given hindsight: for each pair and measure, its best setting on the test folds.
    tables["settings"] = np.array(list(peers.values()))
    tables["ranx"] = tables["settings"].min(axis=0)

    print("BSSR1, top-20 lists: rank-1 error % / FNIR % at FPIR 1%")
    print("pair | best single | ranx | fixed-scale sum | calibrated | with hubs")
    for name, rows in {**{" + ".join(pair): [index] for index, pair in enumerate(PAIRS)}, **GROUPS}.items():
        means = (
            tables[column][rows].mean(axis=0) for column in ("single", "ranx", "fixed", "default", "hubs")
        )
        print(name, *(f"{rank1:.2f} / {misses:.2f}" for rank1, misses in means), sep=" | ")
    for setting, table in peers.items():
        print_groups(f"ranx {setting}", table)
    others = all_cases(OTHER_SPLITS)
    for name in ("default", "fixed"):
        table = by_pair([outcome(methods[name], *case) for case in others], others)
        print_groups(f"{name}, {len(OTHER_SPLITS)} other splits", table)
    print_ceiling(cases)
    return [
        (f"{name}: {label}", value, limit)
        for name in ("default", "hubs")
        for label, value, limit in checks(
            tables[name], tables, gaps(outcomes[name], outcomes["fixed"], cases)
        )
    ]


def gaps(ours, theirs, cases):
    """(resample, pair, measure): a paired bootstrap by person."""
    random, size = np.random.default_rng(0), len(people())
    resamples = random.multinomial(size, np.full(size, 1 / size), RESAMPLES)
    return np.array([by_pair(ours, cases, counts) - by_pair(theirs, cases, counts) for counts in resamples])


def checks(ours, tables, gaps_to_fixed):
    for name, rows in GROUPS.items():
        mean = ours[rows].mean(axis=0)
        over_fixed = mean / tables["fixed"][rows].mean(axis=0)
        for peer, theirs in (
            ("ranx's best setting", tables["settings"][:, rows].mean(axis=1).min(axis=0)),
            ("ranx's best for each pair", tables["ranx"][rows].mean(axis=0)),
        ):
            yield f"FNIR over {peer}, {name}", mean[1] / theirs[1], 0.5 if rows is MIXED_PAIRS else 0.65
            if rows is not MIXED_PAIRS:
                yield f"rank-1 error over {peer}, {name}", mean[0] / theirs[0], 0.8
        for column, measure in enumerate(("rank-1 error", "FNIR")):
            low, high = np.percentile(gaps_to_fixed[:, rows, column].mean(axis=1), [2.5, 97.5])
            label = f"{measure} over the fixed-scale sum's, {name} (gap {low:+.2f} to {high:+.2f} points)"
            yield label, over_fixed[column], 1
    yield "rank-1 error over the best single's, worst pair", (ours / tables["single"])[:, 0].max(), 1


def report_full_lists(splits=10):
    batch = batch_of(bssr1.rankings())
    everyone = Training(batch, [bssr1.truth()[probe] for probe in batch.probes])
    misses = []
    for split in range(splits):
        train, test = np.split(np.random.default_rng(split).permutation(len(batch)), [100])
        tested = select(batch, test)
        best = top(tested, calibrated(everyone.select(train), tested), 1)[:, 0]
        misses.append(int((best != everyone.select(test).mates).sum()))
    print("All four matchers, full lists, trained on 100 people; misses of 417 in each split:", misses)
    return [("misses of 417, worst split", max(misses), 1)]

"""Measures reciprocal-rank's k on BSSR1 pairs and on the simulator: `python -m benchmarks.reciprocal_rank_k`.

Each cell is the rank-1 error in percent of enrolled probes, averaged over the data sets of its column.
"""

import itertools

import numpy as np

from benchmarks import tables
from fusion_worker.simulation.simulator import Scenario, Simulator
from tests import bssr1
from tests.strategies.helpers import labelled, mate_places, unfitted

KS = (0, 0.25, 0.5, 1, 2, 5, 10, 60)
SIMULATED_PROBES = 10_000


def real(count, depth):
    groups = itertools.combinations(bssr1.MATCHERS, count)
    return [labelled(bssr1.rankings(group, depth), bssr1.truth()) for group in groups]


def simulated(travellers, count):
    truth = {traveller.probe: traveller.identity for traveller in travellers}
    rankings = [ranking for traveller in travellers for ranking in traveller.rankings]
    groups = itertools.combinations(Scenario().names, count)
    return [labelled((one for one in rankings if one.matcher in group), truth) for group in groups]


def error_percent(data, k):
    return 100 * np.mean(mate_places(unfitted(data, "reciprocal-rank", k=k), data) != 1)


def main():
    travellers = list(Simulator(Scenario(depth=20, enrolled_share=1)).travellers(SIMULATED_PROBES))
    columns = {
        "BSSR1 pairs, top 5": real(2, 5),
        "pairs, top 20": real(2, 20),
        "pairs, top 100": real(2, 100),
        "triples, top 20": real(3, 20),
        "simulated pairs": simulated(travellers, 2),
        "simulated four": simulated(travellers, 4),
    }
    tables.heading("Rank-1 error in percent.", "k", *columns)
    for k in KS:
        errors = [np.mean([error_percent(data, k) for data in sets]) for sets in columns.values()]
        tables.row(k, *(f"{error:.2f}" for error in errors))


if __name__ == "__main__":
    main()

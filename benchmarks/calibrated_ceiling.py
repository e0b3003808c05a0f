"""How few errors the BSSR1 pairs allow a rule that knows no ids. Each figure uses the test people's truth."""

import itertools

import numpy as np

from benchmarks.calibrated_pairs import (
    PAIRS,
    by_pair,
    calibrated,
    errors,
    excesses,
    labelled,
    outcome,
    people,
    print_groups,
    stranger_scales,
)
from fusion_worker.plugin import top

WEIGHTS = np.linspace(0, 1, 41)
# For being in both lists, in units of a best stranger's excess.
BONUSES = np.linspace(-0.2, 0.6, 17)


def lost_mates(pair):
    """How many mates are in neither list, and how many trail a stranger in one and lead them in neither."""
    everyone = labelled(pair)
    batch, mates = everyone.batch, everyone.mates
    scores = np.nan_to_num(batch.scores, nan=-np.inf)
    own = mates[batch.candidate_probes]
    ahead = (own >= 0) & (scores >= scores[:, own]).all(axis=0) & (scores > scores[:, own]).any(axis=0)
    return int((everyone.enrolled & (mates < 0)).sum()), len(np.unique(batch.candidate_probes[ahead]))


def best_sum(pair, cases):
    """For each measure, the least error of any weighted sum of excesses with a bonus for agreement."""
    everyone = labelled(pair)
    batch, tests = everyone.batch, [test for own, _, test in cases if own == pair]
    heights = excesses(batch) / stranger_scales(everyone)[:, None]
    in_both = ~np.isnan(batch.ranks).any(axis=0)
    rows = []
    for weight, bonus in itertools.product(WEIGHTS, BONUSES):
        scores = np.array([weight, 1 - weight]) @ heights + bonus * in_both
        best = top(batch, scores, 1)[:, 0]
        answers = np.array([(best == everyone.mates)[everyone.enrolled], *np.split(scores[best], 2)])
        rows.append(np.mean([errors(answers[:, test]) for test in tests], axis=0))
    return 100 * np.min(rows, axis=0)


def print_ceiling(cases):
    unlisted, beaten = np.sum([lost_mates(pair) for pair in PAIRS], axis=0)
    searches = len(PAIRS) * len(people())
    print(
        f"Of {searches:,} mates, {unlisted} are in neither list and {beaten} are dominated: "
        f"{(unlisted + beaten) / searches:.2%}"
    )
    print_groups("the best sum, with hindsight", np.array([best_sum(pair, cases) for pair in PAIRS]))
    seen = [outcome(calibrated, pair, np.arange(len(people())), test) for pair, _, test in cases]
    print_groups("default, trained on the test people too", by_pair(seen, cases))

"""BSSR1 in pairs of matchers: the folds, the methods and the measures."""

import functools
import itertools

import numpy as np

from fusion_worker.plugin import Training, top
from tests import bssr1
from tests.building import batch_of
from tests.calibrated.helpers import fitted

DEPTH = 20
FPIR = 0.01
SPLITS = range(3)
PAIRS = list(itertools.combinations(bssr1.MATCHERS, 2))
MIXED_PAIRS = [index for index, (one, other) in enumerate(PAIRS) if one[:4] != other[:4]]
GROUPS = {"face + finger": MIXED_PAIRS, "all six": list(range(len(PAIRS)))}


def people():
    return bssr1.matrix(bssr1.MATCHERS[0])[0]


def folds(split):
    """The two (training people, test people) of a split."""
    halves = np.array_split(np.random.default_rng(split).permutation(len(people())), 2)
    return [(halves[0], halves[1]), (halves[1], halves[0])]


@functools.cache
def rankings(matcher):
    """Each person's top-20 list, and then each one's from a gallery without them."""
    strangers = list(bssr1.rankings([matcher], DEPTH, without_mates=True))
    for ranking in strangers:
        ranking.probe += "u"
    return [*bssr1.rankings([matcher], DEPTH), *strangers]


def fnir(right, mated, unmated):
    """The share of enrolled probes missed, at the lowest threshold that keeps the FPIR at 1%."""
    threshold = np.sort(unmated)[-1 - int(FPIR * len(unmated))]
    return 1 - np.mean(right & (mated > threshold))


@functools.cache
def labelled(pair):
    batch = batch_of([ranking for matcher in pair for ranking in rankings(matcher)])
    return Training(batch, [bssr1.truth().get(probe) for probe in batch.probes])


def calibrated(training, batch, **options):
    return fitted(training, **options).score(batch)


def excesses(batch):
    """(matcher, candidate): each score less its list's last score, and 0 where unlisted."""
    return batch.spread(
        batch.entry_scores - batch.entry_scores[batch.list_starts[1:] - 1][batch.entry_lists], 0
    )


def stranger_scales(training):
    """The mean excess of each matcher's best stranger."""
    strangers = excesses(training.batch)
    strangers[:, training.mates[training.mates >= 0]] = 0
    return np.maximum.reduceat(strangers, training.batch.candidate_starts[:-1], axis=1).mean(axis=1)


def fixed_scale_sum(training, batch):
    return (1 / stranger_scales(training)) @ excesses(batch)


def single(matcher):
    return lambda training, batch: np.nan_to_num(batch.scores[matcher], nan=-1e9)


def outcome(method, pair, train, test):
    """Rows: the top candidate is the mate, its score, and the top score without the mate."""
    tested = labelled(pair).select([*test, *(test + len(people()))])
    scores = method(labelled(pair).select(train), tested.batch)
    best = top(tested.batch, scores, 1)[:, 0]
    return np.array([(best == tested.mates)[: len(test)], *np.split(scores[best], 2)])


def errors(outcome):
    return 1 - outcome[0].mean(), fnir(outcome[0] > 0, outcome[1], outcome[2])


def by_pair(outcomes, cases, counts=None):
    """(pair, 2): the mean rank-1 error and FNIR over folds, with each person taken `counts` times."""
    rows = [
        errors(one if counts is None else np.repeat(one, counts[test], axis=1))
        for one, (_, _, test) in zip(outcomes, cases, strict=True)
    ]
    return 100 * np.reshape(rows, (len(PAIRS), -1, 2)).mean(axis=1)


def all_cases(splits=SPLITS):
    return [(pair, *fold) for pair in PAIRS for split in splits for fold in folds(split)]


def print_groups(name, table):
    means = {group: table[rows].mean(axis=0) for group, rows in GROUPS.items()}
    print(
        name, *(f"{group} {rank1:.2f} / {misses:.2f}" for group, (rank1, misses) in means.items()), sep=" | "
    )

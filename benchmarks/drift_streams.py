"""Pools of probes for the drift benchmark and the monitor's tests, from BSSR1 and from the simulator.

A probe's measures depend on that probe alone. So each pool goes once through the product's own checking,
alignment and measuring, and long streams are then drawn from its rows with replacement.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fusion_worker.align import reshape
from fusion_worker.align.batch import TIMED_OUT
from fusion_worker.messages import Ranking
from fusion_worker.monitor.observations import Observations, observations_of
from fusion_worker.simulation.simulator import BORDER_MATCHERS, Mix, Scenario, Simulator
from fusion_worker.statistics.kernel import SPEARMAN
from fusion_worker.statistics.pairs import measure
from tests import bssr1
from tests.building import batch_of

DEPTH = 50
ENROLLED_SHARE = 0.9


class Pool(NamedTuple):
    levels: np.ndarray
    sizes: np.ndarray
    spearman: np.ndarray
    enrolled: np.ndarray
    candidates: np.ndarray  # (probe, matcher, place); -1 past a list's end

    def rows(self, random, count, enrolled_share=ENROLLED_SHARE):
        mated, unmated = np.flatnonzero(self.enrolled), np.flatnonzero(~self.enrolled)
        picks = random.choice(mated, count), random.choice(unmated, count)
        return np.where(random.random(count) < enrolled_share, *picks)

    def observations(self, rows):
        return Observations(self.levels.take(rows, axis=0), self.sizes.take(rows, axis=0))

    def draw(self, random, count, enrolled_share=ENROLLED_SHARE):
        return self.observations(self.rows(random, count, enrolled_share))


def joined_pools(pools):
    return Pool(*map(np.concatenate, zip(*pools, strict=True)))


def _pool(rankings, names, enrolled, silent):
    batch = batch_of(rankings, names, depth=DEPTH)
    if silent:
        batch = reshape.silence(batch, [name == silent for name in names], TIMED_OUT)
    measures = measure(batch)
    candidates = np.full((len(batch), len(names), max(batch.lengths.max(), DEPTH)), -1, np.int32)
    candidates[batch.entry_probes, batch.entry_matchers, batch.entry_positions - 1] = batch.entry_candidates
    spearman, heads = measures[:, :, SPEARMAN], candidates[:, :, :DEPTH]  # a tie can make a list longer
    return Pool(*observations_of(batch, measures), spearman, np.array(enrolled), heads)


class Bssr1:
    """Every person twice: enrolled, and with the mate taken out of the gallery."""

    title, names = "BSSR1", tuple(bssr1.MATCHERS)

    def pool(self, mix=None, unrelated=None, silent=None, gallery_share=1.0):
        """`unrelated` names a matcher whose scores for strangers are dealt out anew."""
        random = np.random.default_rng(1)
        probes, gallery, _ = bssr1.matrix(self.names[0])
        scores = {name: bssr1.matrix(name)[2] for name in self.names}
        if mix:
            with np.errstate(invalid="ignore"):
                source, target = (
                    np.nan_to_num((table - table.mean(1, keepdims=True)) / table.std(1, keepdims=True))
                    for table in (scores[mix.source], scores[mix.target])
                )
            scores[mix.target] = (1 - mix.share) * target + mix.share * source
        rankings = []
        for row, probe in enumerate(probes):
            mate = gallery.index(bssr1.truth()[probe])
            strangers = random.permutation(np.delete(np.arange(len(gallery)), mate))
            strangers = strangers[: round(len(strangers) * gallery_share)]
            for name in self.names:
                dealt = random.permutation(strangers) if name == unrelated else strangers
                for form, people, columns in (
                    ("enrolled", np.append(strangers, mate), np.append(dealt, mate)),
                    ("unenrolled", strangers, dealt),
                ):
                    rankings.append(_ranking(f"{probe}-{form}", name, people, scores[name][row, columns]))
        return _pool(rankings, self.names, [True, False] * len(probes), silent)

    def doubling(self):
        return self.pool(gallery_share=0.5), self.pool()


def _ranking(probe, name, people, scores):
    if scores.min() == scores.max():
        return Ranking(probe, name, status="failed")
    head = scores >= np.sort(scores)[-DEPTH]
    return Ranking(probe, name, people[head].tolist(), scores[head].tolist(), gallery_size=len(people))


class Simulated:
    title, names = "Simulator", tuple(Scenario().names)

    def __init__(self, probes, matchers=BORDER_MATCHERS):
        self._probes, self.matchers = probes, matchers
        self._seed = 0

    def pool(self, mix: Mix | None = None, unrelated=None, silent=None, gallery_share=1.0):
        matchers = tuple(replace(m, shared_variance=0.0) if m.name == unrelated else m for m in self.matchers)
        self._seed += 1
        simulator = Simulator(Scenario(matchers, round(10**6 * gallery_share), DEPTH, mix=mix), self._seed)
        pools = []
        for _ in range(self._probes // 500):
            travellers = list(simulator.travellers(500))
            rankings = [ranking for traveller in travellers for ranking in traveller.rankings]
            pools.append(_pool(rankings, self.names, [bool(t.identity) for t in travellers], silent))
        return joined_pools(pools)

    def doubling(self):
        return self.pool(), self.pool(gallery_share=2.0)

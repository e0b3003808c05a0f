"""Yardsticks for any detector. Each is told beforehand which drift is coming, and needs no baseline.

Both read a probe's evidence: its log likelihood ratio of after to before. For the simulator that is exact.
For BSSR1 it is fitted, so a better fit could be faster.
"""

import math

import numba
import numpy as np
from scipy import optimize, special, stats

from benchmarks.drift_matching import MATCHED_RATE, PATIENCE_PROBES, calibrate, median_delay
from benchmarks.drift_streams import DEPTH, ENROLLED_SHARE
from fusion_worker.simulation.simulator import Scenario, SimulatedMatcher, Simulator

_SCENARIO = Scenario()


@numba.njit
def _alarms(threshold, evidence):
    total = 0.0
    for index in range(len(evidence)):
        total = max(total + evidence[index], 0.0)
        if total >= threshold:
            total = 0.0
            yield index


def oracle_delay(evidence, quiet, drifting):
    """The median delay of Page's CUSUM, at the matched rate. The streams are indices into `evidence`."""

    def alarms(threshold, rows):
        return _alarms(threshold, evidence[rows])

    return median_delay(alarms, calibrate(alarms, np.geomspace(0.5, 200, 255).tolist(), quiet)[0], drifting)


def delay_floor(evidence_after, runs=4000):
    """No detector at the matched rate has a shorter median delay. It needs exact evidence.

    An alarm within n probes is a test on those probes, whose size is at most n times the rate. By Neyman
    and Pearson, none has more power than a threshold on their summed evidence.
    """
    random, sums = np.random.default_rng(4), np.zeros(runs)
    for probes in range(1, PATIENCE_PROBES + 1):
        sums += random.choice(evidence_after, runs)
        # The chance without drift that the sum passes its median with drift, by importance sampling.
        if np.exp(-sums[sums > np.median(sums)]).sum() / runs <= probes * MATCHED_RATE:
            return probes
    return math.inf


def fitted_evidence(whole, columns, pair, before, after):
    """By logistic regression on the very rows of `whole` that are given as `before` and `after`.

    It reads partial Spearman and the two places of every shared candidate, but no scores.
    """
    one, other = (whole.candidates[:, column] for column in columns)
    shared = (one[:, :, None] == other[:, None, :]) & (one[:, :, None] >= 0)
    a, b = np.meshgrid(*[np.log(DEPTH / (np.arange(DEPTH) + 0.5))] * 2, indexing="ij")
    first_a, first_b = a == a.max(), b == b.max()
    by_places = [a**i * b**j for i in range(3) for j in range(3)]
    by_places += [abs(a - b), first_a, first_b, first_a & first_b]
    values = np.column_stack([whole.spearman[:, pair], np.einsum("pab,fab->pf", shared, by_places)])
    standard = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    design = np.column_stack([np.ones(len(values)), standard, standard[:, :2] ** 2])
    design[np.isnan(values[:, 0])] = 0
    share_before, share_after = (
        np.bincount(rows, minlength=len(design)) / len(rows) for rows in (before, after)
    )

    def loss(weights):
        odds = design @ weights
        slopes = share_before * special.expit(odds) - share_after * special.expit(-odds)
        return share_before @ np.logaddexp(0, odds) + share_after @ np.logaddexp(0, -odds), slopes @ design

    return design @ optimize.minimize(loss, np.zeros(design.shape[1]), jac=True).x


class PairLaw:
    """What the simulator draws for two matchers, with `mixed_share` of the first mixed into the second.

    A probe here is the 50 best strangers of each, and the mate's two scores whether listed or not. All are
    unrounded and labelled, so it tells at least as much as the two lists do. A mix also moves the mean and
    spread of the second matcher's score for the mate. That is no change in dependence, and is left out.
    """

    def __init__(self, first, second, mixed_share=0.0):
        related = first.modality == second.modality
        own = math.sqrt(first.shared_variance * second.shared_variance) * related
        mixing = np.array([[1, 0], [mixed_share, 1 - mixed_share]])
        separations = np.array([first.separation, second.separation]) * _SCENARIO.quality_spread
        noise = np.array([[1, own], [own, 1]])
        quality = np.outer(separations, separations) * [[1, related], [related, 1]]
        self.correlation, self.mate_correlation = (
            mixed[0, 1] / math.sqrt(mixed[0, 0] * mixed[1, 1])
            for mixed in (mixing @ noise @ mixing.T, mixing @ (noise + quality) @ mixing.T)
        )
        self._mate = stats.multivariate_normal(cov=[[1, self.mate_correlation], [self.mate_correlation, 1]])

    def draw(self, probes, seed):
        """The strangers' scores (matcher, probe, place), which places hold one person, and the mates."""
        plain = {"scale": 1, "skew": 1, "decimals": 12, "failure_rate": 0, "silence_rate": 0}
        matchers = tuple(SimulatedMatcher(name, "any", 0, self.correlation, **plain) for name in "ab")
        simulator = Simulator(Scenario(matchers, depth=DEPTH, enrolled_share=0), seed)
        scores, shared = [], []
        for probe, traveller in enumerate(simulator.travellers(probes)):
            one, other = traveller.rankings
            places = {person: place for place, person in enumerate(other.candidates)}
            shared += [
                (probe, at, places[person]) for at, person in enumerate(one.candidates) if person in places
            ]
            scores.append((one.scores, other.scores))
        random = np.random.default_rng([seed, 1])
        mates = self._mate.rvs(probes, random), random.random(probes) < ENROLLED_SHARE
        return np.log(scores).swapaxes(0, 1), np.array(shared, int).reshape(-1, 3).T, *mates

    def log_likelihood(self, scores, shared, mates, enrolled):
        """Of each probe, less the terms that no drift changes."""
        rho, (probes, *places) = self.correlation, shared
        spread, ends = math.sqrt(1 - rho**2), scores[:, :, -1]
        # A stranger whom only one matcher lists fell below the other's last score.
        unlisted = special.log_ndtr((ends[::-1, :, None] - rho * scores) / spread)
        unlisted[0, probes, places[0]] = unlisted[1, probes, places[1]] = 0
        x, y = scores[0, probes, places[0]], scores[1, probes, places[1]]
        in_both = -(((y - rho * x) / spread) ** 2) / 2 - math.log(spread)
        # The chance that a stranger passes either end, by Owen's T function.
        listed = (special.ndtr(-ends) / 2 + special.owens_t(ends, (ends[::-1] / ends - rho) / spread)).sum(
            axis=0
        )
        in_neither = _SCENARIO.gallery_size - 2 * DEPTH + np.bincount(probes, minlength=len(mates))
        strangers = unlisted.sum(axis=(0, 2)) + np.bincount(probes, in_both, len(mates))
        return strangers + in_neither * np.log1p(-listed) + enrolled * self._mate.logpdf(mates)


def exact_evidence(before, after, sample):
    return after.log_likelihood(*sample) - before.log_likelihood(*sample)

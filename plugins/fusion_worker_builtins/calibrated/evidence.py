"""Turns positions into evidence, and adds it up for each candidate. No probe affects another."""

import numpy as np

from fusion_worker.plugin import FloatArray, IntArray, kernel
from fusion_worker_builtins.calibrated.parameters import STEPS_PER_UNIT
from fusion_worker_builtins.calibrated.positions import IGNORED


@kernel
def weigh(
    list_starts: IntArray,
    entry_candidates: IntArray,
    candidate_count: int,
    positions: IntArray,
    list_curves: IntArray,
    curves: FloatArray,
    dependence: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Each entry's evidence, and its share: 1 if no related matcher lists it too, 1/2 beside a duplicate."""
    probes, matchers = list_curves.shape
    evidence, shares = np.zeros(len(positions)), np.zeros(len(positions))
    listers = np.zeros(candidate_count, np.int64)
    for probe in range(probes):
        for matcher in range(matchers):
            at, curve = probe * matchers + matcher, list_curves[probe, matcher]
            if curve < 0:
                continue
            for entry in range(np.uint64(list_starts[at]), np.uint64(list_starts[at + 1])):
                if positions[entry] != IGNORED:
                    listers[np.uint64(entry_candidates[entry])] |= 1 << matcher
                    position = np.uint64(positions[entry])
                    knot = position // np.uint64(STEPS_PER_UNIT)
                    low, high = curves[curve, knot], curves[curve, knot + np.uint64(1)]
                    along = position % np.uint64(STEPS_PER_UNIT) / STEPS_PER_UNIT
                    evidence[entry], shares[entry] = low + (high - low) * along, 1.0
        for matcher in range(matchers):
            at = probe * matchers + matcher
            for entry in range(np.uint64(list_starts[at]), np.uint64(list_starts[at + 1])):
                bits = listers[np.uint64(entry_candidates[entry])]
                if bits != 1 << matcher and shares[entry] > 0:
                    copies = 0.0
                    for other in range(matchers):
                        copies += dependence[matcher, other] * (bits >> other & 1)
                    shares[entry] = 1 / copies
    return evidence, shares


@kernel
def add_up(
    list_starts: IntArray,
    entry_candidates: IntArray,
    candidate_starts: IntArray,
    evidence: FloatArray,
    shares: FloatArray,
    growths: FloatArray,
    probe_rules: IntArray,
    weights: FloatArray,
    biases: FloatArray,
    unheard: FloatArray,
    strong_evidence: float,
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Each entry's term, each candidate's log-likelihood ratio, and each probe's best ratio and rival.

    The rival is the best ratio of any other candidate, or infinity if two have strong evidence from
    some matcher. A candidate none of whose entries count gets its rule's `unheard`, and is neither.
    """
    probes, matchers = len(probe_rules), weights.shape[1]
    terms, ratios = np.zeros(len(evidence)), np.zeros(candidate_starts[probes])
    heard = np.zeros(len(ratios), np.bool_)
    bests, rivals = np.empty(probes), np.empty(probes)
    for probe in range(probes):
        rule, growth = probe_rules[probe], growths[probe]
        first, end = np.uint64(candidate_starts[probe]), np.uint64(candidate_starts[probe + 1])
        strong, conflict = -1, False
        for matcher in range(matchers):
            at, row = probe * matchers + matcher, weights[rule, matcher]
            shared_slope, shared_offset, slope, offset = row[0], row[1] + growth, row[2], row[3]
            for entry in range(np.uint64(list_starts[at]), np.uint64(list_starts[at + 1])):
                value, share = evidence[entry], shares[entry]
                if share > 0:
                    terms[entry] = share * (shared_slope * value + shared_offset) + slope * value + offset
                    ratios[np.uint64(entry_candidates[entry])] += terms[entry]
                    heard[np.uint64(entry_candidates[entry])] = True
                    if value > strong_evidence:
                        conflict |= strong >= 0 and strong != entry_candidates[entry]
                        strong = entry_candidates[entry]
        best = rival = -np.inf
        for candidate in range(first, end):
            ratios[candidate] += (biases[rule] if heard[candidate] else unheard[rule]) - growth
            if heard[candidate] and ratios[candidate] > rival:
                best, rival = max(best, ratios[candidate]), min(best, ratios[candidate])
        bests[probe], rivals[probe] = best, np.inf if conflict else rival
    return terms, ratios, bests, rivals

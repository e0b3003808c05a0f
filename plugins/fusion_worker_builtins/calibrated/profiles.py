"""Learns how good each matcher is."""

import math
from collections import Counter

import numpy as np

from fusion_worker.plugin import Training, list_depths
from fusion_worker_builtins.calibrated.parameters import Profile
from fusion_worker_builtins.calibrated.scales import fit_scale

FEWEST_ENROLLED = 10
_DEEPEST = 100
# A matcher gets a say only if luck would find the mate as often less than once in this many fits.
_LUCK = 1000
# Luck alone is a finding only over this many enrolled probes.
_FEWEST_TO_DISMISS = 100
_GALLERY_SAMPLE = 20_000


def fit_profiles(training: Training) -> list[Profile]:
    depths = np.minimum(list_depths(training.batch), _DEEPEST)
    return [_profile(training, matcher, int(depth)) for matcher, depth in enumerate(depths)]


def _profile(training: Training, matcher: int, depth: int) -> Profile:
    from scipy.special import bdtrc

    batch = training.batch
    ok, sizes = batch.ok[:, matcher], batch.gallery_sizes[:, matcher]
    sent = bool((sizes > 0).any())
    gallery_size = (
        float(np.quantile(sizes[sizes > 0], 0.5, method="lower"))
        if sent
        else _guess_gallery_size(training, matcher)
    )
    searches = int((ok & training.enrolled).sum())
    if searches < FEWEST_ENROLLED or depth == 0:
        return Profile(0, 0, gallery_size, sent, 1.0, True, None)
    gallery_size = max(gallery_size, depth + 1)
    entries = batch.entry_matchers == matcher
    ranks = batch.entry_ranks[entries & (batch.entry_candidates == training.mates[batch.entry_probes])]
    luck = min(
        bdtrc(int((ranks <= place).sum()) - 1, searches, place / gallery_size)
        for place in (1, max(depth // 4, 1), depth)
    )
    if luck * 3 * _LUCK > 1:
        return Profile(0, 0, gallery_size, sent, 1.0, searches < _FEWEST_TO_DISMISS, None)
    miss_rate = (searches - int((ranks <= depth).sum()) + 0.5) / (searches + 1)
    scale = fit_scale(training, matcher, depth, ok)
    usual_length = int(np.quantile(np.minimum(batch.lengths[ok, matcher], depth), 0.01, method="lower"))
    shortest = max(usual_length // 2, min(usual_length, int(scale.anchor_place) if scale else 1))
    return Profile(depth, shortest, gallery_size, sent, miss_rate, True, scale)


def _guess_gallery_size(training: Training, matcher: int) -> float:
    """From how often the same stranger turns up for different people, as in the birthday problem."""
    batch = training.batch
    chosen = np.zeros(len(batch), np.bool_)
    chosen[np.unique(training.people, return_index=True)[1]] = True
    entries = (batch.entry_matchers == matcher) & chosen[batch.entry_probes]
    entries = np.flatnonzero(entries)[:_GALLERY_SAMPLE]
    lengths = np.bincount(batch.entry_probes[entries])
    pairs = (len(entries) ** 2 - int(lengths @ lengths)) / 2
    repeats = sum(
        math.comb(count, 2) for count in Counter(batch.ids(batch.entry_candidates[entries])).values()
    )
    return max(pairs / (repeats + 1), 2.0)

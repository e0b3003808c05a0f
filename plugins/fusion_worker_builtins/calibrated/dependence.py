"""Learns how much any two matchers repeat each other."""

import math

import numpy as np

from fusion_worker.plugin import BoolArray, FloatArray, Training
from fusion_worker_builtins.calibrated.parameters import Profile


def fit_dependence(training: Training, profiles: list[Profile], counted: BoolArray) -> FloatArray:
    """(matcher, matcher): how far two matchers' best strangers are the same people.

    If each lists a share p of the gallery and both list p ** (2 / (1 + d)), this is d. It is twice Ledford
    and Tawn's coefficient of tail dependence less 1, and tends to the correlation for Gaussian scores.
    """
    batch = training.batch
    strangers = counted & (batch.entry_candidates != training.mates[batch.entry_probes])
    listed = np.zeros((len(profiles), batch.candidate_count), np.bool_)
    listed[batch.entry_matchers[strangers], batch.entry_candidates[strangers]] = True
    lengths = np.bincount(batch.entry_lists[strangers], minlength=batch.ok.size).reshape(batch.ok.shape)
    dependence = np.eye(len(profiles))
    for one, other in zip(*np.triu_indices(len(profiles), 1), strict=True):
        both = batch.ok[:, one] & batch.ok[:, other]
        entries = math.sqrt(float(lengths[both, one].sum()) * float(lengths[both, other].sum()))
        if entries == 0:
            continue
        searched = both.sum() * max(profiles[one].gallery_size, profiles[other].gallery_size)
        share = min(entries / searched, 0.999)
        joint = min(np.count_nonzero(listed[one] & listed[other]) / searched + share**2 / 100, share)
        estimate = 2 * math.log(share) / math.log(joint) - 1
        dependence[one, other] = dependence[other, one] = min(max(estimate, 0), 1)
    return dependence

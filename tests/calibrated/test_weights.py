from dataclasses import replace

import numpy as np
import pytest

from fusion_worker.plugin import Training
from fusion_worker_builtins.calibrated.parameters import BY_SCORE, read_parameters
from fusion_worker_builtins.calibrated.rules import Rules
from fusion_worker_builtins.calibrated.scales import fit_scale
from tests.building import batch_of
from tests.calibrated.helpers import FACE, FINGER, OTHER_FACE, THREE, fitted, simulated


def weights_of(training):
    parameters = read_parameters(fitted(training).parameters)
    return Rules(parameters, None).rule(np.full(len(parameters.profiles), BY_SCORE)).weights


def test_a_higher_score_never_counts_against_a_candidate():
    """Beside a strong matcher, the best free fit subtracts a weak one that repeats its strangers."""
    matchers = [replace(m, separation=s, shared_variance=0.9) for m, s in ((FACE, 5), (OTHER_FACE, 3.5))]
    weights = weights_of(simulated(replace(THREE, matchers=tuple(matchers)), 3000, seed=1))
    slopes = np.outer([0.55, 1], weights[:, 0]) + weights[:, 2]
    assert 0 < slopes.min() < 0.2


def test_independent_matchers_keep_the_weights_of_bayes_rule():
    pool = simulated(replace(THREE, matchers=(FACE, FINGER), enrolled_share=1), 1600, seed=2)
    weights = np.array([weights_of(pool.select(rows)) for rows in np.arange(1600).reshape(8, -1)])
    assert np.abs(weights[..., 0] + weights[..., 2] - 1).mean() < 0.07


def test_related_matchers_give_mates_their_due(bssr1):
    """The data asks for a negative unshared slope here. With that clipped after the fit, the loss is 0.7."""
    batch = batch_of(bssr1.rankings(["face_c", "face_g"], depth=20))
    everyone = Training(batch, [bssr1.truth()[probe] for probe in batch.probes])
    chances = fitted(everyone).score(batch)[everyone.mates[everyone.mates >= 0]]
    assert -np.log(chances).mean() < 0.6


@pytest.mark.parametrize("power", [0, 0.15])
def test_a_hundred_unenrolled_probes_show_how_the_unit_follows_the_level(power):
    random, found = np.random.default_rng(3), []
    probes = simulated(replace(THREE, matchers=(FACE,)), 200, seed=3)
    for _ in range(20):
        levels = random.normal(size=(200, 1))
        heights = np.sort(random.exponential(size=(200, 20)))[:, ::-1]
        scores = levels + (heights - heights[:, -1:]) * np.exp(power * levels)
        batch = replace(probes.batch, entry_scores=scores.ravel())
        found.append(fit_scale(replace(probes, batch=batch), 0, 20, batch.ok[:, 0]).level_power)
    assert np.abs(np.array(found) - power).mean() < 0.035

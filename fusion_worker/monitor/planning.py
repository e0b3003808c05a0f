"""From a baseline and the settings to the constants of the sequential test.

Means of exp(θz) are taken over the baseline's own histogram, so nothing is assumed normal.
"""

import math
from typing import Any

import numpy as np

from fusion_worker.compiled import FloatArray
from fusion_worker.monitor.layout import STEPS
from fusion_worker.monitor.observations import LEVEL_OVERLAPS
from fusion_worker.monitor.sequential import SIZE_MEMORY_PROBES, Z_LIMIT
from fusion_worker.monitor.settings import MonitorSettings

_TILTS = np.append(0, np.geomspace(0.02, 5, 24))
# The largest share of probes allowed for that have a hidden mate: one in both lists and first in neither.
_MOST_HIDDEN_MATES = 0.15
# What such a mate adds to each overlap, in strangers. Mates lie near the head.
_MATE_WEIGHTS = (1, 2.5)
# A baseline that is wrong by more than its ceiling allows takes about this long to raise an alarm.
_PROBES_TO_MISLEAD = 10_000


def make_plan(state: Any, plan: Any, settings: MonitorSettings, pair_count: int) -> None:
    """Fill in one pair's plan from its frozen baseline."""
    probes, length = int(state["baseline_probes"]), math.exp(state["size_means"][1::2].mean())
    # Without drift the odds grow by 1 a probe on average, so they take at least this many probes to get here.
    plan["threshold"] = threshold = pair_count / settings.false_alarm_rate
    ceiling_errors = math.sqrt(max(2 * math.log(threshold / _PROBES_TO_MISLEAD), 9))
    # In a large gallery unrelated matchers may share nothing in a whole baseline. One shared candidate
    # then counts as the largest z.
    smallest_deviation = 1 / length / Z_LIMIT
    shared_candidates = state["counts"][0] @ LEVEL_OVERLAPS / probes * length
    plan["hidden_mates"] = np.clip(shared_candidates, 0, _MOST_HIDDEN_MATES)
    for overlap, shares in enumerate(state["counts"] / probes):
        plan["means"][overlap] = mean = shares @ LEVEL_OVERLAPS
        deviation = max(math.sqrt(shares @ (LEVEL_OVERLAPS - mean) ** 2), smallest_deviation)
        plan["deviations"][overlap] = deviation
        z = np.clip((LEVEL_OVERLAPS - mean) / deviation, -Z_LIMIT, Z_LIMIT)
        # A quarter of a probe at each extreme stands for the rare values that a small baseline has missed.
        shares[[0, -1]] += 0.25 / probes
        shares /= shares.sum()
        plan["centres_z"][overlap] = centre = shares @ z
        plan["spreads_z"][overlap] = spread = math.sqrt(shares @ (z - centre) ** 2)
        plan["effects_z"][overlap] = effect = settings.minimum_effect * spread

        by_level = np.exp(np.outer(STEPS, z))
        plan["growths"][overlap] = growths = by_level @ shares
        tolerated = np.where(STEPS[:, None] > 0, _moved(z, shares, effect), _moved(-z, shares, effect))
        plan["tolerances"][overlap] = (by_level * tolerated).sum(axis=1) / growths
        with_mate = np.minimum(z + _MATE_WEIGHTS[overlap] / length / deviation, Z_LIMIT)
        plan["mate_growths"][overlap] = abs(np.exp(np.outer(STEPS, with_mate)) @ shares - growths)
        # The standard error of a growth's logarithm. It is at least what two more rare values would do.
        variances = (by_level**2 @ shares / growths**2 - 1) / probes
        errors = np.sqrt(np.maximum(variances, (2 * Z_LIMIT * STEPS / probes) ** 2))
        # The floor is close, so that probes which look like the baseline itself are never drift.
        plan["floors"][overlap] = growths * np.expm1(-errors)
        plan["ceilings"][overlap] = growths * np.expm1(ceiling_errors * errors)

    tolerance, deviations = math.log(settings.stale_factor), np.sqrt(state["size_squares"] / probes)
    plan["size_noise"] = 4 * deviations * math.sqrt(0.5 / SIZE_MEMORY_PROBES + 1 / probes)
    plan["probe_size_limits"] = tolerance + 4 * deviations
    plan["mean_size_limits"] = tolerance + plan["size_noise"]


def _moved(z: FloatArray, shares: FloatArray, effect: float) -> FloatArray:
    """The nearest histogram whose mean is higher by `effect`, or as much as it can be.

    Sliding it along would not do: where overlap is rare, a higher mean is more probes with any at all.
    """
    tilted = shares * np.exp(np.outer(_TILTS, z))
    tilt = np.interp(shares @ z + effect, tilted @ z / tilted.sum(axis=1), _TILTS)
    moved: FloatArray = shares * np.exp(tilt * z)
    moved /= moved.sum()
    return moved

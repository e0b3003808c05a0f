"""The sequential test: a Shiryaev-Roberts mixture for each pair, on its two standardised overlaps z.

For each step θ, a probe multiplies the odds of a drift by exp(θz) over the usual mean of exp(θz). That
mean starts as the baseline's. Later probes refine it, but only within the baseline's own sampling error,
so slow drift cannot hide. `planning` sets those bounds.
"""

import math
from typing import Any

import numpy as np

from fusion_worker.compiled import ByteArray, FloatArray, kernel, step
from fusion_worker.monitor.layout import BANK, LAG_PROBES, STEPS, Records
from fusion_worker.monitor.observations import LEVEL_OVERLAPS, NO_LEVEL

# One odd probe must not weigh much.
Z_LIMIT = 4.0
SIZE_MEMORY_PROBES = 32
_SHIFT_MEMORY_PROBES = 256
_TRAFFIC_MEMORY_PROBES = 128
_REFERENCE_MEMORY_PROBES = 4000
_CALM_PROBES = 256
_RECOVERY_PROBES = 1000
# Small steps get more of the false alarms to spend, since the same evidence takes them longer.
_PRIORS = 1 / np.abs(STEPS) / (2 / np.abs(STEPS)).sum()
_HALF = BANK // 2

WARMED, OPENED, CLOSED, STALE_CHANGED = 1, 2, 4, 8


def evidence(states: Records, plans: Records) -> FloatArray:
    """(pair, up or down): the log odds as a share of the threshold's."""
    odds = states["odds"].reshape(len(states), 2, 2, _HALF).sum(axis=(1, 3))
    shares: FloatArray = np.log(np.maximum(odds, 1)) / np.log(np.maximum(plans["threshold"], 2))[:, None]
    return np.minimum(shares, 1)


@step
def _learn(state: Any, levels: Any, logs: Any) -> None:
    state.counts[0, levels[0]] += 1
    state.counts[1, levels[1]] += 1
    state.baseline_probes += 1
    state.shared_firsts += math.nan if levels[2] > 1 else levels[2]
    for size in range(4):
        gap = logs[size] - state.size_means[size]
        state.size_means[size] += gap / state.baseline_probes
        state.size_squares[size] += gap * (logs[size] - state.size_means[size])


@step
def _forget(state: Any, but_direction: int) -> None:
    for index in range(BANK):
        if STEPS[index] * but_direction <= 0:
            state.odds[0, index] = state.odds[1, index] = 0
    state.recovery_sums[0] = state.recovery_sums[1] = state.recovery_probes = state.lagged_probes = 0


@step
def _applies(state: Any, plan: Any, logs: Any) -> bool:
    """Follow the gallery sizes and list lengths, and say if the baseline speaks for this probe."""
    usual, stale = True, 0
    for size in range(4):
        gap, limit = logs[size] - state.size_means[size], plan.probe_size_limits[size]
        usual &= abs(gap) <= limit
        gap = min(max(gap, -2 * limit), 2 * limit)
        state.size_shifts[size] += (gap - state.size_shifts[size]) / SIZE_MEMORY_PROBES
        limit = plan.mean_size_limits[size] - (plan.size_noise[size] if state.stale else 0)
        stale |= (abs(state.size_shifts[size]) > limit) << size
    if state.stale:
        # Coming back takes a calm run, or sizes near the limit would flap.
        state.recovery_probes = 0 if stale else state.recovery_probes + 1
        stale = state.stale if state.recovery_probes < _CALM_PROBES else 0
    if stale != state.stale:
        state.stale = stale
        plan.events |= STALE_CHANGED
        _forget(state, 0)
    return usual and stale == 0


@step
def _moved_mates(state: Any, plan: Any, shared_first: int) -> tuple[float, float]:
    """The most hidden mates that a probe can have gained and lost, by a change in who travels.

    They come and go in proportion to the mates that show as a shared first.
    """
    usual = state.shared_firsts / state.baseline_probes
    if math.isnan(usual) or shared_first > 1:
        return plan.hidden_mates / 2, plan.hidden_mates / 2
    state.shared_first_shift += (shared_first - usual - state.shared_first_shift) / _TRAFFIC_MEMORY_PROBES
    change = state.shared_first_shift * plan.hidden_mates / max(usual, plan.hidden_mates, 1e-9)
    return max(change, 0.0), max(-change, 0.0)


@step
def _z(plan: Any, overlap: int, level: int, mean: float) -> float:
    z: float = (LEVEL_OVERLAPS[level] - mean) / plan.deviations[overlap]
    return min(max(z, -Z_LIMIT), Z_LIMIT)


@step
def _weigh(state: Any, plan: Any, overlap: int, first: int, z: float, mates: float) -> float:
    """Update the odds of one direction's steps, which begin at `first`. Return their sum."""
    total, growth = 0.0, math.exp(STEPS[first] * z)
    for index in range(first, first + _HALF):
        refinement = max(state.refinements[overlap, index], plan.floors[overlap, index])
        usual = plan.growths[overlap, index] + min(refinement, plan.ceilings[overlap, index])
        usual = usual * plan.tolerances[overlap, index] + mates * plan.mate_growths[overlap, index]
        odds = min((state.odds[overlap, index] + _PRIORS[index]) * growth / usual, plan.threshold)
        state.odds[overlap, index] = odds
        total += odds
        growth *= growth  # each step is twice the last
    return total


@step
def _test(state: Any, plan: Any, levels: Any) -> None:
    # Overlap follows length / gallery size by a power between 0 (identical matchers) and 1 (barely related
    # ones). So each direction gets the benefit of the doubt for as much as the sizes could explain.
    rise = fall = 1.0
    for size in range(4):
        shift = state.size_shifts[size] if size & 1 else -state.size_shifts[size]
        rise *= 1 + max(shift - plan.size_noise[size], 0.0) / 2
        fall *= 1 + max(-shift - plan.size_noise[size], 0.0) / 2

    gained, lost = _moved_mates(state, plan, levels[2])
    odds_up = odds_down = 0.0
    for overlap in range(2):
        level, mean = levels[overlap], plan.means[overlap]
        up = _z(plan, overlap, level, max(mean * rise, mean / fall))
        down = _z(plan, overlap, level, min(mean * rise, mean / fall))
        odds_up += _weigh(state, plan, overlap, 0, up, gained)
        odds_down += _weigh(state, plan, overlap, _HALF, down, lost)
        unclipped = (LEVEL_OVERLAPS[level] - mean) / plan.deviations[overlap]
        state.recent_z[overlap] += (unclipped - state.recent_z[overlap]) / _SHIFT_MEMORY_PROBES
        state.recovery_sums[overlap] += state.alarm * (
            (up if state.alarm > 0 else down) - plan.centres_z[overlap]
        )
    for direction, odds in ((1, odds_up), (-1, odds_down)):
        if odds >= plan.threshold and direction != state.alarm:
            state.alarm = direction
            plan.events |= OPENED
            _forget(state, direction)
            return
    if state.alarm:
        _recover(state, plan, gained if state.alarm > 0 else lost)
    else:
        _refine(state, plan, levels)


@step
def _reference_probes(state: Any) -> int:
    probes: int = state.baseline_probes
    return max(min(probes + int(state.refining_probes), _REFERENCE_MEMORY_PROBES), probes)


@step
def _refine(state: Any, plan: Any, levels: Any) -> None:
    """Queue this probe for the reference, and take in the one that has waited longest."""
    slot = state.lagged_probes % LAG_PROBES
    if state.lagged_probes >= LAG_PROBES:
        state.refining_probes += 1
        share = 1 / _reference_probes(state)
        for overlap in range(2):
            z = _z(plan, overlap, state.lagged_levels[slot, overlap], plan.means[overlap])
            smallest = math.exp(STEPS[0] * z)
            for first, growth in ((0, smallest), (_HALF, 1 / smallest)):
                for index in range(first, first + _HALF):
                    gap = growth - plan.growths[overlap, index] - state.refinements[overlap, index]
                    state.refinements[overlap, index] += share * gap
                    growth *= growth
    state.lagged_levels[slot, 0], state.lagged_levels[slot, 1] = levels[0], levels[1]
    state.lagged_probes += 1


@step
def _recover(state: Any, plan: Any, mates: float) -> None:
    """Close the alarm after a whole block of probes that looks like the baseline."""
    state.recovery_probes += 1
    if state.recovery_probes == _RECOVERY_PROBES:
        recovered, dragged, smallest = True, False, 0 if state.alarm > 0 else _HALF
        error = math.sqrt(1 / _reference_probes(state) + 1 / _RECOVERY_PROBES)
        for overlap in range(2):
            # For a small θ, the mean of exp(θz) moves by θ times the mean of z.
            leeway = -plan.floors[overlap, smallest]
            allowed = min(max(state.refinements[overlap, smallest], -leeway), leeway)
            dragged |= allowed == leeway
            allowed += mates * plan.mate_growths[overlap, smallest]
            limit_z = allowed / STEPS[0] + plan.effects_z[overlap] + 2 * error * plan.spreads_z[overlap]
            recovered &= state.recovery_sums[overlap] <= limit_z * _RECOVERY_PROBES
        if recovered:
            state.alarm = 0
            plan.events |= CLOSED
            if dragged:  # the reference followed a slow drift, so the way back would look like another
                state.refining_probes = 0
                for index in range(BANK):
                    state.refinements[0, index] = state.refinements[1, index] = 0
        _forget(state, state.alarm)


@kernel
def advance(
    states: Records, plans: Records, levels: ByteArray, log_sizes: FloatArray, warm_up_probes: int
) -> int:
    """Take probes up to and including the first that sets any pair's `events`. Return how many."""
    for probe in range(len(levels)):
        eventful = False
        for pair in range(len(states)):
            state, plan = states[pair], plans[pair]
            seen = (levels[probe, pair, 0], levels[probe, pair, 1], levels[probe, pair, 2])
            if max(seen[0], seen[1]) == NO_LEVEL:
                continue
            a, b = plan.matchers[0], plan.matchers[1]
            logs = (
                log_sizes[probe, a, 0],
                log_sizes[probe, a, 1],
                log_sizes[probe, b, 0],
                log_sizes[probe, b, 1],
            )
            if not state.frozen:
                _learn(state, seen, logs)
                if state.baseline_probes >= warm_up_probes:
                    plan.events |= WARMED
            elif _applies(state, plan, logs):
                _test(state, plan, seen)
            eventful |= plan.events != 0
        if eventful:
            return probe + 1
    return len(levels)

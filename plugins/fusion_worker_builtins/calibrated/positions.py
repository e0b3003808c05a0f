"""How far each entry stands out in its own list."""

import math

import numpy as np

from fusion_worker.plugin import BoolArray, FloatArray, IntArray, kernel, step
from fusion_worker_builtins.calibrated.parameters import BY_RANK, BY_SCORE, REACH, STEPS_PER_UNIT

# The position of an entry that counts as unlisted.
IGNORED = -1
# The fewest entries that show a search's level, since the first may be the mate.
FEWEST_FOR_ANCHOR = 5
# The middle of a list starts here, below the mate and a look-alike.
MIDDLE_START = 2
# A search's unit stays within this factor of the matcher's usual one.
MOST_STRETCH = 4.0
_MOST_NOISE_DEVIATIONS = 1.5


@step
def _position(height: float) -> int:
    """Squeezes any height into the reach of the curves, keeping the order."""
    height = min(max(height, -1e9), 1e9)
    return int((height / (REACH + abs(height)) + 1) * (REACH * STEPS_PER_UNIT))


@step
def _level_and_unit(
    scores: FloatArray, first: int, length: int, scale: FloatArray, growth: float
) -> tuple[float, float]:
    """Where this search's strangers lie. The unit is 0 if the scores are not on the learned scale."""
    place, level, level_weight, unit, usual_spread, spread_power, level_power, lowest, highest = scale
    if length == 0 or unit == 0:
        return level, unit
    level += unit * growth
    reached = min(int(place), length) if place else length
    anchor = scores[first + reached - 1]
    if place and length < FEWEST_FOR_ANCHOR:
        return level, unit
    if place:
        anchor -= unit * math.log(place / reached)
    if not lowest <= anchor - unit * growth <= highest:
        return level, 0.0
    if not place:
        return level, unit
    stretch = level_power * (anchor - level) / unit
    if reached == place and spread_power > 0:
        spread = 0.0
        for entry in range(first + MIDDLE_START, first + reached):
            spread += scores[entry] - anchor
        stretch += spread_power * math.log(
            max(spread / (place - MIDDLE_START) / usual_spread, 1 / MOST_STRETCH)
        )
    # No more of the anchor's departure is put down to sampling than sampling can explain, so scores
    # that have all shifted since training are followed.
    noise = _MOST_NOISE_DEVIATIONS * unit / math.sqrt(place)
    level = anchor - min(max((1 - level_weight) * (anchor - level), -noise), noise)
    return level, unit * min(max(math.exp(stretch), 1 / MOST_STRETCH), MOST_STRETCH)


@kernel
def measure(
    list_starts: IntArray,
    ranks: FloatArray,
    scores: FloatArray,
    ok: BoolArray,
    scored: BoolArray,
    growths: FloatArray,
    depths: IntArray,
    scales: FloatArray,
) -> tuple[IntArray, IntArray]:
    """Each entry's position, and how each list was read. `scales` has the fields of `Scale`, or zeros."""
    probes, matchers = ok.shape
    positions, readings = np.empty(len(ranks), np.int64), np.zeros((probes, matchers), np.int64)
    for probe in range(probes):
        for matcher in range(matchers):
            at = probe * matchers + matcher
            first, end, depth = list_starts[at], list_starts[at + 1], depths[matcher]
            level, unit = 0.0, 0.0
            if scored[probe, matcher] or first == end:
                level, unit = _level_and_unit(scores, first, end - first, scales[matcher], growths[probe])
            if ok[probe, matcher] and depth > 0:
                readings[probe, matcher] = BY_SCORE if unit > 0 else BY_RANK
            last_rank = ranks[min(first + depth, end) - 1] if end > first and depth > 0 else 0.0
            for entry in range(np.uint64(first), np.uint64(end)):
                if ranks[entry] > last_rank:
                    positions[entry] = IGNORED
                elif unit > 0:
                    positions[entry] = _position((scores[entry] - level) / unit)
                else:
                    # Most mates come first, and the rest thin out like a power of the rank.
                    positions[entry] = _position(6 / ranks[entry] - math.log(ranks[entry]))
    return positions, readings

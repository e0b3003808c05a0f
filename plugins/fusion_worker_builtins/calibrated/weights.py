"""The weights of one subset of matchers: what theory gives, and how data may move them.

Weights are flat here: four for each matcher, as in `Rule.weights`, and then the bias.
"""

import numpy as np

from fusion_worker.plugin import BoolArray, FloatArray

# The widest prior standard deviation of each kind of correction.
_BIAS_SD, _TEMPERATURE_SD, _AGREEMENT_SD, _STATIC_SD, _SLOPE_SD, _OFFSET_SD = 3.0, 0.2, 0.3, 0.4, 0.15, 0.7


def derive(
    present: BoolArray, dependence: FloatArray, log_misses: FloatArray, log_gallery: float
) -> tuple[FloatArray, FloatArray]:
    """The weights that theory gives, and a row for each direction in which data may move them.

    For independent matchers they are Bayes' rule. Related ones share the evidence of a candidate that
    they both list, and the doubt of one that they both leave out.
    """
    shares = _least_shares(present, dependence)
    ones, zeros = present.astype(np.float64), np.zeros(len(present))
    listings = present * (log_gallery - log_misses)

    def flat(*columns: FloatArray, bias: float = 0.0) -> FloatArray:
        return np.append(np.column_stack([*columns, zeros, zeros, zeros][:4]), bias)

    derived = flat(ones, listings, bias=float(shares @ log_misses) - log_gallery)
    directions = [
        _BIAS_SD * flat(zeros, bias=1),
        _TEMPERATURE_SD * derived,
        # What agreement is worth, leaving a candidate of one list where it is.
        _AGREEMENT_SD * flat(zeros, ones * log_gallery, bias=-log_gallery),
        # From sharing with the matchers that list the candidate, to sharing with all that searched.
        _STATIC_SD * flat(-ones, zeros, shares),
        _STATIC_SD * flat(zeros, -listings, zeros, shares * listings),
    ]
    for matcher in np.eye(len(present))[present]:
        directions += [_SLOPE_SD * flat(matcher), _OFFSET_SD * flat(zeros, matcher)]
    return derived, np.array(directions)


def slope_falls(present: BoolArray, dependence: FloatArray, directions: FloatArray) -> FloatArray:
    """(slope, direction): the share of a derived slope that a unit move takes away.

    An entry's slope is linear in its share, so each matcher has a row for either end of the shares' range.
    """
    shared, own = directions[:, 0:-1:4].T[present], directions[:, 2:-1:4].T[present]
    return -np.vstack([shared + own, shared + own / _least_shares(present, dependence)[present, None]])


def clip_slopes(fits: FloatArray) -> None:
    """How models of format 1 keep a higher score from counting against a candidate."""
    fits[:, 2:-1:4] = np.maximum(fits[:, 2:-1:4], 0)
    fits[:, 0:-1:4] = np.maximum(fits[:, 0:-1:4], 0.001 - fits[:, 2:-1:4])


def _least_shares(present: BoolArray, dependence: FloatArray) -> FloatArray:
    """Each matcher's share of a candidate whom all of the subset list."""
    shares: FloatArray = present / np.maximum(dependence @ present, 1)
    return shares

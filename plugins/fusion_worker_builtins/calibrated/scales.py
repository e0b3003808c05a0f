"""Learns a matcher's score scale from strangers alone, who are plentiful even among few probes."""

import numpy as np

from fusion_worker.plugin import BoolArray, FloatArray, Training
from fusion_worker_builtins.calibrated.parameters import REACH, Scale
from fusion_worker_builtins.calibrated.positions import FEWEST_FOR_ANCHOR, MIDDLE_START, MOST_STRETCH

_DEEPEST_ANCHOR = 20
_FEWEST_LISTS = 10
_RIDGE = 2.0
_MARGIN_DEVIATIONS = 2.0
# The anchor is a place that all but this share of lists reach.
_SHORT_SHARE = 0.005


def fit_scale(training: Training, matcher: int, depth: int, usable: BoolArray) -> Scale | None:
    """None where the matcher's scores cannot be used, so that its lists are read by rank."""
    batch = training.batch
    lengths = batch.lengths[:, matcher]
    scored = usable & (batch.scored[:, matcher] | (lengths == 0))
    if (scored & training.enrolled & (lengths > 0)).sum() < _FEWEST_LISTS:
        return None
    unmated = scored & ~training.enrolled
    place = 0
    if unmated.sum() >= _FEWEST_LISTS:
        place = min(depth, _DEEPEST_ANCHOR, int(np.quantile(lengths[unmated], _SHORT_SHARE)))
    full = unmated & (lengths >= place)
    # Scores near the largest float overflow, and are then refused like constant ones.
    with np.errstate(all="ignore"):
        if place >= FEWEST_FOR_ANCHOR:
            firsts = batch.list_starts[matcher : -1 : len(batch.matchers)][full]
            scale = _anchored(batch.entry_scores[firsts[:, None] + np.arange(place)])
            if _is_sound(scale):
                return scale
        entries = (batch.entry_matchers == matcher) & scored[batch.entry_probes]
        is_mate = batch.entry_candidates[entries] == training.mates[batch.entry_probes[entries]]
        scale = _fixed(batch.entry_scores[entries], is_mate)
    return scale if _is_sound(scale) else None


def _is_sound(scale: Scale) -> bool:
    numbers = [getattr(scale, name) for name in scale.__struct_fields__]
    return bool(np.isfinite(numbers).all()) and scale.unit > 0


def _anchored(heads: FloatArray) -> Scale:
    """`heads` has a row of best scores for each search that had no mate.

    The top of a list is taken as a Poisson process with an exponential tail. A search's own level and
    spread are trusted only as far as they vary by more than sampling would make them.
    """
    place, anchors = heads.shape[1], heads[:, -1]
    heights = heads - anchors[:, None]
    unit = heights[:, :-1].mean()
    level_weight = np.clip(1 - unit**2 / place / anchors.var(), 0, 1) if anchors.var() > 0 else 0.0
    spreads = heights[:, MIDDLE_START:].mean(axis=1)
    spread_power, level_power = _powers(heights / unit, (anchors - anchors.mean()) / unit)
    # Training cannot say whether scores far beyond its own were shifted or stretched, and a stretch
    # raises the FPIR. Ranks are safe from both.
    margin = _MARGIN_DEVIATIONS * max(anchors.std(), unit / np.sqrt(place))
    numbers = (anchors.mean(), level_weight, unit, spreads.mean(), spread_power, level_power)
    return Scale(place, *map(float, (*numbers, anchors.min() - margin, anchors.max() + margin)))


def _powers(heights: FloatArray, levels: FloatArray) -> tuple[float, float]:
    """How a search's unit follows its spread and its level, each by one step of a gamma regression.

    In a Poisson process all heights are independent of the anchor, so the whole list shows the level's
    effect. Only the gaps above the middle are independent of the spread.
    """
    spreads = heights[:, MIDDLE_START:].mean(axis=1)
    gaps = heights[:, :MIDDLE_START].mean(axis=1) - heights[:, MIDDLE_START]
    if not (spreads.mean() > 0 and gaps.mean() > 0):
        return 0.0, 0.0
    above = heights[:, :-1]
    by_level = levels @ above.sum(axis=1) / (above.shape[1] * levels @ levels + _RIDGE)
    logs = np.log(np.maximum(spreads / spreads.mean(), 1 / MOST_STRETCH)) - by_level * levels
    logs -= logs.mean()
    gaps /= np.exp(by_level * levels)
    by_spread = np.clip(logs @ gaps / gaps.mean() / (logs @ logs + _RIDGE), 0, 1)
    # The spread carries part of the level's effect with it.
    return by_spread, by_level * (1 - by_spread)


def _fixed(scores: FloatArray, is_mate: BoolArray) -> Scale:
    """For lists that do not show a search's level: scores count as they are."""
    level = np.quantile(scores, 0.05)
    unit = np.median(np.abs(scores[is_mate] - level)) / REACH if is_mate.any() else 0.0
    if (~is_mate).sum() >= _FEWEST_LISTS:
        unit = max(unit, np.abs(scores[~is_mate] - level).mean())
    else:
        unit *= 3
    margin = np.ptp(scores) / 2
    return Scale(0, *map(float, (level, 0, unit, 0, 0, 0, scores.min() - margin, scores.max() + margin)))

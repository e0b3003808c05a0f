"""Reads lists as positions, in the same way for fitting and for fusing."""

import msgspec
import numpy as np

from fusion_worker.plugin import Batch, BoolArray, FloatArray, IntArray
from fusion_worker_builtins.calibrated.parameters import UNREAD, Profile, Scale
from fusion_worker_builtins.calibrated.positions import measure

_NO_SCALE = Scale(*[0.0] * len(Scale.__struct_fields__))
# Thresholds are not trusted on a gallery more than this many times larger or smaller.
_GALLERY_FACTOR = 2.0


class Reader:
    def __init__(self, profiles: list[Profile]) -> None:
        self.depths = np.array([profile.depth for profile in profiles], np.int64)
        self._shortest = np.array([profile.shortest for profile in profiles])
        self._scales = np.array([msgspec.structs.astuple(p.scale or _NO_SCALE) for p in profiles], np.float64)
        self._gallery_sizes = np.array([profile.gallery_size for profile in profiles])
        self._sized = np.array([profile.gallery_size_sent and profile.depth > 0 for profile in profiles])

    def growths(self, batch: Batch) -> FloatArray:
        """Each probe's log ratio of gallery size to the training data's, for the matcher furthest off."""
        known = (batch.gallery_sizes > 0) & self._sized & batch.ok
        logs = np.log(np.where(known, batch.gallery_sizes / self._gallery_sizes, 1.0))
        furthest: FloatArray = logs[np.arange(len(logs)), np.abs(logs).argmax(axis=1)]
        return furthest

    def positions(
        self, batch: Batch, growths: FloatArray, by_rank: bool = False
    ) -> tuple[IntArray, IntArray]:
        """Each entry's position, and (probe, matcher) how each list was read."""
        scales = np.zeros_like(self._scales) if by_rank else self._scales
        lists = batch.list_starts, batch.entry_ranks, batch.entry_scores, batch.ok, batch.scored
        return measure(*lists, growths, self.depths, scales)

    def familiar(self, batch: Batch, growths: FloatArray) -> BoolArray:
        """The probe's lists are enough like the training data's for thresholds to hold."""
        too_short = (batch.ok & (batch.lengths < self._shortest)).any(axis=1)
        familiar: BoolArray = ~too_short & similar_gallery(growths)
        return familiar


def similar_gallery(growths: FloatArray) -> BoolArray:
    similar: BoolArray = np.abs(growths) <= np.log(_GALLERY_FACTOR) + 1e-9
    return similar


def curve_rows(readings: IntArray, folds: IntArray | int) -> IntArray:
    """(probe, matcher): each list's row in the flattened curves; -1 for a list that is not read."""
    matchers = readings.shape[-1]
    rows = (2 * folds + readings - 1) * matchers + np.arange(matchers)
    return np.where(readings == UNREAD, -1, rows)

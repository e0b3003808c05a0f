"""The little that the detector needs to know of a probe. It holds no ids and no scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusion_worker.align.batch import Batch
from fusion_worker.compiled import ByteArray, FloatArray
from fusion_worker.join.probe import Probe
from fusion_worker.statistics.kernel import OVERLAP_DEPTH, PLAIN_OVERLAP, SHARED_FIRST
from fusion_worker.statistics.pairs import measure

# A level is an overlap in one byte. It goes by the root, which keeps small overlaps apart.
LEVELS = 255
NO_LEVEL = 255
_ZERO_LEVEL, _LEVELS_PER_ROOT = 74, 180
_ROOTS = (np.arange(LEVELS) - _ZERO_LEVEL) / _LEVELS_PER_ROOT
LEVEL_OVERLAPS = _ROOTS * np.abs(_ROOTS)


class Observations(NamedTuple):
    # (probe, pair, 3): the plain overlap, the weighted one, and 1 or 0 for whether a list's first is in both.
    # Such a first is mostly the mate, so its share follows who travels.
    levels: ByteArray
    # (probe, matcher, 2): the gallery size and the list length, which move the overlap by themselves.
    sizes: NDArray[np.float32]


def observations_of(batch: Batch, measures: FloatArray | None = None) -> Observations:
    values = (measure(batch) if measures is None else measures)[:, :, PLAIN_OVERLAP : SHARED_FIRST + 1]
    nearest = np.copysign(np.sqrt(np.abs(values)), values) * _LEVELS_PER_ROOT + (_ZERO_LEVEL + 0.5)
    nearest[:, :, 2] = values[:, :, 2]
    levels = np.fmin(np.maximum(nearest, 0), NO_LEVEL).astype(np.uint8)  # `fmin` turns NaN into NO_LEVEL
    sizes = np.empty((*batch.statuses.shape, 2), np.float32)
    sizes[:, :, 0] = batch.gallery_sizes
    sizes[:, :, 1] = np.minimum(batch.lengths, OVERLAP_DEPTH)
    return Observations(levels, sizes)


def latest_versions(probes: Sequence[Probe], names: Sequence[str]) -> dict[str, str]:
    """The `matcher_version` in each matcher's last ranking, where it sent one."""
    versions = {}
    for matcher, name in enumerate(names):
        for probe in reversed(probes):
            report = probe.reports[matcher]
            if report and report.terms:
                if report.terms.matcher_version is not None:
                    versions[name] = report.terms.matcher_version
                break
    return versions

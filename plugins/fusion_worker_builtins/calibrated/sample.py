"""The leading candidates of the training probes, without ids, from which any subset's rule is worked out."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from fusion_worker.plugin import BoolArray, IntArray, Training
from fusion_worker_builtins.calibrated.parameters import BY_SCORE, FOLDS, KNOTS, STEPS_PER_UNIT, Packed
from fusion_worker_builtins.calibrated.positions import IGNORED

# Among candidates that the same matchers list, only the best few can ever lead.
_KEPT = 3


@dataclass(frozen=True)
class Sample:
    """Laid out like a `Batch`."""

    readings: IntArray  # (probe, matcher)
    lengths: IntArray  # (probe, matcher)
    folds: IntArray
    enrolled: IntArray
    mate_listers: IntArray  # a bit for each matcher that listed the mate
    mates: IntArray  # counted from the probe's first candidate; -1 if not kept
    candidate_counts: IntArray
    entry_candidates: IntArray  # counted from the probe's first candidate
    rank_positions: IntArray
    positions: IntArray  # by score where the list was read by score
    hubness: IntArray  # in steps, as learned without the probe's fold

    def packed(self) -> dict[str, Packed]:
        return {field.name: Packed.of(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def unpacked(cls, arrays: dict[str, Packed]) -> "Sample":
        """The kernels check no bounds, so a damaged file must not reach them."""
        sample = cls(**{name: packed.array() for name, packed in arrays.items()})
        probes, entries = sample.lengths.shape[:1], sample.entry_probes.shape
        limits: list[tuple[IntArray, tuple[int, ...], IntArray | int]] = [
            (sample.entry_candidates, entries, sample.candidate_counts[sample.entry_probes]),
            (sample.positions, entries, (KNOTS - 1) * STEPS_PER_UNIT),
            (sample.rank_positions, entries, (KNOTS - 1) * STEPS_PER_UNIT),
            (sample.mates + 1, probes, sample.candidate_counts + 1),
            (sample.folds, probes, FOLDS),
            (sample.readings, sample.lengths.shape, BY_SCORE + 1),
        ]
        if not all(a.shape == shape and ((a >= 0) & (a < limit)).all() for a, shape, limit in limits):
            raise ValueError("its arrays do not fit together")
        return sample

    @cached_property
    def list_starts(self) -> IntArray:
        return _starts(self.lengths)

    @cached_property
    def candidate_starts(self) -> IntArray:
        return _starts(self.candidate_counts)

    @cached_property
    def entry_probes(self) -> IntArray:
        return np.repeat(np.arange(len(self.lengths)), self.lengths.sum(axis=1))

    @cached_property
    def entry_matchers(self) -> IntArray:
        return np.repeat(np.indices(self.lengths.shape)[1], self.lengths.ravel())

    @cached_property
    def candidates(self) -> IntArray:
        """Each entry's candidate, numbered straight through the sample."""
        return _frozen(self.entry_candidates + self.candidate_starts[self.entry_probes])


def _frozen(array: IntArray) -> IntArray:
    """Read-only like a batch's arrays, so that each kernel is compiled once."""
    array.setflags(write=False)
    return array


def _starts(lengths: IntArray) -> IntArray:
    return _frozen(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64))


def take_sample(
    training: Training,
    chosen: BoolArray,
    folds: IntArray,
    readings: IntArray,
    positions: IntArray,
    rank_positions: IntArray,
    hubness: IntArray,
) -> Sample:
    """The `chosen` probes. Which candidates are kept does not depend on who the mate is."""
    batch = training.batch
    counted = (positions != IGNORED) & chosen[batch.entry_probes]
    candidates = batch.entry_candidates[counted]
    listers = np.zeros(batch.candidate_count + 1, np.int64)  # the last stands for no candidate
    np.bitwise_or.at(listers, candidates, 1 << batch.entry_matchers[counted])
    heights = np.bincount(candidates, (positions - hubness)[counted], batch.candidate_count)

    listed = np.flatnonzero(listers)
    order = listed[np.lexsort((-heights[listed], listers[listed], batch.candidate_probes[listed]))]
    probes, patterns = batch.candidate_probes[order], listers[order]
    kept = np.zeros(batch.candidate_count + 1, np.bool_)
    kept[order[:_KEPT]] = True
    kept[order[_KEPT:]] = (probes[_KEPT:] != probes[:-_KEPT]) | (patterns[_KEPT:] != patterns[:-_KEPT])
    kept[batch.entry_candidates[counted & (batch.entry_positions <= _KEPT)]] = True

    counts = np.bincount(batch.candidate_probes[kept[:-1]], minlength=len(batch))
    numbers = np.append(np.cumsum(kept[:-1]) - 1 - _starts(counts)[batch.candidate_probes], -1)
    entries = counted & kept[batch.entry_candidates]
    lengths = np.bincount(batch.entry_lists[entries], minlength=batch.ok.size).reshape(batch.ok.shape)
    return Sample(
        readings=readings[chosen],
        lengths=lengths[chosen],
        folds=folds[chosen],
        enrolled=training.enrolled[chosen].astype(np.int64),
        mate_listers=listers[training.mates][chosen],
        mates=np.where(kept[training.mates], numbers[training.mates], -1)[chosen],
        candidate_counts=counts[chosen],
        entry_candidates=numbers[batch.entry_candidates[entries]],
        rank_positions=rank_positions[entries],
        positions=positions[entries],
        hubness=hubness[entries],
    )

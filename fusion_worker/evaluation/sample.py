"""The probes that strategies are fitted on: all of them, or a seeded sample that fits in memory."""

import ctypes
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusion_worker.align import reshape
from fusion_worker.align.training import Training
from fusion_worker.compiled import BoolArray
from fusion_worker.errors import SettingsError
from fusion_worker.evaluation.contenders import has_option
from fusion_worker.evaluation.dataset import Dataset
from fusion_worker.evaluation.folds import seeded_keys
from fusion_worker.evaluation.thresholds import trials_needed
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.reports.progress import Progress

SAMPLE_ENTRIES = 4_000_000
# A threshold for a target FPIR takes more probes than weights do. Each pair is the probes to add, in
# multiples of the fewest that could show the target, and the most entries that they may hold.
_NEEDED = (1.15, 15_000_000)
_WANTED = (10, 8_000_000)
_SHARE_OPTION = "enrolled_share"

_LOT = np.dtype([("key", np.uint64), ("entries", np.int64), ("sets_threshold", np.bool_)])
_NO_LIMIT = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class Sample:
    training: Training  # in input order
    # The probes that were drawn with equal chances. The others were added for a target FPIR.
    uniform: BoolArray
    available: int

    @property
    def whole(self) -> bool:
        return len(self.uniform) == self.available

    def representative(self) -> Training:
        """It may be a large copy, which should not be held while a strategy is fitted."""
        if self.whole or self.uniform.all():
            return self.training
        return self.training.select(np.flatnonzero(self.uniform))

    def corrected(self, strategy: type[Strategy], options: Mapping[str, Any]) -> dict[str, Any]:
        """Tells the strategy the true share of enrolled probes, where added ones would hide it."""
        if self.whole or self.uniform.all() or not has_option(strategy, _SHARE_OPTION):
            return dict(options)
        share = float(self.training.enrolled[self.uniform].mean())
        return {_SHARE_OPTION: round(share, 6), **options} if 1e-6 < share < 1 else dict(options)

    def notes(self) -> list[str]:
        if self.whole:
            return []
        added = int((~self.uniform).sum())
        extra = f", {added:,} of them added for the target FPIR" if added else ""
        return [
            f"Fitting used a seeded random sample of {len(self.uniform):,} of the {self.available:,} "
            f"probes{extra}. --sample sets its size."
        ]


class _Lottery:
    """Keeps the probes with the lowest random keys. Each limit can only fall as more probes come."""

    def __init__(self, probes: int | None, additions: list[tuple[float, int]]) -> None:
        self._probes, self._additions = probes, additions
        self.uniform_limit = _NO_LIMIT
        self._threshold_limit = _NO_LIMIT

    def wins(self, lots: NDArray[Any]) -> BoolArray:
        extra = lots["sets_threshold"] & (lots["key"] < self._threshold_limit)
        won: BoolArray = (lots["key"] < self.uniform_limit) | extra
        return won

    def tighten(self, lots: NDArray[Any]) -> None:
        lots = lots[np.argsort(lots["key"])]
        limit = _limit(lots, self._probes or math.inf, math.inf if self._probes else SAMPLE_ENTRIES)
        self.uniform_limit = min(self.uniform_limit, limit)
        limits = [_limit(lots[lots["sets_threshold"]], *bounds) for bounds in self._additions]
        self._threshold_limit = min(self._threshold_limit, max(limits, default=np.uint64(0)))


def _limit(lots: NDArray[Any], probes: float, entries: float) -> np.uint64:
    fitting = int(np.searchsorted(np.cumsum(lots["entries"]), entries, "right"))
    count = int(min(probes, max(fitting, 1)))
    return np.uint64(lots["key"][count]) if count < len(lots) else _NO_LIMIT


def draw(dataset: Dataset, probes: int | None, fpir: float | None, seed: int, progress: Progress) -> Sample:
    """One pass over the data. `probes` replaces the default bound, and `fpir` is a target to support."""
    if probes is not None and probes < 1:
        raise SettingsError(f"the sample must hold at least 1 probe, not {probes}")
    fewest = trials_needed(fpir) if fpir else 0
    # With too few unenrolled probes a strategy makes them from the enrolled ones, at twice the memory.
    enrolled_too = dataset.unenrolled < fewest
    additions = [] if fpir is None else [_NEEDED] if enrolled_too else [_NEEDED, _WANTED]
    lottery = _Lottery(probes, [(times * fewest, entries) for times, entries in additions])
    parts: list[tuple[Training, NDArray[Any]]] = []

    def thin() -> int:
        lottery.tighten(np.concatenate([lots for _, lots in parts]))
        for index, (part, lots) in enumerate(parts):
            if not (won := lottery.wins(lots)).all():
                parts[index] = part.select(np.flatnonzero(won)), lots[won]
        return sum(int(lots["entries"].sum()) for _, lots in parts)

    held_entries, room_entries, available = 0, SAMPLE_ENTRIES, 0
    for chunk in dataset.chunks(progress, "Reading"):
        lots = np.empty(len(chunk.batch), _LOT)
        lots["key"] = seeded_keys(chunk.batch.probes, seed, b"sample")
        lots["entries"] = np.maximum(chunk.batch.lengths.sum(axis=1), 1)
        lots["sets_threshold"] = ~chunk.enrolled | enrolled_too
        won = lottery.wins(lots)
        parts.append((chunk.select(np.flatnonzero(won)), lots[won]))
        available += len(lots)
        held_entries += int(lots["entries"][won].sum())
        if held_entries > room_entries:
            held_entries = thin()
            room_entries = held_entries * 5 // 4
    thin()
    uniform = np.concatenate([lots["key"] for _, lots in parts]) < lottery.uniform_limit
    training = _merged([part for part, _ in parts])
    parts.clear()
    _return_freed_memory()
    return Sample(training, uniform, available)


def _merged(parts: Sequence[Training]) -> Training:
    def joined(columns: list[Sequence[str | None] | None]) -> list[str | None] | None:
        return None if columns[0] is None else [value for column in columns for value in column or ()]

    return Training(
        reshape.concatenate([part.batch for part in parts]),
        joined([part.identities for part in parts]),
        joined([part.removed for part in parts]),
    )


def _return_freed_memory() -> None:
    """glibc would keep the parts' memory, as much again as the sample, where no large array can use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

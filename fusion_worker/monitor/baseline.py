"""The baseline: how each pair's overlaps were distributed while all was well."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec

from fusion_worker.align.batch import Batch
from fusion_worker.errors import InputError
from fusion_worker.monitor.observations import LEVELS, observations_of
from fusion_worker.versioned import DECODE_ERRORS, read_stored

BASELINE_FORMAT_VERSION = 2

_Level = Annotated[int, msgspec.Meta(ge=0, lt=LEVELS)]
_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**32)]
_Log = Annotated[float, msgspec.Meta(ge=0, le=64)]


# Defaults are left out, so that a baseline of an older format keeps the digest that the fleet knows it by.
class PairBaseline(msgspec.Struct, frozen=True, omit_defaults=True):
    matchers: tuple[str, str]
    # How many probes had each level of overlap.
    plain: dict[_Level, _Count]
    weighted: dict[_Level, _Count]
    # Of the first matcher's gallery size and list length, then the second's.
    log_size_means: tuple[_Log, _Log, _Log, _Log]
    log_size_deviations: tuple[_Log, _Log, _Log, _Log]
    # How many probes had a list's first in both lists. Version 1 does not say.
    shared_firsts: Annotated[int, msgspec.Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if self.probes != sum(self.weighted.values()):
            raise ValueError("the two overlaps must count the same probes")
        if (self.shared_firsts or 0) > self.probes:
            raise ValueError("there are more shared firsts than probes")
        if self.matchers[0] >= self.matchers[1]:
            raise ValueError("a pair's matchers must be in sorted order")

    @property
    def probes(self) -> int:
        return sum(self.plain.values())


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = BASELINE_FORMAT_VERSION
    pairs: list[PairBaseline]
    matcher_versions: dict[str, str] = {}

    @classmethod
    def from_dict(cls, stored: object) -> "Baseline":
        convert = partial(msgspec.convert, str_keys=True)
        return read_stored(convert, stored, cls, BASELINE_FORMAT_VERSION, "dependence baseline")

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return stored

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Baseline":
        """Read a baseline file, or the baseline inside a model file."""
        try:
            stored = msgspec.json.decode(Path(path).read_text("utf-8-sig"))
            if isinstance(stored, dict) and "strategy" in stored:
                stored = stored.get("baseline")
                if stored is None:
                    raise InputError("this model holds no baseline")
            return cls.from_dict(stored)
        except OSError as error:
            raise InputError(f"{path}: cannot read the baseline: {error.strerror}") from None
        except DECODE_ERRORS as error:
            raise InputError(f"{path}: not a dependence baseline: {error}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).write_bytes(msgspec.json.format(msgspec.json.encode(self), indent=0) + b"\n")
        except OSError as error:
            raise InputError(f"{path}: cannot write the baseline: {error.strerror}") from None

    def require_pair_of(self, names: Iterable[str]) -> None:
        known = set(names)
        if not any(known.issuperset(pair.matchers) for pair in self.pairs):
            own = sorted({name for pair in self.pairs for name in pair.matchers})
            raise InputError(f"the baseline is of the matchers {own}, and has no pair of {sorted(known)}")


def baseline_from(batches: Iterable[Batch]) -> dict[str, Any] | None:
    """A baseline of all these probes, as JSON values. None if no pair of matchers has enough."""
    from fusion_worker.monitor.detector import Detector

    learner = None
    for batch in batches:
        learner = learner or Detector.learner(batch.matchers)
        learner.update(observations_of(batch))
    baseline = learner.baseline() if learner else None
    return baseline.to_dict() if baseline else None

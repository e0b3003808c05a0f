"""What travels on the monitor topic: workers' summaries and operators' commands."""

import zlib
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from fusion_worker.compiled import FloatArray
from fusion_worker.decode.checker import MAX_VERSION_LENGTH
from fusion_worker.errors import InputError
from fusion_worker.monitor.baseline import Baseline
from fusion_worker.monitor.observations import NO_LEVEL, Observations
from fusion_worker.statistics.pairs import pair_count
from fusion_worker.versioned import read_stored

RECORD_FORMAT_VERSION = 2


class Summary(msgspec.Struct):
    """One transaction's sampled probes. Arrays are little-endian."""

    matchers_crc: int
    levels: bytes
    sizes: bytes
    # (sum or count, pair, Spearman or Kendall)
    correlations: bytes
    versions: dict[str, Annotated[str, msgspec.Meta(max_length=MAX_VERSION_LENGTH)]]

    def arrays(self, names: Sequence[str], format_version: int) -> tuple[Observations, FloatArray]:
        if self.matchers_crc != matchers_crc(names):
            raise InputError("the summary is from a worker with other matchers")
        pairs, width = pair_count(len(names)), 3 if format_version >= 2 else 2
        try:
            sizes = np.frombuffer(self.sizes, "<f4").reshape(-1, len(names), 2)
            levels = np.full((len(sizes), pairs, 3), NO_LEVEL, np.uint8)  # version 1 has no shared firsts
            levels[:, :, :width] = np.frombuffer(self.levels, np.uint8).reshape(len(sizes), pairs, width)
            correlations = np.frombuffer(self.correlations, "<f4").reshape(2, pairs, 2)
        except ValueError:
            raise InputError("the summary's arrays do not fit together") from None
        if not (np.isfinite(sizes).all() and np.isfinite(correlations).all()):
            raise InputError("the summary holds a number that is not finite")
        return Observations(levels, sizes), correlations


class Acceptance(msgspec.Struct):
    # None asks for a new warm-up.
    baseline: dict[str, Any] | None


class Record(msgspec.Struct, omit_defaults=True):
    format_version: int
    summary: Summary | None = None
    accept: Acceptance | None = None


def matchers_crc(names: Sequence[str]) -> int:
    return zlib.crc32(msgspec.msgpack.encode(names))


def summary_record(
    names: Sequence[str], observations: Observations, correlations: FloatArray, versions: dict[str, str]
) -> bytes:
    floats = (array.astype("<f4").tobytes() for array in (observations.sizes, correlations))
    summary = Summary(
        matchers_crc(names), observations.levels.tobytes(), next(floats), next(floats), versions
    )
    return msgspec.msgpack.encode(Record(RECORD_FORMAT_VERSION, summary))


def accept_baseline_command(baseline: dict[str, Any] | None) -> bytes:
    """The record that closes all alarms and installs this baseline, or with None starts a new warm-up."""
    checked = None if baseline is None else Baseline.from_dict(baseline).to_dict()
    return msgspec.msgpack.encode(Record(RECORD_FORMAT_VERSION, accept=Acceptance(checked)))


def read_record(value: bytes | None) -> Record:
    return read_stored(msgspec.msgpack.decode, value or b"", Record, RECORD_FORMAT_VERSION, "monitor record")

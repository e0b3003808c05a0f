"""Joined probes in, a `Batch` out."""

import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fusion_worker.align.batch import FAILED, OK, SKIPPED, TIMED_OUT, Batch
from fusion_worker.align.kernel import align_lists
from fusion_worker.compiled import concatenated
from fusion_worker.decode.report import FAILED_DIGEST, SKIPPED_DIGEST
from fusion_worker.errors import SettingsError
from fusion_worker.join.probe import Probe
from fusion_worker.matchers import Matchers

# Small enough that a batch's arrays stay in the processor's cache.
BATCH_BYTES = 400_000
BATCH_PROBES = 512

# glibc hands each batch's arrays back to the system, and faulting them in again costs as much as filling
# them. Once it has seen one large block freed, it keeps smaller ones (mallopt(3), M_MMAP_THRESHOLD).
np.empty(16 << 20, np.uint8)


def small_groups(probes: Iterable[Probe]) -> Iterator[list[Probe]]:
    """Split probes into groups of a size that aligns fastest."""
    group: list[Probe] = []
    size_bytes = 0
    for probe in probes:
        group.append(probe)
        for report in probe.reports:
            if report is not None:
                size_bytes += report.size_bytes
        if size_bytes >= BATCH_BYTES or len(group) >= BATCH_PROBES:
            yield group
            group, size_bytes = [], 0
    if group:
        yield group


class Aligner:
    """`depth` keeps each list's first entries, and any tied with the last of them."""

    def __init__(self, matchers: Matchers, depth: int | None = None) -> None:
        if depth is not None and depth < 1:
            raise SettingsError(f"depth must be at least 1, not {depth}")
        self._names = matchers.names
        self._depth = min(depth or 2**62, 2**62)
        self._seeds = np.array([zlib.crc32(name.encode()) for name in matchers.names], np.uint64)
        self._signs = np.array([-1.0 if name in matchers.distances else 1.0 for name in matchers.names])

    def align(self, probes: Sequence[Probe]) -> Batch:
        parts: list[bytes] = []
        facts: list[int] = []  # a gallery size or minus a status, and where the two lists start
        for probe in probes:
            parts.append(probe.id.encode())
            for report in probe.reports:
                if report is not None and report.digest > SKIPPED_DIGEST:
                    parts.append(report.message)
                    facts += (report.terms.gallery_size, report.ids_at, report.scores_at)  # type: ignore[union-attr]
                    continue
                if report is None:
                    awaited = probe.awaited_bits >> len(facts) // 3 % len(self._names) & 1
                    status = TIMED_OUT if awaited else SKIPPED
                else:
                    status = FAILED if report.digest == FAILED_DIGEST else SKIPPED
                parts.append(b"")
                facts += (-status, 0, 0)
        table = np.fromiter(facts, np.int64, len(facts)).reshape(len(probes), len(self._names), 3)
        gallery_sizes = np.maximum(table[:, :, 0], OK)
        places = np.ascontiguousarray(table[:, :, 1:])
        data, sizes = concatenated(parts)
        sizes = sizes.reshape(len(probes), 1 + len(self._names))
        arrays = align_lists(data, sizes, places, self._seeds, self._signs, self._depth)
        return Batch(
            self._names,
            [probe.id for probe in probes],
            gallery_sizes - table[:, :, 0],
            gallery_sizes,
            *arrays,
        )

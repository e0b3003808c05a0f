"""The monitor's part in every worker: it measures probes, and sums them up for each transaction."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from prometheus_client import CollectorRegistry

from fusion_worker.align.batch import OK, STATUS_NAMES, Batch
from fusion_worker.compiled import FloatArray, IntArray
from fusion_worker.join.probe import Probe
from fusion_worker.matchers import Matchers
from fusion_worker.monitor.observations import Observations, latest_versions, observations_of
from fusion_worker.monitor.records import summary_record
from fusion_worker.monitor.settings import MonitorSettings
from fusion_worker.monitor.worker_metrics import DELAY_BOUNDS_MS, WorkerMetrics
from fusion_worker.statistics.kernel import KENDALL
from fusion_worker.statistics.pairs import ScanTotals, measure, pair_count, sums_and_counts

# A probe with more entries than this, summed over its pairs of lists, uses up more of the budget.
_ENTRIES_PER_BUDGETED_PROBE = 7000
# A transaction's sampling stops here, so that its summary stays a small record.
_MAX_SUMMARY_BYTES = 400_000


def _tally(columns: IntArray, kinds: int) -> IntArray:
    """(matcher, kind) counts of a (probe, matcher) table."""
    matchers = columns.shape[1]
    cells = columns + np.arange(0, matchers * kinds, kinds)
    return np.bincount(cells.ravel(), minlength=matchers * kinds).reshape(matchers, kinds)


class Sampler:
    """Call `observe` for each batch, `summary` for the transaction, then `committed` or `discard`."""

    def __init__(
        self,
        matchers: Matchers,
        settings: MonitorSettings,
        registry: CollectorRegistry,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._names, self._clock = matchers.names, clock
        self._probes_per_second = settings.max_probes_per_second
        # A second's worth may be saved up, so that bursts at an ordinary rate are measured whole.
        self._budget_probes, self._refilled_at = self._probes_per_second, clock()
        self._max_sampled = _MAX_SUMMARY_BYTES // (3 * pair_count(len(matchers)) + 8 * len(matchers))
        self._scan = ScanTotals(len(matchers), settings.scan_window, settings.scan_starts)
        self._metrics = WorkerMetrics(self._names, settings)
        registry.register(self._metrics)
        self.discard()

    def observe(self, probes: Sequence[Probe], batch: Batch) -> None:
        """Statuses are counted for every probe. The rest is measured for whole batches, within the budget."""
        self._statuses.append(batch.statuses)
        self._lengths.append(batch.lengths)
        now = self._clock()
        earned = (now - self._refilled_at) * self._probes_per_second
        self._budget_probes = min(self._budget_probes + earned, self._probes_per_second)
        self._refilled_at = now
        if self._budget_probes <= 0 or self._sampled >= self._max_sampled:
            return
        compared_entries = len(batch.entry_ranks) * (len(self._names) - 1)
        self._budget_probes -= max(len(probes), compared_entries / _ENTRIES_PER_BUDGETED_PROBE)
        self._sampled += len(probes)
        measures = measure(batch, self._scan)
        self._correlations.append(measures[:, :, : KENDALL + 1])
        self._observations.append(observations_of(batch, measures))
        self._versions |= latest_versions(probes, self._names)
        self._arrivals_ms += [
            report.source.appended_at_ms if report and report.source else None
            for probe in probes
            for report in probe.reports
        ]

    def summary(self) -> bytes | None:
        """The record for the monitor topic; None if nothing was sampled since the last transaction."""
        if not self._sampled:
            return None
        observations = Observations(*map(np.concatenate, zip(*self._observations, strict=True)))
        return summary_record(self._names, observations, self._sums(), self._versions)

    def committed(self) -> None:
        metrics = self._metrics
        if self._statuses:
            statuses = np.concatenate(self._statuses)
            metrics.probes += len(statuses)
            metrics.statuses += _tally(statuses, len(STATUS_NAMES))
            metrics.empty_lists += ((statuses == OK) & (np.concatenate(self._lengths) == 0)).sum(axis=0)
        if self._sampled:
            metrics.sampled_probes += self._sampled
            metrics.scan.steps += self._scan.steps
            # One assignment, as a scrape must not see a sum without its count.
            metrics.correlations = metrics.correlations + self._sums()
            arrivals_ms = np.array(self._arrivals_ms, np.float64).reshape(-1, len(self._names))
            delays_ms = arrivals_ms - np.fmin.reduce(arrivals_ms, axis=1, keepdims=True)
            # NaN, for no report, sorts past the last bucket.
            buckets = np.searchsorted(DELAY_BOUNDS_MS, delays_ms)
            metrics.delay_counts += _tally(buckets, len(DELAY_BOUNDS_MS) + 1)[:, :-1]
            metrics.delay_sums_ms += np.fmax(delays_ms, 0).sum(axis=0)
        self.discard()

    def discard(self) -> None:
        """Forget the transaction's probes. They will be read again, and must count only once."""
        self._sampled = 0
        self._statuses: list[IntArray] = []
        self._lengths: list[IntArray] = []
        self._correlations: list[FloatArray] = []
        self._observations: list[Observations] = []
        self._arrivals_ms: list[int | None] = []
        self._versions: dict[str, str] = {}
        self._scan.steps.fill(0)

    def _sums(self) -> FloatArray:
        return sums_and_counts(np.concatenate(self._correlations))

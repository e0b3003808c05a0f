"""The one detector of a fleet of workers. It reads their summaries in log order, and has no I/O."""

import hashlib
import logging
import threading
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, Metric

from fusion_worker.errors import InputError
from fusion_worker.matchers import Matchers
from fusion_worker.monitor.baseline import Baseline
from fusion_worker.monitor.detector import Detector, Snapshot
from fusion_worker.monitor.findings import Alarm, shared_matcher
from fusion_worker.monitor.fleet_metrics import fleet_metrics
from fusion_worker.monitor.layout import STATE_FORMAT_VERSION
from fusion_worker.monitor.records import Summary, read_record
from fusion_worker.monitor.settings import MonitorSettings
from fusion_worker.statistics.pairs import pair_count, ratio
from fusion_worker.versioned import read_stored

_CORRELATION_MEMORY_PROBES = 1000

_log = logging.getLogger(__name__)


class _State(msgspec.Struct):
    format_version: int
    detector: Snapshot
    # Of the baseline last taken from a file or model. The same one again must not undo an operator's.
    offered_digest: str
    correlations: bytes


class Fleet:
    """Inactive until `start`. The same state and records always lead to the same new state."""

    def __init__(self, matchers: Matchers, settings: MonitorSettings, registry: CollectorRegistry) -> None:
        self._names, self._settings = matchers.names, settings
        self._configured = Baseline.load(settings.baseline) if settings.baseline else None
        if self._configured:
            self._configured.require_pair_of(self._names)
        self._detector: Detector | None = None
        self._offered_digest = ""
        self._correlations = np.zeros((2, pair_count(len(matchers)), 2))
        self._skipped_records = 0
        self._lock = threading.RLock()  # scrapes come from another thread
        registry.register(self)

    def start(self, state: bytes | None, model_baseline: dict[str, Any] | None) -> None:
        """Raises `InputError` if the state is damaged or from a newer release."""
        detector = Detector(self._names, self._settings)
        offered_digest, correlations = "", np.zeros_like(self._correlations)
        if state is not None:
            stored = read_stored(msgspec.msgpack.decode, state, _State, STATE_FORMAT_VERSION, "monitor state")
            detector.restore(stored.detector, stored.format_version)
            offered_digest = stored.offered_digest
            if (tuple(stored.detector.matchers), len(stored.correlations)) == (
                self._names,
                correlations.nbytes,
            ):
                correlations.flat[:] = np.frombuffer(stored.correlations, "<f8")
        with self._lock:
            self._detector, self._offered_digest, self._correlations = detector, offered_digest, correlations
            self.offer_model_baseline(model_baseline)

    def stop(self) -> None:
        with self._lock:
            self._detector = None

    def offer_model_baseline(self, model_baseline: dict[str, Any] | None) -> None:
        """Take a baseline that is new to this fleet. The file in the settings goes before the model's."""
        if self._detector is None:
            return
        baseline = self._configured
        if baseline is None and model_baseline is not None:
            try:
                baseline = self._checked(model_baseline)
            except InputError as error:
                _log.warning("the model's baseline is not used: %s", error)
        if baseline is None:
            return
        digest = hashlib.sha256(msgspec.json.encode(baseline.to_dict(), order="sorted")).hexdigest()
        if digest != self._offered_digest:
            with self._lock:
                self._detector.accept(baseline)
                self._offered_digest = digest

    def consume(self, values: Iterable[bytes | None]) -> None:
        detector = self._active()
        with self._lock:
            for value in values:
                try:
                    record = read_record(value)
                    if record.summary:
                        self._take(detector, record.summary, record.format_version)
                    elif record.accept:
                        given = record.accept.baseline
                        detector.accept(None if given is None else self._checked(given))
                        _log.info("an operator accepted a new dependence baseline")
                    else:
                        raise InputError("the record is neither a summary nor a command")
                except InputError as error:
                    self._skipped_records += 1
                    if self._skipped_records.bit_count() == 1:
                        _log.warning("skipped monitor record %d: %s", self._skipped_records, error)

    def state(self) -> bytes:
        correlations = self._correlations.astype("<f8").tobytes()
        state = _State(STATE_FORMAT_VERSION, self._active().snapshot(), self._offered_digest, correlations)
        return msgspec.msgpack.encode(state, order="deterministic")

    @property
    def alarms(self) -> list[Alarm]:
        """The open alarms, oldest first. There are none while another worker runs the detector."""
        with self._lock:
            return self._detector.alarms if self._detector else []

    def collect(self) -> list[Metric]:
        skipped = CounterMetricFamily(
            "fusion_monitor_skipped_records", "Unusable records on the monitor topic.", self._skipped_records
        )
        with self._lock:
            gauges = fleet_metrics(self._detector, ratio(*self._correlations)) if self._detector else ()
            return [skipped, *gauges]

    def _active(self) -> Detector:
        if self._detector is None:
            raise RuntimeError("the fleet's detector has not been started")
        return self._detector

    def _checked(self, stored: dict[str, Any]) -> Baseline:
        baseline = Baseline.from_dict(stored)
        baseline.require_pair_of(self._names)
        return baseline

    def _take(self, detector: Detector, summary: Summary, format_version: int) -> None:
        observations, correlations = summary.arrays(self._names, format_version)
        self._correlations *= np.exp(np.abs(correlations[1], dtype=np.float64) / -_CORRELATION_MEMORY_PROBES)
        self._correlations += correlations
        detector.note_versions(summary.versions)
        for finding in detector.update(observations):
            suspect = shared_matcher(detector.alarms) if isinstance(finding, Alarm) else None
            _log.warning("%s%s", finding, f"; the alarmed pairs share {suspect}" if suspect else "")

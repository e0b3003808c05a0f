"""The drift gauges. Only the worker that runs the fleet's detector exports them."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from fusion_worker.compiled import FloatArray
from fusion_worker.monitor.detector import Detector
from fusion_worker.monitor.findings import BaselineStatus, Direction, shared_matcher
from fusion_worker.monitor.worker_metrics import PAIR_LABELS
from fusion_worker.statistics.pairs import as_matrix
from fusion_worker.statistics.weights import minimum_variance_weights


def _gauges(
    name: str,
    description: str,
    labels: Sequence[str],
    rows: Sequence[Sequence[str]],
    values: Sequence[float] | FloatArray,
) -> Metric:
    family = GaugeMetricFamily(name, description, labels=labels)
    for row, value in zip(rows, values, strict=True):
        family.add_metric(row, float(value))
    return family


def fleet_metrics(detector: Detector, correlations: FloatArray) -> Iterator[Metric]:
    """`correlations` is (pair, Spearman or Kendall)."""
    pairs, names = detector.pairs, detector.names
    directed = [(*pair, direction) for pair in pairs for direction in get_args(Direction)]
    alarms = {(*alarm.matchers, alarm.direction) for alarm in detector.alarms}
    yield _gauges(
        "fusion_drift_alarm",
        "1 while the pair's dependence has left its baseline in this direction.",
        [*PAIR_LABELS, "direction"],
        directed,
        [row in alarms for row in directed],
    )
    yield _gauges(
        "fusion_drift_evidence_ratio",
        "Evidence of drift, as a share of what opens an alarm.",
        [*PAIR_LABELS, "direction"],
        directed,
        detector.evidence.ravel(),
    )
    yield _gauges(
        "fusion_drift_shift_deviations",
        "Recent overlap less the baseline's, in standard deviations.",
        PAIR_LABELS,
        pairs,
        detector.shifts,
    )
    yield _gauges(
        "fusion_drift_baseline_status",
        "1 for the status of the pair's baseline. Only an active one can raise an alarm.",
        [*PAIR_LABELS, "status"],
        [(*pair, status) for pair in pairs for status in get_args(BaselineStatus)],
        [held == status for held in detector.statuses for status in get_args(BaselineStatus)],
    )
    yield _gauges(
        "fusion_drift_baseline_probes",
        "Probes in the baseline.",
        PAIR_LABELS,
        pairs,
        detector.baseline_probes,
    )
    yield _gauges(
        "fusion_recent_partial_correlation",
        "The mean partial rank correlation of the fleet's recent probes.",
        [*PAIR_LABELS, "coefficient"],
        [(*pair, coefficient) for pair in pairs for coefficient in ("spearman", "kendall")],
        correlations.ravel(),
    )

    matchers, suspect = [(name,) for name in names], shared_matcher(detector.alarms)
    yield _gauges(
        "fusion_drift_suspect",
        "1 for the matcher that several alarmed pairs share.",
        ["matcher"],
        matchers,
        [name == suspect for name in names],
    )
    yield _gauges(
        "fusion_matcher_version_changed",
        "1 if the matcher's version is not the baseline's.",
        ["matcher"],
        matchers,
        [name in detector.version_changes for name in names],
    )
    yield _gauges(
        "fusion_matcher_version_info",
        "The matcher's latest version, and the baseline's.",
        ["matcher", "version", "baseline_version"],
        [(name, detector.versions.get(name, ""), detector.baseline_versions.get(name, "")) for name in names],
        [1] * len(names),
    )
    matrix = as_matrix(correlations[:, 0], len(names))
    yield _gauges(
        "fusion_minimum_variance_weight",
        "The weight that Rukhin's equation 6.4 would choose now. A diagnostic: it ignores accuracy.",
        ["matcher"],
        matchers,
        minimum_variance_weights(matrix) if np.isfinite(matrix).all() else [np.nan] * len(names),
    )

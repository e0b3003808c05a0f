"""Dependence between matchers, as a library. Each name is imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusion_worker.monitor.baseline import Baseline, baseline_from
    from fusion_worker.monitor.findings import Alarm
    from fusion_worker.monitor.settings import MonitorSettings
    from fusion_worker.monitor.survey import Dependence, compare_rankings, measure_dependence
    from fusion_worker.statistics.copula import BB1, empirical_copula, tail_monotonicity
    from fusion_worker.statistics.copula_fit import CopulaFit, fit_copula
    from fusion_worker.statistics.distances import distance_coefficient, rank_distance
    from fusion_worker.statistics.limits import partial_spearman_limit, scan_limit
    from fusion_worker.statistics.scan import (
        bathtub_index,
        scan_covariance,
        scan_distribution,
        scan_expectation,
    )
    from fusion_worker.statistics.summary import PairDependence
    from fusion_worker.statistics.weights import copula_matrix, minimum_variance_weights, spearman_matrix

__all__ = [
    "BB1",
    "Alarm",
    "Baseline",
    "CopulaFit",
    "Dependence",
    "MonitorSettings",
    "PairDependence",
    "baseline_from",
    "bathtub_index",
    "compare_rankings",
    "copula_matrix",
    "distance_coefficient",
    "empirical_copula",
    "fit_copula",
    "measure_dependence",
    "minimum_variance_weights",
    "partial_spearman_limit",
    "rank_distance",
    "scan_covariance",
    "scan_distribution",
    "scan_expectation",
    "scan_limit",
    "spearman_matrix",
    "tail_monotonicity",
]

_HOMES = {
    "monitor.baseline": ("Baseline", "baseline_from"),
    "monitor.findings": ("Alarm",),
    "monitor.settings": ("MonitorSettings",),
    "monitor.survey": ("Dependence", "compare_rankings", "measure_dependence"),
    "statistics.copula": ("BB1", "empirical_copula", "tail_monotonicity"),
    "statistics.copula_fit": ("CopulaFit", "fit_copula"),
    "statistics.distances": ("distance_coefficient", "rank_distance"),
    "statistics.limits": ("partial_spearman_limit", "scan_limit"),
    "statistics.scan": ("bathtub_index", "scan_covariance", "scan_distribution", "scan_expectation"),
    "statistics.summary": ("PairDependence",),
    "statistics.weights": ("copula_matrix", "minimum_variance_weights", "spearman_matrix"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"fusion_worker.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

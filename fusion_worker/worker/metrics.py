"""The worker's own metrics. Label values come from fixed sets, so the number of series is fixed."""

import bisect
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from fusion_worker.decode.report import RejectionKind
from fusion_worker.join.home import Home
from fusion_worker.join.stored import LONG, SHORT
from fusion_worker.messages import Decision

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0)


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(namespace="fusion", registry=registry)
    return registry


class WeightedHistogram(Collector):
    """A histogram that takes many equal observations in one call, where `Histogram` takes one."""

    def __init__(
        self, name: str, documentation: str, bounds: Sequence[float], registry: CollectorRegistry
    ) -> None:
        self._name, self._documentation, self._bounds = name, documentation, bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0
        registry.register(self)

    def observe(self, value: float, count: int) -> None:
        self._counts[bisect.bisect_left(self._bounds, value)] += count
        self._sum += value * count

    def collect(self) -> Iterator[HistogramMetricFamily]:
        buckets = list(
            zip([*map(str, self._bounds), "+Inf"], itertools.accumulate(self._counts), strict=True)
        )
        yield HistogramMetricFamily(self._name, self._documentation, buckets, self._sum)


class Metrics:
    def __init__(self, registry: CollectorRegistry, matchers: Sequence[str]) -> None:
        self.registry = registry

        def counter(name: str, documentation: str) -> Counter:
            return Counter(f"fusion_{name}", documentation, registry=registry)

        def counters(name: str, documentation: str, label: str, values: Sequence[str]) -> dict[str, Counter]:
            family = Counter(f"fusion_{name}", documentation, [label], registry=registry)
            return {value: family.labels(value) for value in values}

        def gauge(name: str, documentation: str, *labels: str) -> Gauge:
            return Gauge(f"fusion_{name}", documentation, labels, registry=registry)

        self.rankings = list(
            counters("rankings", "Valid rankings that reached their home.", "matcher", matchers).values()
        )
        self.forwarded = counter(
            "rankings_forwarded", "Rankings that arrived on another partition than their home."
        )
        self.repeated = counter("rankings_repeated", "Rankings that added nothing to their probe.")
        self.results = counters(
            "results", "Probes given their result.", "outcome", ["complete", "incomplete"]
        )
        self.decisions = counters(
            "decisions", "Results that a strategy decided.", "decision", get_args(Decision)
        )
        self.revisions = counter("revisions", "Results revised after new evidence.")
        self.fallbacks = counter(
            "fallbacks", "Results and revisions for which the default strategy stood in."
        )
        self.truncated = counter("results_truncated", "Results cut short to fit their topic.")
        self.dead_letters = counters("dead_letters", "Messages refused.", "kind", get_args(RejectionKind))
        self.limits = counters(
            "limit_events",
            "Probes closed or forgotten early at a memory limit, and waits for another worker given up.",
            "limit",
            ["open_bytes", "incomplete_bytes", "forward_wait"],
        )
        self.lost = counters(
            "lost_to_retention",
            "Times that the log no longer held what the worker needed.",
            "what",
            ["position", "ranking", "segment"],
        )
        self.transactions = counter("transactions", "Transactions committed.")
        self.log_errors = counter(
            "log_errors", "Failures after which the worker dropped its memory and recovered."
        )
        self.monitor_faults = counter("monitor_faults", "Failures of the monitor, past which fusion went on.")
        self.reloads = counters("reloads", "Changes of strategy or model.", "outcome", ["applied", "refused"])
        self.reload_refused = gauge(
            "reload_refused", "1 while the files on disk hold a change that was refused."
        )
        self.ready = gauge("ready", "1 while the readiness check passes.")
        self.homes = gauge("homes", "Homes that this worker owns.")
        self.open_probes = gauge("open_probes", "Probes waiting for rankings.")
        self.open_bytes = gauge("open_bytes", "Memory that open probes take.")
        self.remembered = gauge("remembered_probes", "Closed probes still remembered.", "memory")
        self.remembered_bytes = gauge("remembered_bytes", "Memory that sealed closed probes take.", "memory")
        self.lag = gauge(
            "lag_records", "Offsets between this worker's positions and the ends of its partitions."
        )
        self.recovery_seconds = gauge("recovery_seconds", "How long the last takeover of homes took.")
        self.strategy = gauge(
            "strategy_info", "The live strategy and the hash of its model.", "strategy", "model"
        )
        self.commit_seconds = Histogram(
            "fusion_commit_seconds", "How long a transaction takes.", buckets=_SECONDS, registry=registry
        )
        self.latency_seconds = WeightedHistogram(
            "fusion_latency_seconds",
            "From a probe's last ranking reaching the broker to its committed result.",
            _SECONDS,
            registry,
        )

    def measure_memory(self, homes: Collection[Home]) -> None:
        for memory, name in ((SHORT, "complete"), (LONG, "incomplete")):
            shelves = [home.shelves[memory] for home in homes]
            self.remembered.labels(name).set(
                sum(shelf.sealed_rows + len(shelf.unsealed) for shelf in shelves)
            )
            self.remembered_bytes.labels(name).set(sum(shelf.size_bytes for shelf in shelves))

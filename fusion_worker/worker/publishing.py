"""Turns what the join closed into results and revisions in the outbox."""

import collections
import logging
import operator
from collections.abc import Iterator, Sequence

import msgspec

from fusion_worker.decode.report import Report
from fusion_worker.join.probe import Probe
from fusion_worker.join.state import Closings
from fusion_worker.log.interface import Partition
from fusion_worker.worker.context import Context
from fusion_worker.worker.intake import Translate
from fusion_worker.worker.lookback import Lookback
from fusion_worker.worker.outbox import Outbox

logger = logging.getLogger(__name__)

_FETCH_BYTES = 16 << 20
_content = operator.attrgetter("probe", "matcher", "digest")


class Publishing:
    def __init__(self, context: Context, outbox: Outbox, lookback: Lookback, translate: Translate) -> None:
        self._context, self._outbox, self._lookback = context, outbox, lookback
        self._translate = translate

    def publish(self, closings: Closings, isolated: bool) -> None:
        metrics, topics, count = self._context.metrics, self._context.settings.topics, self._outbox.count
        count(metrics.repeated, closings.repeats)
        count(metrics.results["complete"], len(closings.results) - closings.incomplete)
        count(metrics.results["incomplete"], closings.incomplete)
        count(metrics.revisions, len(closings.revisions))
        count(metrics.limits["open_bytes"], closings.closed_early)
        for probes in self._with_rankings(closings.results):
            self._fuse(probes, topics.results, isolated)
        for probes in self._with_rankings(closings.revisions):
            self._fuse(probes, topics.revisions, isolated)

    def _fuse(self, probes: Sequence[Probe], topic: str, isolated: bool) -> None:
        context = self._context
        for group, batch in context.fusion.pipeline.batches(probes):
            fused = context.fusion.fuse(group, batch, isolated)
            context.busy()
            self._outbox.add_results(topic, batch.probes, fused.values)
            self._outbox.count(context.metrics.fallbacks, fused.fallbacks)
            if topic == context.settings.topics.results:
                context.monitoring.guarded(context.monitoring.sampler.observe, group, batch)
                context.shadows.observe(group, fused.values)
                if any(fused.decisions):
                    for decision, amount in collections.Counter(filter(None, fused.decisions)).items():
                        self._outbox.count(context.metrics.decisions[decision], amount)

    def _with_rankings(self, probes: Sequence[Probe]) -> Iterator[Sequence[Probe]]:
        """The probes with their rankings in memory, in parts that are fetched and let go one at a time."""
        if not [report for probe in probes for report in probe.reports if report and not report.message]:
            yield probes
            return
        first = size_bytes = 0
        for end, probe in enumerate(probes, 1):
            size_bytes += sum(report.size_bytes for report in probe.reports if report and not report.message)
            if size_bytes >= _FETCH_BYTES or end == len(probes):
                yield self._refilled(probes[first:end])
                first, size_bytes = end, 0

    def _refilled(self, probes: Sequence[Probe]) -> list[Probe]:
        """Copies, so that fetched rankings do not live as long as the closings."""
        absent = [report for probe in probes for report in probe.reports if report and not report.message]
        # By content and not by place, as a topic may have been made anew.
        fetched = {_content(report): report for report in self._fetch(absent)}
        if lost := sum(_content(report) not in fetched for report in absent):
            self._outbox.count(self._context.metrics.lost["ranking"], lost)
            logger.error(
                "%d earlier rankings are gone from their input topic, and their matchers count as timed_out; "
                "keep input for longer than join.remember_incomplete_seconds",
                lost,
            )

        def whole(report: Report | None) -> Report | None:
            if report is None or report.message:
                return report
            found = fetched.get(_content(report))
            return found and msgspec.structs.replace(found, source=report.source, offset=report.offset)

        return [
            Probe(p.id, list(map(whole, p.reports)), p.awaited_bits, p.reported_bits, p.revision)
            for p in probes
        ]

    def _fetch(self, reports: list[Report]) -> list[Report]:
        intake = self._context.intake
        wanted: dict[Partition, set[int]] = {}
        for report in reports:
            if report.source and report.source.topic in intake.topics:
                origin = Partition(report.source.topic, report.source.partition)
                wanted.setdefault(origin, set()).add(report.offset)
        return intake.decode(self._lookback.records_at(wanted), 0, self._translate).reports if wanted else []

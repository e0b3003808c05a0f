"""Joins records into probes by the worker's own checks and rules, but with no deadline.

A probe holds everything that the input has for it, so it can leave only when nothing more could change it.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from fusion_worker.decode.checker import Checker, naming
from fusion_worker.decode.report import FAILED_DIGEST, SKIPPED_DIGEST, Report
from fusion_worker.errors import InputError
from fusion_worker.files.departed import Departed
from fusion_worker.files.packed import PackedRanking
from fusion_worker.files.scratch import Spool
from fusion_worker.join.probe import Conflict, Probe, gather, gather_into
from fusion_worker.matchers import Matchers

Placed: TypeAlias = tuple[int, PackedRanking]

# Records that wait for others go to disk beyond this.
MAX_HELD_BYTES = 24 << 20
RECORD_OVERHEAD_BYTES = 600
_GROUP_BYTES = 1 << 21
_STATUSES = {FAILED_DIGEST: "`failed`", SKIPPED_DIGEST: "`skipped`"}


class Joiner:
    """`describe` puts a record's place into words, for errors."""

    def __init__(self, matchers: Matchers, describe: Callable[[int], str]) -> None:
        self._matchers = matchers
        self._describe = describe
        self._checker = Checker(matchers)

    def check(self, records: Sequence[Placed]) -> list[Report]:
        """Each report has its record's place as `offset`."""
        places = [place for place, _ in records]
        reports, refused = self._checker.read([ranking.message for _, ranking in records], places)
        for index, rejection in refused.items():
            place, ranking = records[index]
            raise InputError(
                f"{self._describe(place)}: {naming(ranking.probe, ranking.matcher)}: {rejection}"
            )
        return reports

    def join(self, records: Sequence[Placed]) -> list[Probe]:
        """Join records that include all there are for their probes."""
        try:
            return gather(self.check(records), len(self._matchers))
        except Conflict as conflict:
            raise self._explained(conflict) from None

    def join_gathered(self, gathered: Iterable[Sequence[Placed]]) -> Iterator[list[Probe]]:
        """Join input that has each probe's records together, a group of probes at a time."""
        records: list[Placed] = []
        size_bytes = 0
        for of_probe in gathered:
            records += of_probe
            for _, ranking in of_probe:
                size_bytes += len(ranking.message) + RECORD_OVERHEAD_BYTES
            if size_bytes >= _GROUP_BYTES:
                yield self.join(records)
                records, size_bytes = [], 0
        if records:
            yield self.join(records)

    def join_stream(self, blocks: Iterable[Sequence[Placed]]) -> Iterator[list[Probe]]:
        """Join input that can be read only once.

        A probe leaves when every matcher is `ok` or `skipped`. Any other stays until the input ends, and
        to keep their order, so do the probes after it.
        """
        waiting: OrderedDict[str, Probe] = OrderedDict()
        departed, spool, held_bytes = Departed(), None, 0
        for block in blocks:
            try:
                reports = departed.without_repeats(self.check(block), waiting)
                if spool is not None:
                    spool.add(self._spooled(report) for report in reports if report.probe not in waiting)
                    reports = [report for report in reports if report.probe in waiting]
                gather_into(waiting, reports, len(self._matchers))
            except Conflict as conflict:
                raise self._explained(conflict) from None
            leaving = []
            while waiting and next(iter(waiting.values())).final:
                leaving.append(waiting.popitem(last=False)[1])
            if leaving:
                departed.add(leaving)
                yield leaving
            if reports:
                typical_bytes = sum(report.size_bytes for report in reports) // len(reports)
                held_bytes = len(waiting) * len(self._matchers) * (typical_bytes + RECORD_OVERHEAD_BYTES)
            if spool is None and held_bytes > MAX_HELD_BYTES:
                spool = Spool()
        if waiting:
            yield list(waiting.values())
        if spool is not None:
            yield from self.join_gathered(map(spool.records, spool.probes()))  # type: ignore[arg-type]

    def _spooled(self, report: Report) -> Placed:
        matcher = self._matchers.names[report.matcher]
        return report.offset, PackedRanking(report.probe, matcher, message=report.message)

    def _explained(self, conflict: Conflict) -> InputError:
        report = conflict.report
        this, other = (_STATUSES.get(digest, "ranking") for digest in (report.digest, conflict.held_digest))
        return InputError(
            f"{self._describe(report.offset)}: {naming(report.probe, self._matchers.names[report.matcher])}: "
            f"this {this} conflicts with the {other} at {self._describe(conflict.held_offset)}. "
            "Either the search was repeated, and needs a new probe id, or two matchers have one name"
        )

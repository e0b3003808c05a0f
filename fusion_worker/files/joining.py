"""Joins records into probes by the worker's own checks and rules, but with no deadline.

A probe holds everything that the input has for it, so it can leave only when nothing more could change it.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import msgspec

from fusion_worker.decode.checker import Checker, naming
from fusion_worker.decode.formats import pack, to_msgpack
from fusion_worker.decode.report import FAILED_DIGEST, SKIPPED_DIGEST, Report
from fusion_worker.errors import InputError
from fusion_worker.files.scratch import Scratch, Spool
from fusion_worker.join.probe import Addition, Probe, compare
from fusion_worker.matchers import Matchers
from fusion_worker.messages import PackedRanking

Placed: TypeAlias = tuple[int, PackedRanking]

# Records that wait for others go to disk beyond this.
MAX_HELD_BYTES = 24 << 20
RECORD_OVERHEAD_BYTES = 600
_GROUP_BYTES = 1 << 21
_MOST_SQL_VALUES = 999
_CONFLICT = Addition.CONFLICT
_STATUSES = {FAILED_DIGEST: "`failed`", SKIPPED_DIGEST: "`skipped`"}


class Joiner:
    """`describe` puts a record's place into words, for errors."""

    def __init__(self, matchers: Matchers, describe: Callable[[int], str]) -> None:
        self._matchers = matchers
        self._describe = describe
        self._checker = Checker(matchers)

    def check(self, records: Sequence[Placed]) -> list[Report]:
        """Each report has its record's place as `offset`."""
        places, rankings = zip(*records, strict=True) if records else ((), ())
        reports, refused = self._checker.read(list(map(to_msgpack, rankings)), places)
        for index, rejection in refused.items():
            raise InputError(f"{self._describe(places[index])}: {naming(rankings[index])}: {rejection}")
        return reports

    def join(self, records: Sequence[Placed]) -> list[Probe]:
        """Join records that include all there are for their probes."""
        probes: dict[str, Probe] = {}
        self._add(self.check(records), probes)
        return list(probes.values())

    def join_gathered(self, gathered: Iterable[Sequence[Placed]]) -> Iterator[list[Probe]]:
        """Join input that has each probe's records together, a group of probes at a time."""
        records: list[Placed] = []
        size_bytes = 0
        for of_probe in gathered:
            records += of_probe
            for _, ranking in of_probe:
                size_bytes += len(ranking.candidates) + len(ranking.scores) + RECORD_OVERHEAD_BYTES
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
        departed, spool, held_bytes = _Departed(), None, 0
        for block in blocks:
            reports = self._without_repeats(self.check(block), waiting, departed)
            if spool is not None:
                spool.add((r.offset, pack(r.message)) for r in reports if r.probe not in waiting)
                reports = [report for report in reports if report.probe in waiting]
            self._add(reports, waiting)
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

    def _add(self, reports: list[Report], probes: dict[str, Probe]) -> None:
        count = len(self._matchers)
        for report in reports:
            probe = probes.get(report.probe)
            if probe is None:
                probe = probes[report.probe] = Probe(report.probe, [None] * count)
            if probe.add(report) is _CONFLICT:
                held = probe.reports[report.matcher]
                assert held is not None
                raise self._conflict(report, held.digest, held.offset)

    def _without_repeats(
        self, reports: list[Report], waiting: dict[str, Probe], departed: "_Departed"
    ) -> list[Report]:
        gone = departed.find({report.probe for report in reports if report.probe not in waiting})
        if not gone:
            return reports
        for report in reports:
            if report.probe in gone:
                digest, place = gone[report.probe][report.matcher]
                if compare(digest, report.digest) is _CONFLICT:
                    raise self._conflict(report, digest, place)
        return [report for report in reports if report.probe not in gone]

    def _naming(self, report: Report) -> str:
        matcher = self._matchers.names[report.matcher]
        return f"{self._describe(report.offset)}: probe {report.probe!r:.80}, matcher {matcher!r}"

    def _conflict(self, report: Report, held_digest: int, held_place: int) -> InputError:
        this, other = (_STATUSES.get(digest, "ranking") for digest in (report.digest, held_digest))
        return InputError(
            f"{self._naming(report)}: this {this} conflicts with the {other} at "
            f"{self._describe(held_place)}. Either the search was repeated, and needs a new probe id, "
            "or two matchers have one name"
        )


class _Departed:
    """The digests and places of the probes that have left, to tell a late repeat from a conflict."""

    def __init__(self) -> None:
        self._scratch = Scratch("CREATE TABLE departed (probe TEXT PRIMARY KEY, reports BLOB) WITHOUT ROWID")

    def add(self, probes: list[Probe]) -> None:
        encode = msgspec.msgpack.encode
        rows = [(probe.id, encode([(r.digest, r.offset) for r in probe.reports if r])) for probe in probes]
        self._scratch.write("INSERT INTO departed VALUES (?, ?)", rows)

    def find(self, probes: set[str]) -> dict[str, list[tuple[int, int]]]:
        query = "SELECT probe, reports FROM departed WHERE probe IN ({})"
        found, names = {}, list(probes)
        for start in range(0, len(names), _MOST_SQL_VALUES):
            some = names[start : start + _MOST_SQL_VALUES]
            for probe, blob in self._scratch.read(query.format(",".join("?" * len(some))), some):
                found[probe] = msgspec.msgpack.decode(blob)
        return found

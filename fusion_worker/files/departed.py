"""The probes that have left a stream's join, kept on disk to tell a late repeat from a conflict."""

from collections.abc import Container

import msgspec

from fusion_worker.decode.report import Report
from fusion_worker.files.scratch import Scratch
from fusion_worker.join.probe import CONFLICT, Conflict, Probe, compare

_MOST_SQL_VALUES = 999


class Departed:
    def __init__(self) -> None:
        self._scratch = Scratch("CREATE TABLE departed (probe TEXT PRIMARY KEY, reports BLOB) WITHOUT ROWID")

    def add(self, probes: list[Probe]) -> None:
        encode = msgspec.msgpack.encode
        rows = [(probe.id, encode([(r.digest, r.offset) for r in probe.reports if r])) for probe in probes]
        self._scratch.write("INSERT INTO departed VALUES (?, ?)", rows)

    def without_repeats(self, reports: list[Report], waiting: Container[str]) -> list[Report]:
        """Raises `Conflict`. Probes that are `waiting` are known not to have left."""
        gone = self._find({report.probe for report in reports if report.probe not in waiting})
        if not gone:
            return reports
        for report in reports:
            if report.probe in gone:
                digest, place = gone[report.probe][report.matcher]
                if compare(digest, report.digest) is CONFLICT:
                    raise Conflict(report, digest, place)
        return [report for report in reports if report.probe not in gone]

    def _find(self, probes: set[str]) -> dict[str, list[tuple[int, int]]]:
        """Each matcher's digest and place."""
        query = "SELECT probe, reports FROM departed WHERE probe IN ({})"
        found, names = {}, list(probes)
        for start in range(0, len(names), _MOST_SQL_VALUES):
            some = names[start : start + _MOST_SQL_VALUES]
            for probe, blob in self._scratch.read(query.format(",".join("?" * len(some))), some):
                found[probe] = msgspec.msgpack.decode(blob)
        return found

"""The join. Every change to a probe's state is in this file, and none does I/O or reads a clock.

    unknown ── a ranking ──▶ open ── all awaited have reported, or the deadline ──▶ closed ── time ──▶ unknown
                                                          closed ── new evidence ──▶ closed, one revision on

A probe gets its one result as it goes from open to closed.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from fusion_worker.decode.report import FAILED_DIGEST, Report
from fusion_worker.join import stored
from fusion_worker.join.home import Home, OpenProbe
from fusion_worker.join.memory import SEGMENT_ROWS, SealedMemory
from fusion_worker.join.probe import CONFLICT, NEW, Addition, Probe
from fusion_worker.join.stored import LONG, SHORT, Checkpoint, Row, Segment

# How far apart the brokers' clocks may be.
CLOCK_SKEW_MS = 5_000

# What Python spends on an open probe, on each matcher's place in it, and on a ranking beside its lists.
_PROBE_BYTES, _PLACE_BYTES, _RANKING_BYTES = 400, 150, 700


class JoinLimits(NamedTuple):
    timeout_ms: int
    windows_ms: tuple[int, int]  # of the short and the long memory
    max_open_bytes: int
    max_long_bytes: int  # for all homes together


@dataclass
class Closings:
    """What a step of the join leaves for the worker to publish and count."""

    results: list[OpenProbe] = field(default_factory=list)
    revisions: list[Probe] = field(default_factory=list)
    conflicts: list[Report] = field(default_factory=list)
    repeats: int = 0
    incomplete: int = 0
    closed_early: int = 0


class Changes(NamedTuple):
    """What must be stored in the transaction that publishes the closings."""

    home: int
    checkpoints: list[Checkpoint]
    segments: tuple[list[Segment], list[Segment]]
    forgotten_early: int


class Join:
    """The open and the closed probes of the homes that one worker owns."""

    def __init__(
        self, matchers: tuple[str, ...], home_count: int, owned: Iterable[int], limits: JoinLimits
    ) -> None:
        self.matchers = matchers
        self.homes = {number: Home(number) for number in owned}
        self.open: dict[str, OpenProbe] = {}  # oldest first
        self.sealed = SealedMemory(matchers)
        self.held_bytes = 0
        self.home_count = home_count
        self._limits = limits
        self._bytes_per_probe = _PROBE_BYTES + _PLACE_BYTES * len(matchers)
        # Half of the limit is for the probes, and half for their rankings.
        self.max_open = max(limits.max_open_bytes // 2 // self._bytes_per_probe, 1)

    def restore(
        self,
        checkpoints: Mapping[int, Sequence[Checkpoint]],
        segments: Mapping[tuple[int, int], Iterable[Segment]],
    ) -> None:
        """`segments` are the live ones, by home and memory."""
        probes = [
            p
            for home, some in checkpoints.items()
            if some
            for p in self.homes[home].replay(some, self.matchers)
        ]
        self.open = {probe.id: probe for probe in sorted(probes, key=lambda probe: probe.opened.read_at_ms)}
        for (home, memory), live in segments.items():
            for segment in live:
                self.sealed.hold(self.homes[home].shelves[memory], segment, stored.segment_ids(segment))

    def adopt_clock(self, now_ms: int) -> None:
        """Restored probes were timed by another owner's clock, which may have been slow, or far ahead."""
        for probe in self.open.values():
            read_at_ms = min(probe.opened.read_at_ms + CLOCK_SKEW_MS, now_ms)
            probe.opened = msgspec.structs.replace(probe.opened, read_at_ms=read_at_ms)

    @property
    def open_bytes(self) -> int:
        return self.held_bytes + len(self.open) * self._bytes_per_probe

    def add(self, reports: Sequence[Report], homes: Sequence[int], time_ms: int, closings: Closings) -> None:
        """Take rankings, each with its home. None was appended after `time_ms`."""
        open_probes, all_homes = self.open, self.homes
        sealed = self.sealed.recall(list({report.probe for report in reports}.difference(open_probes)))
        vacant: list[Report | None] = [None] * len(self.matchers)
        touched: dict[str, OpenProbe] = {}
        for report, number in zip(reports, homes, strict=True):
            probe_id, source = report.probe, report.source
            assert source is not None
            probe = open_probes.get(probe_id)
            if probe is None:
                short, long = all_homes[number].shelves
                if probe_id in short.unsealed or probe_id in long.unsealed or probe_id in sealed:
                    row = self._latest_row(all_homes[number], probe_id, sealed)
                    self._add_late(report, all_homes[number], row, time_ms, closings)
                    continue
                probe = open_probes[probe_id] = OpenProbe(probe_id, vacant.copy(), home=number, opened=source)
            addition = probe.add(report)
            if addition is not NEW:
                self._refuse(report, addition, closings)
                continue
            probe.last_appended_ms = source.appended_at_ms
            if probe.reported_bits == probe.awaited_bits:
                self._close(probe, time_ms, closings)
            else:
                touched[probe_id] = probe
        for probe_id, probe in touched.items():
            if probe_id in open_probes:
                self._hold(probe)
        self._keep_within_limit(time_ms, closings)

    def close_read_before(self, time_ms: int, most: int, closings: Closings) -> bool:
        """Everything appended before `time_ms` has been added: close what was first read a timeout earlier.

        Returns whether that closed all of them, and not just the first `most`.
        """
        latest_ms = time_ms - self._limits.timeout_ms
        oldest = itertools.takewhile(lambda probe: probe.opened.read_at_ms <= latest_ms, self.open.values())
        return self._close_some(oldest, time_ms, most, closings)

    def close_appended_before(self, time_ms: int, most: int, closings: Closings) -> bool:
        """The same within a backlog, where a probe was first read long after it was appended."""
        latest_ms = time_ms - self._limits.timeout_ms - CLOCK_SKEW_MS
        due = (probe for probe in self.open.values() if probe.opened.appended_at_ms <= latest_ms)
        return self._close_some(due, time_ms, most, closings)

    @property
    def next_deadline_ms(self) -> int | None:
        oldest = next(iter(self.open.values()), None)
        return None if oldest is None else oldest.opened.read_at_ms + self._limits.timeout_ms

    @property
    def next_forgetting_ms(self) -> int | None:
        shelves = (shelf for home in self.homes.values() for shelf in home.shelves)
        return min(
            (self._expiry_ms(s.oldest_ms, s.memory) for s in shelves if s.oldest_ms is not None), default=None
        )

    def forget(self, time_ms: int) -> None:
        """Everything appended before `time_ms` has been added, so no repeat in a window is still unread."""
        for home in self.homes.values():
            for shelf in home.shelves:
                while (
                    shelf.oldest_ms is not None and self._expiry_ms(shelf.oldest_ms, shelf.memory) <= time_ms
                ):
                    home.dirty = True
                    if shelf.held:
                        self.sealed.forget_oldest(shelf)
                    else:
                        shelf.unsealed.clear()
                        home.needs_snapshot = True

    def changes(self) -> list[Changes]:
        return [self._changes(home) for home in self.homes.values() if home.dirty]

    def _changes(self, home: Home) -> Changes:
        segments: tuple[list[Segment], list[Segment]] = ([], [])
        for shelf in home.shelves:
            if len(shelf.unsealed) >= SEGMENT_ROWS:
                segments[shelf.memory].extend(self.sealed.seal(shelf))
                home.closed[shelf.memory].clear()
        forgotten = 0
        # The limit is split by home, so that it does not depend on who owns which.
        while home.shelves[LONG].size_bytes > self._limits.max_long_bytes // self.home_count:
            forgotten += self.sealed.forget_oldest(home.shelves[LONG])
        return Changes(home.number, home.checkpoints(self.home_count, self.matchers), segments, forgotten)

    def _expiry_ms(self, closed_ms: int, memory: int) -> int:
        return closed_ms + self._limits.windows_ms[memory] + CLOCK_SKEW_MS

    @staticmethod
    def _latest_row(home: Home, probe_id: str, sealed: Mapping[str, Row]) -> Row:
        # A probe has one row at most in the short memory, and it is older than any in the long one.
        short, long = home.shelves
        return long.unsealed.get(probe_id) or sealed.get(probe_id) or short.unsealed[probe_id]

    def _add_late(self, report: Report, home: Home, row: Row, time_ms: int, closings: Closings) -> None:
        probe = stored.restore(report.probe, row)
        addition = probe.add(report)
        if addition is not NEW:
            self._refuse(report, addition, closings)
            return
        assert report.source is not None
        probe.revision += 1
        self._remember(home, LONG, probe.id, stored.store(probe, report.source), time_ms)
        closings.revisions.append(probe)

    @staticmethod
    def _refuse(report: Report, addition: Addition, closings: Closings) -> None:
        if addition is CONFLICT:
            closings.conflicts.append(report)
        else:
            closings.repeats += 1

    def _close_some(self, due: Iterable[OpenProbe], time_ms: int, most: int, closings: Closings) -> bool:
        probes = list(itertools.islice(due, most))
        for probe in probes:
            self._close(probe, time_ms, closings)
        return len(probes) < most

    def _close(self, probe: OpenProbe, time_ms: int, closings: Closings) -> None:
        home = self.homes[probe.home]
        del self.open[probe.id]
        self.held_bytes -= probe.held_bytes
        home.end(probe.id)
        digests = [report.digest if report else FAILED_DIGEST for report in probe.reports]
        if FAILED_DIGEST not in digests:
            self._remember(home, SHORT, probe.id, digests, time_ms)
        else:
            complete = probe.complete
            closings.incomplete += not complete
            self._remember(
                home, SHORT if complete else LONG, probe.id, stored.store(probe, probe.opened), time_ms
            )
        closings.results.append(probe)

    @staticmethod
    def _remember(home: Home, memory: int, probe_id: str, row: Row, time_ms: int) -> None:
        shelf = home.shelves[memory]
        shelf.unsealed[probe_id] = home.closed[memory][probe_id] = row
        if time_ms > shelf.newest_ms:
            shelf.newest_ms = time_ms
        home.dirty = True

    def _hold(self, probe: OpenProbe) -> None:
        held_bytes = sum([r.size_bytes + _RANKING_BYTES for r in probe.reports if r and r.message])
        self.held_bytes += held_bytes - probe.held_bytes
        probe.held_bytes = held_bytes
        home = self.homes[probe.home]
        home.touched[probe.id] = probe
        home.dirty = True

    def _keep_within_limit(self, time_ms: int, closings: Closings) -> None:
        if len(self.open) > self.max_open:
            excess = len(self.open) - self.max_open
            closings.closed_early += excess
            self._close_some(self.open.values(), time_ms, excess, closings)
        if self.held_bytes <= self._limits.max_open_bytes // 2:
            return
        # Rankings can be fetched again, so letting go of them costs time and changes no result.
        for probe in self.open.values():
            if self.held_bytes <= self._limits.max_open_bytes // 4:
                break
            if probe.held_bytes:
                self.held_bytes -= probe.held_bytes
                probe.held_bytes = 0
                for report in filter(None, probe.reports):
                    report.message, report.terms = b"", None

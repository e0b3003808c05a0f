"""One probe's rankings, and the rule for adding another."""

import enum
from collections.abc import Iterable

import msgspec

from fusion_worker.decode.report import FAILED_DIGEST, SKIPPED_DIGEST, Rejection, Report


class Addition(enum.Enum):
    NEW = enum.auto()
    REPEAT = enum.auto()
    CONFLICT = enum.auto()


NEW, REPEAT, CONFLICT = Addition  # looking a member up takes as long as adding a ranking
CONFLICT_REASON = "conflicts with an earlier ranking from the same matcher for this probe"


def compare(held_digest: int, new_digest: int) -> Addition:
    """What a matcher's second message for a probe amounts to."""
    if new_digest == held_digest:
        return REPEAT
    if held_digest == FAILED_DIGEST and new_digest != SKIPPED_DIGEST:
        return NEW
    # An `ok` replaces `failed` in either order, or the outcome would depend on arrival.
    if new_digest == FAILED_DIGEST and held_digest != SKIPPED_DIGEST:
        return REPEAT
    return CONFLICT


class Conflict(Rejection):
    """A matcher's second message for a probe contradicts its first, which had this digest and offset."""

    def __init__(self, report: Report, held_digest: int, held_offset: int) -> None:
        super().__init__("conflict", CONFLICT_REASON)
        self.report, self.held_digest, self.held_offset = report, held_digest, held_offset


class Probe(msgspec.Struct, gc=False):
    """The rankings gathered so far, one place for each matcher."""

    id: str
    reports: list[Report | None]
    awaited_bits: int = 0
    reported_bits: int = 0
    revision: int = 0

    def add(self, report: Report) -> Addition:
        held = self.reports[report.matcher]
        if held is not None:
            addition = compare(held.digest, report.digest)
            if addition is not NEW:
                return addition
        self.reports[report.matcher] = report
        self.awaited_bits |= report.awaited_bits
        self.reported_bits |= 1 << report.matcher
        return NEW

    @property
    def ready(self) -> bool:
        """Every awaited matcher has reported."""
        return self.reported_bits == self.awaited_bits

    @property
    def complete(self) -> bool:
        """Every awaited matcher is `ok` or `skipped`."""
        return self.ready and not any(report and report.digest == FAILED_DIGEST for report in self.reports)

    @property
    def final(self) -> bool:
        """No ranking could add to it."""
        return all(report and report.digest != FAILED_DIGEST for report in self.reports)


def gather_into(probes: dict[str, Probe], reports: Iterable[Report], matcher_count: int) -> None:
    """Join rankings with no deadline. Raises `Conflict`."""
    for report in reports:
        probe = probes.get(report.probe)
        if probe is None:
            probe = probes[report.probe] = Probe(report.probe, [None] * matcher_count)
        if probe.add(report) is CONFLICT and (held := probe.reports[report.matcher]):
            raise Conflict(report, held.digest, held.offset)


def gather(reports: Iterable[Report], matcher_count: int) -> list[Probe]:
    """Join rankings that are all at hand. The probes come in the order of their first ranking."""
    probes: dict[str, Probe] = {}
    gather_into(probes, reports, matcher_count)
    return list(probes.values())

"""What the detector reports."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, TypeAlias

import msgspec

Direction: TypeAlias = Literal["up", "down"]
BaselineStatus: TypeAlias = Literal["warming_up", "active", "stale"]


class Alarm(msgspec.Struct):
    matchers: tuple[str, str]
    # From 0, among the probes that the detector has seen.
    probe_index: int
    direction: Direction
    # The baseline's `matcher_version` and the one at the alarm, for those of the two where they differ.
    version_changes: dict[str, tuple[str, str]] = {}
    closed_at_index: int | None = None

    def __str__(self) -> str:
        first, second = self.matchers
        changes = (
            f"; {name} went from version {a!r} to {b!r}" for name, (a, b) in self.version_changes.items()
        )
        return f"dependence between {first} and {second} went {self.direction}{''.join(changes)}"


class Staleness(msgspec.Struct):
    """A pair's baseline stopped applying."""

    matchers: tuple[str, str]
    probe_index: int
    reason: str

    def __str__(self) -> str:
        return f"the baseline of {' and '.join(self.matchers)} no longer applies: {self.reason}"


def shared_matcher(alarms: Iterable[Alarm]) -> str | None:
    """The one matcher that is in more of the alarmed pairs than any other."""
    pairs = {alarm.matchers for alarm in alarms}
    leaders = Counter(name for pair in pairs for name in pair).most_common(2)
    return leaders[0][0] if leaders and leaders[0][1] > leaders[1][1] else None

"""Keeps one probe that takes a plugin down from taking down every worker in turn."""

import logging
from collections.abc import Collection

from fusion_worker.join.home import Home

logger = logging.getLogger(__name__)

# After this many owners in a row have ended before catching up, a plugin is the suspect.
_STRIKES_TO_ISOLATE = 2


class Strikes:
    """A home's count is stored as it will stand should this owner end before catching up."""

    def __init__(self, homes: Collection[Home], owner: str, hang_noted: bool) -> None:
        self._homes = homes
        self.pending = True
        self.isolate = hang_noted
        for home in homes:
            # A worker that meets its own count did not end. It only had to recover.
            earlier = max(home.strikes - (home.owner == owner), _STRIKES_TO_ISOLATE if hang_noted else 0)
            self.isolate |= earlier >= _STRIKES_TO_ISOLATE
            home.owner, home.strikes = owner, earlier + 1
        if self.isolate:
            logger.warning("earlier owners ended before catching up, so plugins run isolated for now")

    def clear(self) -> None:
        self.pending = self.isolate = False
        for home in self._homes:
            home.strikes, home.dirty = 0, True

    def withdraw(self) -> None:
        """This owner is leaving in good order."""
        if self.pending:
            for home in self._homes:
                home.strikes, home.dirty = home.strikes - 1, True

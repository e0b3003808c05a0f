"""Tells an idle worker from a stuck one, and ends a stuck one."""

import faulthandler
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

logger = logging.getLogger(__name__)

HUNG_EXIT_STATUS = 70
STRATEGY, FORMAT = PLUGINS = ("the strategy", "a format plugin")
_TICK_SECONDS = 0.5
# The liveness check fails for this long before the process ends.
_GRACE_SECONDS = 3
# Code that hangs while holding the interpreter's lock stops the watchdog too. A timer in C then ends it.
_LOCKED_SECONDS = 45


class _Activity(NamedTuple):
    name: str
    limit_seconds: float


class Health:
    """The loop says what it is doing and how long that may take; other threads read the verdicts."""

    def __init__(self) -> None:
        self._activity = _Activity("starting", float("inf"))
        self._watched, self._spent_seconds = self._activity, 0.0
        self.not_ready: str | None = "starting"
        self.stuck: str | None = None
        self.failing: str | None = None

    def doing(self, name: str, limit_seconds: float) -> None:
        self._activity = _Activity(name, limit_seconds)

    def tick(self, seconds: float) -> None:
        """Time is counted in ticks, so that a process that was stopped and resumed does not seem hung."""
        activity = self._activity
        self._spent_seconds = self._spent_seconds + seconds if activity is self._watched else 0.0
        self._watched = activity

    def hung_in(self, grace_seconds: float = 0) -> str | None:
        activity = self._activity
        overdue = activity is self._watched and self._spent_seconds > activity.limit_seconds + grace_seconds
        return activity.name if overdue else None

    def liveness_problem(self) -> str | None:
        activity = self.hung_in()
        return f"hung in {activity}" if activity else self.stuck or self.failing

    def readiness_problem(self) -> str | None:
        return self.liveness_problem() or self.not_ready


def watch(health: Health, last_words: Callable[[str], None]) -> None:
    """Run for the life of the process, and end it if the loop hangs. `last_words` gets the activity."""
    while (activity := health.hung_in(_GRACE_SECONDS)) is None:
        faulthandler.dump_traceback_later(_LOCKED_SECONDS, exit=True, file=sys.stderr)
        time.sleep(_TICK_SECONDS)
        health.tick(_TICK_SECONDS)
    logger.critical("hung in %s; ending, so that another worker takes over", activity)
    faulthandler.dump_traceback(sys.stderr)
    farewell = threading.Thread(target=last_words, args=(activity,), daemon=True)
    farewell.start()
    farewell.join(10)
    os._exit(HUNG_EXIT_STATUS)

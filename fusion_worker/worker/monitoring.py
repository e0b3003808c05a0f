"""The monitor as the loop calls it: a fault in it is counted, and costs no probe its result."""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from fusion_worker.errors import FusionError
from fusion_worker.matchers import Matchers
from fusion_worker.monitor.fleet import Fleet
from fusion_worker.monitor.sampler import Sampler
from fusion_worker.monitor.settings import MonitorSettings
from fusion_worker.worker.metrics import Metrics

logger = logging.getLogger(__name__)

_Arguments = ParamSpec("_Arguments")
_Outcome = TypeVar("_Outcome")


class Monitoring:
    def __init__(self, matchers: Matchers, settings: MonitorSettings, metrics: Metrics) -> None:
        self.sampler = Sampler(matchers, settings, metrics.registry)
        self.fleet = Fleet(matchers, settings, metrics.registry)
        self.faults = 0
        self._counter = metrics.monitor_faults

    def guarded(
        self, call: Callable[_Arguments, _Outcome], *arguments: _Arguments.args, **named: _Arguments.kwargs
    ) -> _Outcome | None:
        """None after a fault, which also drops the transaction's samples."""
        try:
            return call(*arguments, **named)
        except Exception as error:
            self.faults += 1
            self._counter.inc()
            self.sampler.discard()
            # Any other exception's text may hold an id, so it is for the debug level only.
            logger.debug("the monitor failed", exc_info=error)
            if self.faults.bit_count() == 1:
                cause = error if isinstance(error, FusionError) else type(error).__name__
                logger.error("the monitor failed, and fusion goes on: %s", cause)
            return None

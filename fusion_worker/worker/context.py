"""What lasts as long as the worker does, whichever homes it owns."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from fusion_worker.log.interface import Log
from fusion_worker.settings import Settings
from fusion_worker.worker.fusing import LiveFusion
from fusion_worker.worker.health import Health
from fusion_worker.worker.intake import Intake
from fusion_worker.worker.metrics import Metrics
from fusion_worker.worker.monitoring import Monitoring
from fusion_worker.worker.shadows import Shadows
from fusion_worker.worker.topics import InternalTopics


@dataclass
class Context:
    settings: Settings
    log: Log
    clock: Callable[[], float]  # seconds, never stepping back
    topics: InternalTopics
    metrics: Metrics
    health: Health
    intake: Intake
    fusion: LiveFusion
    shadows: Shadows
    monitoring: Monitoring
    # How much of a topic's size limit records may take. Recompression by the broker can add to a batch,
    # and a limit may not be readable, so this halves whenever a record is refused for its size.
    size_share: float = 0.99
    name: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    def busy(self) -> None:
        """Tell the watchdog that the loop is alive, allowing for a few slow calls to the broker."""
        self.health.doing("a transaction", 20 + 4 * self.settings.kafka.request_timeout_seconds)

"""Settings: a TOML file, overridden by environment variables such as FUSION_KAFKA__GROUP_ID."""

from fusion_worker.settings.loading import load_settings
from fusion_worker.settings.sections import (
    MEBIBYTE,
    JoinSettings,
    MetricsSettings,
    Settings,
    StrategyChoice,
    TopicSettings,
)

__all__ = [
    "MEBIBYTE",
    "JoinSettings",
    "MetricsSettings",
    "Settings",
    "StrategyChoice",
    "TopicSettings",
    "load_settings",
]

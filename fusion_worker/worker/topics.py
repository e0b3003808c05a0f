"""Which topics a deployment needs, and making sure that they exist."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from fusion_worker.errors import SettingsError
from fusion_worker.log.interface import AccessError, Log, TopicSpec
from fusion_worker.settings import MEBIBYTE, Settings

logger = logging.getLogger(__name__)

TIMESTAMP_TYPE, CLEANUP, MAX_BYTES = "message.timestamp.type", "cleanup.policy", "max.message.bytes"
APPEND_TIME = {TIMESTAMP_TYPE: "LogAppendTime"}
# How long a fleet may stay down and still find all of its state.
_OUTAGE_MS = 7 * 24 * 3600 * 1000


class InternalTopics(NamedTuple):
    forwarded: str
    journal: str
    closed: str
    monitor: str
    monitor_state: str

    @classmethod
    def of(cls, settings: Settings) -> "InternalTopics":
        return cls(*(f"{settings.kafka.group_id}.{name.replace('_', '-')}" for name in cls._fields))


def public_specs(settings: Settings) -> list[TopicSpec]:
    topics = settings.topics
    roomy = {MAX_BYTES: str(settings.join.max_message_bytes + MEBIBYTE)}
    return [
        *(TopicSpec(source.topic, topics.partitions, APPEND_TIME | roomy) for source in topics.all_inputs),
        *(
            TopicSpec(name, 1 if name == topics.dead_letters else topics.partitions, APPEND_TIME | roomy)
            for name in settings.output_topics
        ),
    ]


def internal_specs(settings: Settings, homes: int) -> list[TopicSpec]:
    names = InternalTopics.of(settings)
    longest_window_ms = 1000 * max(
        settings.join.remember_complete_seconds, settings.join.remember_incomplete_seconds
    )

    def kept(retention_ms: float) -> dict[str, str]:
        return {MAX_BYTES: str(16 * MEBIBYTE), CLEANUP: "delete", "retention.ms": str(int(retention_ms))}

    compacted = {
        MAX_BYTES: str(16 * MEBIBYTE),
        CLEANUP: "compact",
        "segment.bytes": str(64 * MEBIBYTE),
        **APPEND_TIME,
    }
    return [
        TopicSpec(names.journal, homes, compacted),
        TopicSpec(names.forwarded, homes, kept(_OUTAGE_MS) | APPEND_TIME),
        TopicSpec(names.closed, 2 * homes, kept(longest_window_ms + _OUTAGE_MS) | APPEND_TIME),
        TopicSpec(names.monitor, 1, kept(_OUTAGE_MS) | APPEND_TIME),
        TopicSpec(names.monitor_state, 1, compacted),
    ]


def creation_command(spec: TopicSpec) -> str:
    configs = "".join(f" --config {name}={value}" for name, value in spec.config.items())
    return f"kafka-topics.sh --create --topic {spec.name} --partitions {spec.partitions}{configs}"


def _create_missing(log: Log, specs: list[TopicSpec]) -> dict[str, int]:
    """Returns each topic's partition count."""
    names = [spec.name for spec in specs]
    existing = log.partition_counts(names)
    missing = [spec for spec in specs if spec.name not in existing]
    if not missing:
        return existing
    try:
        log.create_topics(missing)
    except AccessError as error:
        commands = "\n".join(f"  {creation_command(spec)}" for spec in missing)
        raise AccessError(f"{error}\nCreate the missing topics:\n{commands}") from None
    logger.info("created the topics %s", ", ".join(spec.name for spec in missing))
    return {spec.name: spec.partitions for spec in missing} | log.partition_counts(names)


def ensure_topics(log: Log, settings: Settings) -> dict[str, int]:
    """Create the missing input and output topics. Returns their partition counts."""
    return _create_missing(log, public_specs(settings))


def ensure_worker_topics(log: Log, settings: Settings) -> None:
    """Create every missing topic, and refuse settings of existing ones that would lose data."""
    journal = InternalTopics.of(settings).journal
    inputs = [source.topic for source in settings.topics.all_inputs]
    counts = log.partition_counts([*inputs, journal])
    homes = counts.get(journal) or max(counts.get(topic, settings.topics.partitions) for topic in inputs)
    counts = _create_missing(log, public_specs(settings) + internal_specs(settings, homes))
    configs = log.topic_configs(counts)
    for problem in unsafe_configs(settings, configs):
        raise SettingsError(problem)
    for topic in inputs:
        if not keeps_append_time(configs.get(topic, APPEND_TIME)):
            logger.warning("%s", append_time_advice(topic))


def keeps_append_time(config: Mapping[str, str]) -> bool:
    return config.get(TIMESTAMP_TYPE) == APPEND_TIME[TIMESTAMP_TYPE]


def append_time_advice(topic: str) -> str:
    return (
        f"topic {topic} keeps producers' timestamps, which are ignored, so in a backlog no deadline fires "
        f"until all of it is read; set {TIMESTAMP_TYPE}=LogAppendTime on it"
    )


def unsafe_configs(settings: Settings, configs: dict[str, dict[str, str]]) -> list[str]:
    """Settings of existing topics under which rankings or state would be lost."""
    problems = []
    for spec in internal_specs(settings, 1):
        actual = configs.get(spec.name, {})
        for name in (CLEANUP, TIMESTAMP_TYPE, MAX_BYTES):
            wanted = spec.config[name]
            found = actual.get(name, wanted)
            if int(found) < int(wanted) if name == MAX_BYTES else found != wanted:
                problems.append(f"topic {spec.name} has {name}={found}; set it to {wanted}")
    for source in settings.topics.all_inputs:
        if "compact" in configs.get(source.topic, {}).get(CLEANUP, ""):
            problems.append(
                f"topic {source.topic} is compacted, which keeps only one ranking of each probe; "
                f"set {CLEANUP}=delete"
            )
    return problems

"""Judges existing topics against what the settings need. It has no I/O."""

from collections.abc import Iterator, Mapping

from fusion_worker.operations.findings import Finding, duration
from fusion_worker.operations.inspection import TopicState
from fusion_worker.settings import Settings
from fusion_worker.worker.topics import (
    APPEND_TIME,
    CLEANUP,
    MAX_BYTES,
    TIMESTAMP_TYPE,
    InternalTopics,
    keeps_append_time,
    unsafe_configs,
)

Configs = Mapping[str, Mapping[str, str]]

# What a dead letter adds to the message that it holds, at most.
_DEAD_LETTER_BYTES = 2048
# For each candidate of a result: its id at the longest, its score, and a rank from each matcher.
_CANDIDATE_BYTES, _RANK_BYTES = 280, 10
_SAFE_REPLICAS = 3


def alter_command(topic: str, name: str, value: object) -> str:
    return f"kafka-configs.sh --alter --topic {topic} --add-config {name}={value}"


def input_topics(settings: Settings) -> list[str]:
    return [source.topic for source in settings.topics.all_inputs]


def rights(settings: Settings, states: Mapping[str, TopicState]) -> Iterator[Finding]:
    for topic, state in states.items():
        if topic in InternalTopics.of(settings):
            needed = {"Read", "Write"}
        else:
            needed = {"Read"} if topic in input_topics(settings) else {"Write"}
        if lacking := sorted(needed - state.rights):
            fix = f"grant the workers' principal {' and '.join(lacking)} on it"
            yield Finding("problem", "ACLs", f"a worker cannot use topic {topic}", fix)
        if "DescribeConfigs" not in state.rights:
            text = f"the settings of topic {topic} are hidden, and so not checked"
            yield Finding("warning", "ACLs", text, "grant the workers' principal DescribeConfigs on it")


def topic_settings(settings: Settings, configs: Configs) -> Iterator[Finding]:
    for text in unsafe_configs(settings, {topic: dict(config) for topic, config in configs.items()}):
        yield Finding("problem", "topic settings", text)
    letters = settings.topics.dead_letters
    if "compact" in configs.get(letters, {}).get(CLEANUP, ""):
        text = f"topic {letters} is compacted, so it refuses dead letters, which have no key"
        yield Finding("problem", "topic settings", text, alter_command(letters, CLEANUP, "delete"))


def append_time(settings: Settings, configs: Configs) -> Iterator[Finding]:
    wanted = APPEND_TIME[TIMESTAMP_TYPE]
    for topic in input_topics(settings):
        if topic in configs and not keeps_append_time(configs[topic]):
            text = (
                f"topic {topic} keeps producers' timestamps: in a backlog no deadline fires until all of "
                "it is read, and a matcher's wrong clock can expire rankings early"
            )
            yield Finding("problem", "append time", text, alter_command(topic, TIMESTAMP_TYPE, wanted))


def retention(settings: Settings, configs: Configs) -> Iterator[Finding]:
    join, internal = settings.join, InternalTopics.of(settings)
    incomplete_ms = 1000 * (join.remember_incomplete_seconds + join.timeout_seconds)
    revising = "a revision reads the earlier rankings again, for up to join.remember_incomplete_seconds"
    needs = dict.fromkeys(input_topics(settings), (incomplete_ms, revising))
    needs[internal.closed] = (
        max(incomplete_ms, 1000 * join.remember_complete_seconds),
        "it holds the memory of closed probes, without which a repeat gets a second result",
    )
    needs[internal.forwarded] = (
        1000 * (join.timeout_seconds + join.forward_wait_seconds),
        "it holds rankings on their way to another worker",
    )
    for topic, (needed_ms, why) in needs.items():
        config = configs.get(topic, {})
        if 0 <= (kept_ms := int(config.get("retention.ms", -1))) < needed_ms:
            text = (
                f"topic {topic} keeps records for {duration(kept_ms)} and needs {duration(needed_ms)}: {why}"
            )
            yield Finding(
                "problem", "retention", text, alter_command(topic, "retention.ms", round(2 * needed_ms))
            )
        if (kept_bytes := int(config.get("retention.bytes", -1))) >= 0:
            text = f"topic {topic} deletes records, however new, beyond {kept_bytes:,} bytes a partition"
            yield Finding("warning", "retention", text, alter_command(topic, "retention.bytes", -1))
    for topic, config in configs.items():
        if config.get("retention.ms") == "-1" and topic not in (internal.journal, internal.monitor_state):
            fix = "set retention.ms to what your rules on personal data allow"
            yield Finding("warning", "retention", f"topic {topic} keeps its records for ever", fix)


def size_limits(settings: Settings, configs: Configs) -> Iterator[Finding]:
    topics, allowed_bytes = settings.topics, settings.join.max_message_bytes
    limits = {topic: int(config[MAX_BYTES]) for topic, config in configs.items()}
    inputs = {topic: limits[topic] for topic in input_topics(settings) if topic in limits}
    for topic, limit in inputs.items():
        if limit < allowed_bytes:
            text = f"topic {topic} refuses batches above {limit:,} bytes, short of join.max_message_bytes"
            yield Finding("note", "size limits", text)
    letter_bytes = min(max(inputs.values(), default=allowed_bytes), allowed_bytes) + _DEAD_LETTER_BYTES
    result_bytes = _DEAD_LETTER_BYTES + settings.fusion.top_k * (
        _CANDIDATE_BYTES + _RANK_BYTES * len(settings.matchers) * (3 if settings.fusion.explain else 1)
    )
    for topic, needed, effect in (
        (topics.dead_letters, letter_bytes, "a large dead letter is cut short, and cannot be resent"),
        (topics.results, result_bytes, "a result with long ids may lose candidates"),
        (topics.revisions, result_bytes, "a revision with long ids may lose candidates"),
    ):
        if limits.get(topic, needed) < needed:
            text = f"topic {topic} takes {limits[topic]:,} bytes a record, so {effect}"
            fix = alter_command(topic, MAX_BYTES, needed)
            hopeless = limits[topic] < _DEAD_LETTER_BYTES
            yield Finding("problem" if hopeless else "warning", "size limits", text, fix)


def replication(states: Mapping[str, TopicState], configs: Configs, brokers: int) -> Iterator[Finding]:
    def least_in_sync(topic: str) -> int:
        return int(configs.get(topic, {}).get("min.insync.replicas", 1))

    if single := [topic for topic, state in states.items() if state.replicas == 1]:
        text = f"losing a broker's disk loses rankings and results: there is one copy of {', '.join(single)}"
        fix = f"run {_SAFE_REPLICAS} brokers or more, and reassign each topic to {_SAFE_REPLICAS} replicas"
        # One broker is plainly a trial. In a larger cluster, a single copy is an oversight.
        yield Finding("warning" if brokers == 1 else "problem", "replication", text, fix)
    for topic, state in states.items():
        if state.leaderless:
            text = f"{state.leaderless} partitions of topic {topic} have no leader"
            yield Finding("problem", "replication", text, "bring back the brokers that hold them")
        elif state.in_sync < min(least_in_sync(topic), state.replicas):
            text = f"topic {topic} refuses writes: {state.in_sync} replicas are in sync, of {state.replicas}"
            yield Finding("problem", "replication", text, "bring back the brokers that hold it")
        elif state.in_sync < state.replicas:
            text = f"topic {topic} has only {state.in_sync} of {state.replicas} replicas in sync"
            yield Finding("warning", "replication", text, "see why a broker is down or behind")
        if state.replicas >= _SAFE_REPLICAS and topic in configs and least_in_sync(topic) < 2:
            text = f"topic {topic} may acknowledge a record that only one broker holds"
            yield Finding("warning", "replication", text, alter_command(topic, "min.insync.replicas", 2))
        if configs.get(topic, {}).get(unclean := "unclean.leader.election.enable") == "true":
            text = f"topic {topic} may elect a leader that lacks committed records"
            yield Finding("problem", "replication", text, alter_command(topic, unclean, "false"))

"""The checks of `doctor` that ask the cluster."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing

from fusion_worker.errors import FusionError
from fusion_worker.log.connect import connect
from fusion_worker.log.interface import Log, Partition
from fusion_worker.log.tuning import CLIENT_ID
from fusion_worker.operations import topic_checks
from fusion_worker.operations.findings import Finding, checked
from fusion_worker.operations.inspection import Inspector, TopicState
from fusion_worker.settings import Settings
from fusion_worker.worker.journal import find_home_count
from fusion_worker.worker.lookback import Lookback
from fusion_worker.worker.topics import InternalTopics, creation_command, internal_specs, public_specs

_OWN_TOPICS = {
    "__consumer_offsets": "offsets.topic.replication.factor",
    "__transaction_state": "transaction.state.log.replication.factor",
}


def cluster_findings(settings: Settings) -> Iterator[Finding]:
    with closing(connect(settings.kafka)) as log, closing(Inspector(settings.kafka)) as inspector:
        unreachable = inspector.unreachable()
        for (host, port), error in unreachable.items():
            text = f"the cluster advertises {host}:{port}, which cannot be reached from here: {error}"
            yield Finding(
                "problem", "broker", text, "start it, or correct its advertised.listeners or the network"
            )
        if not unreachable:
            yield from _Examination(settings, log, inspector).findings()


class _Examination:
    def __init__(self, settings: Settings, log: Log, inspector: Inspector) -> None:
        self._settings, self._log, self._inspector = settings, log, inspector
        self._internal = InternalTopics.of(settings)
        self._inputs = topic_checks.input_topics(settings)
        names = [*(spec.name for spec in public_specs(settings)), *self._internal]
        self._states, self._hidden = inspector.topics(names)
        # As a worker would choose it, unless one has stored its choice.
        sized_by = [self._internal.journal] if self._internal.journal in self._states else self._inputs
        self._homes = max(
            self._states[topic].partitions if topic in self._states else settings.topics.partitions
            for topic in sized_by
        )

    def findings(self) -> Iterator[Finding]:
        settings, states, kafka = self._settings, self._states, self._settings.kafka
        brokers = len(self._inspector.addresses)
        reached = f"{brokers} reached through {kafka.bootstrap_servers}, by {kafka.security_protocol}"
        yield from checked("broker", self._broker(), reached)
        yield from checked("ACLs", self._rights(), "nothing that a worker needs is seen to be missing")
        yield from checked("topics", self._topics(), f"{len(states)} found")
        configs = self._log.topic_configs(states) if states else {}
        checks: Mapping[str, Iterable[Finding]] = {
            "topic settings": topic_checks.topic_settings(settings, configs),
            "append time": topic_checks.append_time(settings, configs),
            "retention": topic_checks.retention(settings, configs),
            "size limits": topic_checks.size_limits(settings, configs),
            "replication": topic_checks.replication(states, configs, brokers),
        }
        for subject, findings in checks.items() if states else ():
            yield from checked(subject, findings, f"in order on the {len(configs)} topics that could be read")
        yield from checked("group", self._group())

    def _broker(self) -> Iterator[Finding]:
        kafka, brokers = self._settings.kafka, len(self._inspector.addresses)
        if not kafka.uses_tls and any(
            host not in ("127.0.0.1", "::1", "localhost") for host, _ in kafka.addresses
        ):
            fix = "set kafka.security_protocol to SSL or SASL_SSL"
            yield Finding("warning", "broker", "rankings name people, and travel unencrypted", fix)
        config = self._inspector.broker_config()
        for setting, lowest, highest in (
            ("session_timeout_seconds", "group.min.session.timeout.ms", "group.max.session.timeout.ms"),
            ("transaction_timeout_seconds", "", "transaction.max.timeout.ms"),
        ):
            low, high = (
                float(config.get(name, none)) / 1000 for name, none in ((lowest, 0), (highest, "inf"))
            )
            if not low <= getattr(kafka, setting) <= high:
                fix = f"set it between {low:g} and {high:g}"
                yield Finding("problem", "broker", f"kafka.{setting} is outside what the broker allows", fix)
        existing, hidden = self._inspector.topics(_OWN_TOPICS)
        for topic, name in _OWN_TOPICS.items():
            if topic not in [*existing, *hidden] and int(config.get(name, 1)) > brokers:
                text = f"{name} is {config[name]} with {brokers} running, so no transaction can commit"
                yield Finding("problem", "broker", text, f"add brokers, or set {name}={brokers} on each")

    def _rights(self) -> Iterator[Finding]:
        for topic in self._hidden:
            fix = "grant the workers' principal the rights in docs/security.md"
            yield Finding("problem", "ACLs", f"there is no right at all on topic {topic}", fix)
        yield from topic_checks.rights(self._settings, self._states)
        self._inspector.check_transactional_id(f"{self._settings.kafka.group_id}-0")

    def _topics(self) -> Iterator[Finding]:
        specs = public_specs(self._settings) + internal_specs(self._settings, self._homes)
        missing = [spec for spec in specs if spec.name not in [*self._states, *self._hidden]]
        refusals = self._inspector.creation_refusals(missing) if missing else {}
        for spec in missing:
            if spec.name in refusals:
                text = f"topic {spec.name} is missing, and a worker {refusals[spec.name]}"
                yield Finding("problem", "topics", text, creation_command(spec))
        if to_create := [spec.name for spec in missing if spec.name not in refusals]:
            yield Finding("note", "topics", f"missing, until a worker creates them: {', '.join(to_create)}")
        if all(self._readable(self._states.get(topic)) for topic in self._internal):
            with closing(self._log.reader()) as reader:
                lookback = Lookback(self._log, reader, time.monotonic, self._patience())
                self._homes = find_home_count(self._log, lookback, self._internal)

    def _group(self) -> Iterator[Finding]:
        name, group = self._settings.kafka.group_id, self._inspector.group()
        if group is None:
            yield Finding("note", "group", f"no worker has joined {name} yet")
            return
        if strangers := sorted(set(group.client_ids) - {CLIENT_ID}):
            text = f"{name} is also used by {', '.join(strangers)}, which would take work from the workers"
            yield Finding("problem", "group", text, "give the other application a group id of its own")
        partitions = [
            Partition(topic, number)
            for topic in (*self._inputs, self._internal.forwarded)
            if self._readable(self._states.get(topic))
            for number in range(self._states[topic].partitions)
        ]
        committed = self._log.committed_offsets(partitions)
        starts, ends = self._log.start_offsets(partitions), self._log.end_offsets(partitions)
        for topic in sorted({at.topic for at, offset in committed.items() if offset < starts[at]}):
            text = f"topic {topic} has deleted records that no worker read"
            fix = "have the matchers send that period again, and raise the topic's retention"
            yield Finding("problem", "group", text, fix)
        lag = sum(max(ends[at] - max(committed.get(at, 0), starts[at]), 0) for at in partitions)
        workers = group.client_ids.count(CLIENT_ID)
        text = f"{name} is {group.state}; workers: {workers}, homes: {self._homes}, lag: {lag:,} offsets"
        if not workers:
            yield Finding("warning", "group", text, "start a worker")
        elif workers > self._homes:
            yield Finding("note", "group", f"{text}. Workers beyond the number of homes only stand by")
        else:
            yield Finding("ok", "group", text)

    @staticmethod
    def _readable(state: TopicState | None) -> bool:
        return state is not None and "Read" in state.rights and not state.leaderless

    def _patience(self) -> Callable[[], None]:
        deadline = time.monotonic() + 2 * self._settings.kafka.request_timeout_seconds

        def check() -> None:
            if time.monotonic() > deadline:
                raise FusionError(f"topic {self._internal.journal} could not be read in time")

        return check

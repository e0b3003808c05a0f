"""Group membership through `KafkaConsumer`, with every partition paused."""

import time
from collections.abc import Collection
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor

from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.credentials import sasl_options, tls_context
from fusion_worker.log.interface import Assignment
from fusion_worker.log.kafka_python.faults import fault
from fusion_worker.log.membership import Announce
from fusion_worker.log.tuning import CLIENT_ID

_POLL_MS = 400
_LEAVE_MS = 1000
_METADATA_PAUSE_SECONDS = 0.05


class KafkaPythonGroupConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: KafkaSettings, topic: str, announce: Announce) -> None:
        self._announce = announce
        self._group_id = settings.group_id
        self._topic = topic
        session_ms = round(settings.session_timeout_seconds * 1000)
        request_ms = round(settings.request_timeout_seconds * 1000)
        # A frozen coordinator must be given up on in time to find its successor within the session.
        answer_ms = max(min(request_ms, session_ms // 3), 1000)
        self._consumer = KafkaConsumer(
            bootstrap_servers=settings.bootstrap_servers.split(","),
            client_id=CLIENT_ID,
            group_id=settings.group_id,
            partition_assignment_strategy=[RangePartitionAssignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=round(settings.heartbeat_seconds * 1000),
            # Also how long a rebalance waits for a member, and a member for a frozen coordinator.
            max_poll_interval_ms=max(session_ms, request_ms),
            request_timeout_ms=answer_ms,
            bootstrap_timeout_ms=request_ms,
            fetch_max_wait_ms=answer_ms // 2,
            reconnect_backoff_max_ms=1000,
            retry_backoff_ms=200,  # Also how often an idle `poll` wakes.
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            metrics_enabled=False,
            security_protocol=settings.security_protocol,
            ssl_context=tls_context(settings),
            **sasl_options(settings),
        )
        self._consumer.subscribe([topic], listener=self)

    def poll(self) -> None:
        # A leader that has not heard of the topic yet would hand out an empty generation first.
        if not self._consumer._cluster.partitions_for_topic(self._topic):
            self._consumer._cluster.request_update()
            time.sleep(_METADATA_PAUSE_SECONDS)
            return
        try:
            self._consumer.poll(_POLL_MS)
        except errors.BrokerResponseError as error:
            raise fault(error.errno, f"join group {self._group_id}") from None

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=_LEAVE_MS)

    # The library calls these on its I/O thread, which is also the only one that starts a generation.

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # Or the library would ask the broker for a position.
        metadata = self._consumer.group_metadata()
        # Without a generation the broker would check nothing. The library joins again in that case.
        if metadata.generation_id >= 0:
            self._announce(Assignment(tuple(sorted(each.partition for each in assigned)), metadata))

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self._announce(None)

    on_partitions_lost = on_partitions_revoked

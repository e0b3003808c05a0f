"""Times a takeover after kill -9 in mid-transaction, with a full memory and default timers everywhere.

python -m benchmarks.takeover [--client confluent] [--incomplete 1300000]
"""

import argparse
import contextlib
import signal
import tempfile
import threading
import time

import msgspec
from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from benchmarks import tables
from benchmarks.contestants import CLIENTS
from fusion_worker.messages import Ranking
from tests.broker.cluster import Cluster
from tests.running import Deployment, wait_until

MATCHERS = ["a", "b", "c", "d"]
PROBES_PER_SECOND, TICKS_PER_SECOND = 500, 50
PUBLISH_TARGET_SECONDS, READER_TARGET_SECONDS = 5, 15


def rankings(prefix, numbers, statuses=(None,) * 4):
    """Ids as long as a UUID. The lists are short, as the memory of closed probes does not hold them."""
    pairs = list(zip(MATCHERS, statuses, strict=True))
    return (Ranking(f"{prefix}{n:035x}", name, [n], status=status) for n in numbers for name, status in pairs)


def fill(deployment, prefix, count, statuses):
    for first in range(0, count, 50_000):
        deployment.send(rankings(prefix, range(first, min(first + 50_000, count)), statuses))
    deployment.wait_consumed(600)


class Traffic(threading.Thread):
    """Sends steadily, and notes when a read_committed reader sees each result."""

    def __init__(self, deployment, consumer):
        super().__init__(daemon=True)
        self.deployment, self.consumer = deployment, consumer
        self.sent, self.seen_at, self.running = 0, {}, True

    def run(self):
        due = time.monotonic()
        while self.running:
            numbers = range(self.sent, self.sent + PROBES_PER_SECOND // TICKS_PER_SECOND)
            self.deployment.send(rankings("f", numbers))
            self.sent, due = numbers.stop, due + 1 / TICKS_PER_SECOND
            for message in self.consumer.consume(10_000, max(due - time.monotonic(), 0)):
                probe = msgspec.msgpack.decode(message.value())["probe"]
                assert probe not in self.seen_at, "a repeated result"
                self.seen_at[probe] = time.monotonic()

    def all_seen_at(self, count):
        probes = [f"f{number:035x}" for number in range(count)]
        wait_until(lambda: all(probe in self.seen_at for probe in reversed(probes)), 120)
        return max(self.seen_at[probe] for probe in probes)


def kill_in_mid_transaction(victim, deployment, consumer):
    """Freeze it, and kill it only if its transaction is then holding a reader back."""
    partitions = deployment.partitions(deployment.settings.topics.results)
    while True:
        victim.signal(signal.SIGSTOP)
        stopped_at, ends = time.monotonic(), deployment.log.end_offsets(partitions)
        time.sleep(0.3)
        if any(consumer.get_watermark_offsets(TopicPartition(*p), 5)[1] < end for p, end in ends.items()):
            victim.kill()
            return stopped_at
        victim.signal(signal.SIGCONT)
        time.sleep(0.1)


def measure(broker, folder, client, complete, incomplete):
    sections = {"kafka": {"client": client}, "topics": {"partitions": 12}}
    reading = {"bootstrap.servers": broker.bootstrap_servers, "group.id": "reader", "fetch.wait.max.ms": 25}
    with (
        Deployment(broker, folder, MATCHERS, quick=False, **sections) as deployment,
        contextlib.closing(Consumer(reading)) as consumer,
        contextlib.closing(Consumer(reading)) as inspector,
    ):
        victim, heir = deployment.start_sharing(2)
        fill(deployment, "i", incomplete, [None, None, None, "failed"])
        fill(deployment, "c", complete, [None] * 4)
        results = deployment.partitions(deployment.settings.topics.results)
        consumer.assign([TopicPartition(*partition, OFFSET_END) for partition in results])
        consumer.consume(1, 2)
        traffic = Traffic(deployment, consumer)
        traffic.start()
        time.sleep(3)
        killed_at = kill_in_mid_transaction(victim, deployment, inspector)
        sent = traffic.sent
        wait_until(lambda: heir.metric("fusion_homes") == len(results))
        assigned_at = time.monotonic() - heir.metric("fusion_recovery_seconds")
        seen_at = traffic.all_seen_at(sent)
        traffic.running = False
        traffic.join()
        remembered = [
            heir.metric("fusion_remembered_probes", memory=name) for name in ("complete", "incomplete")
        ]
    publish_seconds, reader_seconds = seen_at - assigned_at, seen_at - killed_at
    tables.row(
        client,
        *(f"{count:,.0f}" for count in remembered),
        f"{publish_seconds:.1f} s: {tables.verdict(publish_seconds <= PUBLISH_TARGET_SECONDS)}",
        f"{reader_seconds:.1f} s: {tables.verdict(reader_seconds <= READER_TARGET_SECONDS)}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", action="append", choices=CLIENTS)
    parser.add_argument("--complete", type=int, default=300 * PROBES_PER_SECOND)
    parser.add_argument(
        "--incomplete", type=int, default=1_300_000, help="the default about fills their memory"
    )
    options = parser.parse_args()
    tables.heading(
        f"One of two workers is killed at {PROBES_PER_SECOND} probes a second.",
        *("Client", "Complete probes remembered", "Incomplete"),
        f"Assignment to results (target {PUBLISH_TARGET_SECONDS} s)",
        f"Kill to results (target {READER_TARGET_SECONDS} s)",
    )
    with (
        Cluster(quick_timers=False, jvm_options=("-Xmx1g",)) as broker,
        tempfile.TemporaryDirectory() as folder,
    ):
        for client in options.client or CLIENTS:
            measure(broker, folder, client, options.complete, options.incomplete)


if __name__ == "__main__":
    main()

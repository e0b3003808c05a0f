"""How to build and start the product and each of its peers."""

import shutil
import subprocess
import sys

from benchmarks.environments import CACHE, HERE, build_if_changed, peer_python
from tests.broker.java import java
from tests.running import PROGRAM, WorkerProcess

CLIENTS = ("kafka-python", "confluent")
# Fewer, larger transactions and fetches, and room to cache all that one transaction touches.
STREAMS_TUNING = {
    "commit.interval.ms": 1000,
    "statestore.cache.max.bytes": 128 << 20,
    "producer.batch.size": 256 << 10,
    "consumer.receive.buffer.bytes": -1,
    "consumer.check.crcs": "false",
    "consumer.max.poll.records": 2000,
}
THROUGHPUT_JVM = ("-Xmx1g", "-Xms1g", "-XX:+UseParallelGC")


class Contestant:
    warm_up_seconds = 1.0

    def prepare(self):
        """Install or build what it needs."""

    def sections(self):
        """Its part of the deployment's settings."""
        return {}

    def start(self, deployment):
        settings = deployment.settings
        addresses = [settings.kafka.bootstrap_servers, settings.kafka.group_id]
        addresses += [settings.topics.rankings, settings.topics.results, str(len(settings.matchers))]
        command = self._command(addresses, deployment)
        environment = {"PYTHONPATH": str(HERE.parent)}
        deployment.workers.append(
            WorkerProcess(command, deployment.folder / f"{deployment.name}.log", environment)
        )
        return deployment.workers[-1]


class Product(Contestant):
    """Default settings but for those given. `instrument` is a mode of `benchmarks.instrumented`."""

    def __init__(self, client, instrument=None, **sections):
        self.name = f"fusion-worker, {client}"
        self._sections = {"kafka": {"client": client}, "fusion": {"strategy": "linear"}, **sections}
        self._program = (
            [sys.executable, "-m", "benchmarks.instrumented", instrument] if instrument else [PROGRAM]
        )

    def sections(self):
        return self._sections

    def start(self, deployment):
        return deployment.start(self._program, {"PYTHONPATH": str(HERE.parent)})


class PlainLoop(Contestant):
    def __init__(self, client):
        self.name, self._client = f"Plain loop, {client}", client

    def _command(self, addresses, deployment):
        message_format = deployment.settings.topics.rankings_format
        return [sys.executable, "-m", "benchmarks.peers.loop", self._client, *addresses, message_format]


class QuixStreams(Contestant):
    name = "Quix Streams"

    def prepare(self):
        self._python = peer_python("quix")

    def _command(self, addresses, deployment):
        return [self._python, "-m", "benchmarks.peers.quix", *addresses, deployment.folder / deployment.name]


class KafkaStreams(Contestant):
    """Untuned, it has every default of Kafka Streams and of the JVM, but for `exactly_once_v2`."""

    name = "Kafka Streams"
    warm_up_seconds = 20.0  # the JIT compiler's time must not count against it
    _folder = CACHE / "streams"

    def __init__(self, tuned):
        self._tuned = tuned

    def prepare(self):
        def build(folder):
            shutil.copytree(source, folder)
            goals = ["compile", "dependency:copy-dependencies"]
            subprocess.run(["mvn", "-B", "-q", *goals], cwd=folder, check=True, stdout=sys.stderr)

        source = HERE / "peers" / "streams"
        build_if_changed(self._folder, [source / "pom.xml", *sorted(source.rglob("*.java"))], build)

    def _command(self, addresses, deployment):
        settings = {"state.dir": deployment.folder, **(STREAMS_TUNING if self._tuned else {})}
        return [
            java(),
            *(THROUGHPUT_JVM if self._tuned else ()),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("-cp", f"{self._folder}/target/classes:{self._folder}/target/dependency/*", "StreamsPeer"),
            *addresses,
            *(f"{name}={value}" for name, value in settings.items()),
        ]


def chosen(contestants, words):
    """Those with one of the words in their name, built and ready to start."""
    picked = [each for each in contestants if any(word.lower() in each.name.lower() for word in words)]
    for contestant in picked:
        contestant.prepare()
    return picked

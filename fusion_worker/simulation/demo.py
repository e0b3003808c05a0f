"""The real worker over an in-process log, fed by the simulator."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from fusion_worker.errors import SettingsError
from fusion_worker.evaluation.fitting import fit
from fusion_worker.fusion.encoding import decode_result
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.pipeline import Pipeline
from fusion_worker.fusion.recipe import Recipe
from fusion_worker.log.interface import ANY_PARTITION, Outgoing, Partition
from fusion_worker.log.memory import MemoryLog
from fusion_worker.matchers import Matchers
from fusion_worker.messages import Ranking
from fusion_worker.monitor.settings import MonitorSettings
from fusion_worker.reports.progress import Progress
from fusion_worker.settings import JoinSettings, MetricsSettings, Settings, TopicSettings
from fusion_worker.simulation import feed
from fusion_worker.simulation.scoreboard import Scoreboard
from fusion_worker.simulation.simulator import Mix, Scenario, Simulator, Traveller
from fusion_worker.worker.health import Health
from fusion_worker.worker.http import serving
from fusion_worker.worker.loop import Worker
from fusion_worker.worker.metrics import Metrics, new_registry
from fusion_worker.worker.reload import Strategies
from fusion_worker.worker.topics import ensure_topics

SCENARIO = Scenario()
DRIFT = Mix("face_a", "face_b", 0.2)
TARGET_FPIR = 0.01
_TRAINING_PROBES = 3_000
_PROBES_PER_SECOND = 1_000
_KEPT_RECORDS = 20_000


class Demo:
    """`say` prints a line of the story, and `show` the progress of a stage."""

    def __init__(self, probes: int, seed: int, say: Callable[[str], None], show: Progress) -> None:
        self._probes, self._seed, self._say, self._show = probes, seed, say, show
        self._matchers = Matchers(SCENARIO.names)
        # Built without validation, which would read the environment of a real deployment.
        self._settings = Settings.model_construct(
            matchers=SCENARIO.names,
            topics=TopicSettings(partitions=1),
            join=JoinSettings(timeout_seconds=1),
            monitor=MonitorSettings(max_probes_per_second=1e9),
        )
        self._log = MemoryLog()
        self._reader = self._log.reader()
        self._board = Scoreboard(SCENARIO.names)
        self._alarms: list[str] = []

    def run(self, port: int | None) -> str:
        """Returns the report."""
        logging.getLogger("fusion_worker.monitor").setLevel(logging.ERROR)  # alarms are told below
        metrics, health = Metrics(new_registry(), self._matchers.names), Health()
        with contextlib.ExitStack() as stack:
            try:
                chosen = MetricsSettings() if port is None else MetricsSettings(port=port)
                port = stack.enter_context(serving(chosen, metrics.registry, health))
            except SettingsError:
                if port is not None:
                    raise
                port = stack.enter_context(serving(MetricsSettings(port=0), metrics.registry, health))
            self._say(f"Metrics are at http://127.0.0.1:{port}/metrics while this runs.")
            strategies = Strategies(Pipeline(Recipe(model=self._fit())), hang_seconds=10, shadows=[])
            self._work(Worker(self._settings, strategies, self._log, metrics, health))
        leak = f"{DRIFT.share:.0%} of {DRIFT.source}'s scores leaked into {DRIFT.target}'s"
        drift = f"From probe {self._probes // 2:,}, {leak}."
        alarms = [f"Drift alarm: {alarm}" for alarm in self._alarms] or [
            "The monitor raised no alarm in so few probes."
        ]
        return "\n".join([self._board.text(TARGET_FPIR), "", drift, *alarms])

    def _fit(self) -> Model:
        stage = f"Fitting `calibrated` on {_TRAINING_PROBES:,} other travellers (a first run also compiles)"
        self._show(stage, 0, None)
        travellers = list(Simulator(SCENARIO, self._seed + 1).travellers(_TRAINING_PROBES))
        rankings = [ranking for traveller in travellers for ranking in traveller.rankings]
        truth = {traveller.probe: traveller.identity for traveller in travellers}
        return fit(rankings, "calibrated", truth=truth, target_fpir=TARGET_FPIR, check=False)

    def _work(self, worker: Worker) -> None:
        topics = self._settings.topics
        ensure_topics(self._log, self._settings)
        self._reader.assign({Partition(topics.results, 0): 0, Partition(topics.revisions, 0): 0})
        with ThreadPoolExecutor(1, "worker") as pool:
            running = pool.submit(worker.run)

            def look(wait_seconds: float) -> None:
                if running.done():
                    running.result()
                self._collect(worker, wait_seconds)

            def publish(rankings: list[Ranking]) -> None:
                keys = [ranking.probe.encode() for ranking in rankings]
                self._log.publish(
                    Outgoing(
                        topics.rankings, ANY_PARTITION, keys, list(map(msgspec.msgpack.encode, rankings))
                    )
                )
                look(0)

            try:
                while worker.context.health.not_ready:
                    look(0.05)
                feed.play(self._travellers(), _PROBES_PER_SECOND, publish)
                while self._board.waiting:
                    look(0.05)
                look(0.3)  # for the monitor's last summary
            finally:
                worker.stopping = True

    def _travellers(self) -> Iterator[Traveller]:
        script = feed.Script(self._probes, drift_after=self._probes // 2, drift=DRIFT)
        for traveller in feed.travellers(Simulator(SCENARIO, self._seed), script, self._matchers):
            self._board.expect(traveller)
            yield traveller

    def _collect(self, worker: Worker, wait_seconds: float) -> None:
        for chunk in self._reader.poll(wait_seconds):
            for value in filter(None, chunk.values):
                self._board.take(decode_result(value))
        # A long demo must not fill the memory.
        for partition, position in self._log.committed_offsets(
            [Partition(self._settings.topics.rankings, 0)]
        ).items():
            self._log.delete_before(partition, position - _KEPT_RECORDS)
        for alarm in map(str, worker.context.monitoring.fleet.alarms):
            if alarm not in self._alarms:
                self._alarms.append(alarm)
                self._say(f"Drift alarm: {alarm}")
        self._show("Fusing", self._board.results, self._probes)

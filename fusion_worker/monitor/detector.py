"""The drift detector of the worker, of `dependence` and of the benchmark. It has no I/O and no clock."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from fusion_worker.compiled import FloatArray
from fusion_worker.errors import InputError
from fusion_worker.monitor import layout, sequential
from fusion_worker.monitor.baseline import Baseline, PairBaseline
from fusion_worker.monitor.findings import Alarm, BaselineStatus, Staleness
from fusion_worker.monitor.observations import Observations
from fusion_worker.monitor.planning import make_plan
from fusion_worker.monitor.settings import MIN_BASELINE_PROBES, MonitorSettings
from fusion_worker.statistics.pairs import pairs_of


class Snapshot(msgspec.Struct):
    matchers: list[str]
    probes_seen: int
    pair_states: bytes
    alarms: list[Alarm]
    versions: dict[str, str]
    baseline_versions: dict[str, str]


class Detector:
    """Its findings depend on the order of the probes, never on how they are grouped into updates."""

    def __init__(
        self, names: Sequence[str], settings: MonitorSettings | None = None, baseline: Baseline | None = None
    ) -> None:
        self.names = tuple(names)
        self.pairs = pairs_of(self.names)
        self.probes_seen = 0
        self.versions: dict[str, str] = {}
        self._settings = settings or MonitorSettings()
        self._plans = np.zeros(len(self.pairs), layout.PLAN)
        self._plans["matchers"] = np.transpose(np.triu_indices(len(self.names), 1))
        self.accept(baseline)

    @classmethod
    def learner(cls, names: Sequence[str]) -> "Detector":
        """A detector that takes every probe into its baseline."""
        return cls(names, MonitorSettings(warm_up_probes=10**9))

    def accept(self, baseline: Baseline | None) -> None:
        """Close all alarms and start from this baseline. Pairs that it lacks warm up."""
        self._states = np.zeros(len(self.pairs), layout.STATE)
        self._open: dict[tuple[str, str], Alarm] = {}
        self.baseline_versions = dict(baseline.matcher_versions) if baseline else {}
        given = {pair.matchers: pair for pair in baseline.pairs} if baseline else {}
        for index, pair in enumerate(self.pairs):
            if (stored := given.get(pair)) and stored.probes >= MIN_BASELINE_PROBES:
                state = self._states[index]
                for counts, histogram in zip(state["counts"], (stored.plain, stored.weighted), strict=True):
                    counts[list(histogram)] = list(histogram.values())
                state["baseline_probes"] = stored.probes
                state["shared_firsts"] = math.nan if stored.shared_firsts is None else stored.shared_firsts
                state["size_means"] = stored.log_size_means
                state["size_squares"] = np.square(stored.log_size_deviations) * stored.probes
                self._freeze(index)

    def note_versions(self, versions: Mapping[str, str]) -> None:
        """Where the baseline names no version for a matcher, the first one seen stands in."""
        for name, version in versions.items():
            if name in self.names:
                self.versions[name] = version
                self.baseline_versions.setdefault(name, version)

    def update(self, observations: Observations) -> list[Alarm | Staleness]:
        """Take in probes. Return the alarms that they opened and the baselines that they made stale."""
        levels = np.array(observations.levels)  # always writable, or the kernel would compile twice
        log_sizes = np.log(np.maximum(observations.sizes, 1), dtype=np.float64)
        if levels.shape[1:] != (len(self.pairs), 3) or log_sizes.shape != (len(levels), len(self.names), 2):
            raise InputError("the observations are not of this detector's matchers")
        findings: list[Alarm | Staleness] = []
        events = self._plans["events"]
        while len(levels):
            taken = sequential.advance(
                self._states, self._plans, levels, log_sizes, self._settings.warm_up_probes
            )
            levels, log_sizes = levels[taken:], log_sizes[taken:]
            self.probes_seen += taken
            for index in events.nonzero()[0].tolist():
                findings += self._handle(index, int(events[index]))
                events[index] = 0
        return findings

    def _handle(self, index: int, events: int) -> Iterable[Alarm | Staleness]:
        pair, state, now = self.pairs[index], self._states[index], self.probes_seen - 1
        if events & sequential.WARMED:
            self._freeze(index)
        if events & (sequential.OPENED | sequential.CLOSED) and pair in self._open:
            self._open.pop(pair).closed_at_index = now
        if events & sequential.OPENED:
            changes = {name: change for name, change in self.version_changes.items() if name in pair}
            self._open[pair] = Alarm(pair, now, "up" if state["alarm"] > 0 else "down", changes)
            yield self._open[pair]
        if events & sequential.STALE_CHANGED and state["stale"]:
            sizes = [f"{name}'s {size}" for name in pair for size in ("gallery size", "list length")]
            changed = [size for bit, size in enumerate(sizes) if state["stale"] >> bit & 1]
            yield Staleness(pair, now, f"{' and '.join(changed)} changed")

    def _freeze(self, index: int) -> None:
        self._states[index]["frozen"] = True
        make_plan(self._states[index], self._plans[index], self._settings, len(self.pairs))

    @property
    def alarms(self) -> list[Alarm]:
        """The open ones, oldest first."""
        return list(self._open.values())

    @property
    def version_changes(self) -> dict[str, tuple[str, str]]:
        versions = ((name, self.baseline_versions.get(name, now), now) for name, now in self.versions.items())
        return {name: (then, now) for name, then, now in versions if then != now}

    @property
    def statuses(self) -> list[BaselineStatus]:
        flags = self._states[["frozen", "stale"]].tolist()
        return ["stale" if stale else "active" if frozen else "warming_up" for frozen, stale in flags]

    @property
    def baseline_probes(self) -> list[int]:
        return [int(probes) for probes in self._states["baseline_probes"]]

    @property
    def evidence(self) -> FloatArray:
        return sequential.evidence(self._states, self._plans)

    @property
    def shifts(self) -> FloatArray:
        """Each pair's recent overlap less its baseline's, in standard deviations: the larger of two."""
        plain, weighted = self._states["recent_z"].T
        active = self._states["frozen"] > self._states["stale"]
        return np.where(active, np.where(abs(plain) > abs(weighted), plain, weighted), np.nan)

    def baseline(self) -> Baseline | None:
        """What it has learned or was given, for the pairs with enough probes."""
        pairs = []
        for pair, state in zip(self.pairs, self._states, strict=True):
            if state["baseline_probes"] >= MIN_BASELINE_PROBES:
                plain, weighted = (
                    {level: count for level, count in enumerate(counts) if count}
                    for counts in state["counts"].tolist()
                )
                deviations = np.sqrt(state["size_squares"] / state["baseline_probes"])
                sizes = tuple(state["size_means"].tolist()), tuple(deviations.tolist())
                firsts = None if math.isnan(state["shared_firsts"]) else int(state["shared_firsts"])
                pairs.append(PairBaseline(pair, plain, weighted, *sizes, firsts))
        return Baseline(pairs=pairs, matcher_versions=dict(self.baseline_versions)) if pairs else None

    def snapshot(self) -> Snapshot:
        states = layout.packed(self._states)
        return Snapshot(
            list(self.names), self.probes_seen, states, self.alarms, self.versions, self.baseline_versions
        )

    def restore(self, snapshot: Snapshot, format_version: int = layout.STATE_FORMAT_VERSION) -> None:
        """Pairs are matched by name, so adding or removing a matcher leaves the others as they were."""
        try:
            states = layout.unpacked(snapshot.pair_states, format_version)
            stored = dict(zip(pairs_of(snapshot.matchers), states, strict=True))
        except (zlib.error, ValueError) as error:
            raise InputError(f"the monitor's state is damaged: {error}") from None
        self.accept(None)
        for index, pair in enumerate(self.pairs):
            if pair in stored:
                self._states[index] = stored[pair]
                if stored[pair]["frozen"]:
                    self._freeze(index)
        self.probes_seen = snapshot.probes_seen
        self._open = {alarm.matchers: alarm for alarm in snapshot.alarms if alarm.matchers in self.pairs}
        self.baseline_versions = snapshot.baseline_versions
        self.note_versions(snapshot.versions)

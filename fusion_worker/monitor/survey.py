"""The monitor run over files or lists: every statistic, and the alarms that a worker would raise."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from fusion_worker.align.aligner import Aligner, small_groups
from fusion_worker.align.batch import Batch
from fusion_worker.compiled import FloatArray
from fusion_worker.decode.checker import Checker
from fusion_worker.decode.report import Rejection
from fusion_worker.errors import InputError
from fusion_worker.files.archive import Archive
from fusion_worker.join.probe import Probe
from fusion_worker.matchers import Matchers
from fusion_worker.messages import Ranking
from fusion_worker.monitor.baseline import Baseline
from fusion_worker.monitor.detector import Detector
from fusion_worker.monitor.findings import Alarm, BaselineStatus, Staleness, shared_matcher
from fusion_worker.monitor.observations import Observations, latest_versions, observations_of
from fusion_worker.monitor.settings import MIN_BASELINE_PROBES, MonitorSettings
from fusion_worker.statistics.pairs import as_matrix
from fusion_worker.statistics.summary import PairDependence, Summary, default_window
from fusion_worker.statistics.weights import minimum_variance_weights

_TIMELINE_POINTS = 600


class Dependence(msgspec.Struct, kw_only=True):
    """What `fusion-worker dependence --json` prints."""

    format_version: int = 1
    matchers: list[str]
    probes: int
    window: int
    pairs: list[PairDependence]
    # Every alarm that opened, in order.
    alarms: list[Alarm]
    # The matcher that several alarmed pairs share.
    suspect: str | None
    stale_baselines: list[Staleness]
    # At the end of the input, in the order of `pairs`.
    baseline_statuses: list[BaselineStatus]
    # Rukhin's equation 6.4. A diagnostic only, as it ignores accuracy.
    weights: dict[str, float] | None

    def spearman_matrix(self) -> FloatArray:
        """Full coefficients on full lists and else partial ones; NaN where there is none."""
        values = np.array([pair.partial_spearman for pair in self.pairs], np.float64)
        return as_matrix(values, len(self.matchers))


class Moment(NamedTuple):
    probes: int
    evidence: FloatArray  # (pair, up or down)


class Survey:
    """Give it the probes in input order, then ask for the result."""

    def __init__(
        self,
        matchers: Matchers,
        *,
        depth: int | None = None,
        window: int | None = None,
        baseline: Baseline | None = None,
        settings: MonitorSettings | None = None,
    ) -> None:
        if len(matchers) < 2:
            raise InputError(
                f"dependence needs at least two matchers, and there is only {matchers.names[0]!r}"
            )
        if baseline:
            baseline.require_pair_of(matchers.names)
        self.timeline: list[Moment] = []
        self._names, self._aligner = matchers.names, Aligner(matchers, depth)
        self._summary = None if window is None else Summary(self._names, window)
        self._detector = Detector(self._names, settings, baseline)
        self._learner = Detector.learner(self._names)
        self._findings: list[Alarm | Staleness] = []
        self._stride_probes = 4

    def add(self, probes: Iterable[Probe]) -> None:
        for group in small_groups(probes):
            batch = self._aligner.align(group)
            self._summary = self._summary or Summary(self._names, default_window(batch))
            self._watch(group, observations_of(batch, self._summary.add(batch)))

    def result(self) -> Dependence:
        summary = self._filled()
        alarms = [finding for finding in self._findings if isinstance(finding, Alarm)]
        dependence = Dependence(
            matchers=list(self._names),
            probes=self._detector.probes_seen,
            window=summary.window,
            pairs=summary.pairs(),
            alarms=alarms,
            suspect=shared_matcher(alarms),
            stale_baselines=[finding for finding in self._findings if isinstance(finding, Staleness)],
            baseline_statuses=self._detector.statuses,
            weights=None,
        )
        if np.isfinite(matrix := dependence.spearman_matrix()).all():
            dependence.weights = dict(
                zip(self._names, minimum_variance_weights(matrix).tolist(), strict=True)
            )
        return dependence

    def baseline(self) -> Baseline:
        """A baseline of all the probes given."""
        if baseline := self._learner.baseline():
            return msgspec.structs.replace(baseline, matcher_versions=dict(self._detector.versions))
        raise InputError(
            f"a baseline needs {MIN_BASELINE_PROBES} probes for which two matchers each listed three "
            f"candidates or more, and there are {max(self._learner.baseline_probes)}"
        )

    def sample(self) -> Batch:
        return self._filled().sample()

    def _filled(self) -> Summary:
        if self._summary is None or not self._detector.probes_seen:
            raise InputError("there are no probes")
        return self._summary

    def _watch(self, probes: Sequence[Probe], observations: Observations) -> None:
        detector, start = self._detector, 0
        self._learner.update(observations)
        while start < len(probes):
            part = slice(start, start + self._stride_probes - detector.probes_seen % self._stride_probes)
            if not detector.probes_seen:
                detector.note_versions(latest_versions(probes[:1], self._names))
            detector.note_versions(latest_versions(probes[part], self._names))
            self._findings += detector.update(
                Observations(observations.levels[part], observations.sizes[part])
            )
            start = part.stop
            if detector.probes_seen % self._stride_probes == 0:
                self.timeline.append(Moment(detector.probes_seen, detector.evidence))
            if len(self.timeline) == _TIMELINE_POINTS:
                self.timeline, self._stride_probes = self.timeline[1::2], 2 * self._stride_probes


def measure_dependence(
    archive: Archive,
    *,
    window: int | None = None,
    baseline: Baseline | None = None,
    settings: MonitorSettings | None = None,
) -> Dependence:
    """What the `dependence` command finds in these files."""
    survey = Survey(
        archive.matchers, depth=archive.depth, window=window, baseline=baseline, settings=settings
    )
    survey.add(archive.probes())
    return survey.result()


def compare_rankings(
    first: Sequence[str | int],
    second: Sequence[str | int],
    gallery_size: int | None = None,
    *,
    first_scores: Sequence[float] | None = None,
    second_scores: Sequence[float] | None = None,
    window: int | None = None,
) -> PairDependence:
    """Every statistic of two lists of ids, best first. Scores, higher for better, give the order and ties."""
    matchers, probe = Matchers(["first", "second"]), Probe("probe", [None, None])
    rankings = [
        Ranking(probe.id, "first", first, first_scores, gallery_size=gallery_size),
        Ranking(probe.id, "second", second, second_scores, gallery_size=gallery_size),
    ]
    for report in Checker(matchers).check(rankings):
        if isinstance(report, Rejection):
            raise report
        probe.add(report)
    batch = Aligner(matchers).align([probe])
    summary = Summary(matchers.names, default_window(batch) if window is None else window)
    summary.add(batch)
    return summary.pairs()[0]

"""Runs the checks on one strategy, and measures its cost."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fusion_worker.conformance import samples
from fusion_worker.conformance.checks import CHECKS
from fusion_worker.conformance.elsewhere import NotCheckableError
from fusion_worker.conformance.subject import Subject, describe, fuse
from fusion_worker.errors import SettingsError, suggestion
from fusion_worker.fusion.options import parse_options
from fusion_worker.fusion.registry import find_strategy
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.matchers import Matchers

FIRST_CHECK = "fits and scores"
COST_CHECK = "long lists"
_TIMINGS = 3


@dataclass
class Conformance:
    """What the checks found. `failed` and `skipped` give the reason by check."""

    strategy: str
    matcher_count: int
    passed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    # Processor time for scoring a probe with top-100 lists, in batches of 50.
    cost_microseconds: float | None = None

    def __str__(self) -> str:
        lines = [f"pass  {check}" for check in self.passed]
        lines += [f"skip  {check}: {reason}" for check, reason in self.skipped.items()]
        lines += [f"FAIL  {check}: {reason}" for check, reason in self.failed.items()]
        if self.cost_microseconds is not None:
            shape = f"{self.matcher_count} lists of {samples.COST_DEPTH}"
            lines.append(f"cost  {self.cost_microseconds:,.1f} microseconds a probe, for {shape}")
        return "\n".join([*lines, f"{self.strategy} {'does not conform' if self.failed else 'conforms'}"])


def check_strategy(
    strategy: str | type[Strategy],
    options: Mapping[str, Any] | None = None,
    *,
    matchers: Iterable[str] | None = None,
    checks: Iterable[str] = CHECKS,
) -> Conformance:
    """Fit the strategy on simulated matchers of these names, and run the named checks of `CHECKS`."""
    strategy_class, names = find_strategy(strategy), Matchers(matchers or samples.DEFAULT_MATCHERS)
    parse_options(strategy_class, options or {})  # the caller's mistake, not the plugin's
    chosen = list(checks)
    for check in chosen:
        if check not in CHECKS:
            raise SettingsError(f"unknown check {check!r}; {suggestion(check, CHECKS)}")
    found = Conformance(strategy_class.name, len(names))
    try:
        subject = Subject(strategy_class, options or {}, names)
        fuse(subject.pipeline(), subject.probes)
    except (Exception, SystemExit) as error:
        found.failed[FIRST_CHECK] = describe(error)
        return found
    found.passed.append(FIRST_CHECK)
    for check in [*chosen, COST_CHECK]:
        try:
            if check == COST_CHECK:
                found.cost_microseconds = _cost_microseconds(subject)
            else:
                CHECKS[check](subject)
            found.passed.append(check)
        except NotCheckableError as reason:
            found.skipped[check] = str(reason)
        except (Exception, SystemExit) as error:
            found.failed[check] = describe(error)
    return found


def assert_conforms(
    strategy: str | type[Strategy],
    options: Mapping[str, Any] | None = None,
    *,
    matchers: Iterable[str] | None = None,
    checks: Iterable[str] = CHECKS,
) -> None:
    """For pytest: `check_strategy`, raising `AssertionError` if a check fails."""
    found = check_strategy(strategy, options, matchers=matchers, checks=checks)
    if found.failed:
        raise AssertionError(str(found))


def _cost_microseconds(subject: Subject) -> float:
    pipeline = subject.pipeline()
    probes = samples.joined(samples.costly(subject.matchers), subject.matchers)
    fuse(pipeline, probes)
    seconds = []
    for _ in range(_TIMINGS):
        batch = pipeline.aligner.align(probes)  # anew, as a batch keeps the tables that are asked of it
        started = time.process_time()
        pipeline.strategy.score(batch)
        seconds.append(time.process_time() - started)
    return 1e6 * min(seconds) / len(probes)

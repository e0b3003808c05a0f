"""The seeded rankings that a strategy is fitted and tried on."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import replace

from fusion_worker.align.aligner import Aligner
from fusion_worker.align.training import Training
from fusion_worker.decode.checker import Checker
from fusion_worker.join.probe import Probe, gather
from fusion_worker.matchers import Matchers
from fusion_worker.messages import Ranking
from fusion_worker.simulation.simulator import BORDER_MATCHERS, Scenario, Simulator, Traveller

DEFAULT_MATCHERS = tuple(matcher.name for matcher in BORDER_MATCHERS)
COST_DEPTH = 100

_TRAINING_PROBES = 600
_TRIAL_PROBES = 40
# Small enough for methods that learn about each identity. The separations shrink to match.
_GALLERY_SIZE = 800
_SEPARATION_SCALE = 0.65


def joined(rankings: Iterable[Ranking], matchers: Matchers) -> list[Probe]:
    return gather(Checker(matchers).check(rankings), len(matchers))


def _travellers(
    names: tuple[str, ...], count: int, seed: int, gallery_size: int, depth: int
) -> list[Traveller]:
    simulated = tuple(
        replace(matcher, name=name, separation=matcher.separation * _SEPARATION_SCALE, silence_rate=0)
        for name, matcher in zip(names, itertools.cycle(BORDER_MATCHERS))
    )
    return list(Simulator(Scenario(simulated, gallery_size, depth), seed, f"s{seed}-").travellers(count))


def _rankings(travellers: Iterable[Traveller]) -> list[Ranking]:
    return [ranking for traveller in travellers for ranking in traveller.rankings]


@functools.lru_cache(maxsize=4)
def training(matchers: Matchers) -> Training:
    travellers = _travellers(matchers.names, _TRAINING_PROBES, 1, _GALLERY_SIZE, 20)
    batch = Aligner(matchers).align(joined(_rankings(travellers), matchers))
    return Training(batch, [traveller.identity for traveller in travellers])


def ordinary(matchers: Matchers) -> list[Ranking]:
    return _rankings(_travellers(matchers.names, _TRIAL_PROBES, 2, _GALLERY_SIZE, 20))


def costly(matchers: Matchers) -> list[Ranking]:
    return _rankings(_travellers(matchers.names, 50, 3, 1_000_000, COST_DEPTH))


def awkward(matchers: Matchers) -> list[Ranking]:
    """What production will send one day. Each probe is named for its case, which a failure then shows."""
    ids, scores = ["g1", "é 2", "x" * 100, 17], [9.0, 7.5, 7.0, 1.0]
    usual = {"candidates": ids, "scores": scores, "gallery_size": _GALLERY_SIZE}
    empty = {"candidates": [], "gallery_size": _GALLERY_SIZE}
    lone = {**usual, "candidates": ["lone"], "scores": [50.0]}
    # The first matcher's message, and that of all the others. None is silence.
    cases: dict[str, tuple[dict[str, object], dict[str, object] | None]] = {
        "every list is empty": (empty, empty),
        "every matcher failed": ({"status": "failed"}, {"status": "failed"}),
        "one list is empty": (empty, usual),
        "all lists but one are empty": (usual, empty),
        "one matcher failed": ({"status": "failed"}, usual),
        "one matcher was skipped": ({"status": "skipped"}, usual),
        "all matchers but one timed out": (usual, None),
        "one list holds a lone hit": (lone, usual),
        "there is one candidate": (lone, lone),
        "one list has no scores": ({**usual, "scores": None}, usual),
        "no list has scores": ({**usual, "scores": None}, {**usual, "scores": None}),
        "all scores are equal": ({**usual, "scores": [0.0] * 4}, {**usual, "scores": [0.0] * 4}),
        "scores are negative": ({**usual, "scores": [-1.0, -2.0, -3.0, -4e9]}, usual),
        "no gallery size is sent": ({**usual, "gallery_size": None}, {**lone, "gallery_size": None}),
        "the gallery is huge": ({**usual, "gallery_size": 400_000_000}, lone),
        "one list is longer than in training": ({"candidates": list(range(300))}, usual),
    }
    return [
        Ranking(case, name, **fields)  # type: ignore[arg-type]
        for case, (first, others) in cases.items()
        for name, fields in zip(
            matchers.names, itertools.chain([first], itertools.repeat(others)), strict=False
        )
        if fields is not None
    ]

"""A pipeline in a process of its own."""

import os
from collections.abc import Callable, Sequence
from typing import Protocol

from fusion_worker.fusion.child import Child, serve
from fusion_worker.fusion.pipeline import Fused, Pipeline
from fusion_worker.fusion.recipe import Recipe
from fusion_worker.fusion.trial import trial_probes
from fusion_worker.join.probe import Probe


class Isolated(Protocol):
    def fuse(self, probes: Sequence[Probe]) -> Fused: ...

    def close(self) -> None: ...


class IsolatedPipeline(Child[Fused]):
    """`start` returns the results of the trial probes."""

    def __init__(self, recipe: Recipe, hang_seconds: float, background: bool = False) -> None:
        super().__init__(__name__, "the strategy", (recipe, background), Fused, hang_seconds)

    def fuse(self, probes: Sequence[Probe]) -> Fused:
        return self.ask(probes)


def _prepare(setup: tuple[Recipe, bool]) -> tuple[Callable[[list[Probe]], Fused], list[Probe]]:
    recipe, background = setup
    if background:
        os.nice(19)
    return Pipeline(recipe).fuse_all, trial_probes(recipe)


if __name__ == "__main__":
    serve(tuple[Recipe, bool], list[Probe], _prepare)

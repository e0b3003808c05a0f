"""Fills numba's cache with every kernel that a worker calls. An image's build runs it."""

import itertools
import logging
import sys
from collections.abc import Iterator

from prometheus_client import CollectorRegistry

from fusion_worker.conformance import samples
from fusion_worker.errors import FusionError
from fusion_worker.evaluation.fitting import fit
from fusion_worker.fusion.options import choices, option_fields
from fusion_worker.fusion.pipeline import Pipeline
from fusion_worker.fusion.recipe import Recipe, choose_model
from fusion_worker.fusion.registry import installed
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.join.index import SegmentIndex
from fusion_worker.log.interface import Partition
from fusion_worker.log.kafka_python.decoding import read_chunks
from fusion_worker.log.kafka_python.encoding import Identity, build_batch
from fusion_worker.log.partitioner import partitions_of
from fusion_worker.matchers import Matchers
from fusion_worker.monitor.fleet import Fleet
from fusion_worker.monitor.sampler import Sampler
from fusion_worker.monitor.settings import MIN_BASELINE_PROBES, MonitorSettings

_MATCHERS = Matchers(samples.DEFAULT_MATCHERS)


def variants(strategy: type[Strategy]) -> Iterator[dict[str, object]]:
    """The default options, then each value of each option that is a choice."""
    yield {}
    for field in option_fields(strategy):
        for value in choices(field.type):
            if value != field.default:
                yield {field.encode_name: value}


def precompile() -> list[str]:
    """Returns the variants that could not be tried. Their own kernels compile on first use."""
    probes = samples.joined(samples.ordinary(_MATCHERS), _MATCHERS)
    skipped = []
    for name, strategy in installed().provided("strategy").items():
        for options in variants(strategy):
            try:
                model = fit(samples.training(_MATCHERS), name, options=options, check=False)
                # Short lists take other paths, and one probe alone may give arrays of another layout.
                for depth, some in itertools.product((None, 2), (probes, probes[:1])):
                    Pipeline(Recipe(model=model, depth=depth, explain=True)).fuse_all(some)
            except FusionError as error:
                skipped.append(f"{name} {options}: {error}")
    _run_join()
    _run_log()
    _run_monitor()
    return skipped


def _run_join() -> None:
    index = SegmentIndex()
    index.add(["first"], 1, [])
    index.search(["first"])


def _run_log() -> None:
    partitions_of([b"first", b"second"], 12)
    batch, _ = build_batch([b"key"], [b"value"], 0, 1000, Identity(0, 0, None), 0)
    list(read_chunks(Partition("", 0), 0, bytes(batch), ()))


def _run_monitor() -> None:
    settings = MonitorSettings(warm_up_probes=MIN_BASELINE_PROBES, max_probes_per_second=1e9)
    sampler = Sampler(_MATCHERS, settings, CollectorRegistry())
    fleet = Fleet(_MATCHERS, settings, CollectorRegistry())
    pipeline = Pipeline(Recipe(model=choose_model(_MATCHERS.names)))
    probes = samples.joined(samples.ordinary(_MATCHERS), _MATCHERS)
    state = None
    for _ in range(2):  # afresh, and from stored state
        fleet.start(state, None)
        for some in [probes[:1], *[probes] * (2 * MIN_BASELINE_PROBES // len(probes))]:
            for group, batch in pipeline.batches(some):
                sampler.observe(group, batch)
            fleet.consume([sampler.summary()])
            sampler.committed()
        fleet.collect()
        state = fleet.state()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for line in precompile():
        print(f"not compiled ahead: {line}", file=sys.stderr)

"""Times decode + join + fuse + encode with no broker, beside a plain msgpack-and-dict version.

python -m benchmarks.in_process [--strategy NAME] [--profile]
"""

import argparse
import cProfile
import gc
import pstats
import statistics
import time

from benchmarks import tables
from benchmarks.peers import plain
from benchmarks.workload import Audit, Workload
from fusion_worker.fusion.pipeline import Pipeline
from fusion_worker.fusion.recipe import Recipe
from fusion_worker.join.state import Closings, Join
from fusion_worker.log.interface import Chunk, Partition
from fusion_worker.log.partitioner import partitions_of
from fusion_worker.settings import Settings
from fusion_worker.worker.intake import Intake
from fusion_worker.worker.ownership import join_limits

TARGET = 3


def as_chunks(records, size, topic):
    chunks = []
    for first in range(0, len(records), size):
        keys, values = map(list, zip(*records[first : first + size], strict=True))
        end = first + len(keys)
        chunks.append(Chunk(Partition(topic, 0), list(range(first, end)), keys, values, end, 1))
    return chunks


def run_product(chunks, settings, pipeline):
    """The worker's own steps, with its checks of every message and its memory of closed probes."""
    intake = Intake(settings, pipeline.matchers)
    join = Join(pipeline.matchers.names, 1, [0], join_limits(settings.join))
    probes, values = [], []
    for chunk in chunks:
        decoded, closings = intake.decode([chunk], 1), Closings()
        join.add(decoded.reports, partitions_of(decoded.probe_keys, 1), 1, closings)
        for group, batch in pipeline.batches(closings.results):
            probes += batch.probes
            values += pipeline.fuse(group, batch).values
    return map(str.encode, probes), values


def run_plain(chunks, workload):
    add = plain.joiner(workload.matchers, workload.message_format)
    keys, values = [], []
    for chunk in chunks:
        for key, value in zip(chunk.keys, chunk.values, strict=True):
            if result := add(value):
                keys.append(key)
                values.append(result)
    return keys, values


def cpu_seconds(name, run, expected, probe_count):
    began = time.process_time()
    keys, values = run()
    seconds = time.process_time() - began
    audit = Audit(name, expected, probe_count)
    for key, value in zip(keys, values, strict=True):
        audit.take(key, value)
    audit.require_all()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    Workload.add_options(parser)
    parser.add_argument("--strategy", default="linear", help="the plain version always runs linear")
    parser.add_argument("--probes", type=int, help="in each round; by default about 4 million list entries")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--poll", type=int, default=500, help="records that arrive together")
    parser.add_argument("--profile", action="store_true", help="also profile the product")
    options = parser.parse_args()
    workload = Workload.from_options(options)
    count = options.probes or 5_000_000 // (workload.matchers * workload.depth + 100)
    settings = Settings(matchers=workload.names, topics={"rankings_format": workload.message_format})
    model = workload.model(options.strategy)
    pipeline = Pipeline(Recipe(model=model))
    chunks = as_chunks(list(workload.records(range(count))), options.poll, settings.topics.rankings)
    product = f"fusion-worker, `{options.strategy}`"
    runs = {
        product: (lambda: run_product(chunks, settings, pipeline), workload.expected(model)),
        "Plain msgpack and dicts, `linear`": (lambda: run_plain(chunks, workload), workload.expected()),
    }
    gc.freeze()  # as the worker sets the collector, here for both
    gc.set_threshold(50_000)
    rounds = [
        {name: cpu_seconds(name, *run, count) for name, run in runs.items()}
        for _ in range(options.rounds + 1)
    ][1:]  # the first warms up

    tables.heading(
        f"In one process: {workload}; median of {options.rounds} rounds of {count:,} probes.",
        *("Version", "CPU µs a probe", "Probes per CPU-second"),
    )
    medians = [statistics.median(seconds[name] for seconds in rounds) for name in runs]
    for name, seconds in zip(runs, medians, strict=True):
        tables.row(name, f"{1e6 * seconds / count:,.1f}", f"{count / seconds:,.0f}")
    ratio = medians[1] / medians[0]
    target = f"; target {TARGET}: {tables.verdict(ratio >= TARGET)}"
    print(f"\nRatio {ratio:.2f}{target * (workload == Workload() and options.strategy == 'linear')}")
    if options.profile:
        with cProfile.Profile() as profile:
            run_product(chunks, settings, pipeline)
        pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(25)


if __name__ == "__main__":
    main()

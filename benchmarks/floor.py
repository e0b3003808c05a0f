"""What a worker would cost if it did nothing but move the bytes, or nothing but run its kernels."""

import contextlib
import itertools
import time
from unittest import mock

from fusion_worker.align import aligner, sums
from fusion_worker.decode import splitting
from fusion_worker.decode.checker import Checker
from fusion_worker.fusion import encoding, order
from fusion_worker.fusion.pipeline import Pipeline
from fusion_worker.fusion.recipe import Recipe
from fusion_worker.join.probe import gather
from fusion_worker.log.interface import ANY_PARTITION, Outgoing
from fusion_worker.worker.topics import ensure_topics
from tests.running import Deployment, wait_until

_PROBES_PER_TRANSACTION, _PROBES_PER_CALL = 3000, 50
_KERNELS = [
    (splitting, "split_messages"),
    (aligner, "align_lists"),
    (sums, "weighted_mean"),
    (order, "_sort_keys"),
    (order, "_top"),
    (encoding, "_write_lists"),
]


def _fused(pipeline, checker, messages):
    reports, _ = checker.read(messages, itertools.repeat(0))
    return pipeline.fuse_all(gather(reports, len(pipeline.matchers))).values


def _blocks(workload):
    firsts = range(0, len(workload.travellers), _PROBES_PER_CALL)
    return [[value for _, value in workload.records(range(at, at + _PROBES_PER_CALL))] for at in firsts]


def kernel_seconds(workload):
    """For one probe, inside compiled code, with its input in the processor's cache."""
    pipeline, spent = Pipeline(Recipe(model=workload.model("linear"))), []

    def timed(function):
        def call(*arguments):
            began = time.perf_counter()
            outcome = function(*arguments)
            spent[-1] += time.perf_counter() - began
            return outcome

        return call

    checker, blocks = Checker(pipeline.matchers), _blocks(workload)
    with contextlib.ExitStack() as stack:
        for module, name in _KERNELS:
            stack.enter_context(mock.patch.object(module, name, timed(getattr(module, name))))
        for _ in range(20):
            spent.append(0.0)
            for messages in blocks:
                _fused(pipeline, checker, messages)
    return min(spent) / (len(blocks) * _PROBES_PER_CALL)


def transport_seconds(arena, feed, client, probe_count):
    """CPU time for one probe, to read its rankings unseen and commit a ready-made result."""
    workload = feed.workload
    pipeline = Pipeline(Recipe(model=workload.model("linear")))
    result = _fused(pipeline, Checker(pipeline.matchers), _blocks(workload)[0])[0]
    sections = {"topics": feed.topics, "kafka": {"client": client}}
    with (
        Deployment(arena.broker, arena.folder, workload.names, quick=False, **sections) as deployment,
        contextlib.ExitStack() as stack,
    ):
        log, topic = deployment.log, deployment.settings.topics.results
        ensure_topics(log, deployment.settings)
        member, reader, writer = (
            stack.enter_context(contextlib.closing(part))
            for part in (log.member(topic), log.reader(), log.writer(deployment.name, 1_000_000))
        )
        wait_until(member.assignment)
        reader.assign(dict.fromkeys(deployment.partitions(feed.topic), 0))
        keys, offsets, marks, done = [], {}, [], 0
        while done < 0.9 * probe_count:
            for chunk in reader.poll(0.1):
                keys += chunk.keys[:: workload.matchers]
                offsets[chunk.partition] = chunk.next_offset
            if len(keys) >= _PROBES_PER_TRANSACTION:
                results = Outgoing(topic, ANY_PARTITION, keys, [result] * len(keys))
                writer.commit([results], offsets, member.assignment())
                keys, done = [], done + len(keys)
                marks.append((time.process_time(), done))
    (began, first), (ended, last) = marks[len(marks) // 5], marks[-1]
    return (ended - began) / (last - first)

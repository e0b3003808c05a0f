"""Sends dead letters to their origin again, but for those that would do no good or would do harm."""

import itertools
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from fusion_worker.client import Client, TopicReader, decode_output
from fusion_worker.log.interface import ANY_PARTITION, Chunk, Log, LogError, Outgoing, Partition, Publisher
from fusion_worker.messages import DeadLetter, Result
from fusion_worker.operations.dead_letters import Selection, letter_id
from fusion_worker.worker.intake import Intake

_BATCH_LETTERS = 50
# A probe counts as remembered for this share of its window. The rest is for the letter to arrive in.
_SAFE_SHARE = 0.8


class Plan(NamedTuple):
    """By the letters' ids."""

    to_send: set[str]
    held_back: dict[str, str]


class Resender:
    """The letters are read twice, to plan and to send, so that they need not fit in memory."""

    def __init__(self, client: Client, log: Log, selection: Selection) -> None:
        self._client, self._log, self._selection = client, log, selection
        self._settings = client.settings
        self._intake = Intake(client.settings, client.matchers)

    def plan(self, force: bool = False) -> Plan:
        """`force` sends what the workers would refuse again, and what may get a second result."""
        plan, probes = Plan(set(), {}), {}
        for letter in self._letters():
            name = letter_id(letter)
            refusal = self._impossible(letter)
            if not refusal and not force:
                probe, refusal = self._try(letter)
                if probe is not None:
                    probes[name] = probe.encode()
            if refusal:
                plan.held_back[name] = refusal
            else:
                plan.to_send.add(name)
        forgotten = self._forgotten(set(probes.values())) if probes else set()
        for name, key in probes.items():
            if key in forgotten:
                plan.to_send.discard(name)
                plan.held_back[name] = (
                    "its probe has a result that the workers may have forgotten, so it could get a second"
                )
        return plan

    def send(self, plan: Plan) -> None:
        letters = (letter for letter in self._letters() if letter_id(letter) in plan.to_send)
        sent = 0
        with closing(self._log.publisher()) as publisher:
            while batch := list(itertools.islice(letters, _BATCH_LETTERS)):
                try:
                    _publish(publisher, batch)
                except LogError as error:
                    raise LogError(
                        f"{error}. The {sent:,} letters before {letter_id(batch[0])!r} were resent, and "
                        "perhaps some more; the workers ignore a repeat"
                    ) from None
                sent += len(batch)

    def _letters(self) -> Iterator[DeadLetter]:
        return self._selection.among(self._client.dead_letters(follow=False))

    def _impossible(self, letter: DeadLetter) -> str:
        if letter.truncated:
            return "it was truncated; have the matcher send it again"
        if not letter.value:
            return "it is empty"
        # Or whoever can write a dead letter could have an operator write to any topic.
        if letter.topic not in self._intake.topics:
            return "its topic is not one of the inputs in these settings"
        return ""

    def _try(self, letter: DeadLetter) -> tuple[str | None, str]:
        """The letter's probe, or why a worker with these settings would refuse it."""
        if letter.kind == "conflict":
            return None, "its probe has another ranking from this matcher; search under a new probe id"
        origin = Partition(letter.topic, letter.partition)
        decoded = self._intake.decode([Chunk(origin, [letter.offset], [letter.key], [letter.value], 0)], 0)
        if decoded.refused:
            return None, f"these settings would refuse it again: {decoded.refused[0].rejection}"
        return decoded.reports[0].probe, ""

    def _forgotten(self, keys: Collection[bytes]) -> set[bytes]:
        """Those of the probes whose result is older than the workers' memory of it."""
        topic, join = self._settings.topics.results, self._settings.join
        if not self._log.partition_counts([topic]):
            return set()
        found = [
            (key, chunk.partition, offset, decode_output(value or b"", Result).complete)
            for chunk in TopicReader(self._log, topic, only_new=False, follow=False).chunks(None)
            for offset, key, value in zip(chunk.offsets, chunk.keys, chunk.values, strict=True)
            if key is not None and key in keys
        ]
        if not found:
            return set()
        partitions = {partition for _, partition, _, _ in found}
        windows_seconds = {True: join.remember_complete_seconds, False: join.remember_incomplete_seconds}
        remembered_from = {
            complete: self._log.offsets_at(partitions, int(1000 * (time.time() - _SAFE_SHARE * seconds)))
            for complete, seconds in windows_seconds.items()
        }
        return {key for key, at, offset, complete in found if offset < remembered_from[complete][at]}


def _publish(publisher: Publisher, letters: Iterable[DeadLetter]) -> None:
    for topic, group in itertools.groupby(letters, lambda letter: letter.topic):
        same = list(group)
        keys, values = [letter.key for letter in same], [letter.value or b"" for letter in same]
        publisher.publish(Outgoing(topic, ANY_PARTITION, keys, values))

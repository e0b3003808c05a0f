"""A small client for matchers and for readers of results, set up by the worker's own settings."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Self, TypeVar

import msgspec

from fusion_worker.decode.formats import MessageFormat
from fusion_worker.errors import InputError, SettingsError
from fusion_worker.files.joining import Joiner
from fusion_worker.files.rankings import RankingLike, by_number, numbered, unpacked
from fusion_worker.files.source import PathLike
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.registry import installed
from fusion_worker.log.connect import connect
from fusion_worker.log.interface import (
    ANY_PARTITION,
    AccessError,
    Chunk,
    Log,
    LogError,
    Outgoing,
    Partition,
    Publisher,
)
from fusion_worker.matchers import Matchers
from fusion_worker.messages import FORMAT_VERSION, DeadLetter, Ranking, Result
from fusion_worker.settings import Settings, load_settings
from fusion_worker.versioned import read_stored
from fusion_worker.worker.topics import ensure_topics

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_NEW_PARTITIONS_SECONDS = 30.0

_Message = TypeVar("_Message", Result, DeadLetter)


class RankingEncoder:
    """Turns checked rankings into records: the probe is the key, and the matcher decides topic and format."""

    def __init__(self, settings: Settings, matchers: Matchers) -> None:
        self._max_bytes = settings.join.max_message_bytes
        self._routes: dict[str | None, tuple[str, MessageFormat]] = {}
        for source in settings.topics.all_inputs:
            message_format: MessageFormat = installed().find("format", source.format)()
            message_format.distances = matchers.distances
            if source.matcher is not None or not message_format.needs_matcher:
                self._routes.setdefault(source.matcher, (source.topic, message_format))

    def encode(self, rankings: Iterable[Ranking]) -> list[Outgoing]:
        records: dict[str, tuple[list[bytes], list[bytes]]] = {}
        for ranking in rankings:
            route = self._routes.get(ranking.matcher) or self._routes.get(None)
            if route is None:
                raise SettingsError(f"no topic under [[topics.inputs]] takes matcher {ranking.matcher!r}")
            topic, message_format = route
            try:
                value = message_format.encode(ranking)
                if len(value) > self._max_bytes:
                    raise InputError(
                        f"it has {len(value)} bytes, and join.max_message_bytes is {self._max_bytes}"
                    )
            except InputError as error:
                raise InputError(f"probe {ranking.probe!r}, matcher {ranking.matcher!r}: {error}") from None
            keys, values = records.setdefault(topic, ([], []))
            keys.append(ranking.probe.encode())
            values.append(value)
        return [Outgoing(topic, ANY_PARTITION, keys, values) for topic, (keys, values) in records.items()]


class Client:
    """`settings` is a settings file, or loaded settings. Close the client, or use it in a `with` block."""

    def __init__(self, settings: Settings | PathLike | None = None) -> None:
        self.settings = settings if isinstance(settings, Settings) else load_settings(settings)
        distances, model = self.settings.distances, self.settings.fusion.model
        # A matcher's machine may have the settings without the model that they name.
        if distances is None and model is not None and model.exists():
            distances = Model.load(model).distances
        self.matchers = Matchers(self.settings.matchers, distances or ())
        self._encoder: RankingEncoder | None = None
        self._log = connect(self.settings.kafka)
        self._publisher: Publisher | None = None
        self._known_topics: set[str] = set()

    def publish(self, rankings: RankingLike | Iterable[RankingLike]) -> None:
        """Send one ranking or several, and return once the broker has them. If one is bad, none is sent."""
        several = [rankings] if isinstance(rankings, Ranking | Mapping) else rankings
        reports = Joiner(self.matchers, by_number).check(numbered(several))
        self._encoder = self._encoder or RankingEncoder(self.settings, self.matchers)
        self.publish_encoded(self._encoder.encode(unpacked(reports, self.matchers)))

    def publish_encoded(self, batches: Iterable[Outgoing]) -> None:
        """Publish what a `RankingEncoder` made."""
        for records in batches:
            # A matcher may have rights on its own topic only, so the others are left alone if it exists.
            if records.topic not in self._known_topics and not self._log.partition_counts([records.topic]):
                ensure_topics(self._log, self.settings)
            self._known_topics.add(records.topic)
            self._publisher = self._publisher or self._log.publisher()
            self._publisher.publish(records)

    def results(
        self, *, only_new: bool = False, follow: bool = True, timeout_seconds: float | None = None
    ) -> Iterator[Result]:
        """Committed results, from the topic's start or, with `only_new`, from the time of this call.

        It ends at what is now the topic's end if `follow` is false, or after `timeout_seconds` of silence.
        """
        return self._read(self.settings.topics.results, Result, only_new, follow, timeout_seconds)

    def revisions(
        self, *, only_new: bool = False, follow: bool = True, timeout_seconds: float | None = None
    ) -> Iterator[Result]:
        """Results that a late ranking has changed. The arguments are those of `results`."""
        return self._read(self.settings.topics.revisions, Result, only_new, follow, timeout_seconds)

    def dead_letters(
        self, *, only_new: bool = False, follow: bool = True, timeout_seconds: float | None = None
    ) -> Iterator[DeadLetter]:
        """Messages that the workers could not use. The arguments are those of `results`."""
        return self._read(self.settings.topics.dead_letters, DeadLetter, only_new, follow, timeout_seconds)

    def close(self) -> None:
        if self._publisher is not None:
            self._publisher.close()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(
        self, topic: str, kind: type[_Message], only_new: bool, follow: bool, timeout_seconds: float | None
    ) -> Iterator[_Message]:
        chunks = TopicReader(self._log, topic, only_new, follow).chunks(timeout_seconds)
        return chain.from_iterable(map(_decoder_of(kind), chunks))


class TopicReader:
    """Fixes where to start and end when it is made, so that nothing is missed before the first read."""

    def __init__(self, log: Log, topic: str, only_new: bool, follow: bool) -> None:
        self._log, self._topic = log, topic
        partitions = self._partitions()
        if not partitions and not follow:
            raise SettingsError(f"topic {topic} does not exist; a worker creates it when it starts")
        if not partitions:
            logger.warning("waiting for topic %s, which a worker creates when it starts", topic)
        starts = log.end_offsets if only_new else log.start_offsets
        self._positions = starts(partitions) if partitions else {}
        self._ends = None if follow else log.end_offsets(partitions)

    def chunks(self, timeout_seconds: float | None) -> Iterator[Chunk]:
        reader = self._log.reader()
        try:
            reader.assign(self._positions)
            heard = looked = time.monotonic()
            while self._ends is None or any(self._positions[at] < end for at, end in self._ends.items()):
                try:
                    due = not self._positions or time.monotonic() > looked + _NEW_PARTITIONS_SECONDS
                    if due and self._ends is None:
                        looked = time.monotonic()
                        if self._add_new_partitions():
                            reader.assign(self._positions)
                    chunks = reader.poll(_POLL_SECONDS)
                except LogError as error:
                    if isinstance(error, AccessError) or self._ends is not None:
                        raise
                    logger.warning("%s; trying again", error)
                    time.sleep(_POLL_SECONDS)
                    chunks = []
                for chunk in chunks:
                    if chunk.position_lost:
                        logger.warning("topic %s deleted some records before they were read", self._topic)
                    self._positions[chunk.partition] = chunk.next_offset
                    if chunk.values:
                        yield chunk
                        heard = time.monotonic()
                if timeout_seconds is not None and time.monotonic() > heard + timeout_seconds:
                    return
        finally:
            reader.close()

    def _partitions(self) -> list[Partition]:
        count = self._log.partition_counts([self._topic]).get(self._topic, 0)
        return [Partition(self._topic, number) for number in range(count)]

    def _add_new_partitions(self) -> bool:
        new = [partition for partition in self._partitions() if partition not in self._positions]
        self._positions |= dict.fromkeys(new, 0)
        return bool(new)


def decode_output(value: bytes, kind: type[_Message]) -> _Message:
    """A result or dead letter in either encoding, as a topic may hold both after a change of settings."""
    decode = msgspec.json.decode if value.startswith(b"{") else msgspec.msgpack.decode
    return read_stored(decode, value, kind, FORMAT_VERSION, f"{kind.__name__} message")


def _decoder_of(kind: type[_Message]) -> Callable[[Chunk], Iterator[_Message]]:
    def decode(chunk: Chunk) -> Iterator[_Message]:
        for offset, value in zip(chunk.offsets, chunk.values, strict=True):
            try:
                yield decode_output(value or b"", kind)
            except InputError as error:
                topic, number = chunk.partition
                raise InputError(f"topic {topic}, partition {number}, offset {offset}: {error}") from None

    return decode

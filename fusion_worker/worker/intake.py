"""Records in, checked rankings out."""

import itertools
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, TypeAlias

from fusion_worker.decode.checker import Checker
from fusion_worker.decode.report import Rejection, Report, Source
from fusion_worker.log.interface import Chunk, Partition
from fusion_worker.matchers import Matchers
from fusion_worker.settings import Settings
from fusion_worker.worker.translation import InputPlan, Records, Translated, Translator

Translate: TypeAlias = Callable[[Translator, Records], Translated]


class Record(NamedTuple):
    origin: Partition
    offset: int
    key: bytes | None
    value: bytes | None


class Refused(NamedTuple):
    record: Record
    rejection: Rejection


class Decoded:
    """The rankings in some chunks, and the records that held none."""

    def __init__(self) -> None:
        self.reports: list[Report] = []
        self.probe_keys: list[bytes] = []  # each report's probe in UTF-8
        self.records = Records([], [])  # and the record that it came from
        self.refused: list[Refused] = []
        self._places: dict[int, int] = {}

    def record(self, report: Report) -> Record:
        self._places = self._places or {id(each): place for place, each in enumerate(self.reports)}
        place, source = self._places[id(report)], report.source
        assert source is not None
        keys, values = self.records
        return Record(Partition(source.topic, source.partition), report.offset, keys[place], values[place])


class Intake:
    def __init__(self, settings: Settings, matchers: Matchers) -> None:
        self._matchers, self._checker = matchers, Checker(matchers)
        max_bytes = settings.join.max_message_bytes
        self._translators = {
            each.topic: Translator(
                InputPlan(each.topic, each.format, each.matcher, matchers.distances, max_bytes)
            )
            for each in settings.topics.all_inputs
        }

    @property
    def topics(self) -> Collection[str]:
        return self._translators.keys()

    @property
    def has_plugin_formats(self) -> bool:
        return not all(translator.built_in for translator in self._translators.values())

    def decode(
        self, chunks: Iterable[Chunk], now_ms: int, translate: Translate = Translator.translate
    ) -> Decoded:
        decoded = Decoded()
        for topic, of_topic in itertools.groupby(chunks, lambda chunk: chunk.partition.topic):
            keys: list[bytes | None] = []
            values: list[bytes | None] = []
            offsets: list[int] = []
            sources: list[Source] = []
            for chunk in of_topic:
                keys += chunk.keys
                values += chunk.values
                offsets += chunk.offsets
                sources += [Source(*chunk.partition, now_ms, chunk.appended_at_ms or now_ms)] * len(
                    chunk.offsets
                )
            reports, probe_keys, refused = self._read(
                topic, Records(keys, values), offsets, sources, translate
            )
            if refused:
                for place, rejection in sorted(refused.items()):
                    origin = Partition(topic, sources[place].partition)
                    record = Record(origin, offsets[place], keys[place], values[place])
                    decoded.refused.append(Refused(record, rejection))
                kept = [place not in refused for place in range(len(keys))]
                keys, values = list(itertools.compress(keys, kept)), list(itertools.compress(values, kept))
            decoded.reports += reports
            decoded.probe_keys += probe_keys
            decoded.records.keys.extend(keys)
            decoded.records.values.extend(values)
        return decoded

    def _read(
        self, topic: str, records: Records, offsets: list[int], sources: list[Source], translate: Translate
    ) -> tuple[list[Report], list[bytes], dict[int, Rejection]]:
        """The good rankings, their probes in UTF-8, and by place the refused records."""
        translator = self._translators.get(topic)
        if translator is None:
            reason = "forwarded from a topic that is not among this worker's inputs"
            return [], [], dict.fromkeys(range(len(offsets)), Rejection("wrong_matcher", reason))
        messages, refusals = translate(translator, records)
        reports, refused = self._checker.read(messages, offsets, sources)
        refused |= {place: Rejection(*refusal) for place, refusal in refusals.items()}
        probe_keys = [report.probe.encode() for report in reports]
        bound = translator.plan.matcher
        allowed = self._matchers.index.get(bound or "")
        if probe_keys == records.keys and (bound is None or {r.matcher for r in reports} <= {allowed}):
            return reports, probe_keys, refused

        places = [place for place in range(len(offsets)) if place not in refused]
        for place, report, probe_key in zip(places, reports, probe_keys, strict=True):
            if records.keys[place] and records.keys[place] != probe_key:
                refused[place] = Rejection("wrong_key", "the record's key is not its `probe`")
            elif bound is not None and report.matcher != allowed:
                refused[place] = Rejection("wrong_matcher", f"this topic takes rankings from {bound!r} only")
        kept = [place not in refused for place in places]
        return list(itertools.compress(reports, kept)), list(itertools.compress(probe_keys, kept)), refused

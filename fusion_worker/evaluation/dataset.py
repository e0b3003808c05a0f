"""Probes beside their truth, in chunks, however many there are."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np

from fusion_worker.align import reshape
from fusion_worker.align.aligner import Aligner
from fusion_worker.align.batch import Batch
from fusion_worker.align.training import Training
from fusion_worker.errors import InputError, SettingsError
from fusion_worker.files.archive import Archive
from fusion_worker.files.joining import Joiner
from fusion_worker.files.rankings import RankingLike, by_number, matchers_named_in, numbered
from fusion_worker.files.source import PathLike
from fusion_worker.files.truth import read_truth
from fusion_worker.fusion.model import Model
from fusion_worker.matchers import Matchers
from fusion_worker.reports.progress import Progress, unwatched

Data: TypeAlias = Archive | Training | PathLike | Iterable[PathLike] | Iterable[RankingLike]
Truth: TypeAlias = PathLike | Mapping[str, str | int | None]

CHUNK_ENTRIES = 250_000


@dataclass
class Coverage:
    """How the rankings and the truth met."""

    probes: int = 0
    without_truth: int = 0
    without_rankings: int = 0
    enrolled: int = 0
    mates_listed: int = 0


class Dataset:
    """`model` gives the distances, unless they are named."""

    def __init__(
        self,
        data: Data,
        truth: Truth | None = None,
        distances: Iterable[str] = (),
        model: Model | None = None,
    ) -> None:
        distances = distances if isinstance(distances, str) else list(distances)
        distances = distances or (model.distances if model else ())
        if not isinstance(data, Archive | Training):
            data = _opened([data] if isinstance(data, str | os.PathLike) else data, distances)
        self._data = data
        self._truth = None if truth is None else _truth_from(truth)
        self._truth_label = str(truth) if isinstance(truth, str | os.PathLike) else "the truth"
        self.coverage = Coverage()
        if isinstance(data, Archive):
            self.matchers, self.total = data.matchers, data.probe_count
            self._truth = data.truth if truth is None else self._truth
            self.labelled = self._truth is not None
            if distances and not model and set(distances) != data.matchers.distances:
                raise SettingsError("give the distances to the Archive, as it orders the lists")
        else:
            self.matchers = Matchers(data.batch.matchers, distances)
            self.total, self.labelled = len(data.batch), data.labelled or truth is not None

    @property
    def unenrolled(self) -> int:
        """How many unenrolled probes the truth tells of."""
        if self._truth is not None:
            return sum(identity is None for identity in self._truth.values())
        return int((~self._data.enrolled).sum()) if isinstance(self._data, Training) else 0

    def chunks(self, progress: Progress = unwatched, stage: str = "") -> Iterator[Training]:
        """Every probe that the truth, if any, tells of. Ends in `InputError` if the two do not match."""
        coverage, first_probe, first_mate, first_candidate = Coverage(), "", "", ""
        progress(stage, 0, self.total)
        for chunk in self._unchecked_chunks():
            coverage.probes += len(chunk.batch)
            first_probe = first_probe or chunk.batch.probes[0]
            if self._truth is not None:
                known = [at for at, probe in enumerate(chunk.batch.probes) if probe in self._truth]
                coverage.without_truth += len(chunk.batch) - len(known)
                batch = chunk.batch if len(known) == len(chunk.batch) else reshape.select(chunk.batch, known)
                chunk = Training(batch, [self._truth[probe] for probe in batch.probes])
            if len(chunk.batch):
                coverage.enrolled += int(chunk.enrolled.sum())
                coverage.mates_listed += int((chunk.mates >= 0).sum())
                first_mate = first_mate or next(filter(None, chunk.identities or ()), "")
                first_candidate = first_candidate or "".join(chunk.batch.ids(slice(1)))
                yield chunk
            progress(stage, coverage.probes, self.total)
        if self._truth is not None:
            coverage.without_rankings = len(self._truth) - coverage.probes + coverage.without_truth
        self.coverage = coverage
        self._require_match(first_probe, first_mate, first_candidate)

    def _require_match(self, probe: str, mate: str, candidate: str) -> None:
        coverage, label = self.coverage, self._truth_label
        if not coverage.probes:
            raise InputError("there are no probes")
        if coverage.without_truth == coverage.probes:
            example = next(iter(self._truth or ()), "")
            raise InputError(
                f"{label} matches no probe: its ids are like {example!r}, and the rankings' like {probe!r}"
            )
        if self.labelled and not coverage.enrolled:
            raise InputError(f"{label} matches no candidate: every probe's identity is empty")
        if self.labelled and not coverage.mates_listed:
            raise InputError(
                f"{label} matches no candidate: its identities are like {mate!r}, and the lists' like "
                f"{candidate!r}; no list holds its probe's identity"
            )

    def _unchecked_chunks(self) -> Iterator[Training]:
        if isinstance(self._data, Archive):
            return map(Training, _regrouped(self._data.batches()))
        batch = self._data.batch
        count = min(max(len(batch.entry_ranks) // CHUNK_ENTRIES, 1), len(batch))
        return map(self._data.select, np.array_split(np.arange(len(batch)), count) if count else ())


def _opened(items: Iterable[Any], distances: Iterable[str]) -> Archive | Training:
    """Files are streamed. Rankings may be readable only once, so they are held."""
    rest = iter(items)
    first = list(islice(rest, 1))
    if not first:
        raise InputError("there are no probes")
    if isinstance(first[0], str | os.PathLike):
        return Archive([*first, *rest], distances=distances)
    records = numbered(chain(first, rest))
    matchers = Matchers(matchers_named_in(records), distances)
    return Training(Aligner(matchers).align(Joiner(matchers, by_number).join(records)))


def _regrouped(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Chunks of about one size. A small rest joins the last, as list depths are read off each chunk."""
    full: list[Batch] = []
    filling: list[Batch] = []
    entries = 0
    for batch in batches:
        filling.append(batch)
        entries += len(batch.entry_ranks) + len(batch)
        if entries >= CHUNK_ENTRIES:
            if full:
                yield reshape.concatenate(full)
            full, filling, entries = filling, [], 0
    if full or filling:
        yield reshape.concatenate(full + filling)


def _truth_from(truth: Truth) -> Mapping[str, str | None]:
    if not isinstance(truth, Mapping):
        return read_truth(truth)
    for probe, identity in truth.items():
        if not isinstance(identity, str | int | np.integer | None):
            raise InputError(f"the identity of probe {probe!r} is {identity!r}; give text, or None")
    return {str(probe): None if mate in (None, "") else str(mate) for probe, mate in truth.items()}

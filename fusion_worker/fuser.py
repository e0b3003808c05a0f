"""Fusion as a library: the worker's checks, join and strategies, with no broker."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fusion_worker.errors import InputError, SettingsError
from fusion_worker.files.archive import Archive
from fusion_worker.files.joining import Joiner, Placed
from fusion_worker.files.rankings import RankingLike, by_number, matchers_named_in, numbered, unpacked
from fusion_worker.files.source import PathLike
from fusion_worker.fusion.encoding import decode_result
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.options import parse_options
from fusion_worker.fusion.pipeline import Pipeline
from fusion_worker.fusion.recipe import DEFAULT_STRATEGY, DEFAULT_TOP_K, Recipe, choose_model
from fusion_worker.fusion.registry import find_strategy
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.messages import Ranking, Result

_BLOCK_RANKINGS = 512


class Fuser:
    """Fuses rankings, given as `Ranking` objects or as dicts with the same fields.

    With neither `matchers` nor a model, the matchers of each call are those that its rankings name.
    """

    def __init__(
        self,
        matchers: Iterable[str] | None = None,
        *,
        strategy: str | type[Strategy] | None = None,
        model: PathLike | Model | None = None,
        options: Mapping[str, Any] | None = None,
        distances: Iterable[str] | None = None,
        top_k: int = DEFAULT_TOP_K,
        depth: int | None = None,
        explain: bool = False,
    ) -> None:
        if isinstance(matchers, str) or isinstance(distances, str):
            raise SettingsError("matchers and distances are lists of names, not one string")
        self._model = model if model is None or isinstance(model, Model) else Model.load(model)
        self._strategy = find_strategy(
            strategy or (self._model.strategy if self._model else DEFAULT_STRATEGY)
        )
        self._options = dict(options or {})
        self._distances = None if distances is None else list(distances)
        self._recipe = functools.partial(Recipe, top_k=top_k, depth=depth, explain=explain)
        self._stages_for = functools.lru_cache(maxsize=64)(self._build)
        self._stages = None
        if matchers is not None or self._model is not None:
            self._stages = self._build(None if matchers is None else tuple(matchers))
        else:
            parse_options(self._strategy, self._options)

    def fuse(self, rankings: Iterable[RankingLike]) -> Iterator[Result]:
        """One result for each probe, in the order of their first rankings.

        If the matchers are known, `rankings` is read a few hundred ahead of the results, and may be of any
        length. A probe that lacks a matcher, or has one `failed`, holds back later ones until the end.
        """
        blocks: Iterable[list[Placed]] = _blocks(iter(rankings))
        stages = self._stages
        if stages is None:
            blocks = list(blocks)
            if not blocks:
                return
            stages = self._stages_for(matchers_named_in(itertools.chain.from_iterable(blocks)))
        joiner, pipeline = stages
        for group in joiner.join_stream(blocks):
            for probes, batch in pipeline.batches(group):
                yield from map(decode_result, pipeline.fuse(probes, batch).values)

    def fuse_one(self, rankings: Iterable[RankingLike]) -> Result:
        """The result of one probe, from all its rankings."""
        records = numbered(rankings)
        if not records:
            raise InputError("fuse_one needs at least one ranking")
        joiner, pipeline = self._stages or self._stages_for(matchers_named_in(records))
        probes = joiner.join(records)
        if len(probes) > 1:
            raise InputError(f"fuse_one takes one probe, not {probes[0].id!r} and {probes[1].id!r}; use fuse")
        return decode_result(pipeline.fuse(probes, pipeline.aligner.align(probes)).values[0])

    def _build(self, matchers: tuple[str, ...] | None) -> tuple[Joiner, Pipeline]:
        model = choose_model(matchers, self._distances, self._strategy.name, self._model, self._options)
        pipeline = Pipeline(self._recipe(model=model), self._strategy)
        return Joiner(pipeline.matchers, by_number), pipeline


def read_rankings(
    paths: PathLike | Iterable[PathLike],
    *,
    matchers: Iterable[str] | None = None,
    distances: Iterable[str] = (),
    gallery_size: int | None = None,
    depth: int | None = None,
) -> Iterator[Ranking]:
    """The checked rankings in files of any supported format, probe by probe and without repeats."""
    archive = Archive(paths, matchers=matchers, distances=distances, gallery_size=gallery_size, depth=depth)
    return (
        ranking for reports in archive.reports() for ranking in unpacked(reports, archive.matchers, depth)
    )


def _blocks(rankings: Iterator[RankingLike]) -> Iterator[list[Placed]]:
    first = 1
    # Each ranking is packed as it is drawn, as the caller may reuse its lists for the next.
    while block := numbered(itertools.islice(rankings, _BLOCK_RANKINGS), first):
        yield block
        first += len(block)

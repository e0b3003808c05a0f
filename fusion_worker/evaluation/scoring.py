"""Streams the probes past every contender, keeping only the outcomes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np

from fusion_worker.align.training import Training
from fusion_worker.align.unenrolled import list_depths, with_unenrolled
from fusion_worker.compiled import BoolArray, IntArray
from fusion_worker.evaluation.contenders import Contender
from fusion_worker.evaluation.fingerprint import list_hashes
from fusion_worker.evaluation.folds import Folds, Keys, person_keys
from fusion_worker.evaluation.outcomes import (
    OUTCOME,
    Outcomes,
    Travellers,
    fused_outcomes,
    impostor_counts,
    matcher_outcomes,
)
from fusion_worker.evaluation.thresholds import ScoreTally


class Ledger:
    """Every contender's outcomes on one form of the probes, all in the same order."""

    def __init__(self, contenders: Sequence[Contender], folds: Folds | None, seed: int, impostors: bool):
        self._contenders, self._folds, self._seed = contenders, folds, seed
        self._truths: list[tuple[Keys, BoolArray, IntArray]] = []
        # These grow in place, where joining many small arrays would take twice the memory.
        self._outcomes = {one: bytearray() for one in contenders}
        self.impostors = {one: ScoreTally() for one in contenders} if impostors else {}
        self.made_unenrolled = 0
        self.depth = 0
        self.gallery_known = True
        self.matchers_with_lists: set[str] = set()
        self.matchers_with_scores: set[str] = set()

    def add(self, chunk: Training) -> None:
        batch = chunk.batch
        self.made_unenrolled += int(chunk.synthetic.sum())
        self.depth = max(self.depth, int(list_depths(batch).max()))
        self.gallery_known &= bool((batch.gallery_sizes.any(axis=1) | ~batch.lengths.any(axis=1)).all())
        self.matchers_with_lists.update(compress(batch.matchers, np.ravel(batch.lengths.any(axis=0))))
        self.matchers_with_scores.update(compress(batch.matchers, np.ravel(batch.scored.any(axis=0))))
        for fold, part, keys in self._by_fold(chunk):
            self._truths.append((keys, part.enrolled, impostor_counts(part.batch, part.mates, part.enrolled)))
            for contender in self._contenders:
                if not contender.failure:
                    self._score(contender, part, fold)

    def travellers(self) -> Travellers:
        keys, enrolled, impostors = (np.concatenate(column) for column in zip(*self._truths, strict=True))
        return Travellers(keys, enrolled, impostors)

    def outcomes(self, contender: Contender) -> Outcomes:
        return np.frombuffer(self._outcomes[contender], OUTCOME)

    def _by_fold(self, chunk: Training) -> Iterator[tuple[int, Training, Keys]]:
        keys = person_keys(chunk, self._seed)
        if self._folds is None:
            yield 0, chunk, keys
            return
        folds = self._folds.of(keys)
        for fold in np.unique(folds).tolist():
            yield fold, chunk.select(np.flatnonzero(folds == fold)), keys[folds == fold]

    def _score(self, contender: Contender, part: Training, fold: int) -> None:
        batch = part.batch
        if contender.kind == "matcher":
            outcomes, impostors = matcher_outcomes(batch, part.mates, batch.matchers.index(contender.name))
        else:
            scorer = contender.scorers[fold % len(contender.scorers)]
            try:
                outcomes, impostors = fused_outcomes(batch, part.mates, scorer)
            except Exception as error:
                contender.fail(error, "scored")
                return
        self._outcomes[contender] += outcomes.tobytes()
        if self.impostors:
            self.impostors[contender].add(impostors)


def score_all(
    chunks: Iterable[Training],
    contenders: Sequence[Contender],
    folds: Folds | None,
    seed: int,
    remove_mates: bool,
) -> tuple[Ledger, Ledger]:
    """The outcomes on the probes as they came, and those for the figures that need unenrolled probes."""
    plain = Ledger(contenders, folds, seed, impostors=True)
    open_set = Ledger(contenders, folds, seed, impostors=False) if remove_mates else plain
    overlaps = [one.overlap for one in contenders if one.overlap]
    for chunk in chunks:
        plain.add(chunk)
        if remove_mates:
            open_set.add(with_unenrolled(chunk))
        hashes = list_hashes(chunk.batch) if overlaps else []
        for overlap in overlaps:
            overlap.look_at(hashes)
    for one in contenders:
        if one.overlap and one.overlap.probes:
            one.basis = "training data"
    return plain, open_set

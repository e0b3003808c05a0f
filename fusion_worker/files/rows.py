"""Makes one ranking of the rows that a file has for a probe and matcher."""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

from fusion_worker.errors import InputError
from fusion_worker.files.table import EMPTY_CELLS
from fusion_worker.messages import Ranking, Status

_STATUSES = frozenset(get_args(Status))
# Two entries in the wrong order may be chance. Three in a row are taken for the wrong direction.
_ENTRIES_THAT_SHOW_DIRECTION = 3


class Columns(NamedTuple):
    """The rows, by each column's role. One that the file lacks is empty. NaN stands for an empty cell."""

    candidate: list[str]
    score: Sequence[float] = ()
    rank: Sequence[float] = ()
    status: Sequence[str] = ()
    gallery_size: Sequence[float] = ()


def ranking_of(probe: str, matcher: str, columns: Columns, distance: bool) -> Ranking:
    """Its gallery size is left for the reader to fill in."""
    if columns.status and (status := _status(columns.status)) != "ok":
        return Ranking(probe, matcher, status=status)
    candidates, scores, ranks = _entries(columns)
    if scores is None and ranks is None:
        return Ranking(probe, matcher, status="failed")
    if ranks is not None and ranks != sorted(ranks):
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        candidates, ranks = [candidates[at] for at in order], sorted(ranks)
        scores = scores and [scores[at] for at in order]
    if ranks and scores:
        _check_one_list(scores, ranks)
        _check_direction(matcher, distance, scores, ranks)
    elif ranks and len(set(zip(ranks, candidates, strict=True))) > len(set(ranks)):
        # Only scores can express a tie.
        scores = ranks if distance else [-rank for rank in ranks]
    return Ranking(probe, matcher, candidates, scores)


def _status(cells: Sequence[str]) -> Status:
    statuses = {"ok" if cell in EMPTY_CELLS else cell.lower() for cell in set(cells)}
    for status in statuses - _STATUSES:
        raise InputError(f"the status is {status!r:.80}, and must be ok, failed or skipped")
    if "skipped" in statuses and len(statuses) > 1:
        raise InputError("it is skipped in some rows only")
    return "ok" if "ok" in statuses else "failed" if "failed" in statuses else "skipped"


def _entries(columns: Columns) -> tuple[list[str], Sequence[float] | None, Sequence[float] | None]:
    """Candidates, scores and ranks. With neither scores nor ranks, the search failed."""
    candidates, scores, ranks = columns.candidate, columns.score, columns.rank
    if EMPTY_CELLS.isdisjoint(candidates) and not math.isnan(sum(scores) + sum(ranks)):
        return candidates, scores or None, ranks or None
    nothing = [math.nan] * len(candidates)
    if any(score == score and not candidate for candidate, score in zip(candidates, scores, strict=False)):
        raise InputError("a row has a score, but no candidate")
    # A row without a candidate, as an outer join leaves it, says that nobody was found.
    named = [
        (candidate, score, rank)
        for candidate, score, rank in zip(candidates, scores or nothing, ranks or nothing, strict=True)
        if candidate and not (candidate in EMPTY_CELLS and score != score and rank != rank)
    ]
    if not named:
        return [], [], None
    placed = [entry for entry in named if entry[1] == entry[1] or entry[2] == entry[2]]
    scores = [score for _, score, _ in placed if score == score]
    ranks = [rank for _, _, rank in placed if rank == rank]
    if 0 < len(scores) < len(placed):
        raise InputError("some of its ranked candidates have a score, and some have none")
    if not scores and 0 < len(ranks) < len(named):
        raise InputError("a candidate has no rank")
    return (
        [entry[0] for entry in placed],
        scores or None,
        ranks if ranks and len(ranks) == len(placed) else None,
    )


def _check_one_list(scores: Sequence[float], ranks: Sequence[float]) -> None:
    if len(set(scores[: ranks.count(ranks[0])])) > 1 and ranks[-1] > ranks[0]:
        raise InputError(
            "its best rank comes with different scores, so these are several lists; "
            "give each search a probe id of its own, and name each matcher in a column `matcher`"
        )


def _check_direction(matcher: str, distance: bool, scores: Sequence[float], ranks: Sequence[float]) -> None:
    backwards = scores[0] > scores[-1] if distance else scores[0] < scores[-1]
    if (
        backwards
        and len(set(ranks)) >= _ENTRIES_THAT_SHOW_DIRECTION
        and scores == sorted(scores, reverse=distance)
    ):
        raise InputError(
            "its best ranks have the highest scores, but it is declared a distance"
            if distance
            else f"its best ranks have the lowest scores; if they are distances, give --distance {matcher}"
        )

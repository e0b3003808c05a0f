"""For each metric, the order of one probe's candidates that is nearest to its lists."""

import numpy as np

from fusion_worker.plugin import FloatArray, IntArray
from fusion_worker_builtins.strategies.assignment import MAX_PLACES, NUDGE, Contest, assign, nudge
from fusion_worker_builtins.strategies.minimum_distance import kendall

MIN_SHORTLIST = 64


def nearest_by_hamming(contest: Contest) -> IntArray:
    """`contest.table` holds whole places. A list agrees with the result only where it lists somebody."""
    count = contest.table.shape[1]
    depth = min(contest.longest_list, MAX_PLACES)
    matchers, columns = np.nonzero(contest.table <= depth)
    places = contest.table[matchers, columns].astype(np.int64) - 1
    cells = places * count + columns
    gains = np.bincount(cells, contest.shares[matchers], depth * count).astype(np.float64, copy=False)
    gains[cells] += nudge(places, columns)
    # Whoever loses a place may fall to the end. In a tie that must not be a thresholded matcher's hit.
    short = 2 * np.bincount(matchers)[matchers] <= depth
    gains[cells[short]] += 2 * NUDGE
    gains = gains.reshape(depth, count)
    # The solver's time goes by the cell, so a place keeps a best candidate that no other entry names.
    chosen: IntArray = gains.argmax(axis=1)
    contested = np.bincount(columns, minlength=count)[chosen] > 1
    offered = np.arange(count) < contested.sum()  # enough for each to get one
    offered[columns[contested[places]]] = True
    chosen[contested] = np.flatnonzero(offered)[assign(gains[contested][:, offered])]
    # Where no list agrees, any spare candidate is as near, so the best by mean rank fill those places.
    free = gains[np.arange(depth), chosen] == 0
    if free.any():
        chosen[free] = np.delete(np.arange(count), chosen[~free])[: free.sum()]
    return chosen


def nearest_by_footrule(contest: Contest) -> IntArray:
    ranks = _shortlist(contest)
    places = np.arange(ranks.shape[1])
    gains = nudge(places[:, None], places)
    # A rank past the last place adds the same to every order, and would drown the nudge.
    for share, row in zip(contest.shares, np.minimum(ranks, len(places)) - 1, strict=True):
        gains -= share * np.abs(places[:, None] - row)
    # Each candidate gets one place, so a constant for each changes nothing but the solver's time.
    return assign(gains - gains.max(axis=0))


def nearest_by_kendall(contest: Contest) -> IntArray:
    return kendall.nearest_order(np.ascontiguousarray(_shortlist(contest)), contest.shares)


def _shortlist(contest: Contest) -> FloatArray:
    return contest.table[:, : min(max(contest.longest_list, MIN_SHORTLIST), MAX_PLACES)]

"""The kernel that compares every pair of a probe's lists, in time that follows list length only."""

import numpy as np

from fusion_worker.compiled import FloatArray, IntArray, kernel, step

# Matchers that enrol live never hold quite the same gallery. Within this share, the larger size is used.
GALLERY_SLACK = 0.01
# Stored baselines depend on the definition of the two overlaps, and so on this depth.
OVERLAP_DEPTH = 100
_LOGS = np.log(np.arange(OVERLAP_DEPTH) + 0.5)
# (head, plain or weighted, sum or sum of squares) of the weights of the places from 1 to head − 1.
_WEIGHT_SUMS = np.array(
    [
        [[weights.sum(), weights @ weights] for weights in (np.ones_like(by_place), by_place)]
        for by_place in (_LOGS[head] - _LOGS[1:head] for head in range(OVERLAP_DEPTH))
    ]
)

# The last axis of the measures. SHARED_FIRST is 1 if either list holds the other's first, and else 0.
SPEARMAN, KENDALL, PLAIN_OVERLAP, WEIGHTED_OVERLAP, SHARED_FIRST, GALLERY = range(6)
# The first axis of the scan totals.
SCAN_SUM, SCAN_COUNT, EXPECTED_SUM, EXPECTED_COUNT = range(4)


@step
def _tie_sums(ranks: FloatArray, start: int, end: int) -> tuple[float, float]:
    """The sum of a list's squared ranks, and its number of tied pairs."""
    squares, tied_pairs, run = 0.0, 0, 0
    for entry in range(start, end):
        run = run + 1 if entry > start and ranks[entry] == ranks[entry - 1] else 0
        squares += ranks[entry] ** 2
        tied_pairs += run
    return squares, float(tied_pairs)


@step
def _concordance(one: FloatArray, other: FloatArray, count: int, length: int, tree: IntArray) -> int:
    """Concordant less discordant pairs among shared candidates, which come sorted by `other`."""
    balance = 0
    if count <= 48:  # comparing all pairs vectorises, and beats the tree
        for later in range(count):
            for earlier in range(later):
                sign = np.int64(one[earlier] < one[later]) - np.int64(one[earlier] > one[later])
                balance += sign * (other[earlier] < other[later])
        return balance
    for node in range(length + 1):
        tree[node] = 0
    entered = 0
    for later in range(count):
        # A Fenwick tree over ranks. The whole part of a mean rank lies inside its own tie.
        while other[entered] < other[later]:
            node = int(one[entered])
            while node <= length:
                tree[node] += 1
                node += node & -node
            entered += 1
        balance -= entered
        for node in (int(one[later]) - 1, int(one[later])):
            while node > 0:
                balance += tree[node]
                node -= node & -node
    return balance


@step
def _spread(squares: float, length: int, gallery: float) -> float:
    """The centred sum of squares of a list's ranks over the whole gallery."""
    middle = (gallery + 1) / 2
    listed = squares - middle * length * (length + 1) + length * middle**2
    return listed + (gallery - length) * length**2 / 4


@step
def _head(length: int) -> int:
    """The places that the overlaps look at. One is kept in reserve for a first that is struck out."""
    return max(min(length, OVERLAP_DEPTH) - 1, 0)


@step
def _beyond_chance(total: float, a: FloatArray, b: FloatArray, gallery: float) -> float:
    """An overlap scaled so that independent lists give 0 on average and identical ones 1.

    `a` and `b` hold the sum of each list's weights and of their squares. An unknown gallery is infinite.
    """
    chance = a[0] * b[0] / gallery
    return float((total - chance) / (np.sqrt(a[1] * b[1]) - chance))


@kernel
def compare_lists(
    list_starts: IntArray,
    candidate_starts: IntArray,
    candidates: IntArray,
    ranks: FloatArray,
    statuses: IntArray,
    gallery_sizes: IntArray,
    window: int,
    slots: IntArray,
    scan_steps: FloatArray,
) -> FloatArray:
    """Return (probe, pair, measure), NaN where undefined, and add to the scan totals.

    `slots[u]` counts the watched window starts up to u. `scan_steps` is (total, pair, slot), and holds
    differences from slot to slot, so that a candidate enters all its windows in two additions.
    """
    probes, matchers = statuses.shape
    measures = np.full((probes, matchers * (matchers - 1) // 2, GALLERY + 1), np.nan)
    longest = 0
    for index in range(probes * matchers):
        longest = max(longest, list_starts[index + 1] - list_starts[index])
    entry_of = np.full(candidate_starts[probes], -1, np.int64)
    tree, shared_a, shared_b = (
        np.empty(longest + 1, np.int64),
        np.empty(longest + 1, np.int64),
        np.empty(longest + 1, np.int64),
    )
    ranks_a, ranks_b = np.empty(longest, np.float64), np.empty(longest, np.float64)
    squares, ties = np.empty(matchers, np.float64), np.empty(matchers, np.float64)
    last_start = len(slots) - 1

    for probe in range(probes):
        starts = list_starts[probe * matchers :]
        for a in range(matchers):
            squares[a], ties[a] = _tie_sums(ranks, starts[a], starts[a + 1])
        pair = -1
        for a in range(matchers - 1):
            # Entry numbers only rise, so what earlier lists left here reads as unlisted.
            for entry in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
                entry_of[np.uint64(candidates[entry])] = entry
            for b in range(a + 1, matchers):
                pair += 1
                if statuses[probe, a] != 0 or statuses[probe, b] != 0:
                    continue
                start_a, start_b = starts[a], starts[b]
                length_a, length_b = starts[a + 1] - start_a, starts[b + 1] - start_b
                shared = 0
                for entry in range(np.uint64(start_b), np.uint64(start_b + length_b)):
                    shared_a[np.uint64(shared)] = found = entry_of[np.uint64(candidates[entry])]
                    shared_b[np.uint64(shared)] = entry
                    shared += found >= start_a

                gallery = float(max(gallery_sizes[probe, a], gallery_sizes[probe, b]))
                smaller = min(gallery_sizes[probe, a], gallery_sizes[probe, b])
                neither = gallery - (length_a + length_b - shared)
                chance_gallery = gallery if smaller > 0 and neither >= 0 else np.inf
                if smaller < gallery * (1 - GALLERY_SLACK) or neither < 0:
                    gallery = 0.0
                covered = max(min(min(length_a, length_b) - window + 1, last_start), 0)
                head_a, head_b = _head(length_a), _head(length_b)
                # The mate says who travels, not how matchers err. So a common first is struck out, which
                # leaves the lists of an unenrolled traveller, and then either list's first is ignored.
                struck = np.int64(shared > 0 and shared_a[0] == start_a and shared_b[0] == start_b)
                unlisted_a, unlisted_b = (gallery + length_a + 1) / 2, (gallery + length_b + 1) / 2
                products = balance = plain = weighted = shared_first = 0.0
                for index in range(shared):
                    ranks_a[index] = rank_a = ranks[shared_a[index]]
                    ranks_b[index] = rank_b = ranks[shared_b[index]]
                    products += (rank_a - unlisted_a) * (rank_b - unlisted_b)
                    # Against the candidates that only one list holds; terms among the shared cancel.
                    balance += length_a + length_b + 2 - 2 * (rank_a + rank_b)
                    place_a, place_b = shared_a[index] - start_a, shared_b[index] - start_b
                    better, worse = min(place_a, place_b), max(place_a, place_b)
                    shared_first = max(shared_first, better == 0)
                    first, last = max(worse + 2 - window, 1), min(better + 1, covered)
                    if first <= last:
                        scan_steps[SCAN_SUM, pair, slots[first - 1]] += 1
                        scan_steps[SCAN_SUM, pair, slots[last]] -= 1
                    place_a, place_b = place_a - struck, place_b - struck
                    if better > struck and place_a < head_a and place_b < head_b:
                        plain += 1
                        weighted += (_LOGS[head_a] - _LOGS[place_a]) * (_LOGS[head_b] - _LOGS[place_b])

                measures[probe, pair, GALLERY] = gallery
                if min(head_a, head_b) > 1:
                    measures[probe, pair, SHARED_FIRST] = shared_first
                    for kind, total in enumerate((plain, weighted)):
                        measures[probe, pair, PLAIN_OVERLAP + kind] = _beyond_chance(
                            total, _WEIGHT_SUMS[head_a, kind], _WEIGHT_SUMS[head_b, kind], chance_gallery
                        )
                scan_steps[SCAN_COUNT, pair, 0] += 1
                scan_steps[SCAN_COUNT, pair, slots[covered]] -= 1
                if gallery == 0:
                    continue
                for total, value in ((EXPECTED_SUM, window**2 / gallery), (EXPECTED_COUNT, 1.0)):
                    if slots[covered]:
                        scan_steps[total, pair, 0] += value
                        scan_steps[total, pair, slots[covered]] -= value
                untied_a = length_a * (gallery - (length_a + 1) / 2) - ties[a]
                untied_b = length_b * (gallery - (length_b + 1) / 2) - ties[b]
                if untied_a > 0 and untied_b > 0:
                    spreads = _spread(squares[a], length_a, gallery) * _spread(squares[b], length_b, gallery)
                    covariance = products - length_a * length_b * gallery / 4
                    measures[probe, pair, SPEARMAN] = covariance / np.sqrt(spreads)
                    balance += _concordance(ranks_a, ranks_b, shared, length_a, tree)
                    balance += shared * neither - (length_a - shared) * (length_b - shared)
                    measures[probe, pair, KENDALL] = balance / np.sqrt(untied_a * untied_b)
    return measures

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from fusion_worker import dependence
from fusion_worker.align import reshape
from fusion_worker.errors import InputError
from fusion_worker.messages import Ranking
from fusion_worker.statistics import kernel
from fusion_worker.statistics.pairs import ScanTotals, measure, pairs_of
from tests.building import batch_of


def random_probe(random, probe, gallery_size, names="abc"):
    """Related lists of unequal lengths, some full, with anything from no ties to nearly all."""
    common, rankings = random.normal(size=gallery_size), []
    for name in names:
        scores = np.round((common + random.normal(size=gallery_size)) * random.choice([0.4, 3, 1e6]))
        best = np.argsort(-scores)[: random.choice([gallery_size, random.integers(1, gallery_size + 1)])]
        rankings.append(Ranking(probe, name, best.tolist(), scores[best].tolist(), gallery_size=gallery_size))
    return rankings


def gallery_ranks(ranking):
    ranks = np.full(ranking.gallery_size, (ranking.gallery_size + len(ranking.candidates) + 1) / 2)
    ranks[ranking.candidates] = stats.rankdata(np.negative(ranking.scores))
    return ranks


@pytest.fixture(scope="module")
def probes():
    random = np.random.default_rng(0)
    return [random_probe(random, f"p{index}", int(random.choice([2, 5, 30, 300]))) for index in range(120)]


@pytest.fixture(scope="module")
def batch(probes):
    return batch_of(ranking for probe in probes for ranking in probe)


def places_of(batch, probe, matcher):
    start, end = batch.list_starts[probe * len(batch.matchers) + matcher :][:2]
    return batch.entry_candidates[start:end].tolist()


def test_coefficients_equal_scipy_over_the_whole_gallery_with_ties(probes, batch):
    constant = 0
    for rankings, measures in zip(probes, measure(batch), strict=True):
        for (first, second), found in zip(
            pairs_of(list(map(gallery_ranks, rankings))), measures, strict=True
        ):
            if np.ptp(first) == 0 or np.ptp(second) == 0:
                constant += 1
                assert np.isnan(found[[kernel.SPEARMAN, kernel.KENDALL]]).all()
            else:
                assert found[kernel.SPEARMAN] == pytest.approx(stats.spearmanr(first, second)[0], abs=1e-12)
                assert found[kernel.KENDALL] == pytest.approx(stats.kendalltau(first, second)[0], abs=1e-12)
    assert 0 < constant < 100


@pytest.mark.parametrize(("window", "starts"), [(1, range(1, 301)), (7, range(1, 301)), (10, (2, 3, 21, 90))])
def test_scan_equals_counting_each_window(batch, window, starts):
    scan, expected = ScanTotals(3, window, starts), np.zeros((4, 3, len(starts)))
    measure(batch, scan)
    for probe in range(len(batch)):
        for pair, (first, second) in enumerate(pairs_of([places_of(batch, probe, m) for m in range(3)])):
            for slot, start in enumerate(starts):
                if start + window - 1 <= min(len(first), len(second)):
                    part = slice(start - 1, start - 1 + window)
                    mean = window**2 / batch.gallery_sizes[probe, 0]
                    expected[:, pair, slot] += len({*first[part]} & {*second[part]}), 1, mean, 1
    np.testing.assert_allclose(scan.totals(), expected, atol=1e-9)


def test_overlaps_equal_their_definition(batch):
    def weights(places, struck, weigh):
        head = min(len(places), 100) - 1
        return {places[place + struck]: weigh(place, head) for place in range(1, head)}

    kinds = (lambda place, head: 1, lambda place, head: math.log((head + 0.5) / (place + 0.5)))
    for probe, measures in enumerate(measure(batch)):
        for lists, found in zip(
            pairs_of([places_of(batch, probe, m) for m in range(3)]), measures, strict=True
        ):
            for column, weigh in enumerate(kinds, kernel.PLAIN_OVERLAP):
                a, b = (weights(places, int(lists[0][0] == lists[1][0]), weigh) for places in lists)
                if not (a and b):
                    assert np.isnan(found[column])
                    continue
                chance = sum(a.values()) * sum(b.values()) / batch.gallery_sizes[probe, 0]
                most = math.hypot(*a.values()) * math.hypot(*b.values())
                total = sum(a[candidate] * b[candidate] for candidate in a.keys() & b.keys())
                assert found[column] == pytest.approx((total - chance) / (most - chance), abs=1e-9)
                assert found[kernel.SHARED_FIRST] == (lists[0][0] in lists[1] or lists[1][0] in lists[0])


def test_a_mate_at_the_top_of_both_lists_leaves_the_overlaps_alone():
    first, second = [1, 2, 3, 4, 5, 6], [4, 3, 9, 2, 1, 5]
    unenrolled = dependence.compare_rankings(first, second, 1000)
    enrolled = dependence.compare_rankings([0, *first[:-1]], [0, *second[:-1]], 1000)
    assert enrolled.overlap == unenrolled.overlap > 0
    assert enrolled.weighted_overlap == unenrolled.weighted_overlap > 0


def test_measures_do_not_depend_on_batching(batch):
    alone = [measure(reshape.select(batch, [probe]))[0] for probe in range(len(batch))]
    np.testing.assert_array_equal(alone, measure(batch))


@pytest.mark.parametrize("gallery_size", [400_000_000, 2**48])
@pytest.mark.parametrize("second", [[3, 1, 9, 8, 2], [6, 7, 8, 9, 10], [1, 2, 3, 4, 5]])
def test_partial_coefficients_are_exact_in_a_huge_gallery(gallery_size, second):
    first, n, k = [1, 2, 3, 4, 5], gallery_size, 5
    unlisted, middle = Fraction(n + k + 1, 2), Fraction(n + 1, 2)
    listed = sorted({*first, *second})
    # (rank in the first, rank in the second, how many gallery entries have them)
    rows = [(*(ids.index(c) + 1 if c in ids else unlisted for ids in (first, second)), 1) for c in listed]
    rows.append((unlisted, unlisted, n - len(listed)))
    spearman = sum(w * (r - middle) * (s - middle) for r, s, w in rows) / sum(
        w * (r - middle) ** 2 for r, _, w in rows
    )
    signs = sum(
        w * v * (((r - p) * (s - q) > 0) - ((r - p) * (s - q) < 0)) for r, s, w in rows for p, q, v in rows
    )
    found = dependence.compare_rankings(first, second, gallery_size)
    assert found.partial_spearman == pytest.approx(float(spearman), rel=1e-9)
    assert found.partial_kendall == pytest.approx(signs / (k * (2 * n - k - 1)), rel=1e-9)
    assert found.spearman is found.kendall is None


@pytest.mark.parametrize("sizes", [(None, None), (1000, None), (1000, 2000), (5, 5)])
def test_no_coefficient_without_a_true_shared_gallery(sizes):
    lists = {"a": [1, 2, 3, 4], "b": [4, 3, 5, 6]}
    batch = batch_of(
        Ranking("p", m, lists[m], gallery_size=size) for m, size in zip("ab", sizes, strict=True)
    )
    found = measure(batch)[0, 0]
    assert np.isnan(found[[kernel.SPEARMAN, kernel.KENDALL]]).all()
    assert found[kernel.PLAIN_OVERLAP] == pytest.approx(0.5, abs=0.01)
    for matrix in (dependence.spearman_matrix, dependence.copula_matrix):
        with pytest.raises(InputError, match="gallery_size"):
            matrix(batch)


def test_galleries_a_few_enrolments_apart_count_as_shared():
    batch = batch_of(
        [Ranking("p", "a", [1, 2], gallery_size=10**6), Ranking("p", "b", [1, 2], gallery_size=10**6 + 3)]
    )
    assert measure(batch)[0, 0, kernel.SPEARMAN] == pytest.approx(1)


def test_an_empty_list_has_no_correlation():
    found = dependence.compare_rankings([], [1, 2, 3], 10)
    assert (found.probes, found.partial_spearman, found.scan, found.copula) == (1, None, [], None)


def test_lists_that_cannot_be_used_are_refused():
    with pytest.raises(InputError, match="score"):
        dependence.compare_rankings([1, 2], [1, 2], first_scores=[1.0])


def test_equation_6_4_gives_the_weights_of_the_papers_matrix():
    upper = np.array([[0, 0.189, 0.592, 0.340], [0, 0, 0.205, 0.324], [0, 0, 0, 0.314], [0, 0, 0, 0]])
    weights = dependence.minimum_variance_weights(upper + upper.T + np.eye(4))
    assert weights == pytest.approx([0.2157, 0.3247, 0.2184, 0.2413], abs=5e-5)


def test_weights_survive_duplicates_and_are_never_negative():
    duplicated = [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    assert dependence.minimum_variance_weights(duplicated) == pytest.approx([0.25, 0.25, 0.5], abs=1e-6)
    between = [[1, 0.8, 0.4], [0.8, 1, 0.8], [0.4, 0.8, 1]]
    assert dependence.minimum_variance_weights(between) == pytest.approx([0.5, 0, 0.5])


@pytest.mark.parametrize("matrix", [[], [[1, 0]], [[1, 0.5], [0, 1]], [[np.nan]]])
def test_weights_refuse_what_is_no_correlation_matrix(matrix):
    with pytest.raises(InputError, match="symmetric"):
        dependence.minimum_variance_weights(matrix)

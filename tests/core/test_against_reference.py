"""The kernels give what the obvious version gives, ties and odd ids included."""

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_worker.align import reshape
from fusion_worker.decode.checker import Checker
from fusion_worker.fusion import order
from fusion_worker.matchers import Matchers
from fusion_worker.messages import Ranking
from tests import reference
from tests.building import batch_of, result_of_message, results_of

MATCHERS = ["a", "b", "c"]
ids = st.one_of(
    st.integers(-2, 12),
    st.integers(-2, 12).map(str),
    st.sampled_from(["017", "é", "a\0", "a", "same-prefix-1", "same-prefix-2", "x" * 256, "y" * 32]),
    st.integers(-(2**63), 2**64 - 1),
)


@st.composite
def probes(draw, probe="p"):
    rankings = []
    for matcher in draw(st.lists(st.sampled_from(MATCHERS), min_size=1, unique=True)):
        candidates = draw(st.lists(ids, max_size=25))
        numbers = st.sampled_from([-1, 0, -0.0, 0.5, 2]) | st.floats(-1e9, 1e9)
        scores = draw(st.none() | st.lists(numbers, min_size=len(candidates), max_size=len(candidates)))
        status = draw(st.sampled_from([None, None, "ok", "failed", "skipped"]))
        rankings.append(
            Ranking(probe, matcher, candidates, scores, status, draw(st.sampled_from([None, 30, 4 * 10**8])))
        )
    return rankings


@settings(max_examples=150)
@given(probes("p"), probes("q"), st.sampled_from([1, 5, 40]), st.sampled_from([None, 1, 4]), st.booleans())
def test_results_equal_the_reference(first, second, top_k, depth, by_linear):
    strategy, options, rule = (
        ("linear", {}, reference.linear)
        if by_linear
        else ("reciprocal-rank", {"k": 3}, reference.reciprocal_rank(3))
    )
    results = results_of(first + second, strategy, options, MATCHERS, ["b"], top_k=top_k, depth=depth)
    for result, rankings in zip(results, (first, second), strict=True):
        candidates, scores, ranks = reference.fuse(rankings, MATCHERS, rule, top_k, ["b"], depth)
        assert (result.candidates, result.ranks) == (candidates, ranks)
        assert result.scores == pytest.approx(scores, rel=1e-12)
        assert result.scores == sorted(result.scores, reverse=True)


def layout(batch):
    arrays = (
        batch.list_starts,
        batch.candidate_starts,
        batch.entry_candidates,
        batch.entry_ranks,
        batch.statuses,
    )
    return batch.probes, batch.ids(), [array.tolist() for array in arrays]


@settings(max_examples=40)
@given(probes("p"), probes("q"), st.integers(1, 6))
def test_reshaping_equals_aligning_afresh(first, second, depth):
    both, one, other = (batch_of(rankings, MATCHERS) for rankings in (first + second, first, second))
    assert layout(reshape.concatenate([one, other])) == layout(both)
    assert layout(reshape.select(both, [1])) == layout(other)
    assert layout(reshape.cut(both, depth)) == layout(batch_of(first + second, MATCHERS, depth=depth))


@pytest.mark.parametrize("digits", range(1, 22))
def test_an_integer_is_the_same_identity_as_its_text(digits):
    numbers = [
        10 ** (digits - 1),
        10**digits - 1,
        -(10 ** (digits - 1)),
        int("1234567890987654321098"[:digits]),
    ]
    [result] = results_of([Ranking("p", "a", numbers), Ranking("p", "b", list(map(str, numbers)))])
    assert result.candidates == list(dict.fromkeys(map(str, numbers)))
    assert result.ranks["a"] == result.ranks["b"]


def test_ids_with_one_hash_stay_apart():
    """The hash takes in a word at a time, so a second word can cancel a difference in the first."""

    def after_first_word(word):
        mixed = (16 ^ int.from_bytes(word, "big")) * 0x9E3779B97F4A7C15 % 2**64
        return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 % 2**64

    wanted = after_first_word(b"00000000") ^ int.from_bytes(b"AAAAAAAA", "big")
    rivals = (
        b"%08d" % n + (wanted ^ after_first_word(b"%08d" % n)).to_bytes(8, "big") for n in range(1, 10**5)
    )
    pair = ["00000000AAAAAAAA", next(rival for rival in rivals if rival.isascii()).decode()]
    digests = {
        report.digest for report in Checker(Matchers(["a"])).check(Ranking("p", "a", [one]) for one in pair)
    }
    assert len(digests) == 1, "the pair no longer collides"
    assert batch_of([Ranking("p", "a", pair), Ranking("p", "b", pair[::-1])]).ranks.tolist() == [
        [1, 2],
        [2, 1],
    ]


def test_another_encoder_and_single_precision():
    message = {"probe": "p", "matcher": "a", "candidates": ["x", 300, "z"], "scores": [0.25, 7, -70000]}
    result = result_of_message(msgpack.packb(message, use_single_float=True), ["a"], explain=True)
    assert (result.candidates, result.explanation["a"].scores) == (["300", "x", "z"], [7, 0.25, -70000])


def test_a_matchers_order_among_ties_changes_nothing():
    tied = list(range(300))
    batches = [
        batch_of([Ranking("p", "a", ids, [1] * 300), Ranking("p", "b", ids, [1] * 300)])
        for ids in (tied, tied[::-1])
    ]
    assert layout(batches[0]) == layout(batches[1])
    positions = batches[0].spread(batches[0].entry_positions)
    assert abs(np.corrcoef(positions)[0, 1]) < 0.2, "two matchers' ties are broken alike"


def test_places_agree_with_top():
    random = np.random.default_rng(0)
    batch = batch_of(Ranking("p", name, random.permutation(60)[:40]) for name in MATCHERS)
    scores = random.integers(-2, 3, batch.candidate_count).astype(float)
    [best] = order.top(batch, scores, 1000)
    assert [order.places(batch, scores, np.array([candidate]))[0] for candidate in best] == list(
        range(1, len(best) + 1)
    )

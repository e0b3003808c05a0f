import random
import tracemalloc

import msgspec
import pytest

from fusion_worker.errors import InputError
from fusion_worker.files import joining
from fusion_worker.files import json_lines as json_lines_module
from fusion_worker.files.archive import Archive
from fusion_worker.fuser import Fuser
from fusion_worker.messages import Ranking
from tests.building import results_of
from tests.files.helpers import fuse, json_lines, lists, ranking, saved


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(joining, "MAX_HELD_BYTES", 20_000)
    monkeypatch.setattr(json_lines_module, "_BLOCK_BYTES", 500)


def untidy_rankings(seed):
    """Repeats, retries, silent matchers and matchers outside `expected`, some far from their probe."""
    chance, timed = random.Random(seed), []
    for index in range(150):
        for matcher in "abc":
            good = ranking(f"p{index}", matcher, *chance.sample(range(20), 4))
            failed = {"probe": good["probe"], "matcher": matcher, "status": "failed"}
            troubles = [[good, good], [failed, good], [failed], [], [good | {"expected": [matcher]}]]
            sent = chance.choice(troubles) if index > 30 and chance.random() < 0.3 else [good]
            timed += [(index + chance.expovariate(0.05 if seed % 2 else 1), item) for item in sent]
    timed.append((999, ranking("p0", "a", status="failed")))
    return [item for _, item in sorted(timed, key=lambda pair: pair[0])]


def in_memory(rankings):
    return msgspec.to_builtins(results_of([Ranking(**item) for item in rankings]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("spilling", [False, True])
def test_every_way_in_equals_a_join_in_memory(seed, spilling, tmp_path, request):
    if spilling:
        request.getfixturevalue("little_memory")
    rankings = untidy_rankings(seed)
    wanted, text = in_memory(rankings), json_lines(rankings)
    assert fuse(saved(tmp_path, "all.jsonl", text)) == wanted
    assert fuse("-", stdin=text) == wanted
    assert fuse("-", "--matchers", "a,b,c", stdin=text) == wanted
    assert msgspec.to_builtins(list(Fuser(list("abc")).fuse(iter(rankings)))) == wanted
    by_matcher = [[item for item in rankings if item["matcher"] == name] for name in "cab"]
    by_day = [rankings[:200], rankings[200:]]
    for parts in (by_matcher, by_day):
        paths = [saved(tmp_path, f"{index}.jsonl", json_lines(part)) for index, part in enumerate(parts)]
        assert fuse(*paths) == in_memory([item for part in parts for item in part])


@pytest.mark.usefixtures("little_memory")
def test_scattered_rows_survive_the_disk(tmp_path):
    rows = [f"p{probe},g{rank},{-rank}\n" for rank in range(6) for probe in range(2000)]
    found = lists(saved(tmp_path, "a.csv", "probe,candidate,score\n" + "".join(rows)))
    assert list(found.items()) == [((f"p{p}", "a"), [(f"g{r}", -r) for r in range(6)]) for p in range(2000)]


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("matchers", ["a", "a,silent"])
@pytest.mark.parametrize("probe", [0, 90])
def test_a_conflict_names_both_places_however_far_apart(piped, matchers, probe, tmp_path):
    text = json_lines(
        [*(ranking(f"p{index}", "a", "x") for index in range(200)), ranking(f"p{probe}", "a", "y")]
    )
    path = "-" if piped else saved(tmp_path, "r.jsonl", text)
    with pytest.raises(InputError, match=rf"line 201: probe 'p{probe}'.* at .*line {probe + 1}\. Either"):
        fuse(path, "--matchers", matchers, stdin=text)


def test_statuses(tmp_path):
    rankings = [
        ranking("silent", "a", "x"),
        ranking("unawaited", "a", "x", expected=["a"]),
        ranking("never", "a", "x", expected=["a", "b"]),
    ]
    results = fuse(saved(tmp_path, "r.jsonl", json_lines(rankings)))
    assert [(result["matchers"]["b"], result["complete"]) for result in results] == [
        ("timed_out", False),
        ("skipped", True),
        ("timed_out", False),
    ]


@pytest.mark.parametrize(
    "layout", ["one file", "a file each", "the first file has gaps", "a matcher missing"]
)
def test_memory_does_not_grow_with_the_probes(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(joining, "MAX_HELD_BYTES", 1 << 20)
    monkeypatch.setattr(joining, "_GROUP_BYTES", 1 << 16)
    monkeypatch.setattr(json_lines_module, "_BLOCK_BYTES", 1 << 16)

    def peak_bytes(count):
        a, b = ([ranking(f"p{index}", name, "x" * 200) for index in range(count)] for name in "ab")
        together = [[item for pair in zip(a, b, strict=True) for item in pair]]
        parts = {"a file each": [a, b], "the first file has gaps": [a[::2], b]}.get(layout, together)
        paths = [saved(tmp_path, f"{index}.jsonl", json_lines(part)) for index, part in enumerate(parts)]
        tracemalloc.start()
        try:
            archive = Archive(paths, matchers=list("abc" if layout == "a matcher missing" else "ab"))
            assert sum(1 for _ in archive.probes()) == archive.probe_count == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(10)  # loads the kernels
    # Keeping even the probes' ids would take 100 bytes for each.
    assert peak_bytes(9000) - peak_bytes(4000) < 50 * 5000


def test_batches_are_cut_and_can_be_read_again(tmp_path):
    path = saved(tmp_path, "r.jsonl", json_lines([ranking("p", "a", *"wxyz", scores=[1, 2, 2, 3])]))
    archive = Archive([path], distances=["a"], depth=2)
    assert [[sorted(batch.ids()) for batch in archive.batches()] for _ in range(2)] == [[list("wxy")]] * 2
    path.write_text("")
    with pytest.raises(InputError, match="changed while it was being read"):
        list(archive.batches())


@pytest.mark.parametrize("other", ["CAF\u00c9", " caf\u00e9 ", "cafe\u0301"])
def test_one_matcher_spelt_in_two_ways_is_refused_unless_both_are_listed(tmp_path, other):
    names = ["caf\u00e9", other]
    path = saved(tmp_path, "r.jsonl", json_lines(ranking("p", name, "a") for name in names))
    with pytest.raises(InputError, match="look like one name"):
        fuse(path)
    assert lists(path, matchers=names) == {("p", name): ["a"] for name in names}

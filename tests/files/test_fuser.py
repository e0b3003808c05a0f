import itertools
import re
from pathlib import Path

import msgspec
import numpy as np
import pytest

from fusion_worker.errors import InputError, SettingsError
from fusion_worker.fuser import Fuser, read_rankings
from fusion_worker.fusion.model import Model
from fusion_worker.messages import Ranking
from fusion_worker.plugin import Strategy
from tests.files.helpers import EXAMPLES, fuse, ranking

ROOT = Path(__file__).parents[2]


def test_it_equals_the_command():
    path = EXAMPLES / "rankings.jsonl"
    fuser = Fuser(strategy="linear", distances=["finger"], top_k=2, depth=3, explain=True)
    wanted = fuse(
        path, "--strategy", "linear", "--distance", "finger", "--top-k", 2, "--depth", 3, "--explain"
    )
    assert msgspec.to_builtins(list(fuser.fuse(read_rankings(path)))) == wanted
    groups = itertools.groupby(read_rankings(path), lambda item: item.probe)
    assert msgspec.to_builtins([fuser.fuse_one(group) for _, group in groups]) == wanted


def test_dicts_objects_and_arrays_mix():
    rankings = [
        Ranking("p", "a", np.array([17, 4]), np.array([0.25, 0.5], np.float32)),
        ranking("p", "b", "4", 10**30, vendor="ignored"),
    ]
    result = Fuser().fuse_one(rankings)
    assert (result.candidates, result.ranks) == (
        ["4", str(10**30), "17"],
        {"a": [1, None, 2], "b": [1, 2, None]},
    )


def test_an_endless_input_gives_results():
    endless = (ranking(f"p{index}", "a", index) for index in itertools.count())
    results = itertools.islice(Fuser(["a"]).fuse(endless), 2000)
    assert [result.candidates for result in results] == [[str(index)] for index in range(2000)]


def test_a_strategy_class_and_a_model(tmp_path):
    class Longest(Strategy):
        name = "longest"

        def score_probe(self, probe):
            return {candidate: len(candidate) for candidate in probe.candidates}

    result = Fuser(strategy=Longest).fuse_one([ranking("p", "a", "x", "xx")])
    assert (result.strategy, result.candidates) == ("longest", ["xx", "x"])
    model = Model(strategy="linear", matchers=["a", "b"])
    model.save(tmp_path / "m.json")
    for given in (model, tmp_path / "m.json"):
        result = Fuser(model=given).fuse_one([ranking("p", "a", "x")])
        assert (result.strategy, result.matchers) == ("linear", {"a": "ok", "b": "timed_out"})


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (ranking("q", "a"), "takes one probe, not 'p' and 'q'"),
        (ranking("p", "a", "y"), "ranking 2: .*conflicts with the ranking at ranking 1"),
        (ranking("p", "c"), "ranking 2: .* unknown matcher 'c'"),
        (ranking("p", "b", "x", scores=[float("nan")]), "ranking 2: .*NaN"),
        (ranking("p", "b", status="fine"), "ranking 2: .*status"),
        ({"probe": "p"}, "ranking 2: `matcher` is missing"),
        ("text", "ranking 2: expected a Ranking or a dict, not str"),
    ],
)
def test_a_bad_ranking_is_named_and_leaves_nothing_behind(second, message):
    fuser, first = Fuser(["a", "b"]), ranking("p", "a", "x")
    with pytest.raises(InputError, match=message):
        fuser.fuse_one([first, second])
    assert fuser.fuse_one([ranking("p", "b", "z")]).candidates == ["z"]


@pytest.mark.parametrize(
    "arguments",
    [{"strategy": "liner"}, {"options": {"kk": 1}}, {"matchers": "ab"}, {"matchers": ["a"], "top_k": 0}],
)
def test_bad_choices_are_refused_at_once(arguments):
    with pytest.raises(SettingsError):
        Fuser(**arguments)


def test_the_manual_s_examples_print_what_they_say(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python-api.md").read_text(), re.S)
    exec("\n".join(blocks), {})
    promised = [line for block in blocks for line in re.findall(r"^ *# > (.*)", block, re.M)]
    assert promised
    assert capsys.readouterr().out.splitlines() == promised

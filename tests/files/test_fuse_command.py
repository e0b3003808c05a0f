import csv
import gzip
import json
import re
import subprocess

import pytest

from fusion_worker.errors import InputError, SettingsError
from fusion_worker.fusion.model import Model
from tests.files.helpers import EXAMPLES, command, fuse, json_lines, lists, ranking, saved
from tests.running import PROGRAM

RANKINGS = EXAMPLES / "rankings.jsonl"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


# Probes of 517 whose mate is within rank 1, 2 and 3, computed from the matrices without this package.
@pytest.mark.parametrize(
    ("arguments", "counts"),
    [
        ("linear", [480, 487, 491]),
        ("highest-rank", [508, 515, 517]),
        ("reciprocal-rank --option k=60", [510, 513, 513]),
        ("reciprocal-rank --option k=0", [517, 517, 517]),
    ],
)
def test_bssr1(bssr1, arguments, counts):
    results = fuse(
        *(bssr1.FOLDER / f"{name}.csv" for name in bssr1.MATCHERS), "--strategy", *arguments.split()
    )
    truth = bssr1.truth()
    assert [result["probe"] for result in results] == list(truth)
    assert [sum(truth[r["probe"]] in r["candidates"][:k] for r in results) for k in (1, 2, 3)] == counts
    assert [result["probe"] for result in results if not result["complete"]] == ["p365"]


def test_settings_apply_and_the_command_line_goes_before_them(tmp_path):
    text = """
        matchers = ["face", "finger", "iris"]
        distances = ["face"]
        [fusion]
        strategy = "linear"
        top_k = 2
        depth = 3
        options = {weights = {face = 3, finger = 1, iris = 1}}
    """
    config = saved(tmp_path, "c.toml", text)
    same = ["--matchers=face,finger", "--matchers=iris", "--distance=face", "--depth=3", "--top-k=2"]
    weights = ["--strategy", "linear", "--option", "weights.face=3", "--option", "weights.iris=1", "--option"]
    assert fuse(RANKINGS, "--config", config) == fuse(RANKINGS, *same, *weights, "weights.finger=1")
    changed = fuse(RANKINGS, "--config", config, "--option", "weights.finger=9")
    assert changed == fuse(RANKINGS, *same, *weights, "weights.finger=9")
    assert fuse(RANKINGS, "--config", config, "--strategy", "reciprocal-rank") == fuse(RANKINGS, *same)


def test_naming_the_default_strategy_keeps_the_settings_options(tmp_path):
    config = saved(tmp_path, "c.toml", 'matchers = ["face", "finger"]\nfusion.options.k = 60')
    named = fuse(RANKINGS, "--config", config, "--strategy", "reciprocal-rank")
    assert named == fuse(RANKINGS, "--option", "k=60") != fuse(RANKINGS)


def test_a_model_brings_its_matchers_and_distances(tmp_path):
    path = tmp_path / "model.json"
    Model(strategy="linear", matchers=["face", "finger"], distances=["face"]).save(path)
    first = fuse(EXAMPLES / "face.csv", "--model", path)[0]
    assert (first["strategy"], first["candidates"][0], first["matchers"]["finger"]) == (
        "linear",
        "0458",
        "timed_out",
    )
    with pytest.raises(SettingsError, match="the model was fitted with the matchers"):
        fuse(EXAMPLES / "face.csv", "--model", path, "--matchers", "face")


def test_an_unknown_matcher_is_named_with_its_line():
    with pytest.raises(InputError, match=r"line 2: .* unknown matcher 'finger'; did you mean 'fingers'"):
        fuse(RANKINGS, "--matchers", "face,fingers")


def test_any_format_comes_through_a_pipe():
    matrix = (EXAMPLES / "face.csv").read_bytes()
    assert fuse("face=-", stdin=gzip.compress(matrix)) == fuse(EXAMPLES / "face.csv")
    assert fuse("-", "--matchers", "face,finger", stdin=gzip.compress(RANKINGS.read_bytes())) == fuse(
        RANKINGS
    )
    assert fuse("-", "--matchers", "face", stdin="") == []
    with pytest.raises(InputError, match="write NAME=-"):
        fuse("-", stdin=matrix)


def test_a_pipe_is_answered_while_it_is_open_and_a_closed_output_ends_quietly():
    with subprocess.Popen([PROGRAM, "fuse", "-", "--matchers", "a"], text=True, **PIPES) as process:
        for probe in ("p", "q"):
            process.stdin.write(json_lines([ranking(probe, "a", "x")]))
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["probe"] == probe
        process.stdout.close()
        process.stdin.write(json_lines([ranking("r", "a", "x")]))
        process.stdin.flush()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_bad_input_ends_with_one_line():
    done = subprocess.run([PROGRAM, "fuse", "-"], input='{"probe": "p"}', text=True, capture_output=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "error: standard input, line 1: Object missing required field `matcher`\n"


def test_csv_keeps_ids_as_text_and_loses_no_probe():
    text = json_lines([ranking("=1+1", "a", "@cmd", 'x,"y"', "a;=2"), ranking("nobody", "a")])
    output = command("fuse", "-", "--format", "csv", stdin=text)
    rows = list(csv.DictReader(output.splitlines()))
    assert [
        (row["probe"], row["rank"], row["candidate"], row["rank_a"], row["status_a"]) for row in rows
    ] == [
        ("'=1+1", "1", "'@cmd", "1", "ok"),
        ("'=1+1", "2", 'x,"y"', "2", "ok"),
        ("'=1+1", "3", "a;=2", "3", "ok"),
        ("nobody", "", "", "", "ok"),
    ]
    assert '"a;=2"' in output


def test_trec_output_reads_back(tmp_path):
    path = saved(tmp_path, "fused.run", command("fuse", RANKINGS, "--format", "trec"))
    wanted = {r["probe"]: dict(zip(r["candidates"], r["scores"], strict=True)) for r in fuse(RANKINGS)}
    assert {probe: dict(entries) for (probe, _), entries in lists(path).items()} == wanted
    with pytest.raises(InputError, match="cannot hold 'two words'"):
        command("fuse", "-", "--format", "trec", stdin=json_lines([ranking("p", "a", "two words")]))


def test_the_manual_s_commands_run(monkeypatch):
    root = EXAMPLES.parents[1]
    monkeypatch.chdir(root)
    lines = re.findall(r"^fusion-worker (fuse .*)", (root / "docs" / "files.md").read_text(), re.M)
    assert ["p4" in command(*line.split()) for line in lines] == [True] * 3

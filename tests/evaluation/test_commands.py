import json
import os
import pty
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from fusion_worker.cli import progress
from fusion_worker.cli.app import main
from fusion_worker.fusion.model import Model
from fusion_worker.reports.page import Page
from tests.evaluation.cases import gaussian, simulated, write


@pytest.fixture
def run(monkeypatch, capfd):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fusion-worker", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else "", data))


def test_fit_then_evaluate_the_model_on_new_data(run, tmp_path):
    old, new = (write(tmp_path, *simulated(400, seed), name=f"day{seed}") for seed in (0, 1))
    path, report = tmp_path / "model.json", tmp_path / "report.html"
    code, out, _ = run("fit", *old, "--strategy", "calibrated", "--target-fpir", "5%", "--out", path)
    assert code == 0
    assert "cross-validated" in out
    assert Model.load(path).parameters["notes"][0] in out
    assert Model.load(path).options["target_fpir"] == 0.05

    arguments = ["evaluate", *new, "--model", path, "--strategy", "reciprocal-rank:k=60,weights.face_a=2"]
    arguments[-1] += ",weights.face_b=1,weights.finger_left=1,weights.finger_right=1"
    code, out, _ = run(*arguments, "--fpir", "0.05", "--json", "--report", report)
    rows = json.loads(out)["rows"]
    assert [row["kind"] for row in rows] == ["matcher"] * 4 + ["strategy", "model"]
    assert rows[4]["options"]["k"] == "60"
    assert rows[5]["basis"] == "new data"
    page = Parsed(report.read_text())
    assert (page.tags.count("table"), page.tags.count("svg")) == (5, 5)
    assert all(link.startswith("#") for link in page.links)

    out = run(*arguments, "--fpir", "0.05")[1]
    assert f"{100 * rows[5]['rank1']['value']:.1f} [" in out
    assert all(title in out for title in ("FNIR at FPIR 5%", "ROC area", "Calibration error", "Decisions"))
    assert "ON TRAINING DATA" in run("evaluate", *old, "--model", path)[1]


def test_fit_warns_on_standard_error_and_still_writes(run, tmp_path):
    data = write(tmp_path, *gaussian({"good": 4.0, "noise": 0.0}))
    code, _, err = run("fit", *data, "--strategy", "borda", "--out", tmp_path / "model.json")
    assert code == 0
    assert "warning: The model loses to the best single matcher, good" in err
    assert Model.load(tmp_path / "model.json").strategy == "borda"


def test_the_settings_give_the_strategy_to_evaluate(run, tmp_path):
    data, config = write(tmp_path, *gaussian({"a": 2.0, "b": -2.0})), tmp_path / "fusion.toml"
    config.write_text(
        'matchers = ["a", "b"]\ndistances = ["b"]\n[fusion]\nstrategy = "reciprocal-rank"\noptions.k = 7\n'
    )
    rows = json.loads(run("evaluate", *data, "--config", config, "--json")[1])["rows"]
    assert [(row["name"], row["options"]) for row in rows[2:]] == [("reciprocal-rank", {"k": 7})]
    assert rows[1]["rank1"]["value"] > 0.4


def test_one_weight_on_the_command_line_leaves_the_settings_others(run, tmp_path):
    data, config = write(tmp_path, *gaussian({"a": 2.0, "b": 2.0})), tmp_path / "fusion.toml"
    config.write_text('matchers = ["a", "b"]\n[fusion]\nstrategy = "borda"\noptions.weights = {a = 1, b = 2}')
    arguments, model = [*data, "--config", config, "--option", "weights.a=5"], tmp_path / "model.json"
    rows = json.loads(run("evaluate", *arguments, "--json")[1])["rows"]
    assert rows[2]["options"] == {"weights": {"a": "5", "b": 2}}
    assert run("fit", *arguments, "--strategy", "borda", "--out", model)[0] == 0
    assert Model.load(model).options["weights"] == {"a": 5, "b": 2}


def test_an_output_never_replaces_an_input_and_is_checked_first(run, tmp_path):
    data = write(tmp_path, *gaussian({"a": 2.0, "b": 2.0}))
    assert "it is an input too" in run("fit", *data, "--out", data[2])[0]
    (scores := tmp_path / "scores.csv").write_text("probe,person-0,other\nprobe-0,2,1\n")
    for command, option in (("fit", "--out"), ("evaluate", "--report")):
        assert "it is an input too" in run(command, f"face={scores}", *data[1:], option, scores)[0]
    assert "its folder does not exist" in run("evaluate", *data, "--report", tmp_path / "no" / "r.html")[0]


def test_names_stay_text(run, tmp_path):
    names = ["<script>alert(1)</script>", "_hidden", r"$\frac{a$", "[/bold]", "顔&amp;", "\x1b[2J"]
    data, report = write(tmp_path, *gaussian(dict.fromkeys(names, 2.0))), tmp_path / "report.html"
    code, out, _ = run("evaluate", *data, "--strategy", "borda", "--report", report)
    assert code == 0
    assert "\x1b" not in out
    page = Parsed(report.read_text("utf-8"))
    assert "script" not in page.tags
    for name in names[:-1]:
        assert name in out
        assert {("td", name), ("text", name)} <= set(page.texts)


def test_log_axes_are_labelled_with_plain_numbers():
    page = Page("title")
    with page.figure("caption") as figure:
        figure.subplots().loglog([0.001, 10], [2, 5])
    assert ("text", "0.01") in Parsed(page.html()).texts
    assert "mathdefault" not in page.html()


def test_progress_is_quiet_in_a_log_until_the_work_is_slow(monkeypatch, capsys):
    with progress.progress() as show:
        assert list(progress.tracked([[1, 2], [3]], show, "Reading")) == [[1, 2], [3]]
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    with progress.progress() as show:
        list(progress.tracked([[1, 2], [3]], show, "Reading", 3000))
    assert capsys.readouterr().err.splitlines()[-1] == "Reading: 3 of 3,000"


def test_progress_is_a_bar_on_a_terminal():
    screen, terminal = pty.openpty()
    program = "from fusion_worker.cli.progress import progress\nwith progress() as show: show('[/x]', 5, 10)"
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "PYTHONUTF8": "1"}
    done = subprocess.run(
        [sys.executable, "-c", program], stderr=terminal, stdout=subprocess.PIPE, env=environment
    )
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert (done.returncode, done.stdout) == (0, b"")
    assert all(part in shown for part in ("[/x]", "━", "5 of 10"))

import json
import subprocess
import sys

import msgspec
import pytest
from typer.testing import CliRunner

from fusion_worker import dependence
from fusion_worker.cli.app import build
from fusion_worker.errors import FusionError
from fusion_worker.files.archive import Archive
from fusion_worker.fusion.model import Model
from fusion_worker.messages import Ranking
from fusion_worker.simulation.simulator import Scenario
from tests.running import Deployment, wait_until


def run(*arguments):
    result = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rankings_of(travellers):
    return [ranking for traveller in travellers for ranking in traveller.rankings]


def write(path, rankings):
    path.write_bytes(msgspec.json.Encoder().encode_lines(rankings))
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory, travellers):
    folder = tmp_path_factory.mktemp("rankings")
    return write(folder / "before.jsonl", rankings_of(travellers[:1000])), write(
        folder / "after.jsonl", rankings_of(travellers[1000:])
    )


def test_json_has_the_public_fields_and_equals_the_library(files):
    found = json.loads(run("dependence", *files, "--json", "--window", 5))
    faces, (alarm,) = found["pairs"][0], found["alarms"]
    assert faces["matchers"] == alarm["matchers"] == ["face_a", "face_b"]
    assert 1150 < faces["probes"] < 1200
    assert faces["spearman"] is faces["kendall"] is None
    assert min(faces["partial_spearman"], faces["partial_kendall"]) > 0.1
    assert len(faces["scan"]) == 26
    library = dependence.measure_dependence(Archive(files), window=5)
    assert (library.pairs[0].scan, library.alarms[0].probe_index) == (faces["scan"], alarm["probe_index"])
    assert alarm["direction"] == "up"
    assert 1000 < alarm["probe_index"] < 1060


def test_a_saved_baseline_or_a_model_finds_drift_from_the_first_probe(files, tmp_path):
    saved, model = tmp_path / "baseline.json", tmp_path / "model.json"
    assert "No drift alarm" in run("dependence", files[0], "--save-baseline", saved)
    assert "Drift was not tested" in run("dependence", files[1])
    Model(strategy="linear", matchers=Scenario().names, baseline=json.loads(saved.read_text())).save(model)
    for source in (saved, model):
        (alarm,) = json.loads(run("dependence", files[1], "--baseline", source, "--json"))["alarms"]
        assert alarm["probe_index"] < 60
        assert alarm["version_changes"] == {"face_b": ["1", "2"]}
    text = run("dependence", files[1], "--baseline", saved, "--depth", 10)
    assert "no longer applies" in text
    assert "Alarm" not in text


def test_without_a_gallery_size_it_says_why_and_still_finds_drift(travellers, tmp_path):
    unsized = [msgspec.structs.replace(ranking, gallery_size=None) for ranking in rankings_of(travellers)]
    path, report = write(tmp_path / "unsized.jsonl", unsized), tmp_path / "report.html"
    found = json.loads(run("dependence", path, "--json", "--report", report))
    faces = found["pairs"][0]
    assert faces["partial_spearman"] is faces["scan_expected"] is faces["copula"] is found["weights"] is None
    assert "gallery size" in faces["notes"][0]
    assert faces["scan"][0] > 1
    assert len(found["alarms"]) == 1
    assert report.read_text().count("<svg") == 2


def test_the_report_draws_every_plot_and_keeps_names_as_text(travellers, tmp_path):
    names = {"face_a": "<b>$a_$", "face_b": "_b\x1b[2J"}
    renamed = [
        msgspec.structs.replace(r, matcher=names[r.matcher])
        for r in rankings_of(travellers)
        if r.matcher in names
    ]
    text = run("dependence", write(tmp_path / "odd.jsonl", renamed), "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 5
    assert "Alarm at probe 1,0" in page
    assert "extrapolated" in page
    assert "<b>" not in page
    assert "\x1b" not in text


@pytest.mark.parametrize("lists", [([], []), ([1], [1]), ([1, 2], [2, 1])])
def test_the_smallest_inputs_still_give_a_report(tmp_path, lists):
    rankings = [Ranking("p", name, ids, gallery_size=2) for name, ids in zip("ab", lists, strict=True)]
    text = run("dependence", write(tmp_path / "tiny.jsonl", rankings), "--report", tmp_path / "report.html")
    assert "a / b" in text
    assert "a / b" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not a dependence baseline"),
        ('{"format_version": 1, "pairs": [{}]}', "not a dependence baseline"),
        ('{"format_version": 99}', "format_version 99"),
        ('{"format_version": 1, "pairs": []}', "has no pair of"),
        ('{"format_version": 1, "strategy": "linear"}', "holds no baseline"),
    ],
)
def test_a_bad_baseline_is_refused_with_its_cause(files, tmp_path, content, message):
    (tmp_path / "baseline.json").write_text(content)
    with pytest.raises(FusionError, match=message):
        run("dependence", files[1], "--baseline", tmp_path / "baseline.json")


def test_requests_that_cannot_be_met_are_refused(travellers, tmp_path):
    few, alone = write(tmp_path / "few.jsonl", rankings_of(travellers[:20])), tmp_path / "alone.jsonl"
    for arguments, message in [
        ([few, "--save-baseline", tmp_path / "new.json"], "needs 200 probes"),
        ([few, "--save-baseline", "a", "--baseline", "b"], "not both"),
        ([few, "--report", few], "would be overwritten"),
        ([f"face_a={few}", "--report", few], "would be overwritten"),
        ([write(alone, [Ranking("p", "a", [1])])], "at least two matchers"),
    ]:
        with pytest.raises(FusionError, match=message):
            run("dependence", *arguments)


def test_the_library_and_the_workers_monitor_import_little():
    script = """
import sys
from fusion_worker import dependence
assert "numpy" not in sys.modules
import fusion_worker.monitor.fleet, fusion_worker.monitor.sampler
assert not {"scipy.special", "scipy.optimize", "scipy.stats", "matplotlib"} & set(sys.modules)
assert all(getattr(dependence, name).__name__ == name for name in dependence.__all__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.broker
def test_an_alarm_survives_a_killed_worker_until_an_operator_accepts(broker, tmp_path, travellers):
    complete = [traveller for traveller in travellers if len(traveller.rankings) == 4]
    faces = {"matcher_a": "face_a", "matcher_b": "face_b"}
    with Deployment(broker, tmp_path, Scenario().names) as deployment:
        with pytest.raises(FusionError, match="no worker has run"):
            run("accept-baseline", "--config", deployment.config)
        worker = deployment.start().wait_ready()
        deployment.send(rankings_of(complete[:900]))
        deployment.results(900)
        deployment.send(rankings_of(complete[900:]))
        wait_until(lambda: worker.metric("fusion_drift_alarm", **faces, direction="up"))
        worker.kill()
        worker = deployment.start().wait_ready()
        wait_until(lambda: worker.metric("fusion_drift_alarm", **faces, direction="up"))
        run("accept-baseline", "--config", deployment.config)
        wait_until(lambda: worker.metric("fusion_drift_baseline_status", status="warming_up") == 6)
        assert worker.metric("fusion_drift_alarm") == 0

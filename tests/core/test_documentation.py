"""The README's commands and code run, links lead somewhere, and the architecture page is true."""

import ast
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.running import PROGRAM, Deployment

ROOT = Path(__file__).parents[2]
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "README.md").read_text(), re.M | re.S))


def block(section):
    return re.search(r"```\w+\n(.*?)```", SECTIONS[section], re.S)[1]


def commands(section):
    return [[PROGRAM, *shlex.split(line)[1:]] for line in block(section).splitlines()]


def output_of(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def firsts(output):
    return {result["probe"]: result["candidates"][0] for result in map(json.loads, output.splitlines())}


@pytest.mark.broker
def test_the_commands_on_kafka(broker, tmp_path):
    environment = {"FUSION_KAFKA__BOOTSTRAP_SERVERS": broker.bootstrap_servers}
    run, *others = commands("On Kafka")
    with Deployment(broker, tmp_path, ["face", "finger"]) as deployment:
        assert run[1:3] == ["run", "--config"]
        deployment.config = ROOT / run[3]
        deployment.start(environment=environment).wait_ready()
        _, tailed, _ = (output_of(command, cwd=ROOT, env=os.environ | environment) for command in others)
    assert firsts(tailed) == firsts(output_of([PROGRAM, "fuse", ROOT / "examples/files/rankings.jsonl"]))


def test_the_commands_on_files(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    fused, evaluated, _, by_model, dependence = (
        output_of(command, cwd=tmp_path) for command in commands("On files")
    )
    assert firsts(fused).items() & firsts(by_model).items() >= {
        ("p1", "0204"),
        ("p2", "0590"),
        ("p4", "0017"),
    }
    assert "borda" in evaluated
    assert "finger" in dependence


def test_the_python_code(capsys):
    code = block("In Python")
    exec(code, {})
    assert capsys.readouterr().out == code.rpartition("# ")[2]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def imports(path):
    """The parts of fusion_worker that a file imports."""
    nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
    names = [f"{node.module}.{alias.name}".split(".") for node in nodes for alias in node.names]
    return {name[1] for name in names if name[0] == "fusion_worker"}


def test_packages_import_only_from_those_listed_before_them():
    table = (ROOT / "docs" / "architecture.md").read_text().partition("## Packages")[2].partition("\n## ")[0]
    listed = [
        name for cell in re.findall(r"^\| (`.*?) \|", table, re.M) for name in re.findall(r"`(\w+)", cell)
    ]
    for path in (ROOT / "fusion_worker").rglob("*.py"):
        part = path.relative_to(ROOT / "fusion_worker").parts[0].removesuffix(".py")
        if part != "__init__":
            assert imports(path) <= set(listed[: listed.index(part) + 1]), path

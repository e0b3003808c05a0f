import json
from pathlib import Path

from typer.testing import CliRunner

from fusion_worker.cli.app import build
from fusion_worker.fuser import read_rankings

EXAMPLES = Path(__file__).parents[2] / "examples" / "files"


def ranking(probe, matcher, *candidates, **fields):
    return {"probe": probe, "matcher": matcher, "candidates": list(candidates), **fields}


def json_lines(rankings):
    return "".join(json.dumps(item) + "\n" for item in rankings)


def saved(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def lists(paths, **arguments):
    """By probe and matcher: a status, or the entries best first."""
    return {
        (item.probe, item.matcher): item.status
        or (item.candidates if item.scores is None else list(zip(item.candidates, item.scores, strict=True)))
        for item in read_rankings(paths, depth=10**6, **arguments)
    }


def command(*arguments, stdin=None):
    """Standard output. A `FusionError` is raised, and not printed."""
    done = CliRunner().invoke(build(), list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def fuse(*arguments, stdin=None):
    return [json.loads(line) for line in command("fuse", *arguments, stdin=stdin).splitlines()]

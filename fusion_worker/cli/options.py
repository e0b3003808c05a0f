"""Options that several commands share."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from fusion_worker.errors import SettingsError

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")]
ReportFile = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a report with plots.")]
StrategyOptions = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="NAME=VALUE", help="A strategy option, such as weights.face=0.3."),
]


def split_names(values: list[str] | None) -> list[str] | None:
    return [name.strip() for value in values for name in value.split(",")] if values else None


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """`weights.face=0.3` becomes {"weights": {"face": "0.3"}}. The strategy's types convert the text."""
    options: dict[str, Any] = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals or not name:
            raise SettingsError(f"--option {assignment!r}: expected NAME=VALUE")
        try:
            value = json.loads(text) if text.startswith(("[", "{")) else text
        except json.JSONDecodeError as error:
            raise SettingsError(f"--option {name}: not valid JSON: {error}") from None
        # Only the first dot nests, as a matcher's name may hold more.
        outer, dot, inner = name.partition(".")
        if not dot:
            options[name] = value
        elif isinstance(options.setdefault(outer, {}), dict):
            options[outer][inner] = value
        else:
            raise SettingsError(f"--option {outer} is given both as one value and by matcher")
    return options


def merged_options(configured: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The command line goes before the settings, and one matcher's weight leaves the others as they are."""
    merged = dict(configured)
    for name, value in given.items():
        by_matcher = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merged[name] | value if by_matcher else value
    return merged

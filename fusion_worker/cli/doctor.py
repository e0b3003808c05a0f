"""The `doctor` command."""

import collections
import logging
from typing import Annotated

import typer

from fusion_worker.cli.options import Config
from fusion_worker.cli.standard_output import write_line
from fusion_worker.reports.terminal import counted


def doctor(
    config: Config = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Check settings, plugins, model, broker, topics and group, and say what to fix. Changes nothing."""
    from fusion_worker.operations.doctor import examine

    logging.getLogger("fusion_worker.fusion.registry").setLevel(logging.ERROR)  # they become findings
    levels: collections.Counter[str] = collections.Counter()
    for finding in examine(config):
        levels[finding.level] += 1
        write_line(str(finding))
    write_line(f"\n{counted(levels['problem'], 'problem')}, {counted(levels['warning'], 'warning')}")
    if levels["problem"] or (strict and levels["warning"]):
        raise typer.Exit(1)

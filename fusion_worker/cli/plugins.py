"""The commands for choosing and writing plugins."""

import logging
from typing import Annotated

import typer

from fusion_worker.cli.options import StrategyOptions, parse_assignments, split_names
from fusion_worker.cli.standard_output import write_line
from fusion_worker.reports.terminal import printable


def strategies() -> None:
    """List the installed strategies with their options, and any plugin that could not be loaded."""
    from fusion_worker.fusion import registry
    from fusion_worker.fusion.catalogue import catalogue_lines

    registry.logger.setLevel(logging.ERROR)  # the list itself names the problems
    for line in catalogue_lines(registry.installed()):
        write_line(printable(line))


def check_plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The strategy's name.")],
    option: StrategyOptions = None,
    matchers: Annotated[
        list[str] | None, typer.Option(metavar="A,B,...", help="Names for the simulated matchers.")
    ] = None,
) -> None:
    """Check that a strategy keeps the plugin contract, on simulated data, and report its cost."""
    from fusion_worker.conformance import check_strategy

    found = check_strategy(name, parse_assignments(option), matchers=split_names(matchers))
    for line in str(found).splitlines():
        write_line(printable(line))
    if found.failed:
        raise typer.Exit(1)

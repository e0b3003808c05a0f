"""The `fusion-worker` command."""

import logging
import os
import sys
from typing import Annotated

import typer

from fusion_worker.cli import (
    dead_letters,
    demo,
    dependence,
    doctor,
    fuse,
    plugins,
    run,
    simulate,
    topics,
    training,
)
from fusion_worker.cli.groups import with_groups
from fusion_worker.errors import FusionError

# Each imports what is heavy only when it runs, so that --help is quick.
_COMMANDS = (
    demo.demo,
    run.run,
    topics.send,
    topics.tail,
    fuse.fuse,
    training.fit,
    training.evaluate,
    dependence.dependence,
    dependence.accept_baseline,
    plugins.strategies,
    plugins.check_plugin,
    doctor.doctor,
    dead_letters.dead_letters,
    dead_letters.resend,
    simulate.simulate,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("fusion-worker"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Join the ranked lists of biometric matchers for each probe, and fuse them."""


def build() -> typer.Typer:
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_root)
    for command in _COMMANDS:
        app.command()(with_groups(command))
    return app


def main() -> None:
    # The arrays are small, and idle BLAS threads spin on cores that other workers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    try:
        build()(prog_name="fusion-worker")
    except FusionError as error:
        sys.exit(f"error: {error}")

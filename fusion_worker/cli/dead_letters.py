"""The `dead-letters` and `resend` commands."""

import collections
import os
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from fusion_worker.cli.options import Config
from fusion_worker.cli.standard_output import write_line
from fusion_worker.errors import FusionError, SettingsError
from fusion_worker.reports.terminal import counted, printable

if TYPE_CHECKING:
    from fusion_worker.operations.dead_letters import Selection

_Names = list[str] | None


@dataclass
class Filters:
    ids: Annotated[_Names, typer.Argument(metavar="[ID]...", help="Letters, as TOPIC:PARTITION:OFFSET.")] = (
        None
    )
    kind: Annotated[_Names, typer.Option(metavar="NAME", help="Only this kind, such as malformed.")] = None
    topic: Annotated[_Names, typer.Option(metavar="NAME", help="Only those from this input topic.")] = None
    key: Annotated[_Names, typer.Option(metavar="PROBE", help="Only those with this key.")] = None
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Only those whose reason holds this text.")] = ""

    def selection(self) -> "Selection":
        from fusion_worker.operations.dead_letters import Selection

        keys = set(map(os.fsencode, self.key or ()))
        return Selection(set(self.ids or ()), self.kind or (), self.topic or (), keys, self.reason)


def dead_letters(
    filters: Filters,
    config: Config = None,
    values: Annotated[bool, typer.Option("--values", help="Show the start of each message.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="JSON lines, with key and value in base64.")
    ] = False,
) -> None:
    """List the messages that the workers refused, with their reasons."""
    from fusion_worker.client import Client
    from fusion_worker.operations import dead_letters as letters

    selection = filters.selection()
    kinds: collections.Counter[str] = collections.Counter()
    with Client(config) as client:
        for letter in selection.among(client.dead_letters(follow=False)):
            kinds[letter.kind] += 1
            write_line(letters.as_json(letter) if as_json else letters.as_text(letter, values))
    by_kind = "".join(f", {count:,} {name}" for name, count in kinds.most_common()).replace(",", ":", 1)
    typer.echo(printable(counted(kinds.total(), "dead letter") + by_kind), err=True)


def resend(
    filters: Filters,
    config: Config = None,
    everything: Annotated[bool, typer.Option("--all", help="Every dead letter.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also those that would be refused again, or get a second result.")
    ] = False,
) -> None:
    """Publish dead letters again, unchanged, to the topic that they came from."""
    from fusion_worker.client import Client
    from fusion_worker.log.connect import connect
    from fusion_worker.operations.resending import Resender

    selection = filters.selection()
    if everything == bool(selection):
        raise SettingsError("choose letters by id, --kind, --topic, --key or --reason, or else give --all")
    with Client(config) as client, closing(connect(client.settings.kafka)) as log:
        resender = Resender(client, log, selection)
        plan = resender.plan(force)
        for name, why in plan.held_back.items():
            typer.echo(printable(f"{name} is held back: {why}"), err=True)
        if plan.to_send and not dry_run:
            resender.send(plan)
    typer.echo(f"{'would resend' if dry_run else 'resent'} {counted(len(plan.to_send), 'letter')}", err=True)
    if plan.held_back:
        raise FusionError(f"{counted(len(plan.held_back), 'letter')} held back")

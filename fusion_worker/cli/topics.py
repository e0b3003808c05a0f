"""`send` and `tail`: feed a worker from files, and watch what it publishes."""

import contextlib
import itertools
from typing import Annotated

import typer

from fusion_worker.cli.inputs import Depth, Distances, Files, GallerySize
from fusion_worker.cli.options import Config, split_names
from fusion_worker.cli.progress import progress
from fusion_worker.cli.standard_output import write
from fusion_worker.errors import SettingsError
from fusion_worker.reports.terminal import counted


def send(
    files: Files,
    config: Config = None,
    distance: Distances = None,
    gallery_size: GallerySize = None,
    depth: Depth = None,
) -> None:
    """Publish the rankings in files, probe by probe. If a file is bad, nothing is sent."""
    from fusion_worker.client import Client, RankingEncoder
    from fusion_worker.files.archive import Archive
    from fusion_worker.files.rankings import unpacked

    with Client(config) as client, progress() as show:
        workers = client.matchers
        for name in split_names(distance) or ():
            if name not in workers.distances:
                raise SettingsError(f"the workers do not read {name!r} as a distance; list it in `distances`")
        archive = Archive(
            files, matchers=workers.names, distances=workers.distances, gallery_size=gallery_size, once=True
        )
        encoder = RankingEncoder(client.settings, workers)
        count = 0
        for stage in ("sending",) if archive.streamed else ("checking", "sending"):
            total, count = count or None, 0
            for reports in archive.reports():
                records = encoder.encode(unpacked(reports, archive.matchers, depth))
                if stage == "sending":
                    client.publish_encoded(records)
                count += len(reports)
                show(f"{stage} rankings", count, total)
    typer.echo(f"sent {counted(count, 'ranking')}", err=True)


def tail(
    config: Config = None,
    revisions: Annotated[bool, typer.Option("--revisions", help="Read the revisions topic instead.")] = False,
    only_new: Annotated[bool, typer.Option("--only-new", help="Skip what the topic already holds.")] = False,
    follow: Annotated[bool, typer.Option(help="Wait for more, or stop at the topic's present end.")] = True,
    count: Annotated[int | None, typer.Option(metavar="N", min=0, help="Stop after N results.")] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Stop after this long without a result.")
    ] = None,
) -> None:
    """Write committed results as JSON lines, from the topic's start, until interrupted."""
    with contextlib.suppress(KeyboardInterrupt):
        from fusion_worker.client import Client
        from fusion_worker.files.output import json_lines

        with Client(config) as client:
            read = client.revisions if revisions else client.results
            for result in itertools.islice(
                read(only_new=only_new, follow=follow, timeout_seconds=timeout), count
            ):
                write(json_lines([result]))

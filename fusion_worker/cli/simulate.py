"""The `simulate` command."""

import itertools
import os
import signal
from typing import Annotated

import typer

from fusion_worker.cli.options import Config
from fusion_worker.errors import SettingsError
from fusion_worker.reports.terminal import counted


def simulate(
    config: Config = None,
    rate: Annotated[float, typer.Option(metavar="N", help="Probes a second.")] = 50,
    probes: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Stop after N. Default: never.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Decides every list and delay.")] = 0,
    prefix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Starts each probe id. Default: new for each run.")
    ] = None,
    depth: Annotated[int, typer.Option(metavar="K", min=1, max=10_000, help="The length of a list.")] = 50,
    gallery_size: Annotated[int, typer.Option(metavar="N", min=2, max=2**48)] = 1_000_000,
    drift_after: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="After N probes, one matcher leans on another.")
    ] = None,
    drift: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="SOURCE TARGET", help="TARGET leans on SOURCE. Default: the first two by name."),
    ] = None,
    drift_share: Annotated[float, typer.Option(metavar="SHARE", help="SOURCE's part, up to 1.")] = 0.5,
    outage_after: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="After N probes, one matcher falls silent.")
    ] = None,
    outage: Annotated[str | None, typer.Option(metavar="MATCHER", help="Default: the last by name.")] = None,
    outage_probes: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="It returns after N more. Default: never.")
    ] = None,
) -> None:
    """Act as the configured matchers, publishing made-up rankings. Not for production topics."""
    from fusion_worker.client import Client
    from fusion_worker.simulation import feed
    from fusion_worker.simulation.simulator import Mix, Simulator

    if not (0 < rate <= 1e9 and 0 < drift_share <= 1):
        raise SettingsError("--rate must be above 0, and --drift-share above 0 and at most 1")
    if drift and drift_after is None:
        raise SettingsError("--drift needs --drift-after")
    if (outage or outage_probes is not None) and outage_after is None:
        raise SettingsError("--outage and --outage-probes need --outage-after")
    with Client(config) as client:
        matchers, names = client.matchers, client.matchers.names
        source, target = drift or (names * 2)[:2]
        mix = None if drift_after is None else Mix(source, target, drift_share)
        script = feed.Script(probes, drift_after, mix, outage_after, outage_probes, outage or names[-1])
        # The workers would take a probe id from an earlier run for a repeat.
        prefix = f"simulated-{os.urandom(4).hex()}-" if prefix is None else prefix
        simulator = Simulator(feed.scenario_for(matchers, gallery_size, depth), seed, prefix)
        arrivals = feed.travellers(simulator, script, matchers)
        # On a signal, travellers who have arrived still get their rankings.
        signals: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: signals.append(number))
        count = feed.play(itertools.takewhile(lambda _: not signals, arrivals), rate, client.publish)
    typer.echo(f"simulated {counted(count, 'probe')}", err=True)

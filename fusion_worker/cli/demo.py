"""The `demo` command."""

import sys
from typing import Annotated

import typer

from fusion_worker.cli.progress import progress


def demo(
    probes: Annotated[int, typer.Option(min=1, metavar="N", help="How many travellers arrive.")] = 6000,
    seed: Annotated[int, typer.Option(min=0, help="The simulator's seed.")] = 0,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, envvar="FUSION_METRICS__PORT", help="For /metrics: by default 9464, if free."
        ),
    ] = None,
) -> None:
    """Watch the real worker fuse simulated matchers. It needs no broker and no data."""

    def say(line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    say("All data here is simulated: two face and two finger matchers search a gallery of a million.")
    from fusion_worker.simulation.demo import Demo

    with progress() as show:
        report = Demo(probes, seed, say, show).run(port)
    print(report)

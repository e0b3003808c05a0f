import logging
import signal
from typing import NamedTuple

import msgspec
from typer.testing import CliRunner

from fusion_worker.cli.app import build
from fusion_worker.errors import FusionError
from fusion_worker.messages import Ranking


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def command(name, config, *arguments):
    """Run a command in this process, which is seconds quicker than in a new one."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    result = CliRunner().invoke(build(), [name, "--config", str(config), *map(str, arguments)])
    for number, handler in handlers.items():
        signal.signal(number, handler)
    logging.getLogger("fusion_worker.fusion.registry").setLevel(logging.NOTSET)
    if isinstance(result.exception, FusionError):
        return Outcome(1, result.stdout, f"{result.stderr}error: {result.exception}")
    if not isinstance(result.exception, SystemExit | None):
        raise result.exception
    return Outcome(result.exit_code, result.stdout, result.stderr)


def sent(deployment, count=0):
    values = deployment.values(deployment.settings.topics.rankings, count)
    return [msgspec.msgpack.decode(value, type=Ranking) for value in values]

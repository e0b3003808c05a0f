"""A plugin that goes wrong on probes named for the way in which it should."""

import os
import signal

import numpy as np

from fusion_worker.plugin import MessageFormat, Ranking, Strategy, hookimpl


class Unruly(Strategy):
    name = "unruly"
    decides = True

    def score(self, batch):
        while "hang" in batch.probes:
            pass
        if "crash" in batch.probes:
            os.kill(os.getpid(), signal.SIGKILL)
        if "raise" in batch.probes:
            raise ValueError(batch.ids())
        return np.arange(batch.candidate_count) * (np.nan if "nan" in batch.probes else 1.0)

    def decide(self, batch, scores):
        return ["match"] * len(batch)


class Broken(Strategy):
    name = "broken"

    def score(self, batch):
        raise RuntimeError


@hookimpl
def fusion_strategies():
    return [Unruly, Broken]


class UnrulyFormat(MessageFormat):
    name = "unruly"

    def decode(self, value, key, matcher):
        while value == b"hang":
            pass
        if value == b"crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if value == b"exit":
            raise SystemExit
        return None if value == b"nothing" else Ranking(value.decode(), "a", ["secret"])


@hookimpl
def fusion_formats():
    return [UnrulyFormat]

"""The input of the end-to-end benchmarks, and the check of what comes out."""

import dataclasses
import functools
import math
import uuid
from dataclasses import dataclass

import msgspec
import numpy as np

from benchmarks.peers import plain
from fusion_worker.evaluation.fitting import fit
from fusion_worker.fuser import Fuser
from fusion_worker.fusion.recipe import choose_model
from fusion_worker.simulation.simulator import BORDER_MATCHERS, Scenario, Simulator

# Rankings are interleaved as they would be at this rate, whatever the rate at which they are sent.
ARRIVALS_PER_SECOND = 500
UNFITTED = {"linear", "reciprocal-rank", "borda", "highest-rank", "minimum-distance"}
ID_KINDS = {
    "string": str,
    "integer": lambda name: int(name[1:]),
    "uuid": lambda name: str(uuid.uuid5(uuid.NAMESPACE_OID, name)),
}
_PLACEHOLDER = "?" * 16
# Multiplying by an odd number scatters the probe numbers, and can be undone.
_SCATTER, _MODULUS = 0x9E3779B97F4A7C15, 2**64
_GATHER = pow(_SCATTER, -1, _MODULUS)


def probe_key(number):
    return b"%016x" % (number * _SCATTER % _MODULUS)


def probe_number(key):
    return int(key, 16) * _GATHER % _MODULUS


@dataclass(frozen=True)
class Workload:
    """Up to 1,000 simulated travellers, whose lists recur under new probe ids."""

    matchers: int = 4
    depth: int = 100
    gallery_size: int = 1_000_000
    ids: str = "string"
    message_format: str = "msgpack"
    ties: bool = False
    silent_matchers: int = 0

    @staticmethod
    def add_options(parser):
        parser.add_argument("--matchers", type=int, default=4)
        parser.add_argument("--depth", type=int, default=100)
        parser.add_argument("--gallery-size", type=int, default=1_000_000)
        parser.add_argument("--ids", choices=ID_KINDS, default="string")
        parser.add_argument("--format", dest="message_format", choices=plain.DECODERS, default="msgpack")
        parser.add_argument("--ties", action="store_true", help="whole-number scores, most of them tied")

    @classmethod
    def from_options(cls, options):
        return cls(**{name: value for name, value in vars(options).items() if name in cls.__annotations__})

    def __str__(self):
        return (
            f"{self.matchers} matchers × top-{self.depth}, {self.ids} ids with {'tied ' * self.ties}scores, "
            f"{self.message_format}, a gallery of {self.gallery_size:,}"
        )

    @functools.cached_property
    def names(self):
        return self._scenario.names

    @property
    def senders(self):
        return self.matchers - self.silent_matchers

    @functools.cached_property
    def travellers(self):
        return self._simulate(min(max(400_000 // (self.matchers * self.depth), 20), 1000), seed=1)

    def arrivals(self, numbers):
        """For each ranking of a range of probes, in order of arrival: probe number, matcher and seconds."""
        probes = np.arange(numbers.start, numbers.stop)
        delays = self._delays_seconds
        seconds = (delays[probes % len(delays)] + (probes[:, None] - probes[0]) / ARRIVALS_PER_SECOND).ravel()
        order = np.argsort(seconds, kind="stable")
        return order // self.senders + numbers.start, order % self.senders, seconds[order]

    def records(self, numbers):
        """Keys and values, in order of arrival."""
        halves = self._halves
        probes, matchers, _ = self.arrivals(numbers)
        for first in range(0, len(probes), 4096):
            block = slice(first, first + 4096)
            for number, matcher in zip(probes[block].tolist(), matchers[block].tolist(), strict=True):
                key = probe_key(number)
                yield key, key.join(halves[number % len(halves)][matcher])

    def model(self, strategy):
        """Fitted on other travellers, where the strategy needs that."""
        if strategy in UNFITTED:
            return choose_model(self.names, strategy=strategy)
        rankings, truth = self._training
        return fit(rankings, strategy, truth=truth, check=False)

    def expected(self, model=None):
        """Each traveller's result: by the plain version for `linear`, and otherwise by the Python API."""
        sent = [traveller.rankings[: self.senders] for traveller in self.travellers]
        if model is not None and (model.strategy != "linear" or model.parameters):
            fuser = Fuser(model=model)
            return [msgspec.to_builtins(fuser.fuse_one(rankings)) for rankings in sent]
        results = [plain.fuse(msgspec.to_builtins(rankings)) for rankings in sent]
        for result in results:
            for name in self.names[self.senders :]:
                result["ranks"][name] = [None] * len(result["candidates"])
                result["matchers"][name], result["complete"] = "timed_out", False
        return results

    @functools.cached_property
    def _halves(self):
        """Each message's bytes before and after its probe id."""
        encode = getattr(msgspec, self.message_format).encode
        return [
            [encode(ranking).split(_PLACEHOLDER.encode(), 1) for ranking in traveller.rankings]
            for traveller in self.travellers
        ]

    @functools.cached_property
    def _delays_seconds(self):
        return np.array([traveller.delays_seconds[: self.senders] for traveller in self.travellers])

    @functools.cached_property
    def _scenario(self):
        scores = {"scale": 9.0, "skew": 0.45, "decimals": 0} if self.ties else {"decimals": 12}
        matchers = [
            dataclasses.replace(
                like := BORDER_MATCHERS[index * max(4 // self.matchers, 1) % 4],
                name=f"{like.modality}_{index + 1}",
                failure_rate=0,
                silence_rate=0,
                **scores,
            )
            for index in range(self.matchers)
        ]
        return Scenario(tuple(matchers), self.gallery_size, self.depth)

    @functools.cached_property
    def _training(self):
        """Rankings and truth."""
        travellers = self._simulate(1500, seed=2)
        rankings = [msgspec.structs.replace(r, probe=t.probe) for t in travellers for r in t.rankings]
        return rankings, {t.probe: t.identity and ID_KINDS[self.ids](t.identity) for t in travellers}

    def _simulate(self, count, seed):
        travellers = list(Simulator(self._scenario, seed).travellers(count))
        for traveller in travellers:
            for ranking in traveller.rankings:
                ranking.probe, ranking.matcher_version = _PLACEHOLDER, None
                ranking.candidates = list(map(ID_KINDS[self.ids], ranking.candidates))
        return travellers


class WrongOutput(SystemExit):
    """Ends the benchmark with a failing status."""


class Audit:
    """Checks every result against the expected one, and that no probe gets two."""

    def __init__(self, name, expected, probe_count):
        self.name, self.count = name, 0
        self.seen = bytearray(probe_count)
        self._expected = expected
        self._approved = set()

    def take(self, key, value):
        number = probe_number(key)
        if number >= len(self.seen) or self.seen[number]:
            raise WrongOutput(f"{self.name}: a second or unasked result for probe {number}")
        self.seen[number] = 1
        self.count += 1
        # The same bytes for the same traveller need not be decoded again.
        traveller = number % len(self._expected)
        content = (traveller, *value.split(key, 1))
        if content not in self._approved:
            self._compare(msgspec.msgpack.decode(value), {**self._expected[traveller], "probe": key.decode()})
            self._approved.add(content)

    def require_all(self):
        if self.count != len(self.seen):
            raise WrongOutput(f"{self.name}: {self.count} results for {len(self.seen)} probes")

    def _compare(self, result, expected):
        for field in (result.keys() | expected.keys()) - {"model"}:
            found, wanted = result.get(field, "nothing"), expected.get(field, "nothing")
            if found != wanted and not (field == "scores" and _close(found, wanted)):
                raise WrongOutput(f"{self.name}: probe {expected['probe']} has {field} {found}, not {wanted}")


def _close(found, wanted):
    return len(found) == len(wanted) and all(
        map(functools.partial(math.isclose, rel_tol=1e-12), found, wanted)
    )

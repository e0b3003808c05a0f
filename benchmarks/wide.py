"""Every strategy and many shapes of input, through a real broker: python -m benchmarks.wide [WORD...]

Each WORD picks the parts (strategies, monitor, shapes, faults) or the single cases with it in their name.
"""

import argparse
import sys
from typing import NamedTuple

from benchmarks import tables
from benchmarks.arena import PARTITIONS, Arena
from benchmarks.backlog import released_rate, steady_rate
from benchmarks.contestants import CLIENTS, PlainLoop, Product
from benchmarks.instrumented import SHARE_LINE
from benchmarks.workload import Workload, WrongOutput
from fusion_worker.fusion.registry import installed
from tests.running import wait_until

TARGET_SHARE_OF_LINEAR, TARGET_BY_ASSIGNMENT = 0.5, 1000
BY_ASSIGNMENT = {"minimum-distance"}
MAIN = Workload()


class Case(NamedTuple):
    workload: Workload = MAIN
    partitions: int = PARTITIONS
    misplaced: bool = False
    workers: int = 1


SHAPES = {
    "Main workload": Case(),
    "2 matchers": Case(Workload(matchers=2)),
    "16 matchers": Case(Workload(matchers=16)),
    "Lists of 5": Case(Workload(depth=5)),
    "Lists of 4,096": Case(Workload(depth=4096)),
    "UUID ids": Case(Workload(ids="uuid")),
    "Integer ids": Case(Workload(ids="integer")),
    "JSON input": Case(Workload(message_format="json")),
    "Ties": Case(Workload(ties=True)),
    "1 partition": Case(partitions=1),
    "128 partitions": Case(partitions=128),
    "Gallery of 1,000": Case(Workload(gallery_size=1000)),
    "Gallery of 400 million": Case(Workload(gallery_size=400_000_000)),
}
# The plain loop would give no results in these. The first is there to compare the others with.
FAULTS = {
    "No fault": Case(),
    "A matcher down, open probes within max_open_bytes": Case(Workload(silent_matchers=1)),
    "A matcher down, open probes past max_open_bytes": Case(Workload(silent_matchers=1)),
    "All misplaced, one worker": Case(misplaced=True),
    "All misplaced, two workers": Case(misplaced=True, workers=2),
}


class Survey:
    def __init__(self, arena, options):
        self._arena, self._options = arena, options
        self._instrument = "profile" if options.profile else None

    def strategies_and_monitor(self):
        names = self._picked("strategies", sorted(installed().provided("strategy")))
        clients = self._picked("monitor", CLIENTS)
        if not (names or clients):
            return
        with self._arena.feed(MAIN) as feed:
            feed.fill(self._probe_count(MAIN))
            if names:
                self._strategies(feed, ["linear", *(name for name in names if name != "linear")])
            if clients:
                tables.heading("The monitor in a saturated worker.", "Worker", "Share of its CPU")
            for client in clients:
                product = Product(client, "monitor")
                output = self._steady(product, feed, MAIN.expected(), seconds=self._options.seconds + 1)[1]
                tables.row(product.name, f"{float(output.partition(SHARE_LINE)[2].split()[0]):.1%}")

    def shapes(self):
        names, main_rate = self._picked("shapes", SHAPES), None
        if names:
            tables.heading(
                f"Probes per CPU-second by input, `linear` on {self._options.client}.",
                *(
                    "Input",
                    "fusion-worker",
                    "Over the main workload",
                    "Plain loop",
                    "Ratio",
                    "Peak memory, MB",
                ),
            )
        for name in names:
            workload, partitions, *_ = SHAPES[name]
            expected = workload.expected()
            with self._arena.feed(workload, partitions) as feed:
                feed.fill(self._probe_count(workload))
                rate = self._steady(self._product(), feed, expected)[0]
                plain = self._steady(PlainLoop(self._options.client), feed, expected)[0].per_cpu_second
            ours = rate.per_cpu_second
            main_rate = ours if SHAPES[name] == Case() else main_rate
            cells = [f"{ours:,.0f}", _ratio(ours, main_rate), f"{plain:,.0f}", _ratio(ours, plain)]
            tables.row(name, *cells, f"{rate.peak_megabytes:,.0f}")

    def faults(self):
        names, faultless_rate = self._picked("faults", FAULTS), None
        if names:
            tables.heading(
                f"A backlog that appears all at once, `linear` on {self._options.client}. "
                "CPU time is that of all workers.",
                *("Case", "Probes", "Probes per CPU-second", "Over no fault", "Peak memory, MB"),
            )
        for name in names:
            case = FAULTS[name]
            count = 12_000 if "within" in name else self._probe_count(case.workload) // 3
            rate = self._released(case, count)
            ours = rate.per_cpu_second
            faultless_rate = ours if case == Case() else faultless_rate
            tables.row(
                name,
                f"{count:,}",
                f"{ours:,.0f}",
                _ratio(ours, faultless_rate),
                f"{rate.peak_megabytes:,.0f}",
            )

    def _strategies(self, feed, names):
        tables.heading(
            f"Strategies on {self._options.client}: {MAIN}.",
            *("Strategy", "Probes per CPU-second", "Over `linear`", "Target", "Verdict"),
        )
        rates = {}
        for name in names:
            model, path = MAIN.model(name), self._arena.folder / f"{name}.json"
            model.save(path)
            product = self._product(fusion={"model": path})
            rate = rates[name] = self._steady(product, feed, MAIN.expected(model))[0].per_cpu_second
            share = rate / rates["linear"]
            target = [TARGET_SHARE_OF_LINEAR, tables.verdict(share >= TARGET_SHARE_OF_LINEAR)]
            if name in BY_ASSIGNMENT:
                target = [f"{TARGET_BY_ASSIGNMENT:,} probes", tables.verdict(rate >= TARGET_BY_ASSIGNMENT)]
            label = f"`{name}`" + ", fitted" * bool(model.parameters)
            tables.row(label, f"{rate:,.0f}", f"{share:.2f}", *(["", ""] if name == "linear" else target))

    def _steady(self, contestant, feed, expected, seconds=None):
        count, seconds = self._probe_count(feed.workload), seconds or self._options.seconds
        with self._arena.turn(contestant, feed) as turn:
            rate = steady_rate(turn, feed, count, expected, self._options.warm_up_seconds, seconds)
            return rate, self._output(turn)

    def _released(self, case, count):
        with (
            self._arena.feed(case.workload, misplaced=case.misplaced, transactional_id="feed") as feed,
            self._arena.turn(self._product(), feed, case.workers) as turn,
        ):
            for worker in turn.workers:
                worker.wait_ready()
            share = PARTITIONS // case.workers
            wait_until(lambda: all(worker.metric("fusion_homes") == share for worker in turn.workers))
            rate = released_rate(turn, feed, count, case.workload.expected())
            forwarded = turn.deployment.log.end_offsets(
                turn.deployment.partitions(f"{turn.deployment.name}.forwarded")
            )
            if case.workers > 1 and sum(forwarded.values()) < count:
                raise WrongOutput("the rankings did not go through the forwarding topic")
            for worker in turn.workers:
                worker.stop()
            self._output(turn)
            return rate

    def _output(self, turn):
        output = turn.workers[0].output
        if self._options.profile:
            print(output, file=sys.stderr)
        return output

    def _product(self, **sections):
        return Product(self._options.client, self._instrument, **sections)

    def _probe_count(self, workload):
        """About the same amount of work, whatever the shape."""
        return int(self._options.probes * 4 * 200 / (workload.matchers * (workload.depth + 100)))

    def _picked(self, part, names):
        words = [word.lower() for word in self._options.words]
        if not words or part in words:
            return list(names)
        return [name for name in names if any(word in name.lower() for word in words)]


def _ratio(rate, other):
    return f"{rate / other:.2f}" if other else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--client", choices=CLIENTS, default=CLIENTS[0])
    parser.add_argument("--probes", type=int, default=120_000, help="of the main workload; others are scaled")
    parser.add_argument("--seconds", type=float, default=2, help="measured in each turn")
    parser.add_argument("--warm-up-seconds", type=float, default=0.5)
    parser.add_argument("--profile", action="store_true", help="profile the product, which slows it")
    options = parser.parse_args()
    with Arena() as arena:
        survey = Survey(arena, options)
        survey.strategies_and_monitor()
        survey.shapes()
        survey.faults()


if __name__ == "__main__":
    main()

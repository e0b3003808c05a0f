"""The product and its peers take turns on one backlog in a real broker: python -m benchmarks.throughput"""

import argparse
import statistics
import sys

from benchmarks import floor, tables
from benchmarks.arena import PARTITIONS, Arena
from benchmarks.backlog import Rate, steady_rate
from benchmarks.contestants import CLIENTS, KafkaStreams, PlainLoop, Product, QuixStreams, chosen
from benchmarks.workload import Workload

TARGET = 2


def race(contestants, workload, options):
    rates, expected = {contestant.name: [] for contestant in contestants}, workload.expected()
    with Arena() as arena, arena.feed(workload) as feed:
        feed.fill(options.probes)
        for _ in range(options.rounds):
            for contestant in contestants:
                warm_up_seconds = contestant.warm_up_seconds * options.warm_up
                with arena.turn(contestant, feed) as turn:
                    rate = steady_rate(turn, feed, options.probes, expected, warm_up_seconds, options.seconds)
                    rates[contestant.name].append(rate)
                    print(
                        f"{turn.name}: {rate.per_cpu_second:,.0f} over {rate.seconds:.1f} s", file=sys.stderr
                    )
                    if options.profile and isinstance(contestant, Product):
                        print(turn.workers[0].output, file=sys.stderr)
        transport = {
            client: floor.transport_seconds(arena, feed, client, options.probes // 2) for client in CLIENTS
        }
    return rates, transport


def report_floor(medians, transport, kernels):
    tables.heading(
        "CPU µs a probe, and the least that moving the bytes and the kernels take by themselves.",
        *("Worker", "In all", "Transport alone", "Kernels alone"),
    )
    for client in CLIENTS:
        if (name := Product(client).name) in medians:
            seconds = (1 / medians[name].per_cpu_second, transport[client], kernels)
            tables.row(name, *(f"{1e6 * part:.1f}" for part in seconds))


def report(rates, title):
    medians = {name: Rate(*map(statistics.median, zip(*runs, strict=True))) for name, runs in rates.items()}
    tables.heading(title, "Worker", "Probes per CPU-second", "Range", "Probes per second", "Peak memory, MB")
    for name, rate in medians.items():
        spread = f"{min(rates[name]).per_cpu_second:,.0f} to {max(rates[name]).per_cpu_second:,.0f}"
        tables.row(
            name,
            f"{rate.per_cpu_second:,.0f}",
            spread,
            f"{rate.per_second:,.0f}",
            f"{rate.peak_megabytes:,.0f}",
        )

    default, confluent = (Product(client).name for client in CLIENTS)
    peers = [name for name in medians if name not in (default, confluent)]
    fastest = max(peers, key=medians.get, default=None)
    tables.heading("Ratios of probes per CPU-second.", "Worker", "Peer", "Ratio", f"Target of {TARGET}")
    for product, target_peer in ((default, QuixStreams.name), (confluent, fastest)):
        for peer in peers if product in medians else ():
            ratio = medians[product].per_cpu_second / medians[peer].per_cpu_second
            tables.row(
                product, peer, f"{ratio:.2f}", tables.verdict(ratio >= TARGET) if peer == target_peer else ""
            )
    return medians


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--probes", type=int, default=700_000, help="in the backlog; 8 kB of disk each")
    parser.add_argument("--seconds", type=float, default=5, help="measured in each turn")
    parser.add_argument("--warm-up", type=float, default=1, help="a factor on each contestant's warm-up time")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="contestants with this in their name"
    )
    parser.add_argument("--profile", action="store_true", help="profile the product, which slows it")
    options = parser.parse_args()
    contestants = [
        *(Product(client, "profile" if options.profile else None) for client in CLIENTS),
        KafkaStreams(tuned=True),
        QuixStreams(),
        *map(PlainLoop, CLIENTS),
    ]
    workload = Workload()
    title = f"{workload}, {PARTITIONS} partitions, `linear`, top 10; median of {options.rounds} turns."
    rates, transport = race(chosen(contestants, options.only), workload, options)
    report_floor(report(rates, title), transport, floor.kernel_seconds(workload))


if __name__ == "__main__":
    main()

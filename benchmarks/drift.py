"""The drift monitor's false alarms and delays, beside River's: python -m benchmarks.drift"""

import argparse
from dataclasses import replace

import numpy as np
from scipy import stats

from benchmarks import tables
from benchmarks.drift_delays import OUR_COLUMNS, RIVER_COLUMNS, SETTINGS, alarms_in, delays
from benchmarks.drift_matching import BASELINE_PROBES, MATCHED_RATE
from benchmarks.drift_streams import Bssr1, Simulated
from fusion_worker.monitor.detector import Detector
from tests import bssr1


def false_alarms(source, pool, baselines=100, probes=200_000):
    random, counts = np.random.default_rng(1), []
    for _ in range(baselines):
        detector = Detector(source.names, SETTINGS)
        counts.append(len(alarms_in(detector.update(pool.draw(random, BASELINE_PROBES + probes)))))
    # Alarms may cluster on an unlucky baseline, so the bound is the larger of Poisson's and Student's.
    poisson = stats.chi2.ppf(0.95, 2 * sum(counts) + 2) / 2 / baselines
    student = np.mean(counts) + stats.t.ppf(0.95, baselines - 1) * stats.sem(counts)
    bound = max(poisson, student) / probes * 1e6
    return [source.title, baselines, f"{baselines * probes:,}", sum(counts), f"{bound:.2f}"]


def harmless_changes(source, pool, baselines=20, probes=1_000_000):
    small, large = source.doubling()
    grown = source.pool(gallery_share=0.6 if isinstance(source, Bssr1) else 1.2)
    # The baseline's pool and enrolled share, then those of the probes that follow.
    changes = {
        "enrolled share from 90% to 50%": (pool, 0.9, [pool], 0.5),
        "enrolled share from 50% to 90%": (pool, 0.5, [pool], 0.9),
        f"{source.names[0]} down, then back": (pool, 0.9, [source.pool(silent=source.names[0]), pool], 0.9),
        "gallery a fifth larger": (small, 0.9, [grown], 0.9),
        "gallery doubled": (small, 0.9, [large], 0.9),
    }
    if isinstance(source, Simulated):
        weak = Simulated(len(pool.levels), [replace(one, separation=4.5) for one in source.matchers]).pool()
        changes["weak matchers, from 90% to 50%"] = (weak, 0.9, [weak], 0.5)
        changes["weak matchers, from 50% to 90%"] = (weak, 0.5, [weak], 0.9)
    for change, (before, share_before, phases, share) in changes.items():
        random, alarms, stale = np.random.default_rng(2), 0, 0
        for _ in range(baselines):
            detector = Detector(source.names, SETTINGS)
            detector.update(before.draw(random, BASELINE_PROBES + 100, share_before))
            for phase in phases:
                alarms += len(alarms_in(detector.update(phase.draw(random, probes // len(phases), share))))
            stale += detector.statuses.count("stale")
        yield [source.title, change, f"{baselines} × {probes:,}", alarms, f"{stale / baselines:g} of 6"]


def show(title, header, rows):
    tables.heading(title, *header)
    for row in rows:
        tables.row(*row)


def main():
    parts = ("false-alarms", "harmless", "delays")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--without-river", action="store_true")
    parser.add_argument("--simulated-probes", type=int, default=10_000, help="in each simulated pool")
    arguments = parser.parse_args()
    parts = arguments.only or parts
    sources = [Simulated(arguments.simulated_probes)]
    if bssr1.available():
        sources.insert(0, Bssr1())
    else:
        print(f"BSSR1 is not in {bssr1.FOLDER}, so only the simulator runs; set BSSR1_DIR")
    pools = [(source, source.pool()) for source in sources]

    if "false-alarms" in parts:
        header = ["Stream", "Baselines", "Probes", "Alarms", "95% bound, a million"]
        show("No drift, default settings, all pairs", header, (false_alarms(*pool) for pool in pools))
    if "harmless" in parts:
        header = ["Stream", "Change", "Probes", "Alarms", "Pairs called stale"]
        show("Changes that are not drift", header, (row for pool in pools for row in harmless_changes(*pool)))
    if "delays" in parts:
        with_river = not arguments.without_river
        header = OUR_COLUMNS + RIVER_COLUMNS * with_river
        pairs = ((0, 1), (2, 3), (0, 3))
        rows = (row for pool in pools for columns in pairs for row in delays(*pool, columns, with_river))
        show(f"Median delay in probes; matched at {MATCHED_RATE:g} false alarms a probe", header, rows)


if __name__ == "__main__":
    main()

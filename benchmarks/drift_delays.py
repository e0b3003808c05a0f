"""The delays of the monitor, of River's detectors and of the yardsticks, for one pair of matchers."""

import json
import math
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import drift_oracle as oracle
from benchmarks.drift_matching import BASELINE_PROBES, PATIENCE_PROBES, calibrate, median_delay
from benchmarks.drift_streams import Simulated, joined_pools
from benchmarks.environments import peer_python
from fusion_worker.monitor.detector import Detector
from fusion_worker.monitor.findings import Alarm
from fusion_worker.monitor.observations import Observations
from fusion_worker.monitor.settings import MonitorSettings
from fusion_worker.simulation.simulator import Mix
from fusion_worker.statistics.pairs import pairs_of

SETTINGS = MonitorSettings(warm_up_probes=BASELINE_PROBES)
_RIVER_DEFAULTS = ("ADWIN", "Page-Hinkley", "KSWIN")
OUR_COLUMNS = ("Stream", "Drift", "Defaults", "Matched", "Oracle", "Floor")
RIVER_COLUMNS = (*_RIVER_DEFAULTS, "Ratio", "Best tuned", "Ratio")
_TIMED_RUNS = 101
_EXACT_PROBES = 20_000
_MIXED_SHARES = (0.05, 0.1, 0.2)


def alarms_in(findings):
    return [finding for finding in findings if isinstance(finding, Alarm)]


def delays(source, pool, columns, with_river):
    """Table rows. The monitor and River see the same probes in the same order."""
    watched = tuple(source.names[column] for column in columns)
    title, pair = f"{source.title} {' into '.join(watched)}", pairs_of(source.names).index(watched)
    drifts = {f"{share:.0%} mixed": source.pool(mix=Mix(*watched, share)) for share in _MIXED_SHARES}
    if watched[0][:4] == watched[1][:4]:  # matchers of two modalities have no dependence to lose
        drifts["lost"] = source.pool(unrelated=watched[1])
    whole = joined_pools([pool, *drifts.values()])
    quiet, *drifting = _streams([part.rows for part in (pool, *drifts.values())], len(pool.levels))

    shipped = _our_alarms(whole, source.names, watched, range(len(source.names)))
    matched = _our_alarms(whole, source.names, watched, columns)
    setting, rate = calibrate(matched, np.geomspace(0.1, 1e-7, 63).tolist(), quiet)
    river = _river_results(whole.spearman[:, pair], [quiet, *drifting]) if with_river else {}
    rates = ", ".join(f"{name} {result['rate'] * 1e6:.0f}" for name, result in river.items())
    print(f"{title}: false alarms a million: ours {rate * 1e6:.0f}, {rates}", file=sys.stderr)
    if isinstance(source, Simulated):
        yardsticks = _exact_yardsticks(*(source.matchers[column] for column in columns))
    else:
        yardsticks = (_fitted_yardsticks(whole, columns, pair, quiet, streams) for streams in drifting)

    for index, (drift, streams) in enumerate(zip(drifts, drifting, strict=True)):
        ours = median_delay(matched, setting, streams)
        row = [median_delay(shipped, SETTINGS.false_alarm_rate, streams), ours, *next(yardsticks)]
        if river:
            plain = [river[name]["delays"][index] for name in _RIVER_DEFAULTS]
            best = min(result["delays"][index] for result in river.values())
            row += [*plain, _ratio(ours, min(plain)), best, _ratio(ours, best)]
        yield [title, drift, *map(_cell, row)]


def _streams(draws, pool_probes):
    """The quiet streams, then each drift's, as rows of equally long pools joined. The first has no drift."""
    random, (usual, *drifted) = np.random.default_rng(3), draws
    yield [usual(random, BASELINE_PROBES + 50_000) for _ in range(20)]
    for place, rows in enumerate(drifted, 1):
        leads = [usual(random, BASELINE_PROBES + random.integers(500, 1500)) for _ in range(_TIMED_RUNS)]
        yield [np.append(lead, place * pool_probes + rows(random, PATIENCE_PROBES)) for lead in leads]


def _our_alarms(pool, names, watched, columns):
    """The product's detector on the matchers in `columns`, as `drift_matching` wants it."""
    chosen = [names[column] for column in columns]
    pairs = [pairs_of(names).index(pair) for pair in pairs_of(chosen)]
    levels, sizes = pool.levels[:, pairs], pool.sizes[:, columns]

    def alarms(rate, rows):
        detector = Detector(chosen, SETTINGS.model_copy(update={"false_alarm_rate": rate}))
        found = alarms_in(detector.update(Observations(levels[rows], sizes[rows])))
        return [alarm.probe_index for alarm in found if alarm.matchers == watched]

    return alarms


def _river_results(values, stream_sets):
    arrays = {}
    for index, streams in enumerate(stream_sets):
        arrays[f"values{index}"] = values[np.concatenate(streams)]
        arrays[f"lengths{index}"] = [len(stream) for stream in streams]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "streams.npz"), **arrays)
        command = [peer_python("river"), "-m", "benchmarks.drift_river", path]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).resolve().parents[1]))


def _fitted_yardsticks(whole, columns, pair, quiet, streams):
    after = np.concatenate([stream[-PATIENCE_PROBES:] for stream in streams])
    evidence = oracle.fitted_evidence(whole, columns, pair, np.concatenate(quiet), after)
    return oracle.oracle_delay(evidence, quiet, streams), ""


def _exact_yardsticks(first, second):
    """The oracle's delay and the floor for each drift, on probes of their own."""
    before = oracle.PairLaw(first, second)
    laws = [oracle.PairLaw(first, second, share) for share in _MIXED_SHARES]
    laws.append(oracle.PairLaw(first, replace(second, shared_variance=0.0)))
    usual = before.draw(_EXACT_PROBES, 0)
    streams = list(
        _streams([lambda random, count: random.integers(_EXACT_PROBES, size=count)] * 2, _EXACT_PROBES)
    )
    for seed, after in enumerate(laws, 1):
        samples = usual, after.draw(_EXACT_PROBES, seed)
        evidence = [oracle.exact_evidence(before, after, sample) for sample in samples]
        yield oracle.oracle_delay(np.concatenate(evidence), *streams), oracle.delay_floor(evidence[1])


def _ratio(ours, theirs):
    if math.isfinite(ours) and math.isinf(theirs):
        return f"<{math.ceil(100 * ours / PATIENCE_PROBES) / 100:g}"
    return round(ours / theirs, 2)


def _cell(value):
    return value if isinstance(value, str) else f"{value:g}" if math.isfinite(value) else "-"

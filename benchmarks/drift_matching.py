"""How every detector is tuned and timed. It imports nothing of the product, as River's side uses it too.

A detector is a function `alarms(setting, stream)` that yields the index of each alarm. A stream is its
baseline, then probes without drift, and then, if it is timed, probes with drift.
"""

import bisect
import math
import statistics

BASELINE_PROBES = 500
MATCHED_RATE = 1e-5
# A detector that has seen this many drifted probes and said nothing has missed.
PATIENCE_PROBES = 10_000


def calibrate(alarms, ladder, quiet_streams):
    """The keenest setting within the matched rate, and its rate. `ladder` runs from keen to deaf."""
    probes = sum(len(stream) - BASELINE_PROBES for stream in quiet_streams)
    rates = {}

    def quiet_enough(setting):
        count = 0
        for stream in quiet_streams:
            for index in alarms(setting, stream):
                count += index >= BASELINE_PROBES
                if count > round(MATCHED_RATE * probes):
                    return False
        rates[setting] = count / probes
        return True

    setting = ladder[bisect.bisect_left(ladder, True, key=quiet_enough)]
    return setting, rates[setting]


def median_delay(alarms, setting, drifting_streams):
    """In drifted probes, counting the one that raised the alarm. Infinite if most runs miss."""
    delays = []
    for stream in drifting_streams:
        start = len(stream) - PATIENCE_PROBES
        delays.append(
            next((index - start + 1 for index in alarms(setting, stream) if index >= start), math.inf)
        )
    return statistics.median(delays)

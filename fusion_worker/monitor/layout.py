"""The records that the sequential test keeps for each pair, and how stored ones are read.

An axis of 2 is the two overlaps; one of 4 is each matcher's log gallery size and log list length.
"""

import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fusion_worker.monitor.observations import LEVELS

Records: TypeAlias = NDArray[Any]

STATE_FORMAT_VERSION = 2
# Each is quickest for a shift of about that many standard deviations. The first half look upwards.
STEPS = np.outer([1, -1], [0.125, 0.25, 0.5, 1.0, 2.0]).ravel()
BANK = len(STEPS)
# A probe joins the reference this much later, so that the start of a drift does not.
LAG_PROBES = 128

_STATE_1 = np.dtype(
    [
        ("counts", "<u4", (2, LEVELS)),
        ("baseline_probes", "<i8"),
        ("size_means", "<f8", (4,)),
        ("size_squares", "<f8", (4,)),
        ("frozen", "<i8"),
        ("size_shifts", "<f8", (4,)),
        ("stale", "<i8"),  # a bit for each size
        ("odds", "<f8", (2, BANK)),
        ("recent_z", "<f8", (2,)),
        ("alarm", "<i8"),  # 1 up, -1 down
        ("recovery_sums", "<f8", (2,)),
        ("recovery_probes", "<i8"),
    ]
)
# What a pair has seen. It is stored as it lies, so a change here is a new format.
STATE = np.dtype(
    [
        *_STATE_1.descr,
        # The reference's mean of exp(θz) less the baseline's, and the probes that it has beyond those.
        ("refinements", "<f8", (2, BANK)),
        ("refining_probes", "<i8"),
        ("lagged_levels", "u1", (LAG_PROBES, 2)),
        ("lagged_probes", "<i8"),
        ("shared_firsts", "<f8"),  # in the baseline; NaN if it does not say
        ("shared_first_shift", "<f8"),  # their recent share less the baseline's
    ]
)
# What follows from a pair's baseline and the settings.
PLAN = np.dtype(
    [
        ("matchers", "i8", (2,)),
        ("means", "f8", (2,)),
        ("deviations", "f8", (2,)),
        # The baseline's mean of exp(θz), the bounds on a refinement, and the factor for the minimum effect.
        ("growths", "f8", (2, BANK)),
        ("floors", "f8", (2, BANK)),
        ("ceilings", "f8", (2, BANK)),
        ("tolerances", "f8", (2, BANK)),
        # What one more or one fewer hidden mate in every probe would add to a growth.
        ("mate_growths", "f8", (2, BANK)),
        ("hidden_mates", "f8"),  # the most that a probe of the baseline can have had
        ("threshold", "f8"),
        ("centres_z", "f8", (2,)),
        ("spreads_z", "f8", (2,)),
        ("effects_z", "f8", (2,)),
        ("probe_size_limits", "f8", (4,)),
        ("mean_size_limits", "f8", (4,)),
        ("size_noise", "f8", (4,)),
        ("events", "i8"),
    ]
)


def packed(states: Records) -> bytes:
    return zlib.compress(states.tobytes(), 1)


def unpacked(stored: bytes, format_version: int) -> Records:
    """Raises `zlib.error` or `ValueError` if the bytes are damaged."""
    if format_version >= 2:
        return np.frombuffer(zlib.decompress(stored), STATE)
    old = np.frombuffer(zlib.decompress(stored), _STATE_1)
    states = np.zeros(len(old), STATE)
    states[list(_STATE_1.names or ())] = old
    states["odds"] = 0  # version 1 kept another test's sums here
    states["shared_firsts"] = np.where(old["baseline_probes"] > 0, np.nan, 0)
    return states

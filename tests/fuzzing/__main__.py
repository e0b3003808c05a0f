"""python -m tests.fuzzing SECONDS [TARGET...] fuzzes each target for that much CPU time."""

import importlib
import os
import random
import sys
import tempfile
import time

from tests.fuzzing import TARGETS

with tempfile.TemporaryDirectory(prefix="fuzz-kernels-") as cache:
    # numba then checks every array index too.
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
    for target in sys.argv[2:] or TARGETS:
        seed, outcomes, stop_at = random.randrange(2**32), [0, 0], None
        print(f"{target}: seed {seed}", flush=True)
        for accepted in importlib.import_module(f"tests.fuzzing.{target}").cases(random.Random(seed)):
            outcomes[accepted] += 1
            stop_at = stop_at or time.process_time() + float(sys.argv[1])
            if time.process_time() > stop_at:
                break
        print(f"{target}: no failure in {outcomes[0]:,} refused and {outcomes[1]:,} accepted", flush=True)

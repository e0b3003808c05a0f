"""What `benchmarks.files` compares with: reciprocal rank fusion in plain Python, and in ranx.

It imports nothing from fusion-worker, and runs as a script: `plain|bare FILE MATCHERS` or `ranx FILE`.
"""

import itertools
import json
import os
import sys
import time
from operator import itemgetter

K = 60
TOP_K = 10
CONSTANTS = {"strategy": "reciprocal-rank", "model": "", "fallback": False, "decision": None, "revision": 0}


def bare_fuse(rankings):
    """The least that can be called fusion: no checks or ties, and no ranks or statuses in the result."""
    totals = {}
    for ranking in rankings:
        for rank, candidate in enumerate(ranking["candidates"], K + 1):
            totals[candidate] = totals.get(candidate, 0.0) + 1 / rank
    best = sorted(totals, key=totals.__getitem__, reverse=True)[:TOP_K]
    return {
        "probe": rankings[0]["probe"],
        "candidates": best,
        "scores": [totals[candidate] for candidate in best],
    }


def plain_fuse(rankings):
    """Still with no checks or ties, but with the fields that a result has."""
    result = bare_fuse(rankings)
    ranks, statuses = {}, {}
    for ranking in rankings:
        places = dict(zip(ranking["candidates"], itertools.count(1)))
        ranks[ranking["matcher"]] = list(map(places.get, result["candidates"]))
        statuses[ranking["matcher"]] = ranking.get("status", "ok")
    result.update(ranks=ranks, matchers=statuses, complete="failed" not in statuses.values(), **CONSTANTS)
    return result


def script(fuse, path, matcher_count):
    waiting, matcher_count = {}, int(matcher_count)
    with open(path) as file:
        for line in file:
            ranking = json.loads(line)
            rankings = waiting.setdefault(ranking["probe"], [])
            rankings.append(ranking)
            if len(rankings) == matcher_count:
                sys.stdout.write(json.dumps(fuse(waiting.pop(ranking["probe"]))) + "\n")


def ranx_bulk(path):
    """Prints the CPU seconds from dicts in memory to each probe's top ten, and of `fuse` alone."""
    os.environ["NUMBA_NUM_THREADS"] = "1"
    from ranx import Run, fuse

    lists = {}
    with open(path) as file:
        for ranking in map(json.loads, file):
            scores = dict(zip(ranking["candidates"], ranking["scores"], strict=True))
            lists.setdefault(ranking["matcher"], {})[ranking["probe"]] = scores

    def once():
        start = time.process_time()
        runs = [Run(of_matcher, name=name) for name, of_matcher in lists.items()]
        built = time.process_time()
        fused = fuse(runs, norm=None, method="rrf", params={"k": K})
        fusing_seconds = time.process_time() - built
        best = {probe: list(scores)[:TOP_K] for probe, scores in fused.to_dict().items()}
        return time.process_time() - start, fusing_seconds, best

    once()  # compiles
    seconds, fusing_seconds, best = min((once() for _ in range(3)), key=itemgetter(0))
    firsts = {probe: candidates[0] for probe, candidates in best.items()}
    json.dump({"seconds": seconds, "fusing_seconds": fusing_seconds, "firsts": firsts}, sys.stdout)


if __name__ == "__main__":
    if sys.argv[1] == "ranx":
        ranx_bulk(sys.argv[2])
    else:
        script({"plain": plain_fuse, "bare": bare_fuse}[sys.argv[1]], *sys.argv[2:])

"""Times the file readers, `fuse` and the Python API: python -m benchmarks.files [PART...]"""

import argparse
import contextlib
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks import files_peers
from benchmarks.environments import peer_python

FUSE = [Path(sys.executable).with_name("fusion-worker"), "fuse", "--strategy", "reciprocal-rank"]
FUSE += ["--option", f"k={files_peers.K}"]
MATCHERS = ["face_a", "face_b", "finger_left", "finger_right"]
GALLERY_SIZE = 1_000_000
DISTINCT_PROBES = 1000


def probes(count, depth):
    """Each probe's rankings as dicts. Lists recur under new probe ids, so a million are quick to make."""
    random = np.random.default_rng(1)
    lists = []
    for _ in range(min(count, DISTINCT_PROBES)):
        people = random.choice(GALLERY_SIZE, 3 * depth, replace=False)
        of_probe = []
        for _ in MATCHERS:
            # The mate leads every list, and the lists share about a third of their other entries.
            listed = [people[0], *random.choice(people[1:], depth - 1, replace=False)]
            scores = np.sort(random.choice(10**6, depth, replace=False))[::-1] / 10**6
            of_probe.append(([f"g{person:08d}" for person in listed], scores.tolist()))
        lists.append(of_probe)
    for index in range(count):
        probe = f"{random.integers(2**63):016x}"
        yield [
            {
                "probe": probe,
                "matcher": name,
                "candidates": ids,
                "scores": scores,
                "gallery_size": GALLERY_SIZE,
            }
            for name, (ids, scores) in zip(MATCHERS, lists[index % len(lists)], strict=True)
        ]


def write_json_lines(folder, count, depth, split=False):
    paths = [folder / f"{name}.jsonl" for name in (MATCHERS if split else ["all"])]
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for rankings in probes(count, depth):
            for index, ranking in enumerate(rankings):
                files[index % len(files)].write(msgspec.json.encode(ranking) + b"\n")
    return paths


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    checksum: int


# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


def run(command, count, stdin=None):
    """Run a command, and read its results back: there must be `count`, with the same winners each time."""
    with tempfile.TemporaryFile() as output:
        done = subprocess.run(
            [sys.executable, "-c", MEASURE, *command],
            stdin=stdin,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        output.seek(0)
        lines = checksum = 0
        for result in map(msgspec.json.decode, output):
            lines, checksum = lines + 1, checksum ^ hash((result["probe"], result["candidates"][0]))
    assert lines == count, f"{lines} results of {count}"
    seconds, cpu_seconds, peak = map(float, done.stderr.split()[-3:])
    return Run(seconds, cpu_seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), checksum)


def start_up(folder, arguments):
    paths = write_json_lines(folder, 10, arguments.depth)
    best = min(run([*FUSE, *paths], 10) for _ in range(arguments.rounds + 1))
    print(f"fuse on 10 probes: {best.seconds:.2f} s ({best.cpu_seconds:.2f} s of CPU)")


def large(folder, arguments):
    count = arguments.probes
    [path] = write_json_lines(folder, count, arguments.depth)
    commands = {"fuse": [*FUSE, path]}
    for kind in ("plain", "bare"):
        commands[f"{kind} script"] = [sys.executable, files_peers.__file__, kind, path, str(len(MATCHERS))]
    turns = [[run(command, count) for command in commands.values()] for _ in range(arguments.rounds)]
    best = list(map(min, zip(*turns, strict=True)))
    assert len({done.checksum for done in best}) == 1
    print(f"{count:,} probes in one JSON Lines file, start-up included: seconds, CPU seconds, and times fuse")
    for name, done in zip(commands, best, strict=True):
        ratios = f"{done.seconds / best[0].seconds:5.2f} {done.cpu_seconds / best[0].cpu_seconds:5.2f}"
        print(f"  {name:14} {done.seconds:7.2f} {done.cpu_seconds:7.2f} {ratios}")


def scale(folder, arguments):
    print("Probes, layout, seconds, CPU microseconds per probe, peak MB")
    for count in (arguments.most_probes // 10, arguments.most_probes):
        for split in (False, True):
            paths = write_json_lines(folder, count, arguments.depth, split)
            all_given, one_missing = (["--matchers", ",".join(MATCHERS + extra)] for extra in ([], ["iris"]))
            layouts = {"a file per matcher": paths} if split else {
                "one file": paths,
                "one file, a matcher missing": [*paths, *one_missing],
                "pipe": ["-", *all_given],
                "pipe, a matcher missing": ["-", *one_missing],
            }  # fmt: skip
            for layout, inputs in layouts.items():
                with paths[0].open("rb") as stdin:
                    done = run([*FUSE, *inputs], count, stdin)
                cost = 1e6 * done.cpu_seconds / count
                print(f"  {count:9,}  {layout:28} {done.seconds:7.1f} {cost:7.1f} {done.peak_megabytes:6.0f}")
            for path in paths:
                path.unlink()


ROW_FORMATS = {
    "long CSV": ("probe,matcher,candidate,score\n", "{probe},{matcher},{candidate},{score}\n"),
    "FRTE": (
        "searchId candidateRank searchRetCode isAssigned templateId score\n",
        "{probe} {rank} 0 1 {candidate} {score}\n",
    ),
    "Bob": ("", "{candidate} {mate} {probe} {score}\n"),
    "TREC": ("", "{probe} Q0 {candidate} {rank} {score} {matcher}\n"),
}


def readers(folder, arguments):
    from fusion_worker.files.archive import Archive

    count, depth = arguments.reader_probes, arguments.depth
    [path] = write_json_lines(folder, count, depth)
    zipped = folder / "all.jsonl.gz"
    zipped.write_bytes(gzip.compress(path.read_bytes(), 6))
    inputs = {"JSON Lines": [path], "JSON Lines, gzipped": [zipped]}
    for kind in (*ROW_FORMATS, "score matrix", "long CSV, by candidate"):
        (folder / kind).mkdir()
        inputs[kind] = [folder / kind / f"{name}.txt" for name in MATCHERS]
        for index, target in enumerate(inputs[kind]):
            target.write_text(_as_text(kind, [rankings[index] for rankings in probes(count, depth)]))
    next(Archive([path]).batches())  # loads the kernels
    print(f"Reading and aligning {count:,} probes, both passes: million entries per CPU-second")
    for kind, paths in inputs.items():

        def read(paths=paths):
            entries = sum(len(batch.entry_ranks) for batch in Archive(paths).batches())
            assert entries == count * depth * len(MATCHERS)

        print(f"  {kind:24} {count * depth * len(MATCHERS) / _best(read, arguments.rounds) / 1e6:6.2f}")


def _as_text(kind, rankings):
    if kind == "score matrix":
        rows = [["probe", *rankings[0]["candidates"]]]
        rows += [[ranking["probe"], *map(str, ranking["scores"])] for ranking in rankings]
        return "".join(",".join(row) + "\n" for row in rows)
    header, row = ROW_FORMATS[kind.partition(",")[0]]
    entries = []
    for ranking in rankings:
        fields = ranking | {"mate": ranking["candidates"][0]}
        for rank, (candidate, score) in enumerate(zip(ranking["candidates"], ranking["scores"], strict=True)):
            entries.append((candidate, row.format(**fields, rank=rank, candidate=candidate, score=score)))
    return header + "".join(line for _, line in (sorted(entries) if "by candidate" in kind else entries))


def api(folder, arguments):
    from fusion_worker.fuser import Fuser

    count, depth = arguments.api_probes, arguments.api_depth
    [path] = write_json_lines(folder, count, depth)
    flat = [json.loads(line) for line in path.read_text().splitlines()]
    by_probe = [flat[at : at + len(MATCHERS)] for at in range(0, len(flat), len(MATCHERS))]
    fuser = Fuser(MATCHERS, strategy="reciprocal-rank", options={"k": files_peers.K})
    firsts = {result.probe: result.candidates[0] for result in fuser.fuse(flat)}
    assert firsts == {r["probe"]: r["candidates"][0] for r in map(files_peers.plain_fuse, by_probe)}
    ways = {
        "Fuser.fuse": lambda: list(fuser.fuse(flat)),
        "Fuser.fuse_one": lambda: list(map(fuser.fuse_one, by_probe)),
        "plain dicts": lambda: list(map(files_peers.plain_fuse, by_probe)),
        "bare dicts": lambda: list(map(files_peers.bare_fuse, by_probe)),
    }
    seconds = {name: _best(way, arguments.rounds) for name, way in ways.items()}
    command = [peer_python("ranx"), files_peers.__file__, "ranx", path]
    ranx = json.loads(subprocess.check_output(command))
    assert ranx["firsts"] == firsts
    seconds |= {"ranx, dicts to top ten": ranx["seconds"], "ranx.fuse alone": ranx["fusing_seconds"]}
    print(f"{count:,} probes of 4 × top-{depth} in memory: CPU microseconds each, and times Fuser.fuse")
    for name, taken in seconds.items():
        print(f"  {name:24} {1e6 * taken / count:8.1f} {taken / seconds['Fuser.fuse']:6.1f}")


def _best(work, rounds):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


PARTS = {"start-up": start_up, "large": large, "readers": readers, "api": api, "scale": scale}


def main():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parser.add_argument("--probes", type=int, default=200_000, help="for `large`")
    parser.add_argument(
        "--most-probes", type=int, default=1_000_000, help="for `scale`: 9 GB of disk a million"
    )
    parser.add_argument("--reader-probes", type=int, default=5000)
    parser.add_argument("--api-probes", type=int, default=5000)
    parser.add_argument("--depth", type=int, default=50)
    parser.add_argument("--api-depth", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for part in set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {part!r}")
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder), arguments)


if __name__ == "__main__":
    main()

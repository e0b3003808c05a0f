"""Times the file readers, `fuse` and the Python API: python -m benchmarks.files [PART...]"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks.archives import MATCHERS, ROW_FORMATS, as_text, probes, write_json_lines
from benchmarks.commands import cost_of
from benchmarks.environments import peer_python
from benchmarks.peers import reciprocal_rank as peers
from fusion_worker.files.archive import Archive
from fusion_worker.fuser import Fuser
from tests.running import PROGRAM

FUSE = [PROGRAM, "fuse", "--strategy", "reciprocal-rank"]
FUSE += ["--option", f"k={peers.K}"]


def run(command, count, stdin=None):
    """Its cost, and a checksum of the winners in its results, of which there must be `count`."""
    with tempfile.TemporaryFile() as output:
        cost = cost_of(command, output, stdin)
        output.seek(0)
        lines = checksum = 0
        for result in map(msgspec.json.decode, output):
            lines, checksum = lines + 1, checksum ^ hash((result["probe"], result["candidates"][0]))
    assert lines == count, f"{lines} results of {count}"
    return cost, checksum


def start_up(folder, arguments):
    paths = write_json_lines(folder, 10, arguments.depth)
    best = min(run([*FUSE, *paths], 10)[0] for _ in range(arguments.rounds + 1))
    print(f"fuse on 10 probes: {best.seconds:.2f} s ({best.cpu_seconds:.2f} s of CPU)")
    best = min(cost_of([PROGRAM, "--help"], subprocess.DEVNULL) for _ in range(arguments.rounds + 1))
    print(f"--help: {best.seconds:.2f} s")


def large(folder, arguments):
    count = arguments.probes
    [path] = write_json_lines(folder, count, arguments.depth)
    commands = {"fuse": [*FUSE, path]}
    for kind in ("plain", "bare"):
        commands[f"{kind} script"] = [sys.executable, peers.__file__, kind, path, str(len(MATCHERS))]
    turns = [[run(command, count) for command in commands.values()] for _ in range(arguments.rounds)]
    best, checksums = zip(*map(min, zip(*turns, strict=True)), strict=True)
    assert len(set(checksums)) == 1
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
                    done = run([*FUSE, *inputs], count, stdin)[0]
                cost = 1e6 * done.cpu_seconds / count
                print(f"  {count:9,}  {layout:28} {done.seconds:7.1f} {cost:7.1f} {done.peak_megabytes:6.0f}")
            for path in paths:
                path.unlink()


def readers(folder, arguments):
    count, depth = arguments.reader_probes, arguments.depth
    [path] = write_json_lines(folder, count, depth)
    zipped = folder / "all.jsonl.gz"
    zipped.write_bytes(gzip.compress(path.read_bytes(), 6))
    inputs = {"JSON Lines": [path], "JSON Lines, gzipped": [zipped]}
    for kind in (*ROW_FORMATS, "score matrix", "long CSV, by candidate"):
        (folder / kind).mkdir()
        inputs[kind] = [folder / kind / f"{name}.txt" for name in MATCHERS]
        for index, target in enumerate(inputs[kind]):
            target.write_text(as_text(kind, [rankings[index] for rankings in probes(count, depth)]))
    next(Archive([path]).batches())  # loads the kernels
    print(f"Reading and aligning {count:,} probes, both passes: million entries per CPU-second")
    for kind, paths in inputs.items():

        def read(paths=paths):
            entries = sum(len(batch.entry_ranks) for batch in Archive(paths).batches())
            assert entries == count * depth * len(MATCHERS)

        print(f"  {kind:24} {count * depth * len(MATCHERS) / _best(read, arguments.rounds) / 1e6:6.2f}")


def api(folder, arguments):
    count, depth = arguments.api_probes, arguments.api_depth
    [path] = write_json_lines(folder, count, depth)
    flat = [json.loads(line) for line in path.read_text().splitlines()]
    by_probe = [flat[at : at + len(MATCHERS)] for at in range(0, len(flat), len(MATCHERS))]
    fuser = Fuser(MATCHERS, strategy="reciprocal-rank", options={"k": peers.K})
    firsts = {result.probe: result.candidates[0] for result in fuser.fuse(flat)}
    assert firsts == {r["probe"]: r["candidates"][0] for r in map(peers.plain_fuse, by_probe)}
    ways = {
        "Fuser.fuse": lambda: list(fuser.fuse(flat)),
        "Fuser.fuse_one": lambda: list(map(fuser.fuse_one, by_probe)),
        "plain dicts": lambda: list(map(peers.plain_fuse, by_probe)),
        "bare dicts": lambda: list(map(peers.bare_fuse, by_probe)),
    }
    seconds = {name: _best(way, arguments.rounds) for name, way in ways.items()}
    command = [peer_python("ranx"), peers.__file__, "ranx", path]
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

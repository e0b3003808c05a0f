"""Time and peak memory of `fit` and `evaluate` on simulated archives of 4 matchers × top-50.

    python -m benchmarks.training_scale 100000 1000000

An archive takes 4.4 kB a probe. It is written once into --folder, and kept there for the next run.
"""

import argparse
import sys
from pathlib import Path

import msgspec

from benchmarks import tables
from benchmarks.commands import cost_of
from benchmarks.environments import CACHE
from fusion_worker.simulation.simulator import Scenario, Simulator
from tests.running import PROGRAM

COMMANDS = {
    "fit": ["fit", "--out", "{model}"],
    "fit-linear": ["fit", "--strategy", "linear", "--out", "{model}"],
    "fit-fpir": ["fit", "--strategy", "calibrated", "--target-fpir", "{fpir}", "--out", "{model}"],
    "evaluate": ["evaluate", "--strategy", "linear", "--strategy", "calibrated", "--report", "{report}"],
    "evaluate-fpir": ["evaluate", "--strategy", "calibrated", "--target-fpir", "{fpir}"],
    "evaluate-all": ["evaluate", "--remove-mates"],
}
DEFAULT_COMMANDS = ["fit", "fit-fpir", "evaluate"]


def archive_of(probes, enrolled_share, folder):
    name = f"{probes}-{enrolled_share:g}"
    archive, truth = folder / f"rankings-{name}.jsonl", folder / f"truth-{name}.csv"
    if not truth.exists():
        print(f"simulating {probes:,} probes", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        encoder, draft = msgspec.json.Encoder(), truth.with_suffix(".draft")
        with archive.open("wb") as rankings, draft.open("w") as identities:
            identities.write("probe,identity\n")
            for traveller in Simulator(Scenario(enrolled_share=enrolled_share), seed=1).travellers(probes):
                rankings.write(encoder.encode_lines(traveller.rankings))
                identities.write(f"{traveller.probe},{traveller.identity or ''}\n")
        draft.rename(truth)
    return archive, truth


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", type=int, nargs="+", metavar="PROBES")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=DEFAULT_COMMANDS)
    parser.add_argument("--fpir", default="0.0001", help="the target of the -fpir commands")
    parser.add_argument("--enrolled-share", type=float, default=Scenario.enrolled_share)
    parser.add_argument("--folder", type=Path, default=CACHE / "training-scale")
    chosen = parser.parse_args()
    folder = chosen.folder
    places = {"fpir": chosen.fpir, "model": folder / "model.json", "report": folder / "report.html"}

    def run(command, probes, **changes):
        archive, truth = archive_of(probes, chosen.enrolled_share, folder)
        words = [word.format(**places | changes) for word in COMMANDS[command]]
        with (folder / f"{command}-{probes}.txt").open("wb") as printed:
            return cost_of([PROGRAM, *words, archive, "--truth", truth], printed)

    tables.heading(
        f"{chosen.enrolled_share:.0%} of the probes are enrolled.",
        *("Command", "Probes", "Seconds", "CPU seconds", "CPU µs a probe", "Peak MB"),
    )
    for command in chosen.commands:
        run(command, 1000, fpir="0.1")  # compiles the kernels
        for probes in chosen.sizes:
            seconds, cpu_seconds, megabytes = run(command, probes)
            figures = (seconds, cpu_seconds, 1e6 * cpu_seconds / probes, megabytes)
            tables.row(command, f"{probes:,}", *(f"{figure:,.0f}" for figure in figures))


if __name__ == "__main__":
    main()

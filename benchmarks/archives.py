"""The input of `benchmarks.files`, in each file format."""

import contextlib

import msgspec
import numpy as np

MATCHERS = ["face_a", "face_b", "finger_left", "finger_right"]
GALLERY_SIZE = 1_000_000
DISTINCT_PROBES = 1000
ROW_FORMATS = {
    "long CSV": ("probe,matcher,candidate,score\n", "{probe},{matcher},{candidate},{score}\n"),
    "FRTE": (
        "searchId candidateRank searchRetCode isAssigned templateId score\n",
        "{probe} {rank} 0 1 {candidate} {score}\n",
    ),
    "Bob": ("", "{candidate} {mate} {probe} {score}\n"),
    "TREC": ("", "{probe} Q0 {candidate} {rank} {score} {matcher}\n"),
}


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


def as_text(kind, rankings):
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

"""Tuned ranx's answers on the BSSR1 pairs."""

import hashlib
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.calibrated_pairs import PAIRS, errors, folds, people, rankings
from benchmarks.environments import CACHE, peer_python
from tests import bssr1

FINALISTS = 4

NORMS = ["min-max", "max", "sum", "zmuv", "rank", "borda", None]
SCORE_METHODS = ["wsum", "wmnz", "mixed", "gmnz", "sum", "mnz", "max", "min", "med", "anz"]
RANK_METHODS = ["rrf", "isr", "log_isr", "logn_isr", "rbc", "bordafuse", "w_bordafuse", "condorcet"]
RANK_METHODS += ["w_condorcet", "bayesfuse", "mapfuse", "posfuse", "probfuse", "segfuse", "slidefuse"]
SETTINGS = [*itertools.product(SCORE_METHODS, NORMS), *itertools.product(RANK_METHODS, [None])]


def ask_ranx(cases, settings, reuse):
    """For each (pair, training people, test people): setting -> (right, mated score, unmated score)."""
    ids, truth = people(), bssr1.truth()
    job = {
        "truth": truth,
        "settings": settings,
        "lists": {
            name: {
                r.probe: dict(zip(r.candidates or (), r.scores or (), strict=True)) for r in rankings(name)
            }
            for name in bssr1.MATCHERS
        },
        "folds": [
            {
                "matchers": pair,
                "train": [ids[person] for person in train],
                "test": [ids[person] + form for form in ("", "u") for person in test],
            }
            for pair, train, test in cases
        ],
    }
    text, script = json.dumps(job), Path(__file__).with_name("calibrated_peer.py")
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    answers_path = CACHE / f"ranx-answers-{digest}.json"
    if not (reuse and answers_path.exists()):
        answers_path.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            (job_path := Path(folder, "job.json")).write_text(text)
            # -P keeps this folder's modules from shadowing ranx's imports.
            subprocess.run([peer_python("ranx"), "-P", script, job_path, answers_path], check=True)

    def outcome(answers, test):
        right = [answer[0] == truth[ids[person]] for answer, person in zip(answers, test, strict=False)]
        return np.array([right, *np.split(np.array([answer[1] for answer in answers]), 2)])

    return [
        {setting: outcome(answers, test) for setting, answers in by_setting.items()}
        for by_setting, (_, _, test) in zip(json.loads(answers_path.read_text()), cases, strict=True)
    ]


def ranx_outcomes(cases, reuse):
    """Every setting is tried on one fold of two pairs, and the best by either measure on all folds."""
    heats = [ask_ranx([(PAIRS[pair], *folds(0)[0])], SETTINGS, reuse)[0] for pair in (0, 1)]
    finalists = {("wsum", norm) for norm in ("min-max", "max", "sum", "zmuv", None)}
    means = np.mean([[errors(one) for one in heat.values()] for heat in heats], axis=0)
    for column in means.T:
        finalists |= {SETTINGS[index] for index in np.lexsort((means.sum(axis=1), column))[:FINALISTS]}
    answers = ask_ranx(cases, sorted(finalists, key=str), reuse)
    return {setting: [answer[setting] for answer in answers] for setting in answers[0]}

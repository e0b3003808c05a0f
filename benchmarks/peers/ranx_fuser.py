"""The half of ranx_agreement.py that runs in ranx's own environment: jobs in, fused scores out."""

import json
import sys

from ranx import Run, fuse

answers = []
for job in json.load(sys.stdin):
    runs = [Run(scores, name=matcher) for matcher, scores in job["runs"].items()]
    answers.append(fuse(runs, **job["arguments"]).to_dict())
json.dump(answers, sys.stdout)

"""What a model keeps, under `training`, of its data and of its check."""

from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np

from fusion_worker.evaluation.fingerprint import fingerprint
from fusion_worker.evaluation.results import Evaluation, Row
from fusion_worker.evaluation.sample import Sample


def data_record(sample: Sample, seed: int) -> dict[str, Any]:
    training, batch = sample.training, sample.training.batch
    galleries = batch.gallery_sizes[batch.gallery_sizes > 0]
    enrolled = int(training.enrolled.sum())
    labelled = {
        "enrolled": enrolled,
        "unenrolled": len(batch) - enrolled,
        "people": len(np.unique(training.people[training.enrolled])),
    }
    return {
        "release": version("fusion-worker"),
        "probes": len(batch),
        "probes_available": sample.available,
        "seed": seed,
        **(labelled if training.labelled else dict.fromkeys(labelled)),
        "gallery_size": int(np.median(galleries)) if len(galleries) else None,
        "lists": dict(zip(batch.matchers, batch.ok.sum(axis=0).tolist(), strict=True)),
        "fingerprint": fingerprint(batch),
    }


def check_record(row: Row, comparison: Evaluation) -> dict[str, Any]:
    figures = {
        "folds": comparison.folds,
        "made_unenrolled": comparison.data.made_unenrolled,
        "rank1": row.rank1,
        "versus_best": row.versus_best,
        "fnir": row.fnir,
    }
    stored: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(figures))
    return stored

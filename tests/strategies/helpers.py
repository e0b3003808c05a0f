"""Short ways to fit and run a strategy."""

import msgspec
import numpy as np

from fusion_worker.fusion.model import Model
from fusion_worker.fusion.options import parse_options
from fusion_worker.fusion.recipe import build_strategy
from fusion_worker.fusion.registry import find_strategy
from fusion_worker.messages import Ranking
from fusion_worker.plugin import Training, places
from tests.building import batch_of, results_of

# Every form of every strategy here, as (name, options).
WEIGHTINGS = ("accuracy", "spearman", "permutation", "copula", "matrix")
PARTITIONINGS = ("auto", "first-ranks", "highest-rank", "borda", "none")
FORMS = [
    ("borda", {}),
    ("borda", {"unlisted": "next"}),
    ("highest-rank", {}),
    ("reciprocal-rank", {}),
    *(("linear", {"weighting": weighting}) for weighting in WEIGHTINGS),
    *(("logistic", {"terms": terms}) for terms in ("curve", "rank")),
    *(("minimum-distance", {"metric": m}) for m in ("hamming", "footrule", "spearman", "kendall", "matrix")),
    *(("pos", {"partitioning": p, "sizes": s}) for p in PARTITIONINGS for s in ("observed", "uniform")),
    ("pos", {"cells": "per-class", "ranks": 1}),
    *(("score-sum", {"normalisation": n}) for n in ("min-max", "z-score", "sum", "cdf", "fixed-scale")),
]


def label(form):
    return "-".join([form[0], *map(str, form[1].values())])


def lists(*orders, probe="p", gallery_size=None):
    """One probe's rankings, from matchers m0, m1 and so on. A string is a list of one-letter ids."""
    return [Ranking(probe, f"m{i}", list(order), gallery_size=gallery_size) for i, order in enumerate(orders)]


def labelled(rankings, truth):
    batch = batch_of(rankings)
    return Training(batch, None if truth is None else [truth[probe] for probe in batch.probes])


def observed(observations):
    """Training data from (the matchers' orders, the true identity) pairs."""
    observations = list(observations)
    rankings = [one for i, (orders, _) in enumerate(observations) for one in lists(*orders, probe=str(i))]
    return labelled(rankings, {str(i): identity for i, (_, identity) in enumerate(observations)})


def fitted(training, strategy, **options):
    """The model, as it comes back from its file."""
    kind = find_strategy(strategy)
    parameters = kind.fit(training, parse_options(kind, options))
    model = Model(
        strategy=strategy, matchers=list(training.batch.matchers), options=options, parameters=parameters
    )
    return msgspec.json.decode(msgspec.json.encode(model), type=Model)


def unfitted(training, strategy, **options):
    return Model(strategy=strategy, matchers=list(training.batch.matchers), options=options)


def mate_places(model, training):
    return places(training.batch, build_strategy(model)[0].score(training.batch), training.mates)


def hits(model, training, within=1):
    found = mate_places(model, training)
    return int(np.count_nonzero((found > 0) & (found <= within)))


def fused(rankings, strategy=None, options=None, **more):
    """One probe's scores by candidate, best first."""
    (result,) = results_of(rankings, strategy, options, top_k=10**6, **more)
    assert not result.fallback
    return dict(zip(result.candidates, result.scores, strict=True))


def random_rankings(random, probe="p", matchers=3, gallery=7):
    """Lists of any length, with ties, and with scores, gallery sizes and matchers missing."""
    rankings = []
    for matcher in range(matchers):
        if random.random() < 0.15:
            rankings.append(Ranking(probe, f"m{matcher}", status=random.choice(["failed", "skipped"])))
            continue
        ids = random.sample([f"g{i}" for i in range(gallery)], random.randint(0, gallery))
        scores = sorted((float(random.randint(-3, 8)) for _ in ids), reverse=True)
        size = random.choice([None, None, 50, 400_000_000])
        rankings.append(
            Ranking(probe, f"m{matcher}", ids, scores if random.random() < 0.8 else None, None, size)
        )
    return rankings

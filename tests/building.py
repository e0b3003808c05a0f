"""Short ways from rankings to the structures that tests need."""

from fusion_worker.align.aligner import Aligner
from fusion_worker.decode.checker import Checker
from fusion_worker.decode.formats import to_msgpack
from fusion_worker.fusion.encoding import decode_result
from fusion_worker.fusion.pipeline import Pipeline
from fusion_worker.fusion.recipe import Recipe, choose_model
from fusion_worker.join.probe import gather
from fusion_worker.matchers import Matchers


def joined(rankings, matchers):
    return gather(Checker(matchers).check(rankings), len(matchers))


def batch_of(rankings, names=None, distances=(), depth=None):
    rankings = list(rankings)
    matchers = Matchers(names or {ranking.matcher for ranking in rankings}, distances)
    return Aligner(matchers, depth).align(joined(rankings, matchers))


def results_of(rankings, strategy=None, options=None, names=None, distances=None, model=None, **recipe):
    rankings = list(rankings)
    names = names or (model.matchers if model else {ranking.matcher for ranking in rankings})
    strategy_class = strategy if isinstance(strategy, type) else None
    chosen = choose_model(
        names, distances, strategy_class.name if strategy_class else strategy, model, options
    )
    pipeline = Pipeline(Recipe(model=chosen, **recipe), strategy_class)
    groups = pipeline.batches(joined(rankings, pipeline.matchers))
    return [decode_result(value) for probes, batch in groups for value in pipeline.fuse(probes, batch).values]


def result_of_message(message, names, distances=None, **recipe):
    """One ranking as a format hands it to the worker, which is as msgpack or else as a `Ranking`."""
    pipeline = Pipeline(Recipe(model=choose_model(names, distances), **recipe))
    packed = message if isinstance(message, bytes) else to_msgpack(message)
    reports, refused = Checker(pipeline.matchers).read([packed], [0])
    if refused:
        raise refused[0]
    return decode_result(pipeline.fuse_all(gather(reports, len(names))).values[0])

"""`evaluate`: strategies and models beside every single matcher."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from fusion_worker.errors import InputError, SettingsError, suggestion
from fusion_worker.evaluation.caveats import coverage_notes
from fusion_worker.evaluation.contenders import (
    Contender,
    Variant,
    every_strategy,
    has_option,
    matcher_contenders,
    model_contender,
    name_apart,
    strategy_contender,
    target_of,
)
from fusion_worker.evaluation.dataset import Data, Dataset, Truth
from fusion_worker.evaluation.results import Evaluation
from fusion_worker.evaluation.sample import draw
from fusion_worker.evaluation.trial import DEFAULT_FOLDS, Plan, run_trial
from fusion_worker.files.source import PathLike
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.reports.progress import Progress, unwatched

Choice: TypeAlias = str | type[Strategy] | Variant
Models: TypeAlias = Iterable[Model | PathLike] | Mapping[str, Model]

DEFAULT_FPIRS = (0.01, 0.001)
DEFAULT_FMRS = (1e-3, 1e-4, 1e-6)


def evaluate(
    data: Data,
    strategies: Iterable[Choice] | None = None,
    *,
    models: Models = (),
    truth: Truth | None = None,
    options: Mapping[str, Any] | None = None,
    fpirs: Sequence[float] = DEFAULT_FPIRS,
    fmrs: Sequence[float] = DEFAULT_FMRS,
    remove_mates: bool = False,
    folds: int = DEFAULT_FOLDS,
    seed: int = 0,
    sample: int | None = None,
    distances: Iterable[str] = (),
    progress: Progress = unwatched,
) -> Evaluation:
    """Measure every single matcher, then the strategies, then the models.

    With neither strategies nor models, every installed strategy is measured. Those that learn are
    cross-validated by person. Each of `options` goes to every strategy that has it.
    """
    plan = Plan(tuple(dict.fromkeys(fpirs)), tuple(dict.fromkeys(fmrs)), folds, seed, remove_mates)
    named_models = _named(models)
    if strategies is None:
        chosen = [] if named_models else every_strategy()
    else:
        choices = [strategies] if isinstance(strategies, str | type | Variant) else strategies
        chosen = [strategy_contender(c if isinstance(c, Variant) else Variant(c, {})) for c in choices]
    _share_options(options or {}, chosen)
    targets = [target_of(one.strategy_class, one.options) for one in chosen if one.strategy_class]

    dataset = Dataset(data, truth, distances, named_models[0][1] if named_models else None)
    if not dataset.labelled:
        raise InputError("evaluating takes the truth: give --truth FILE, with the columns probe and identity")
    contenders = [*matcher_contenders(dataset.matchers), *chosen]
    contenders += [model_contender(name, model, dataset.matchers) for name, model in named_models]
    name_apart(contenders)

    source, training, sample_notes = dataset, None, []
    if any(one.trainable for one in chosen):
        # Each fold's share of the sample must support the target.
        fpir = min((target * (folds - 1) / folds for target in targets if target), default=None)
        drawn = draw(dataset, sample, fpir, seed, progress)
        source, training = Dataset(drawn.training) if drawn.whole else dataset, drawn.training
        for one in chosen:
            one.options = drawn.corrected(one.strategy_class, one.options) if one.strategy_class else {}
        sample_notes = [f"{note} Every probe was scored." for note in drawn.notes()]
    chunks = source.chunks(progress, "Scoring")
    evaluation = run_trial(contenders, dataset.matchers, training, chunks, plan, progress)
    evaluation.notes += coverage_notes(dataset.coverage) + (sample_notes if evaluation.folds else [])
    return evaluation


def _named(models: Models) -> list[tuple[str, Model]]:
    if isinstance(models, Mapping):
        return list(models.items())
    given = [models] if isinstance(models, str | os.PathLike | Model) else models
    return [
        (f"{model.strategy} model", model) if isinstance(model, Model) else (str(model), Model.load(model))
        for model in given
    ]


def _share_options(options: Mapping[str, Any], contenders: Sequence[Contender]) -> None:
    classes = [(one, one.strategy_class) for one in contenders if one.strategy_class]
    for name, value in options.items():
        takers = [one for one, strategy in classes if has_option(strategy, name)]
        if not classes:
            raise SettingsError(f"the option {name!r} needs a --strategy: a model keeps its own options")
        if not takers:
            known = {field for _, strategy in classes for field in strategy.Options.__struct_encode_fields__}
            raise SettingsError(f"no strategy here has the option {name!r}; {suggestion(name, known)}")
        for one in takers:
            one.options.setdefault(name, value)

"""The rows of a comparison, and fitting the trainable ones fold by fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from fusion_worker.align.training import Training
from fusion_worker.errors import FusionError, InputError, PluginError, SettingsError
from fusion_worker.evaluation.fingerprint import Overlap
from fusion_worker.evaluation.folds import Folds
from fusion_worker.evaluation.results import Basis, Kind
from fusion_worker.evaluation.thresholds import require_rate
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.options import parse_options
from fusion_worker.fusion.recipe import build_strategy, choose_model
from fusion_worker.fusion.registry import find_strategy, installed
from fusion_worker.fusion.strategy import Strategy, can_fit
from fusion_worker.matchers import Matchers
from fusion_worker.reports.progress import Progress

TARGET_OPTION = "target_fpir"
SINGLE_MATCHER = "single-matcher"


class Variant(NamedTuple):
    """A strategy with options of its own."""

    strategy: str | type[Strategy]
    options: Mapping[str, Any]
    name: str | None = None  # of its row


@dataclass(eq=False)
class Contender:
    name: str
    kind: Kind
    strategy_class: type[Strategy] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    # One that the user did not ask for by name is left out, with a note, if it fails.
    optional: bool = False
    basis: Basis = "untrained"
    # One for each fold, or one for all. A single matcher has none.
    scorers: list[Strategy] = field(default_factory=list)
    model: Model | None = None
    overlap: Overlap | None = None
    failure: str | None = None

    @property
    def trainable(self) -> bool:
        return self.kind == "strategy" and self.strategy_class is not None and can_fit(self.strategy_class)

    def fail(self, error: Exception, doing: str) -> None:
        cause = str(error) if isinstance(error, FusionError) else f"{type(error).__name__}: {error}"
        self.failure = f"{self.name} could not be {doing}: {cause}"
        if not self.optional:
            raise (type(error) if isinstance(error, FusionError) else PluginError)(self.failure) from error


def has_option(strategy: type[Strategy], name: str) -> bool:
    return name in strategy.Options.__struct_encode_fields__


def target_of(strategy: type[Strategy], options: Mapping[str, Any]) -> float | None:
    """The FPIR that these options ask for. Bad options are refused here, before any file is read."""
    target: float | None = getattr(parse_options(strategy, options), TARGET_OPTION, None)
    if target is not None:
        require_rate("the target FPIR", target)
    return target


def matcher_contenders(matchers: Matchers) -> list[Contender]:
    return [Contender(name, "matcher") for name in matchers.names]


def strategy_contender(variant: Variant, optional: bool = False) -> Contender:
    chosen = find_strategy(variant.strategy)
    return Contender(variant.name or chosen.name, "strategy", chosen, dict(variant.options), optional)


def every_strategy() -> list[Contender]:
    """The installed ones, but for that which only repeats a single matcher."""
    names = [name for name in installed().provided("strategy") if name != SINGLE_MATCHER]
    return [strategy_contender(Variant(name, {}), optional=True) for name in names]


def name_apart(contenders: Sequence[Contender]) -> None:
    taken: set[str] = set()
    for one in contenders:
        stem, number = one.name, 1
        while one.name in taken:
            number += 1
            one.name = f"{stem} ({number})"
        taken.add(one.name)


def model_contender(name: str, model: Model, matchers: Matchers) -> Contender:
    try:
        strategy, _ = build_strategy(choose_model(matchers.names, matchers.distances, model=model))
    except SettingsError as error:
        raise SettingsError(f"{name}: {error}") from None
    overlap = None if model.parameters is None else Overlap.of(model.training)
    basis: Basis = "untrained" if model.parameters is None else "new data" if overlap else "unknown"
    return Contender(name, "model", type(strategy), model.options, False, basis, [strategy], model, overlap)


def learn(
    strategy: type[Strategy], options: Mapping[str, Any], training: Training | None, matchers: Matchers
) -> tuple[Model, Strategy]:
    """A bare model, and the strategy as a worker would build it from that model's file."""
    parsed = parse_options(strategy, options)
    try:
        parameters = None if training is None else strategy.fit(training, parsed)
        # Defaults are stored too, so that a later release's cannot change what the model does.
        stored_options, parameters = msgspec.json.decode(msgspec.json.encode([parsed, parameters]))
    except FusionError:
        raise
    except Exception as error:
        raise PluginError(
            f"strategy {strategy.name!r} failed to fit: {type(error).__name__}: {error}"
        ) from error
    model = Model(
        strategy=strategy.name,
        matchers=list(matchers.names),
        distances=sorted(matchers.distances),
        options=stored_options,
        parameters=parameters,
    )
    return model, build_strategy(model, strategy)[0]


def prepare(contenders: Sequence[Contender], folds: Folds | None, matchers: Matchers, show: Progress) -> None:
    """Give each strategy its scorers."""
    strategies = [one for one in contenders if one.kind == "strategy"]
    count, done = folds.count if folds else 1, 0
    for fold in range(count):
        training = folds.training_for(fold) if folds else None
        for one in strategies:
            show("Fitting folds", done, count * len(strategies))
            done += 1
            if one.failure or one.strategy_class is None:
                continue
            try:
                if one.trainable and count < 2:
                    raise InputError("that takes probes of at least 2 people")
                model, scorer = learn(one.strategy_class, one.options, training, matchers)
            except FusionError as error:
                one.fail(error, f"fitted on {count - 1} of {count} folds" if count > 1 else "cross-validated")
                continue
            one.scorers.append(scorer)
            if model.parameters is not None:
                one.basis = "cross-validated"

"""Everything that decides what a result holds."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from fusion_worker.errors import FusionError, SettingsError
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.options import parse_options
from fusion_worker.fusion.registry import find_strategy
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.matchers import Matchers

DEFAULT_STRATEGY = "reciprocal-rank"
DEFAULT_TOP_K = 10
_HASH_CHARACTERS = 16


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """Plain data, so that another process can be given it. An unfitted strategy is a model too."""

    model: Model
    top_k: int = DEFAULT_TOP_K
    depth: int | None = None
    explain: bool = False

    @property
    def matchers(self) -> Matchers:
        return Matchers(self.model.matchers, self.model.distances)


def choose_model(
    matchers: Iterable[str] | None,
    distances: Iterable[str] | None = None,
    strategy: str | None = None,
    model: Model | None = None,
    options: Mapping[str, Any] | None = None,
) -> Model:
    """Combine a user's choices, refusing a model that does not fit them. None means "as in the model"."""
    if model is None:
        if matchers is None:
            raise SettingsError("name the matchers, or give a model")
        chosen = Matchers(matchers, distances or ())
        return Model(
            strategy=strategy or DEFAULT_STRATEGY,
            matchers=list(chosen.names),
            distances=sorted(chosen.distances),
            options=dict(options or {}),
        )
    if strategy not in (None, model.strategy):
        raise SettingsError(
            f"the model is for strategy {model.strategy!r}, not {strategy!r}; give only one of them"
        )
    for what, configured, fitted in (
        ("matchers", matchers, model.matchers),
        ("distances", distances, model.distances),
    ):
        if configured is not None and sorted(given := list(configured)) != sorted(fitted):
            raise SettingsError(
                f"the model was fitted with the {what} {fitted}, but {sorted(given)} are configured"
            )
    return msgspec.structs.replace(model, options={**model.options, **(options or {})})


def build_strategy(model: Model, strategy_class: type[Strategy] | None = None) -> tuple[Strategy, str]:
    """The model's strategy, ready to score, and the content hash of all that decides its scores."""
    strategy_class = strategy_class or find_strategy(model.strategy)
    options = parse_options(strategy_class, model.options)
    names = Matchers(model.matchers, model.distances).names
    content = [model.strategy, names, sorted(model.distances), options, model.parameters]
    digest = hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:_HASH_CHARACTERS]
    try:
        return strategy_class(names, options, model.parameters), digest
    except FusionError:
        raise
    except Exception as error:
        raise SettingsError(
            f"strategy {model.strategy!r} cannot use its model or options: {type(error).__name__}: {error}"
        ) from error

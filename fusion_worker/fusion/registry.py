"""Finds plugins by entry point. A broken or clashing one is named, and costs no other its place."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterable
from importlib.metadata import entry_points
from typing import Any

import pluggy

from fusion_worker.decode.formats import MessageFormat
from fusion_worker.errors import SettingsError, suggestion
from fusion_worker.fusion.partitioning import Partitioning
from fusion_worker.fusion.strategy import Strategy

GROUP = "fusion_worker"
_BUILT_IN_PACKAGE = "fusion_worker_builtins"

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)
logger = logging.getLogger(__name__)


class Hooks:
    """Each hook returns classes that have a `name`."""

    @hookspec
    def fusion_strategies(self) -> Iterable[type[Strategy]]:  # type: ignore[empty-body]
        """Subclasses of `Strategy`."""

    @hookspec
    def fusion_formats(self) -> Iterable[type[MessageFormat]]:  # type: ignore[empty-body]
        """Subclasses of `MessageFormat`."""

    @hookspec
    def fusion_partitionings(self) -> Iterable[type[Partitioning]]:  # type: ignore[empty-body]
        """Partitionings for the `pos` strategy."""


_KINDS: dict[str, tuple[str, type]] = {
    "strategy": ("fusion_strategies", Strategy),
    "format": ("fusion_formats", MessageFormat),
    "partitioning": ("fusion_partitionings", Partitioning),
}


class Registry:
    """What the plugins provide, by kind and name. `plugins` pairs a label with a function that loads one."""

    def __init__(self, plugins: Iterable[tuple[str, Callable[[], object]]]) -> None:
        self.problems: list[str] = []
        self._claims: dict[str, dict[str, dict[str, Any]]] = {kind: {} for kind in _KINDS}
        for label, load in plugins:
            try:
                provided = _provided_by(load())
            except (Exception, SystemExit) as error:
                self._report(f"plugin {label} could not be loaded: {type(error).__name__}: {error}")
                continue
            for kind, item in provided:
                claims = self._claims[kind].setdefault(item.name, {})
                if item not in claims.values():
                    claims[label if label not in claims else f"{label} again"] = item
        for kind, names in self._claims.items():
            for name, claims in names.items():
                if len(claims) > 1:
                    outcome = "the built-in one is used" if _winner(claims) else "neither is used"
                    self._report(f"{kind} {name!r} is provided by {' and '.join(claims)}; {outcome}")

    def provided(self, kind: str) -> dict[str, Any]:
        """The usable classes of one kind: strategy, format or partitioning."""
        winners = {name: _winner(claims) for name, claims in sorted(self._claims[kind].items())}
        return {name: item for name, item in winners.items() if item is not None}

    def find(self, kind: str, name: str) -> Any:
        provided = self.provided(kind)
        if name in provided:
            return provided[name]
        what = "ambiguous" if name in self._claims[kind] else "unknown"
        raise SettingsError(
            "\n".join([f"{what} {kind} {name!r}; {suggestion(name, provided)}", *self.problems])
        )

    def _report(self, problem: str) -> None:
        self.problems.append(problem)
        logger.warning("%s", problem)


def is_built_in(provided: type) -> bool:
    return provided.__module__.partition(".")[0] == _BUILT_IN_PACKAGE


def _winner(claims: dict[str, Any]) -> Any:
    """Load order is an accident of installation, so it never settles a clash."""
    items = list(claims.values())
    if len(items) > 1:
        items = [item for item in items if is_built_in(item)]
    return items[0] if len(items) == 1 else None


def _provided_by(plugin: object) -> list[tuple[str, Any]]:
    # A manager for each plugin, as pluggy leaves a plugin half registered when one of its hooks is bad.
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    provided = []
    for kind, (hook_name, base) in _KINDS.items():
        hook = getattr(manager.hook, hook_name)
        for implementation in hook.get_hookimpls():
            # pluggy would accept an argument that has a default, and never pass it.
            for argument in inspect.signature(implementation.function).parameters:
                raise TypeError(f"hook {hook_name} takes no arguments, but has {argument!r}")
        for item in (item for items in hook() for item in items):
            if not (isinstance(item, type) and issubclass(item, base)):
                raise TypeError(f"{hook_name} returned {item!r}, which is not a {base.__name__} class")
            if not isinstance(getattr(item, "name", None), str):
                raise TypeError(f"{item.__name__} has no name")
            provided.append((kind, item))
    if not provided:
        raise TypeError("it provides nothing; is its hook marked with @hookimpl?")
    return provided


@functools.cache
def installed() -> Registry:
    """The registry of every installed plugin."""
    return Registry((f"{point.name!r} ({point.value})", point.load) for point in entry_points(group=GROUP))


def find_strategy(strategy: str | type[Strategy]) -> type[Strategy]:
    found: type[Strategy] = installed().find("strategy", strategy) if isinstance(strategy, str) else strategy
    return found

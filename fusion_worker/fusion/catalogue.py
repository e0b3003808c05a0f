"""Describes the installed plugins for people to read."""

import inspect
import json
from collections.abc import Iterator

import msgspec
from msgspec import inspect as types

from fusion_worker.fusion.options import choices, option_fields, parse_options
from fusion_worker.fusion.registry import Registry
from fusion_worker.fusion.strategy import Strategy, can_fit

_TYPE_NAMES = {
    types.BoolType: "true|false",
    types.FloatType: "number",
    types.IntType: "integer",
    types.StrType: "text",
}


def catalogue_lines(registry: Registry) -> Iterator[str]:
    for name, strategy in registry.provided("strategy").items():
        summary = " ".join(inspect.cleandoc(strategy.__doc__ or "").partition("\n\n")[0].split())
        yield f"{name}: {summary}" if summary else name
        try:
            details = [f"model: {_model_need(strategy)}", *_option_lines(strategy)]
        except Exception as error:
            details = [f"its options cannot be read: {type(error).__name__}: {error}"]
        yield from (f"  {line}" for line in details)
        yield ""
    yield f"Partitionings for pos: {', '.join(registry.provided('partitioning'))}"
    yield f"Message formats: {', '.join(registry.provided('format'))}"
    yield from (f"Problem: {problem}" for problem in registry.problems)


def _model_need(strategy: type[Strategy]) -> str:
    """With the default options. A strategy shows that it needs a model by refusing to start without one."""
    if not can_fit(strategy):
        return "none"
    try:
        strategy(("first", "second"), parse_options(strategy, {}), None)
    except Exception:
        return "needed"
    return "optional"


def _option_lines(strategy: type[Strategy]) -> Iterator[str]:
    for field in option_fields(strategy):
        kind, description = field.type, None
        if isinstance(kind, types.Metadata):
            description = (kind.extra_json_schema or {}).get("description")
            kind = kind.type
        name = field.encode_name
        if isinstance(kind, types.DictType):
            name, kind = f"{name}.NAME", kind.value_type
        yield f"--option {name}={_type_text(kind)}  ({_default_text(field)})"
        if description:
            yield f"    {description}"


def _default_text(field: types.Field) -> str:
    if field.required:
        return "required"
    value = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    if value in (None, {}):
        return "unset by default"
    plain = msgspec.to_builtins(value)
    return f"default {plain if isinstance(plain, str) else json.dumps(plain)}"


def _type_text(kind: types.Type) -> str:
    if isinstance(kind, types.Metadata):
        return _type_text(kind.type)
    if isinstance(kind, types.UnionType):
        return "|".join(_type_text(one) for one in kind.types if not isinstance(one, types.NoneType))
    return "|".join(map(str, choices(kind))) or _TYPE_NAMES.get(type(kind), "JSON")

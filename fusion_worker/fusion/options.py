"""Reads a strategy's declared options, and checks a user's values against them."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import inspect as types

from fusion_worker.errors import SettingsError, suggestion
from fusion_worker.fusion.strategy import Strategy, StrategyOptions


def option_fields(strategy: type[Strategy]) -> tuple[types.Field, ...]:
    options = types.type_info(strategy.Options)
    assert isinstance(options, types.StructType)
    return options.fields


def choices(kind: types.Type) -> list[object]:
    """The values that an option of this type names; none if it is a number or free text."""
    if isinstance(kind, types.Metadata):
        return choices(kind.type)
    if isinstance(kind, types.UnionType):
        return [value for one in kind.types for value in choices(one)]
    if isinstance(kind, types.EnumType):
        return [member.value for member in kind.cls]
    return list(kind.values) if isinstance(kind, types.LiteralType) else []


def parse_options(strategy: type[Strategy], values: Mapping[str, Any]) -> StrategyOptions:
    """Check options against their declared types. Text is converted, as the command line gives only text."""
    known = strategy.Options.__struct_encode_fields__
    for name in values:
        if name not in known:
            raise SettingsError(
                f"strategy {strategy.name!r} has no option {name!r}; {suggestion(name, known)}"
            )
    try:
        return msgspec.convert(dict(values), strategy.Options, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(
            f"bad option for strategy {strategy.name!r}: {error}{_hint(strategy, error)}"
        ) from None


def _hint(strategy: type[Strategy], error: Exception) -> str:
    for field in option_fields(strategy):
        if str(error).endswith(f"`$.{field.encode_name}`") and (values := choices(field.type)):
            return f"; choose from {', '.join(map(str, values))}"
    return ""

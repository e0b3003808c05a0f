"""Reads settings from a TOML file and the environment, and says what is wrong with them."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsError as EnvironmentSettingsError

from fusion_worker.errors import SettingsError, suggestion
from fusion_worker.settings.sections import Settings


def load_settings(path: str | os.PathLike[str] | None = None) -> Settings:
    """Read the file, if any, then the environment. Paths in the file are relative to its folder."""
    where = str(path) if path else "settings"
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
    except OSError as error:
        raise SettingsError(f"{where}: cannot read the settings: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise SettingsError(f"{where}: not valid TOML in UTF-8: {error}") from None
    for key in values:
        if key not in Settings.model_fields:
            raise SettingsError(f"{where}: {_unknown_key((key,))}")
    _refuse_misspelt_variables()
    try:
        return Settings(**_anchored(values, Settings, Path(path or ".").parent))
    except ValidationError as error:
        raise SettingsError(
            "\n".join(f"{where}: {_describe(problem)}" for problem in error.errors())
        ) from None
    except EnvironmentSettingsError as error:
        raise SettingsError(
            f'environment: {error}; write lists as JSON, such as ["face", "finger"]'
        ) from None


def _refuse_misspelt_variables() -> None:
    """Only names that are meant as settings: Kubernetes sets others, such as FUSION_WORKER_PORT."""
    known = [
        f"FUSION_{key}__{name}".upper()
        for key in Settings.model_fields
        if (section := _subsection(Settings, key))
        for name in section.model_fields
    ]
    flattened = {name.replace("__", "_"): name for name in known}
    for variable, value in os.environ.items():
        section_name, nested, _ = variable.removeprefix("FUSION_").lower().partition("__")
        misspelt = section_name not in Settings.model_fields if nested else variable in flattened
        if variable.startswith("FUSION_") and misspelt and not value.startswith("tcp://"):
            nearest = difflib.get_close_matches(variable, known, 1, 0)[0]
            raise SettingsError(f"environment: unknown setting {variable}; did you mean {nearest}?")


def _kinds(section: type[BaseModel], key: object) -> tuple[Any, ...]:
    field = section.model_fields.get(key) if isinstance(key, str) else None
    return (field.annotation, *get_args(field.annotation)) if field else ()


def _subsection(section: type[BaseModel], key: object) -> type[BaseModel] | None:
    return next((kind for kind in _kinds(section, key) if type(kind) is type(BaseModel)), None)


def _anchored(values: Any, section: type[BaseModel], folder: Path) -> Any:
    if isinstance(values, list):
        return [_anchored(item, section, folder) for item in values]
    if not isinstance(values, dict):
        return values
    anchored = dict(values)
    for key, value in values.items():
        if inner := _subsection(section, key):
            anchored[key] = _anchored(value, inner, folder)
        elif Path in _kinds(section, key) and isinstance(value, str):
            anchored[key] = folder / value
    return anchored


def _unknown_key(location: tuple[int | str, ...]) -> str:
    section: type[BaseModel] = Settings
    for key in location[:-1]:
        section = _subsection(section, key) or section
    name, dotted = str(location[-1]), ".".join(map(str, location))
    homes = [
        key
        for key in Settings.model_fields
        if (inner := _subsection(Settings, key)) and name in inner.model_fields
    ]
    if name in Settings.model_fields:
        return f"unknown setting {dotted!r}; {name!r} belongs at the top, above the first [section]"
    if homes:
        return f"unknown setting {dotted!r}; did you mean '{homes[0]}.{name}'?"
    return f"unknown setting {dotted!r}; {suggestion(name, section.model_fields)}"


def _describe(problem: ErrorDetails) -> str:
    """Never shows the value, which may be a secret."""
    location = problem["loc"]
    variable = "FUSION_" + "__".join(map(str, location)).upper()
    origin = f" (from {variable})" if variable in os.environ else ""
    if problem["type"] == "extra_forbidden":
        return _unknown_key(location) + origin
    message = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, location))}{origin}: {message}" if location else message

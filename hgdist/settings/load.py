"""Settings from a study's defaults, a TOML file, KEY=VALUE pairs and options, in rising order of precedence."""

import os
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from hgdist.errors import InputError, StoreError, list_problems
from hgdist.settings.root import Settings

MAX_MB = 1

Config = str | os.PathLike[str] | Mapping[str, Any] | Settings


def load_settings(
    *,
    layers: Callable[[str, str], Mapping[str, Any]],
    config: Config | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    **options: Any,
) -> Settings:
    """Check and merge every source. `layers` gives the defaults of a study and preset; an option of None is unset."""
    problems: list[str] = []
    given = flatten(_read_config(config)) | _read_overrides(overrides, problems)
    given |= flatten({key: value for key, value in options.items() if value is not None})
    known = dict(_fields(Settings))
    problems += [_describe_unknown(key, list(known)) for key in given if key not in known]
    given = {key: _coerce(value, known[key]) for key, value in given.items() if key in known}
    problems += [
        f"{key}: must not be true or false" for key, value in given.items() if _is_misplaced(value, known[key])
    ]
    study, preset = (given.get(key, known[key].default) for key in ("study", "preset"))
    defaults = {}
    try:
        defaults = flatten(layers(str(study), preset if preset in get_args(known["preset"].annotation) else "best"))
    except InputError as error:
        problems.append(str(error))
    try:
        settings = Settings.model_validate(_nest(defaults | given))
    except ValidationError as error:
        problems += [_describe_invalid(fault) for fault in error.errors()]
    if problems:
        raise InputError(list_problems("The settings are not valid:", problems))
    return settings


def describe_settings() -> list[tuple[str, Any, str]]:
    """Each setting's dotted key, its default before any study changes it, and its meaning."""
    defaults = flatten(Settings.model_validate({}).model_dump(mode="json"))
    return [(key, defaults[key], " ".join((field.description or "").split())) for key, field in _fields(Settings)]


def _fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def flatten(values: Mapping[str, Any] | BaseModel, prefix: str = "") -> dict[str, Any]:
    """Values by dotted key. Of a settings object only what was set counts, so that a study's defaults still apply."""
    if prefix.count(".") > 8:
        raise InputError(f"The settings are nested too deeply at {prefix.rstrip('.')}.")
    flat: dict[str, Any] = {}
    for name, value in (values.model_dump(exclude_unset=True) if isinstance(values, BaseModel) else values).items():
        key = prefix + str(name).strip().lower().replace("-", "_")
        entries = flatten(value, f"{key}.") if isinstance(value, Mapping | BaseModel) else {key: value}
        if twice := entries.keys() & flat.keys():
            raise InputError(f"The setting {min(twice)} is given twice, in two spellings. Keep one.")
        flat |= entries
    return flat


def _nest(flat: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        section = nested
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = value
    return nested


def _read_config(config: Config | None) -> Mapping[str, Any] | Settings:
    if not isinstance(config, str | os.PathLike):
        return config or {}
    from hgdist import files

    url = files.absolute(config)
    name = files.redact(url)
    try:
        return tomllib.loads(files.read_limited(url, MAX_MB).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except StoreError as error:
        raise InputError(f"The settings cannot be read: {error}") from None
    except (ValueError, RecursionError) as error:
        hint = 'Text needs straight quotes, as in study = "her2", and decimals a point'
        raise InputError(f"{name} is not valid TOML: {error}. {hint}.") from None


def _read_overrides(overrides: Sequence[str] | Mapping[str, Any], problems: list[str]) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return flatten(overrides)
    flat: dict[str, Any] = {}
    for pair in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = pair.partition("=")
        if equals:
            flat |= flatten({key: value.strip()})
        else:
            problems.append(f"{pair!r} is not KEY=VALUE, such as cv.folds=5")
    return flat


def _coerce(value: Any, field: FieldInfo) -> Any:
    """Read text as the setting's kind of value: lists as `a,b` or `[a, b]`. pydantic reads the numbers."""
    if get_origin(field.annotation) is tuple:
        if isinstance(value, str):
            items = value[1:-1] if value.startswith("[") and value.endswith("]") else value
            return [_unquote(item.strip()) for item in items.split(",") if item.strip()]
        return [value] if isinstance(value, int | float) else value
    if not isinstance(value, str):
        return value
    optional = type(None) in get_args(field.annotation)
    return None if optional and value.lower() in ("", "none", "null") else _unquote(value)


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _is_misplaced(value: Any, field: FieldInfo) -> bool:
    """pydantic would take `true` for the number 1."""
    return isinstance(value, bool) and bool not in (field.annotation, *get_args(field.annotation))


def _describe_unknown(key: str, known: list[str]) -> str:
    if members := [other for other in known if other.startswith(f"{key}.")]:
        return f"{key} is a section. Its settings are {', '.join(members)}"
    names = {other: other.rpartition(".")[2] for other in known}
    name = key.rpartition(".")[2]
    close = [name] if name in names.values() else get_close_matches(name, names.values(), n=1)
    nearest = [other for other in known if names[other] in close]
    if name not in names.values() and "." in key:
        nearest = get_close_matches(key, known, n=1, cutoff=0.75) or nearest
    return f"{key} is not a setting" + (f". Did you mean {' or '.join(nearest[:3])}?" if nearest else "")


def _describe_invalid(fault: Mapping[str, Any]) -> str:
    key = ".".join(part for part in fault["loc"] if isinstance(part, str))
    value = "" if isinstance(fault["input"], Mapping) else f" = {fault['input']!r:.80}"
    return f"{key or 'settings'}{value}: {fault['msg'].removeprefix('Value error, ')}"

"""A key for a user's function, so that results are not served stale once it or what it uses has changed."""

import inspect
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from dask.base import tokenize

from hgdist.store.result import key_of


def code_key(function: Any) -> str:
    """Covers its code, defaults, closure and the globals that it names, and so on through its own module."""
    return key_of(_describe(function, set(), home=None))


def _describe(value: Any, seen: set[FunctionType], home: str | None) -> Any:
    if isinstance(value, partial):
        return [_describe(part, seen, home) for part in (value.func, *value.args, *value.keywords.values())]
    if inspect.ismodule(value):
        return value.__name__
    if not isinstance(value, FunctionType):
        return tokenize(value)
    code, names = _describe_code(value.__code__)
    if value in seen or home not in (None, value.__module__):
        return code
    seen.add(value)
    used = [value.__globals__[name] for name in names if name in value.__globals__]
    used += [cell.cell_contents for cell in value.__closure__ or ()]
    used += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    return [code, *(_describe(each, seen, value.__module__) for each in used)]


def _describe_code(code: CodeType) -> tuple[str, list[str]]:
    """Without its file and line numbers, which change from one notebook session to the next."""
    inner = [_describe_code(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    names = [*code.co_names, *(name for _, more in inner for name in more)]
    return tokenize(code.co_code, constants, names, [token for token, _ in inner]), names

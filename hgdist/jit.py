"""The one numba wrapper."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile on first call, without the GIL, and keep the machine code on disk where a folder is writable."""
    if function is None:
        return partial(kernel, **options)
    compile_ = partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # neither the package nor the home folder is writable
        return compile_()(function)


@kernel
def start_compiler() -> None:
    """A process's first kernel, even this one, spends a third of a second on setting numba up."""

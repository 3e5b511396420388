"""Telling the user how it goes, on standard error: bars on a terminal or in a notebook, and lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

LOG_INTERVAL_S = 15

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def tell(message: str) -> None:
    console.print(message)


@contextmanager
def progress(title: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with each amount of work done."""
    if console.is_terminal or console.is_jupyter:
        columns = TextColumn(title, markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False) as bars:
            task = bars.add_task(title, total=total)
            yield lambda amount: bars.advance(task, amount)
            bars.update(task, total=1, completed=1)
        return
    done, told = 0.0, time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, told
        done += amount
        if total and time.monotonic() - told > LOG_INTERVAL_S:
            told = time.monotonic()
            tell(f"{title}: {done / total:.0%}")

    tell(title)
    yield advance

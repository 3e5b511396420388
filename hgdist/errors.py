"""The errors that users see. Each message names the cause and the remedy, and none shows a traceback."""

from typing import Any


class HgdistError(Exception):
    """Something that the user can put right."""

    exit_status = 1
    outcome: Any = None
    """What the command had done by then, if anything."""


class InputError(HgdistError):
    """Bad input, found before any work started."""

    exit_status = 2


class TooFewError(InputError):
    """Too few patients to cross-validate. Whatever was measured is kept."""


class SlideError(HgdistError):
    """A lasting fault of one slide. It fails alone and is not retried."""


class StoreError(HgdistError):
    """A folder or bucket cannot be reached or written."""

    def __init__(self, message: str, url: str = "") -> None:
        super().__init__(message)
        self.url = url


class DamageError(StoreError):
    """A stored result has lost an object, or one has changed. Computing the result again repairs it."""


def is_fault_of(folder: str, error: Exception) -> bool:
    """Whether an error is of the folder that is being written, and not of one slide or one damaged result."""
    return type(error) is StoreError and error.url.startswith(f"{folder}/")


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, HgdistError) else f"{type(error).__name__}: {error}"


def portable(error: Exception) -> HgdistError:
    """The error as the user is told it, without the errors behind it: not every library's can be unpickled."""
    error = error if isinstance(error, HgdistError) else SlideError(describe(error))
    error.__cause__ = error.__context__ = None
    return error


def list_problems(heading: str, problems: list[str], *, most: int = 200) -> str:
    """One message for many problems, so that all can be fixed in one go."""
    more = [f"... and {len(problems) - most} more"] if len(problems) > most else []
    return "\n  ".join([heading, *problems[:most], *more])

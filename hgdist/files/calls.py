"""Calling a file system that may be far away: waiting out its faults, and not waiting for one answer at a time."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import tenacity

from hgdist.errors import StoreError
from hgdist.files.urls import is_local, redact

T = TypeVar("T")
Item = TypeVar("Item")

PATIENCE_S = ContextVar("patience", default=90)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
PASSING_CODES = ("RequestTimeout", "IncompleteBody")
REQUESTS_AT_ONCE = 10  # botocore keeps this many connections
_leaving = threading.Event()


def side_by_side(url: str, function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """Map a function that reads or writes near a URL. A bucket's answers take longer to come than to read."""
    items = list(items)
    if is_local(url) or len(items) < 2:
        return list(map(function, items))
    context, pool = copy_context(), ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt))


def patiently(url: str, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call a file system, waiting out passing faults. Lasting ones, but for a missing file, become a StoreError."""
    try:
        return action(*arguments, **options) if is_local(url) else _retrying()(action, *arguments, **options)
    except FileNotFoundError:
        raise
    except Exception as error:
        raise StoreError(redact(f"{url}: {explain(error, url)}"), url) from None


@contextmanager
def impatience() -> Iterator[None]:
    """Do not wait out faults: for a first contact, where silence more likely means a wrong address, or a last one."""
    token = PATIENCE_S.set(0)
    try:
        yield
    finally:
        PATIENCE_S.reset(token)


def stop_waiting() -> None:
    """End the retries of every thread, for good. Python does not exit before its threads."""
    _leaving.set()


def _retrying() -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_passing),
        wait=tenacity.wait_random_exponential(0.2, max=8),
        stop=tenacity.stop_after_delay(PATIENCE_S.get()) | tenacity.stop_when_event_set(_leaving),
        sleep=tenacity.sleep_using_event(_leaving),
        reraise=True,
    )


def _is_passing(error: BaseException) -> bool:
    import aiohttp
    from botocore import exceptions as boto

    cause = error.__cause__ or error
    if isinstance(cause, boto.ClientError):
        status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status in PASSING_STATUSES or cause.response["Error"].get("Code") in PASSING_CODES
    broken = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, aiohttp.ClientPayloadError)
    return isinstance(error, (*broken, aiohttp.ClientConnectionError, ConnectionError, TimeoutError))


def explain(error: Exception, url: str) -> str:
    cause = str(getattr(error, "strerror", None) or error).rstrip(".")
    if not is_local(url) and (isinstance(error, PermissionError) or "Credentials" in type(error).__name__):
        return f"{cause}. Check the AWS credentials (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE)."
    return f"{cause}."

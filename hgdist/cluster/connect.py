"""Choosing the cluster for a command, and checking that someone else's is fit for it."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import hgdist
from hgdist import files
from hgdist.cluster.local import current_client, default_workers, local_cluster
from hgdist.errors import InputError, StoreError

if TYPE_CHECKING:
    from distributed import Client

MOST_WORKERS = 512


@cache
def release() -> str:
    """The version with a digest of the code, since the version alone does not change with every commit."""
    root, digest = Path(hgdist.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*.py"), key=lambda path: path.parts):
        digest.update(path.read_text("utf-8").encode())
    return f"{hgdist.__version__}+{digest.hexdigest()[:8]}"


@contextmanager
def connect(*, workers: int | None, scheduler: str | None) -> Iterator[tuple["Client", bool]]:
    """The client to work on, and whether its workers are our own."""
    import dask

    if workers is not None and (scheduler or not 1 <= workers <= MOST_WORKERS):
        raise InputError(f"--workers starts a local cluster of 1 to {MOST_WORKERS}, so it cannot go with --scheduler.")
    with ExitStack() as stack:
        client = None if workers or scheduler else current_client()
        address = None if workers or client else scheduler or dask.config.get("scheduler-address", None)
        if address:
            client = stack.enter_context(_open_client(address))
        own = client is None
        client = client or stack.enter_context(local_cluster(workers or default_workers()))
        with client.as_current():
            yield client, own


def check_workers(client: "Client", url: str) -> None:
    """Make sure that every worker runs this hgdist and can read the object that we have just written at `url`."""
    # A task comes first because it waits for a worker, and makes an adaptive cluster start one.
    client.submit(int, pure=False).result()
    try:
        answers = client.run(_answer, url)
    except Exception as error:
        raise InputError(f"The workers cannot run hgdist ({error}). Install {release()} on them.") from None
    for worker, (version, fault) in answers.items():
        if version != release():
            raise InputError(f"Worker {worker} runs hgdist {version}, not {release()}. Install the same on both.")
        if fault:
            raise InputError(
                f"Worker {worker} cannot reach the store. {fault} Workers use their own credentials and endpoint "
                "(AWS_ENDPOINT_URL), and a local folder must be shared with them."
            )


def _answer(url: str) -> tuple[str, str]:
    try:
        with files.impatience():
            files.read_bytes(url)
    except FileNotFoundError:
        return release(), f"It does not see {url}."
    except StoreError as error:
        return release(), str(error)
    return release(), ""


def _open_client(address: str) -> "Client":
    from distributed import Client

    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise InputError(files.redact(f"No Dask scheduler answers at {address}: {error}")) from None

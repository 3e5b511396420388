"""Jobs and clusters on Kubernetes. They need the `kubernetes` extra, and the Dask operator on the cluster."""

import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hgdist.errors import InputError

try:
    import yaml

    from hgdist.cluster.kubernetes import jobs
except ModuleNotFoundError as error:
    raise InputError(f"Kubernetes needs {error.name}: in hgdist's clone, pip install '.[kubernetes]'") from None

from hgdist.cluster.kubernetes.command import pack
from hgdist.cluster.kubernetes.connection import connect
from hgdist.cluster.kubernetes.jobs import Job
from hgdist.cluster.kubernetes.lifecycle import NotStartedError, remove, tell
from hgdist.cluster.kubernetes.options import START_TIMEOUT_S, ClusterOptions

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["cancel_job", "follow_job", "kubernetes_client", "list_jobs", "submit"]


def submit(
    command: str | Sequence[str | os.PathLike[str]],
    *,
    image: str,
    detach: bool = False,
    dry_run: bool = False,
    keep: bool = True,
    **options: Any,
) -> Job:
    """Run an hgdist command, such as `"run cohort.csv --store s3://lab/brca"`, as a DaskJob, and follow it to its end.

    `options` are the fields of `ClusterOptions`. With `keep=False` the job's record and log go when it ends.
    A command that fails raises nothing: see the job's `exit_status`.
    """
    if detach and not keep:
        raise InputError("A detached job has nobody to remove it when it ends: leave out --detach or --no-keep.")
    cluster = ClusterOptions.check(image=image, **options)
    packed = pack(shlex.split(command) if isinstance(command, str) else [str(part) for part in command])
    if dry_run:
        text = yaml.safe_dump_all(jobs.plan(cluster, packed).values(), sort_keys=False)
        return Job(cluster.name, cluster.namespace, "planned", command=packed.arguments, output=text)

    with connect(cluster.namespace, cluster.context) as connection:
        job = jobs.start(connection, cluster, packed)
        place = ["--namespace", connection.namespace, *(["--context", cluster.context] if cluster.context else [])]
        address = shlex.join([job.name, *place])
        tell(f"Submitted {job.name}. It goes on if you leave: hgdist jobs follow|cancel {address}")
        if detach:
            return job
        try:
            job = jobs.follow(connection, job.name, start_timeout=cluster.start_timeout)
        except NotStartedError as error:
            remove(connection, "DaskJob", job.name)
            raise NotStartedError(f"{error}\nIt has been removed.") from None
        jobs.release_workers(connection, job.name)
        if not keep:
            remove(connection, "DaskJob", job.name)
        return job


def list_jobs(*, namespace: str | None = None, context: str | None = None) -> list[Job]:
    """The jobs of a namespace, oldest first."""
    with connect(namespace, context) as connection:
        return jobs.list_jobs(connection)


def follow_job(
    name: str, *, namespace: str | None = None, context: str | None = None, start_timeout: float | None = None
) -> Job:
    """Show a job's progress from its start, and return when it ends. Following never changes a job."""
    with connect(namespace, context) as connection:
        try:
            return jobs.follow(connection, name, start_timeout=start_timeout or START_TIMEOUT_S)
        except NotStartedError as error:
            raise NotStartedError(f"{error}\nIt is still waiting; `hgdist jobs cancel` removes it.") from None


def cancel_job(name: str, *, namespace: str | None = None, context: str | None = None) -> None:
    """Remove a job, running or finished, or a notebook's cluster. What it wrote to the store stays."""
    with connect(namespace, context) as connection:
        remove(connection, jobs.kind_of(connection, name), name)


def kubernetes_client(*, image: str, **options: Any) -> "Client":
    """Start a cluster, with the options of `submit`, and make a client of it the current one.

    Closing the client, or leaving Python, removes the cluster. So does an hour without tasks.
    """
    from hgdist.cluster.kubernetes.notebook import open_client  # jobs do without importing distributed

    return open_client(ClusterOptions.check(image=image, **options))

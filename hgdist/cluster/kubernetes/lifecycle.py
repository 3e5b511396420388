"""Create a job or cluster, watch it start, and remove it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from hgdist.cluster.kubernetes.connection import INSTALL_OPERATOR, AbsentError, Connection
from hgdist.cluster.kubernetes.diagnosis import (
    ROLES,
    RUNNER,
    Problem,
    container_status,
    diagnose_event,
    diagnose_pod,
    role,
)
from hgdist.cluster.kubernetes.manifests import CLUSTER_LABEL, Manifest, owned_by
from hgdist.errors import HgdistError, list_problems

T = TypeVar("T")

POLL_S = 0.5
LASTING_PATIENCE_S = 45  # enough for the kubelet to try a pull three times
OPERATOR_PATIENCE_S = 60
REMOVAL_PATIENCE_S = 120
OPERATORS_FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"


class NotStartedError(HgdistError):
    """The pods did not come up."""


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def wait_for(condition: Callable[[], T], seconds: float) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(POLL_S)
    return result


@contextmanager
def creating(connection: Connection, owner: Manifest, policy: Manifest, *, timeout: float) -> Iterator[Manifest]:
    """Create a DaskJob or DaskCluster behind its NetworkPolicy. If the block fails, nothing is left."""
    kind, name = owner["kind"], owner["metadata"]["name"]
    connection.create(policy)  # first, so that the scheduler is never open
    try:
        created = connection.create(owner)
    except BaseException:
        if not _may_exist(connection, kind, name):
            connection.delete("NetworkPolicy", name)
        raise
    try:
        connection.patch("NetworkPolicy", name, {"metadata": owned_by(created)})
        if not wait_for(lambda: (connection.get(kind, name) or {}).get("status"), min(timeout, OPERATOR_PATIENCE_S)):
            raise HgdistError(
                f"The Dask operator did not answer: it is not running, or does not watch the namespace "
                f"{connection.namespace}. {INSTALL_OPERATOR}"
            )
        yield created
    except BaseException:
        remove(connection, kind, name)
        raise


def _may_exist(connection: Connection, kind: str, name: str) -> bool:
    """A request that was interrupted may still have been carried out."""
    with suppress(HgdistError):
        return connection.get(kind, name) is not None
    return False


def remove(connection: Connection, kind: str, name: str) -> None:
    """Delete a job or cluster with all that it owns. The NetworkPolicy stays until the last pod has gone."""
    with suppress(HgdistError):  # whatever becomes of the policy, the workers must stop
        connection.patch("NetworkPolicy", name, {"metadata": {"ownerReferences": None}})
    if kind == "DaskJob":
        with suppress(AbsentError):
            connection.delete(kind, name)
    stop_cluster(connection, name)

    def is_gone() -> bool:
        return not connection.get("DaskCluster", name) and not connection.find("Pod", {CLUSTER_LABEL: name})

    if not wait_for(is_gone, REMOVAL_PATIENCE_S):
        raise HgdistError(f"{name} was deleted, but its pods have not gone yet. Is one of their nodes down?")
    with suppress(AbsentError):
        connection.delete("NetworkPolicy", name)


def stop_cluster(connection: Connection, name: str) -> None:
    """The operator's finalizer only stops its timers, yet can hold the workers a minute, or while it is down."""
    for kind in ("DaskAutoscaler", "DaskCluster"):
        with suppress(AbsentError):
            finalizers = connection.delete(kind, name)["metadata"].get("finalizers", [])
            if OPERATORS_FINALIZER in finalizers:
                finalizers.remove(OPERATORS_FINALIZER)
                connection.patch(kind, name, {"metadata": {"finalizers": finalizers}})


class Watch:
    """Tells of each problem of a cluster's pods once, and gives up on a cluster that does not start."""

    def __init__(self, connection: Connection, owner: Manifest, *, timeout: float) -> None:
        self.connection, self.timeout = connection, timeout
        self.name, self.created = owner["metadata"]["name"], owner["metadata"]["creationTimestamp"]
        self.roles = set(ROLES) if owner["kind"] == "DaskJob" else set(ROLES) - {RUNNER}
        self.began = time.monotonic()
        self.started = False
        self.first_seen: dict[str, float] = {}

    def look(self) -> dict[str, Manifest]:
        """A pod of each role that has any, a running one if possible."""
        pods = sorted(self.connection.find("Pod", {CLUSTER_LABEL: self.name}), key=_is_ready)
        by_role = {role(pod): pod for pod in pods}
        waited_for = self.roles - {name for name, pod in by_role.items() if _is_ready(pod)}
        has_ended = by_role.get(RUNNER, {}).get("status", {}).get("phase") in ("Succeeded", "Failed")
        self.started |= not waited_for or has_ended
        problems = {problem.cause: problem for problem in self._diagnose(pods)}
        for cause in problems.keys() - self.first_seen.keys():
            self.first_seen[cause] = time.monotonic()
            tell(str(problems[cause]))
        if not self.started and self._is_hopeless(list(problems.values())):
            reasons = [*map(str, problems.values())] or [
                f"Still waiting for: {', '.join(sorted(waited_for))}. If nodes or images are slow to arrive, "
                "raise --start-timeout."
            ]
            raise NotStartedError(list_problems(f"{self.name} did not start.", reasons))
        return by_role

    def _diagnose(self, pods: list[Manifest]) -> Iterator[Problem]:
        for pod in pods:
            yield from diagnose_pod(pod)
        if not self.started:
            for event in self.connection.find("Event", {}, fields="type!=Normal"):
                subject = event["involvedObject"].get("name", "")
                is_ours = subject == self.name or subject.startswith((f"{self.name}-scheduler", f"{self.name}-default"))
                if is_ours and event["metadata"]["creationTimestamp"] >= self.created:
                    yield from diagnose_event(event)

    def _is_hopeless(self, problems: list[Problem]) -> bool:
        now = time.monotonic()
        return now - self.began > self.timeout or any(
            problem.lasting and now - self.first_seen[problem.cause] > LASTING_PATIENCE_S for problem in problems
        )


def _is_ready(pod: Manifest) -> bool:
    return container_status(pod).get("ready", False)

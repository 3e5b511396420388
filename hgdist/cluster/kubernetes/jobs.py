"""DaskJobs that run one hgdist command."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

from hgdist.cluster.kubernetes import manifests
from hgdist.cluster.kubernetes.command import Command
from hgdist.cluster.kubernetes.connection import AbsentError, Connection, UnavailableError
from hgdist.cluster.kubernetes.diagnosis import RUNNER, container_status
from hgdist.cluster.kubernetes.lifecycle import POLL_S, Watch, creating, stop_cluster, tell, wait_for
from hgdist.cluster.kubernetes.manifests import CLUSTER_LABEL, OURS, ROLE_LABEL, Manifest, owned_by
from hgdist.cluster.kubernetes.options import ClusterOptions
from hgdist.cluster.kubernetes.pod import OUTPUT_FOLLOWS
from hgdist.errors import HgdistError, InputError

LOG_PATIENCE_S = 20
ENDING_PATIENCE_S = 20


@dataclass(frozen=True)
class Job:
    name: str
    namespace: str | None
    state: str
    """`planned` (a dry run), `starting`, `running`, `succeeded`, `partial` (some slides failed), `failed` or `lost`."""
    created: str | None = None
    command: tuple[str, ...] = ()
    exit_status: int | None = None
    output: str = field(default="", repr=False)
    """The command's standard output, once it has been followed to its end; for a dry run, the manifests as YAML."""

    @property
    def report(self) -> str | None:
        """The report's URL."""
        if self.output.startswith("{"):
            return json.loads(self.output).get("report")
        return next(iter(re.findall(r"^Report: (.+)\n\Z", self.output, re.M)), None)


def plan(options: ClusterOptions, command: Command) -> dict[str, Manifest]:
    """The manifests of a job, by kind."""
    planned = [
        manifests.dask_job(options, command.arguments, with_inputs=bool(command.files)),
        manifests.network_policy(options),
        *([manifests.inputs(options, command.files)] if command.files else []),
        *([manifests.autoscaler(options)] if options.adaptive else []),
    ]
    return {manifest["kind"]: manifest for manifest in planned}


def start(connection: Connection, options: ClusterOptions, command: Command) -> Job:
    planned, name = plan(options, command), options.name
    with creating(connection, planned["DaskJob"], planned["NetworkPolicy"], timeout=options.start_timeout) as job:
        if command.files:
            connection.create(planned["ConfigMap"], owned_by(job))
        watch = Watch(connection, job, timeout=options.start_timeout)
        while not (runner := watch.look().get(RUNNER)):
            _find(connection, name)
            time.sleep(POLL_S)
        # The operator leaves the workers running if the command's pod is deleted, or never gets a node.
        guard = {"metadata": owned_by(runner | {"kind": "Pod"}), "spec": {"idleTimeout": manifests.IDLE_TIMEOUT_S}}
        with suppress(AbsentError):  # the command has already ended
            connection.patch("DaskCluster", name, guard)
            if options.adaptive:
                connection.create(planned["DaskAutoscaler"], owned_by(job))
    return _describe(job, runner)


def follow(connection: Connection, name: str, *, start_timeout: float) -> Job:
    """Relay the command's progress to standard error until it ends."""
    job = _find(connection, name)
    watch = Watch(connection, job, timeout=start_timeout)
    log = Log(connection, f"{name}-runner")
    while True:
        if not (runner := watch.look().get(RUNNER)):
            if not (found := connection.get("DaskJob", name)):
                raise HgdistError(f"The job {name} was cancelled.")
            if _describe(found, None).state == "lost":
                raise HgdistError(f"The command's pod of {name} was deleted. Submit the same command to resume.")
        elif "deletionTimestamp" in runner["metadata"]:
            pass  # its exit status would be the signal's, not the command's
        elif _exit_status(runner) is not None:
            if not wait_for(log.relay, LOG_PATIENCE_S):
                tell(f"The log of {name} cannot be read, so its output is missing. The results are in the store.")
            return _describe(job, runner, output="".join(log.output or []))
        elif "running" in container_status(runner).get("state", {}):
            log.relay()
        time.sleep(POLL_S * 2)


def release_workers(connection: Connection, name: str) -> None:
    """After a job's end. The operator goes first, since it fails to record the end if the cluster has gone."""
    wait_for(lambda: "endTime" in (connection.get("DaskJob", name) or {}).get("status", {}), ENDING_PATIENCE_S)
    stop_cluster(connection, name)


def list_jobs(connection: Connection) -> list[Job]:
    pods = connection.find("Pod", OURS | {ROLE_LABEL: RUNNER})
    runners = {pod["metadata"]["labels"][CLUSTER_LABEL]: pod for pod in pods}
    jobs = [_describe(job, runners.get(job["metadata"]["name"])) for job in connection.find("DaskJob", OURS)]
    return sorted(jobs, key=lambda job: job.created or "")


def kind_of(connection: Connection, name: str) -> str:
    """Whether a name is that of a job or of a notebook's cluster. Other people's Dask objects are neither."""
    for kind in ("DaskJob", "DaskCluster"):
        if any(found["metadata"]["name"] == name for found in connection.find(kind, OURS)):
            return kind
    raise _no_such_job(connection, name)


class Log:
    """Reads each line of the command's log once, and parts its standard output from its progress."""

    def __init__(self, connection: Connection, pod: str) -> None:
        self.connection, self.pod = connection, pod
        self.output: list[str] | None = None
        # A log can only be asked for from a whole second on.
        self.second: str | None = None
        self.seen_in_second = 0

    def relay(self) -> bool:
        try:
            lines = self.connection.read_log(self.pod, "hgdist", since=self.second).split("\n")[:-1]
        except (UnavailableError, AbsentError):
            return False
        for line in lines[self.seen_in_second :]:
            stamp, _, text = line.partition(" ")
            if not re.match(r"\d{4}-\d\d-\d\dT", stamp):
                return False  # the kubelet's own words on a log that it has lost
            second = re.sub(r"\.\d+", "", stamp)
            self.second, self.seen_in_second = second, self.seen_in_second + 1 if second == self.second else 1
            if self.output is not None:
                self.output.append(f"{text}\n")
            elif text.endswith(OUTPUT_FOLLOWS):
                self.output = []
            else:
                tell(text)
        return True


def _find(connection: Connection, name: str) -> Manifest:
    for job in connection.find("DaskJob", OURS):
        if job["metadata"]["name"] == name:
            return job
    raise _no_such_job(connection, name)


def _no_such_job(connection: Connection, name: str) -> InputError:
    return InputError(f"There is no job {name} in the namespace {connection.namespace}. See `hgdist jobs list`.")


def _exit_status(runner: Manifest) -> int | None:
    if ended := container_status(runner).get("state", {}).get("terminated"):
        return ended["exitCode"]
    return 1 if runner["status"].get("phase") == "Failed" else None


def _describe(job: Manifest, runner: Manifest | None, *, output: str = "") -> Job:
    """The command's pod tells the state: the operator's own is late, and knows no exit status."""
    status = _exit_status(runner) if runner else None
    if status is not None:
        state = {0: "succeeded", 3: "partial"}.get(status, "failed")
    elif runner:
        state = "running" if runner["status"].get("phase") == "Running" else "starting"
    else:
        state = "lost" if job.get("status", {}).get("jobRunnerPodName") else "starting"
    arguments = job["spec"]["job"]["spec"]["containers"][0]["args"][1:]
    command = tuple(argument.replace("$$", "$") for argument in arguments)
    metadata = job["metadata"]
    return Job(metadata["name"], metadata["namespace"], state, metadata["creationTimestamp"], command, status, output)

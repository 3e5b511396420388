"""Why a cluster's pods are not running, and what to do about it."""

from collections.abc import Iterator
from typing import NamedTuple

from hgdist.cluster.kubernetes.manifests import ROLE_LABEL, Manifest

RUNNER = "job-runner"
ROLES = {RUNNER: "the command's pod", "scheduler": "the scheduler's pod", "worker": "a worker pod"}
PULL_FAULTS = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
SETUP_FAULTS = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}


class Problem(NamedTuple):
    cause: str
    detail: str
    remedy: str
    lasting: bool = False
    """Waiting will hardly help, whereas a pod without a node may yet get one."""

    def __str__(self) -> str:
        detail = f" ({self.detail.strip()})" if self.detail else ""
        return f"{self.cause[0].upper()}{self.cause[1:]}{detail}. {self.remedy}"


def role(pod: Manifest) -> str:
    return pod["metadata"]["labels"].get(ROLE_LABEL, "")


def container_status(pod: Manifest) -> Manifest:
    """That of our container: a service mesh may add others."""
    ours = {"hgdist", "scheduler", "worker"}
    return next((status for status in pod["status"].get("containerStatuses", []) if status["name"] in ours), {})


def diagnose_pod(pod: Manifest) -> Iterator[Problem]:
    who, status = ROLES.get(role(pod), "a pod"), container_status(pod)
    memory = "--memory" if role(pod) == "worker" else "--driver-memory"
    for condition in pod["status"].get("conditions", []):
        if condition.get("reason") == "Unschedulable":
            remedy = f"Ask for less (--cpu, {memory}, --workers), check --node-selector and --toleration, or add nodes."
            yield Problem(f"{who} cannot be scheduled", condition.get("message", ""), remedy)
    if pod["status"].get("reason") == "Evicted":
        yield Problem(f"{who} was evicted", pod["status"].get("message", ""), "Finished work is kept in the store.")

    waiting = status.get("state", {}).get("waiting", {})
    ended = status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated", {})
    if ended.get("reason") == "OOMKilled":
        limit = pod["spec"]["containers"][0]["resources"]["limits"]["memory"]
        remedy = f"Raise {memory}. Finished work is kept in the store, so the same command resumes."
        yield Problem(f"{who} was killed: out of memory", f"its limit is {limit}", remedy)
    elif waiting.get("reason") in PULL_FAULTS:
        remedy = "Check its name and tag, that it was pushed, and --image-pull-secret for a private registry."
        yield Problem(f"the image {status['image']} cannot be pulled", waiting.get("message", ""), remedy, True)
    elif waiting.get("reason") in SETUP_FAULTS:
        yield Problem("a container cannot be set up", waiting.get("message", ""), "Check --secret and --image.", True)
    elif waiting.get("reason") == "CrashLoopBackOff" or ended.get("reason") == "StartError":
        last_line = ended.get("message", "").strip().rpartition("\n")[2]
        yield Problem(f"{who} keeps failing", last_line, "Check that --image holds this version of hgdist.", True)


def diagnose_event(event: Manifest) -> Iterator[Problem]:
    """A pod that was refused leaves no status, only an event of the controller or operator that asked for it."""
    failed_in_operator = event["involvedObject"]["kind"] == "DaskJob" and event["type"] == "Error"
    if event["reason"] == "FailedCreate" or (failed_in_operator and "forbidden" in event["message"]):
        detail = event["message"].rpartition("forbidden: ")[2].partition("\n")[0]
        remedy = "Check --service-account, and the namespace's quota and policies."
        yield Problem("a pod was refused", detail, remedy, lasting="exceeded quota" not in detail)

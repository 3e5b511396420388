"""What a user may choose about a cluster, checked before anything is created."""

import re
import uuid
from typing import Annotated, Any, Self

from dask.utils import parse_bytes
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from hgdist.errors import InputError, list_problems
from hgdist.files import redact

MEBIBYTE = 2**20
LEAST_MEMORY = 512 * MEBIBYTE
START_TIMEOUT_S = 600
SECRET_NAME = re.compile(r"(^|_)(SECRET|TOKEN|PASSWORD|PASSWD|KEY|CREDENTIALS?)(_ID)?$|SECRET_|CONNECTION_STRING", re.I)
TOLERATION = re.compile(r"(?P<key>[\w./-]+)(=(?P<value>[\w.-]*))?(:(?P<effect>NoSchedule|PreferNoSchedule|NoExecute))?")

ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]


class ClusterOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    image: str = Field(pattern=r"^\S+$")
    """A container image with this version of hgdist."""
    name: str = Field(default_factory=lambda: f"hgdist-{uuid.uuid4().hex[:8]}")
    namespace: ObjectName | None = None
    """Default: the kubeconfig's."""
    context: str | None = None
    """The kubeconfig's context. Default: the current one."""
    workers: tuple[int, int] = (4, 4)
    """Worker pods: a number, or an adaptive range as `(2, 20)` or `"2:20"`."""
    cpu: float = Field(1, ge=0.1, le=1024)
    """Of each worker pod, which runs one single-threaded process per whole CPU."""
    memory: int | None = None
    """Of each worker pod, such as `"8Gi"`. Default: 4Gi a process."""
    driver_memory: int = 4096 * MEBIBYTE
    """Of the scheduler's pod, and of the pod that runs the command."""
    secret: ObjectName | None = None
    """A Secret whose keys become environment variables."""
    service_account: ObjectName | None = None
    image_pull_secret: ObjectName | None = None
    env: dict[str, str] = {}
    """Environment variables that are not secret."""
    node_selector: dict[str, str] = {}
    tolerations: tuple[str, ...] = ()
    """Taints as kubectl writes them: `KEY[=VALUE][:EFFECT]`."""
    operator_namespace: ObjectName = "dask-operator"
    """Where the Dask operator runs. The NetworkPolicy admits it from there only."""
    start_timeout: float = Field(START_TIMEOUT_S, gt=0)
    """Seconds to wait for the pods to start."""

    @classmethod
    def check(cls, **options: Any) -> Self:
        try:
            return cls(**{key: value for key, value in options.items() if value is not None})
        except ValidationError as error:
            problems = [
                ": ".join([*map(str, problem["loc"][:1]), problem["msg"].removeprefix("Value error, ")])
                for problem in error.errors()
            ]
            raise InputError(list_problems("The cluster's options are not valid:", problems)) from None

    @property
    def adaptive(self) -> bool:
        return self.workers[0] < self.workers[1]

    @property
    def processes(self) -> int:
        return max(1, int(self.cpu))

    @property
    def worker_memory(self) -> int:
        return self.memory or 4096 * MEBIBYTE * self.processes

    def with_scalable_pods(self) -> Self:
        """The operator scales as if each pod held one process, so an adaptive range gets more and smaller pods."""
        parts = self.processes if self.adaptive else 1
        workers = (self.workers[0] * parts, self.workers[1] * parts)
        return self.model_copy(
            update={"workers": workers, "cpu": self.cpu / parts, "memory": self.worker_memory // parts}
        )

    @field_validator("name")
    @classmethod
    def _fits_the_operator(cls, name: str) -> str:
        # The operator appends 26 characters for a worker, and a label holds 63.
        if not re.fullmatch(r"[a-z]([-a-z0-9]{0,35}[a-z0-9])?", name):
            raise ValueError("use at most 37 lower-case letters, digits and hyphens, starting with a letter")
        return name

    @field_validator("workers", mode="before")
    @classmethod
    def _read_range(cls, workers: Any) -> tuple[int, int]:
        text = ":".join(map(str, workers)) if isinstance(workers, tuple | list) else str(workers)
        match = re.fullmatch(r"(\d+)(?:[:-](\d+))?", text)
        least, most = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= least <= most <= 10_000:
            raise ValueError("give a number from 1 to 10000, such as 8, or a range of them, such as 2:20")
        return least, most

    @field_validator("cpu", mode="before")
    @classmethod
    def _read_millicores(cls, cpu: Any) -> Any:
        return int(cpu[:-1]) / 1000 if re.fullmatch(r"\d+m", str(cpu)) else cpu

    @field_validator("memory", "driver_memory", mode="before")
    @classmethod
    def _read_bytes(cls, memory: Any) -> int:
        if (size := parse_bytes(memory)) < LEAST_MEMORY:
            raise ValueError("give at least 512Mi, with its unit, such as 8Gi")
        return size

    @field_validator("env", "node_selector", mode="before")
    @classmethod
    def _read_pairs(cls, pairs: Any) -> Any:
        if not isinstance(pairs, list | tuple):
            return pairs
        if not all(re.match(r"[^=\s]+=", pair) for pair in pairs):
            raise ValueError("write each as KEY=VALUE")
        return dict(pair.split("=", 1) for pair in pairs)

    @field_validator("env")
    @classmethod
    def _holds_no_secret(cls, env: dict[str, str]) -> dict[str, str]:
        if secrets := [key for key, value in env.items() if SECRET_NAME.search(key) or redact(value) != value]:
            raise ValueError(
                f"{', '.join(secrets)} would be readable in the manifests. Put it in a Secret and pass --secret NAME"
            )
        return env

    @field_validator("tolerations")
    @classmethod
    def _are_taints(cls, tolerations: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(TOLERATION.fullmatch, tolerations)):
            raise ValueError("write each as KEY[=VALUE][:EFFECT], such as pool=batch:NoSchedule")
        return tolerations

    @model_validator(mode="after")
    def _each_process_has_memory(self) -> Self:
        if self.worker_memory < LEAST_MEMORY * self.processes:
            raise ValueError(f"memory is shared by the {self.processes} processes of a pod: give each at least 512Mi")
        return self

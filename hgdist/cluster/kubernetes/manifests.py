"""Every manifest that hgdist creates. Jobs and notebook clusters share one pod specification."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from hgdist.cluster.kubernetes.options import MEBIBYTE, TOLERATION, ClusterOptions
from hgdist.cluster.local import WORKER_ENVIRONMENT

Manifest = dict[str, Any]

API_VERSIONS = {
    "ConfigMap": "v1",
    "Event": "v1",
    "Pod": "v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    **dict.fromkeys(["DaskJob", "DaskCluster", "DaskAutoscaler"], "kubernetes.dask.org/v1"),
}
OURS = {"app.kubernetes.io/managed-by": "hgdist"}
CLUSTER_LABEL = "dask.org/cluster-name"
ROLE_LABEL = "dask.org/component"
INPUTS = "/inputs"
SCHEDULER_PORT = 8786
PORTS = {"tcp-comm": SCHEDULER_PORT, "http-dashboard": 8787}  # the operator looks for these names
IDLE_TIMEOUT_S = 3600
# The rest of a pod's memory is for the processes that watch the workers, so Dask steps in before the kernel does.
WORKERS_MEMORY_SHARE = 0.9
ENVIRONMENT = {"HOME": "/tmp", "PYTHONUNBUFFERED": "1", **WORKER_ENVIRONMENT}
# With the HTTP API, the operator can scale a cluster whatever its own version of Dask.
SCHEDULER_ROUTES = [f"distributed.http.{route}" for route in ("scheduler.api", "scheduler.info", "health", "statics")]
# A run survives the loss of a worker, but not of its scheduler or command.
NOT_EVICTABLE = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}


def dask_job(options: ClusterOptions, arguments: Sequence[str], *, with_inputs: bool) -> Manifest:
    command = ["hgdist", *map(_literal, arguments)]
    runner = _pod(options, "hgdist", command, cpu=1, memory=options.driver_memory)
    runner["restartPolicy"] = "Never"
    if with_inputs:
        runner["volumes"].append({"name": "inputs", "configMap": {"name": options.name}})
        runner["containers"][0]["volumeMounts"].append({"name": "inputs", "mountPath": INPUTS, "readOnly": True})
    spec = {"job": {"metadata": NOT_EVICTABLE, "spec": runner}, "cluster": {"spec": _cluster(options)}}
    return _manifest("DaskJob", options, spec=spec)


def dask_cluster(options: ClusterOptions) -> Manifest:
    return _manifest("DaskCluster", options, spec=_cluster(options) | {"idleTimeout": IDLE_TIMEOUT_S})


def autoscaler(options: ClusterOptions) -> Manifest:
    least, most = options.with_scalable_pods().workers
    return _manifest("DaskAutoscaler", options, spec={"cluster": options.name, "minimum": least, "maximum": most})


def inputs(options: ClusterOptions, files: Mapping[str, bytes]) -> Manifest:
    encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
    return _manifest("ConfigMap", options, immutable=True, binaryData=encoded)


def network_policy(options: ClusterOptions, *, client_labels: Mapping[str, str] | None = None) -> Manifest:
    """A scheduler runs any code that it is sent: admit only the cluster's own pods, the operator and a notebook."""
    own = {"podSelector": {"matchLabels": {CLUSTER_LABEL: options.name}}}
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": options.operator_namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "dask-kubernetes-operator"}},
    }
    guests = [operator, *([{"podSelector": {"matchLabels": client_labels}}] if client_labels else [])]
    ingress = [{"from": [own]}, {"from": guests, "ports": [{"port": port} for port in PORTS.values()]}]
    return _manifest("NetworkPolicy", options, spec=own | {"policyTypes": ["Ingress"], "ingress": ingress})


def owned_by(owner: Manifest) -> Manifest:
    """Metadata that makes Kubernetes delete an object with its owner."""
    kind, metadata = owner["kind"], owner["metadata"]
    reference = {"apiVersion": API_VERSIONS[kind], "kind": kind, "name": metadata["name"], "uid": metadata["uid"]}
    return {"ownerReferences": [reference]}


def _manifest(kind: str, options: ClusterOptions, **fields: Any) -> Manifest:
    metadata = {"name": options.name, **_given(namespace=options.namespace), "labels": OURS}
    # The copy shares no parts, which YAML would print as anchors.
    return json.loads(json.dumps({"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": metadata, **fields}))


def _cluster(options: ClusterOptions) -> Manifest:
    return {"scheduler": _scheduler(options), "worker": _workers(options.with_scalable_pods())}


def _scheduler(options: ClusterOptions) -> Manifest:
    pod = _pod(options, "scheduler", ["dask", "scheduler"], cpu=1, memory=options.driver_memory)
    container = pod["containers"][0]
    routes = {"name": "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES", "value": json.dumps(SCHEDULER_ROUTES)}
    container["env"].append(routes)
    container["ports"] = [{"name": name, "containerPort": port, "protocol": "TCP"} for name, port in PORTS.items()]
    # Not ready means not reachable through the Service, so a scheduler that is merely busy must stay ready.
    container["startupProbe"] = {
        "httpGet": {"port": "http-dashboard", "path": "/health"},
        "periodSeconds": 1,
        "failureThreshold": 300,
    }
    service = {
        "type": "ClusterIP",
        "selector": {CLUSTER_LABEL: options.name, ROLE_LABEL: "scheduler"},
        "ports": [{"name": name, "port": port, "targetPort": name, "protocol": "TCP"} for name, port in PORTS.items()],
    }
    return {"metadata": NOT_EVICTABLE, "spec": pod, "service": service}


def _workers(options: ClusterOptions) -> Manifest:
    limit = int(options.worker_memory * WORKERS_MEMORY_SHARE / options.processes)
    command = ["dask", "worker", "--name", "$(DASK_WORKER_NAME)", "--nworkers", str(options.processes)]
    command += ["--nthreads", "1", "--memory-limit", str(limit), "--no-dashboard"]
    pod = _pod(options, "worker", command, cpu=options.cpu, memory=options.worker_memory)
    return {"replicas": options.workers[0], "spec": pod}


def _pod(options: ClusterOptions, name: str, command: list[str], *, cpu: float, memory: int) -> Manifest:
    """A pod that meets the restricted Pod Security profile, has no access to the API, and writes only to /tmp."""
    mebibytes = memory // MEBIBYTE
    resources = {
        "cpu": f"{round(cpu, 3):g}",
        "memory": f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes >> 10}Gi",
    }
    container = {
        "name": name,
        "image": options.image,
        "command": ["python", "-m", "hgdist.cluster.kubernetes.pod"],
        "args": command,
        "env": [{"name": key, "value": _literal(value)} for key, value in (ENVIRONMENT | options.env).items()],
        **_given(envFrom=options.secret and [{"secretRef": {"name": options.secret}}]),
        "resources": {"requests": resources, "limits": resources},
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    return {
        "containers": [container],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # a Service called dask-something would end up in Dask's configuration
        "securityContext": {
            "runAsNonRoot": True,
            **dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"], 1000),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **_given(
            serviceAccountName=options.service_account,
            imagePullSecrets=options.image_pull_secret and [{"name": options.image_pull_secret}],
            nodeSelector=options.node_selector,
            tolerations=[_toleration(taint) for taint in options.tolerations],
        ),
    }


def _toleration(taint: str) -> Manifest:
    parts = next(TOLERATION.finditer(taint)).groupdict()
    return _given(**parts, operator="Exists" if parts["value"] is None else "Equal")


def _literal(text: str) -> str:
    """Kubernetes would expand $(NAME), secrets included."""
    return text.replace("$", "$$")


def _given(**fields: Any) -> Manifest:
    return {key: value for key, value in fields.items() if value}

"""A Dask client that owns a cluster on Kubernetes."""

import os
import threading
import time
from contextlib import ExitStack
from typing import Any

from distributed import Client

from hgdist.cluster.kubernetes import manifests
from hgdist.cluster.kubernetes.connection import Connection, connect
from hgdist.cluster.kubernetes.lifecycle import POLL_S, Watch, creating, remove
from hgdist.cluster.kubernetes.manifests import SCHEDULER_PORT, owned_by
from hgdist.cluster.kubernetes.options import ClusterOptions


class KubernetesClient(Client):
    """Closing it, or leaving Python, removes the cluster."""

    cluster_name: str
    cleanup: ExitStack | None = None

    def close(self, *arguments: Any, **options: Any) -> None:
        try:
            super().close(*arguments, **options)
        finally:
            if self.cleanup:
                self.cleanup.close()


def open_client(options: ClusterOptions) -> KubernetesClient:
    with ExitStack() as stack:
        connection = stack.enter_context(connect(options.namespace, options.context))
        labels = _labels_of_this_pod(connection)
        scheduler = _start(connection, options, labels)
        stack.callback(remove, connection, "DaskCluster", options.name)
        if labels:
            address = f"{options.name}-scheduler.{connection.namespace}.svc:{SCHEDULER_PORT}"
        else:
            address = f"127.0.0.1:{stack.enter_context(connection.forward(scheduler, SCHEDULER_PORT))}"
        client = KubernetesClient(f"tcp://{address}", direct_to_workers=False)
        client.cluster_name, client.cleanup = options.name, stack.pop_all()
    # By the time of atexit, asyncio can no longer look up the API server's name.
    threading._register_atexit(client.close)  # type: ignore[attr-defined]
    return client


def _labels_of_this_pod(connection: Connection) -> dict[str, str]:
    """Empty outside the cluster's namespace, where the NetworkPolicy leaves only the way through the API server."""
    name = os.environ.get("HOSTNAME") if "KUBERNETES_SERVICE_HOST" in os.environ else None
    pod = connection.get("Pod", name) if name else None
    return pod["metadata"].get("labels", {}) if pod else {}


def _start(connection: Connection, options: ClusterOptions, client_labels: dict[str, str]) -> manifests.Manifest:
    """The scheduler's pod, once it and a worker run."""
    policy = manifests.network_policy(options, client_labels=client_labels)
    with creating(connection, manifests.dask_cluster(options), policy, timeout=options.start_timeout) as cluster:
        watch = Watch(connection, cluster, timeout=options.start_timeout)
        while not (pods := watch.look()) or not watch.started:
            time.sleep(POLL_S)
        if options.adaptive:
            connection.create(manifests.autoscaler(options), owned_by(cluster))
        return pods["scheduler"]

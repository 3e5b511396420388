"""One namespace of the Kubernetes API, with its refusals put into words."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx
import kr8s
import tenacity
from anyio.from_thread import BlockingPortal, start_blocking_portal
from kr8s.asyncio.objects import Pod
from kr8s.asyncio.portforward import PortForward

from hgdist.cluster.kubernetes.manifests import API_VERSIONS, Manifest
from hgdist.errors import HgdistError, InputError
from hgdist.files import redact

INSTALL_OPERATOR = "Ask an administrator to install the dask-kubernetes-operator Helm chart (see docs/kubernetes.md)."
PATIENCE_S = 300


class AbsentError(HgdistError):
    """No such object."""


class UnavailableError(HgdistError):
    """A fault that may pass."""


@dataclass
class Connection:
    portal: BlockingPortal
    api: kr8s.asyncio.Api
    namespace: str
    has_answered: bool = False

    def create(self, manifest: Manifest, metadata: Manifest | None = None) -> Manifest:
        body = manifest | {"metadata": manifest["metadata"] | (metadata or {})}
        return self._request("POST", manifest["kind"], json=body, params={"fieldValidation": "Strict"}).json()

    def get(self, kind: str, name: str) -> Manifest | None:
        try:
            return self._request("GET", kind, name).json()
        except AbsentError:
            return None

    def find(self, kind: str, labels: dict[str, str], *, fields: str = "") -> list[Manifest]:
        query = {"labelSelector": ",".join(map("=".join, labels.items())), "fieldSelector": fields}
        return self._request("GET", kind, params=query).json()["items"]

    def patch(self, kind: str, name: str, changes: Manifest) -> None:
        headers = {"Content-Type": "application/merge-patch+json"}
        self._request("PATCH", kind, name, content=json.dumps(changes), headers=headers)

    def delete(self, kind: str, name: str) -> Manifest:
        return self._request("DELETE", kind, name, params={"propagationPolicy": "Background"}).json()

    def read_log(self, pod: str, container: str, *, since: str | None) -> str:
        """Lines with timestamps. A log needs the pod's node, so a fault here is not waited out."""
        query = {"container": container, "timestamps": "true"} | ({"sinceTime": since} if since else {})
        return self.portal.call(partial(self._send, "GET", "Pod", f"{pod}/log", params=query)).text

    def forward(self, pod: Manifest, port: int) -> AbstractContextManager[int]:
        """Listen on loopback, and carry connections to the pod through the API server."""
        return self.portal.wrap_async_context_manager(PortForward(Pod(pod, api=self.api), port, "auto"))

    def _request(self, method: str, kind: str, name: str = "", **options: Any) -> httpx.Response:
        """A wrong address fails at once, but a long job outlasts a restart of the API server."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            wait=tenacity.wait_exponential(0.5, max=10),
            stop=tenacity.stop_after_delay(PATIENCE_S if self.has_answered and method != "POST" else 0),
            reraise=True,
        )
        return retrying(self.portal.call, partial(self._send, method, kind, name, **options))

    async def _send(self, method: str, kind: str, name: str, **options: Any) -> httpx.Response:
        url = f"{kind.lower().replace('policy', 'policie')}s/{name}".rstrip("/")
        try:
            async with self.api.call_api(method, API_VERSIONS[kind], "", self.namespace, url, **options) as response:
                self.has_answered = True
                return response
        except kr8s.ServerError as error:
            raise self._explain(error, kind) from None
        except (httpx.TransportError, kr8s.APITimeoutError, OSError) as error:
            raise UnavailableError(
                f"Kubernetes at {redact(self.api.auth.server)} cannot be reached: {error}. "
                "Check your network and your kubeconfig's context."
            ) from None

    def _explain(self, error: kr8s.ServerError, kind: str) -> HgdistError:
        code = error.response.status_code if error.response is not None else 500
        about = error.status.get("details", {}).get("kind") if isinstance(error.status, dict) else None
        if code == 401:
            return HgdistError("Kubernetes did not accept your credentials. Log in to the cluster again.")
        if code == 403 and " cannot " in str(error):
            return HgdistError(
                f"Permission denied: {error}. Ask an administrator to add you to `submitters` "
                f"in hgdist's Helm chart for the namespace {self.namespace}, or pass another --namespace."
            )
        if code == 404 and about == "namespaces":
            return InputError(f"There is no namespace {self.namespace}. Create it, or pass another --namespace.")
        if code == 404 and not about and kind.startswith("Dask"):
            return HgdistError(f"The Dask operator is not installed: this cluster knows no {kind}. {INSTALL_OPERATOR}")
        if code == 404:
            return AbsentError(str(error))
        if code == 409:
            return InputError(f"{error}. Choose another --name, or remove the old job with `hgdist jobs cancel`.")
        passing = code == 429 or code >= 500
        return (UnavailableError if passing else HgdistError)(f"Kubernetes refused a request for a {kind}: {error}")


@contextmanager
def connect(namespace: str | None, context: str | None) -> Iterator[Connection]:
    """Log in as kubectl would: by the kubeconfig or, in a pod, by its service account."""
    with start_blocking_portal() as portal:
        api = portal.call(_log_in, context)
        yield Connection(portal, api, namespace or api.auth.namespace)


async def _log_in(context: str | None) -> kr8s.asyncio.Api:
    # kr8s.api() would hand back an earlier session, to the cluster that was current then.
    api = kr8s.asyncio.Api(context=context, bypass_factory=True)
    api.timeout = 30
    try:
        await api.reauthenticate()
    except Exception as error:  # a kubeconfig may run any login program
        reason = str(error).partition("\n")[0]  # a YAML error goes on to quote the file
        raise InputError(
            f"Cannot log in to Kubernetes: {reason}. Check that `kubectl get pods` works, or set KUBECONFIG."
        ) from None
    return api

"""The real Kubernetes control plane, Dask operator and MinIO, in a network namespace that has only loopback."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support import wait_until

ROOT = Path(__file__).parents[2]
API = "https://127.0.0.1:16443"
S3 = "http://127.0.0.1:19000"
NODE_PORT = 10250
PROGRAMS = ["unshare", "nsenter", "ip", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]
PROGRAMS += ["kubectl", "helm", "minio"]
USERS = {"admin": "system:masters", "researcher": "pathology", "stranger": "others"}
IS_ROOT = os.name == "posix" and os.geteuid() == 0
UNSHARE = ["unshare", "--net", *([] if IS_ROOT else ["--map-root-user"])]
NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "node", "labels": {"pool": "batch"}},
    "status": {
        "capacity": {"cpu": "64", "memory": "256Gi", "pods": "100"},
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": NODE_PORT}},
    },
}


def kubeconfig(folder, token):
    cluster = {"server": API, "certificate-authority": str(folder / "certs" / "apiserver.crt")}
    if token == "researcher":  # real servers have names, which must be looked up
        cluster |= {"server": API.replace("127.0.0.1", "localhost"), "tls-server-name": "kubernetes"}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "lab"}}],
    }


def poll(condition, seconds=120):
    """Like wait_until, for conditions that cost a process each."""
    return wait_until(condition, seconds, pause_s=0.4)


class ControlPlane:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.holder = subprocess.Popen(
            [*UNSHARE, "sh", "-c", "ip link set lo up && echo up && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"up\n"
        for user in USERS:
            (folder / f"{user}.json").write_text(json.dumps(kubeconfig(folder, user)))

    def spawn(self, *command, user="researcher", **options):
        user_namespace = [] if IS_ROOT else ["--user", "--preserve-credentials"]
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment.pop("KUBERNETES_SERVICE_HOST", None)
        environment |= {
            "KUBECONFIG": str(self.folder / f"{user}.json"),
            "HOME": str(self.folder),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": f"{Path(__file__).with_name('dns')}:{ROOT}",
            "AWS_ENDPOINT_URL": S3,
            "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
            **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off"),
        }
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | options
        words = ["nsenter", "--target", self.holder.pid, "--net", *user_namespace, *command]
        self.processes.append(
            subprocess.Popen([*map(str, words)], env=environment, cwd=self.folder, text=True, **streams)
        )
        return self.processes[-1]

    def run(self, *command, user="researcher", text=None):
        return finish(self.spawn(*command, user=user), text)

    def check(self, *command, user="admin", text=None):
        done = self.run(*command, user=user, text=text)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubectl(self, words, manifest=None):
        return self.check("kubectl", *words.split(), text=manifest and json.dumps(manifest))

    def names(self, kinds, *, of):
        names = self.kubectl(f"get {kinds} --output name").split()
        return [name for name in names if name.partition("/")[2].startswith(of)]

    def serve(self, name, words):
        with (self.folder / f"{name}.log").open("w") as log:
            self.spawn(*words.split(), user="admin", stdout=log, stderr=log)

    def start(self):
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import ec

        pem = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        (self.folder / "accounts.key").write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*pem))
        (self.folder / "tokens.csv").write_text("".join(f"{u},{u},{u},{group}\n" for u, group in USERS.items()))
        self.serve("etcd", "etcd --data-dir etcd --unsafe-no-fsync")
        self.serve("minio", "minio server minio --address 127.0.0.1:19000 --certs-dir minio-certs --quiet")
        self.serve(
            "api",
            f"""kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --secure-port=16443
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24
            --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer={API}
            --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
            --enable-admission-plugins=OwnerReferencesPermissionEnforcement
            --disable-admission-plugins=TaintNodesByCondition""",
        )
        poll(lambda: self.run("kubectl", "get", "--raw", "/readyz", user="admin").returncode == 0)
        self.kubectl("create --filename -", NODE)

    def add_namespace(self, name, *helm_options):
        """One that enforces the restricted profile, and where the researcher has only the chart's permissions."""
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        self.kubectl("create --filename -", namespace)
        submitters = [{"kind": "Group", "name": "pathology"}, {"kind": "ServiceAccount", "name": "notebook"}]
        chart = ["hgdist", ROOT / "deploy" / "chart", "--namespace", name]
        self.check("helm", "install", *chart, "--set-json", f"submitters={json.dumps(submitters)}", *helm_options)

    def start_operator(self):
        """It watches only `lab`. The controllers come after its definitions, or they would find them late."""
        package = Path(importlib.util.find_spec("dask_kubernetes").origin).parent
        self.kubectl(f"create --filename {package}/operator/deployment/helm/dask-kubernetes-operator/crds")
        self.kubectl("wait crd --all --for condition=Established")
        modules = "-m dask_kubernetes.operator.controller -m tests.kubernetes.operator_settings"
        self.serve("operator", f"kopf run {modules} --namespace lab --standalone")
        alone = "--kubeconfig=admin.json --leader-elect=false --secure-port=0"
        controllers = "deployment,replicaset,garbagecollector,serviceaccount,job"
        self.serve("controllers", f"kube-controller-manager {alone} --controllers={controllers}")
        self.serve("scheduler", f"kube-scheduler {alone}")
        self.serve("node", f"python -m tests.kubernetes.pod_runner {self.folder}")
        poll(lambda: self.names("serviceaccounts", of="default"))
        poll(lambda: "authentication has finished" in (self.folder / "operator.log").read_text())

    def stop(self):
        for process in reversed(self.processes):
            if "tests.kubernetes.pod_runner" in process.args:
                process.terminate()  # it has pods to end
            else:
                process.kill()
            process.wait()
        self.holder.communicate()


def finish(process, text=None):
    output, errors = process.communicate(text)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

"""Stands in for a node: runs each pod's command as a process, reports its status, and serves its log and ports.

Only the image `hgdist:test` runs. `hgdist:greedy` is reported as killed for memory, and no other can be pulled.
"""

import asyncio
import base64
import json
import os
import re
import signal
import ssl
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.kubernetes.control_plane import API, NODE_PORT, kubeconfig

FOLDER = Path(sys.argv[1])
LOGS = {}
WORKER_KILLED = asyncio.Event()


async def call(method, path, body=None, **query):
    headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
    async with session.request(method, f"/api/v1/{path}", json=body, headers=headers, params=query) as response:
        return await response.json() if response.ok else None


class Pod:
    def __init__(self, pod):
        self.spec, self.container = pod["spec"], pod["spec"]["containers"][0]
        self.name, self.space = pod["metadata"]["name"], f"namespaces/{pod['metadata']['namespace']}"
        self.path, self.root = f"{self.space}/pods/{self.name}", FOLDER / "pods" / pod["metadata"]["uid"]
        self.log = LOGS[self.name] = []

    async def report(self, phase, state, ready=False, **more):
        status = {key: self.container[key] for key in ("name", "image")} | {"imageID": "", "restartCount": 0}
        changes = {"phase": phase, "containerStatuses": [status | {"state": state, "ready": ready} | more]}
        changes["conditions"] = [{"type": kind, "status": str(ready)} for kind in ("ContainersReady", "Ready")]
        await call("PATCH", f"{self.path}/status", {"status": changes})

    async def live(self):
        image, once = self.container["image"], self.spec["restartPolicy"] == "Never"
        if image == "hgdist:greedy":
            killed = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
            if not once:
                await self.report("Running", {"waiting": {"reason": "CrashLoopBackOff"}}, lastState=killed)
                return WORKER_KILLED.set() if self.container["name"] == "worker" else None
            await WORKER_KILLED.wait()
            await asyncio.sleep(3)  # long enough to be seen before the operator clears the workers away
            return await self.report("Failed", killed)
        if image != "hgdist:test":
            waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
            return await self.report("Pending", {"waiting": waiting})
        secrets = {}
        for name in [source["secretRef"]["name"] for source in self.container.get("envFrom", [])]:
            if not (secret := await call("GET", f"{self.space}/secrets/{name}")):
                waiting = {"reason": "CreateContainerConfigError", "message": f'secret "{name}" not found'}
                return await self.report("Pending", {"waiting": waiting})
            secrets |= {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
        command, environment = await self.prepare(secrets)
        status = await self.run(command, environment)
        while not once:
            status = await self.run(command, environment)
        return await self.report("Failed" if status else "Succeeded", {"terminated": {"exitCode": status}})

    async def prepare(self, secrets):
        """Volumes become folders, and paths in them are rewritten."""
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in self.container["volumeMounts"]}
        for path, volume in mounts.items():
            (folder := self.root / path[1:]).mkdir(parents=True)
            if "configMap" in volume:
                while not (files := await call("GET", f"{self.space}/configmaps/{volume['configMap']['name']}")):
                    await asyncio.sleep(0.2)
                for name, content in files["binaryData"].items():
                    (folder / name).write_bytes(base64.b64decode(content))

        def expand(text):
            text = re.sub(r"\$\$|\$\((\w+)\)", lambda m: environment.get(m[1], m[0]) if m[1] else "$", text)
            return re.sub(f"(^|=)({'|'.join(mounts)})(?=/|$)", rf"\1{self.root}\2", text)

        of_image = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "AWS_EC2_METADATA_DISABLED")}
        of_node = {"HOSTNAME": self.name, "KUBERNETES_SERVICE_HOST": "127.0.0.1", "TMPDIR": str(self.root / "tmp")}
        environment = of_image | of_node | {"KUBECONFIG": str(self.root / "kubeconfig")} | secrets
        for variable in self.container.get("env", []):
            environment[variable["name"]] = expand(variable.get("value", ""))
        if self.spec.get("automountServiceAccountToken", True):
            token = await call("POST", f"{self.space}/serviceaccounts/{self.spec['serviceAccountName']}/token", {})
            (self.root / "kubeconfig").write_text(json.dumps(kubeconfig(FOLDER, token["status"]["token"])))
        return [expand(word) for word in self.container["command"] + self.container.get("args", [])], environment

    async def run(self, command, environment):
        streams = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT, "limit": 2**26}
        process = await asyncio.create_subprocess_exec(
            *command, env=environment, cwd=self.root / "tmp", start_new_session=True, **streams
        )
        ready = asyncio.create_task(self.become_ready())
        try:
            with (self.root / f"{self.name}.log").open("ab", buffering=0) as copy:
                async for line in process.stdout:
                    self.log.append((datetime.now(UTC), line.decode()))
                    copy.write(line)
            return await process.wait()
        finally:
            ready.cancel()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    async def become_ready(self):
        probe = self.container.get("startupProbe", {}).get("httpGet")
        while probe:
            [port] = [port["containerPort"] for port in self.container["ports"] if port["name"] == probe["port"]]
            with suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"http://127.0.0.1:{port}{probe['path']}", raise_for_status=True):
                    break
            await asyncio.sleep(0.3)
        await self.report("Running", {"running": {}}, ready=True)


async def serve_log(request):
    since = datetime.fromisoformat(request.query.get("sinceTime", "2000-01-01T00:00:00Z"))
    stamp = "%Y-%m-%dT%H:%M:%S.%f000Z " if request.query.get("timestamps") else ""
    lines = LOGS[request.match_info["pod"]]
    return web.Response(text="".join(time.strftime(stamp) + line for time, line in lines if time >= since))


async def forward_port(request):
    """A frame starts with its channel: 0 for data, 1 for errors. Each channel first names the port."""
    port = int(request.query["port"])
    socket = web.WebSocketResponse(max_msg_size=0)
    await socket.prepare(request)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for channel in (b"\0", b"\1"):
        await socket.send_bytes(channel + port.to_bytes(2, "little"))

    async def answer():
        while data := await reader.read(2**15):
            await socket.send_bytes(b"\0" + data)
        await socket.close()

    answering = asyncio.create_task(answer())
    async for message in socket:
        writer.write(message.data[1:])
    answering.cancel()
    writer.close()
    return socket


async def main():
    global session
    certificate = FOLDER / "certs" / "apiserver.crt"
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certificate))
    session = aiohttp.ClientSession(API, headers={"Authorization": "Bearer admin"}, connector=connector)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    app = web.Application()
    app.add_routes(
        [web.get("/containerLogs/{space}/{pod}/{name}", serve_log), web.get("/portForward/{_:.*}", forward_port)]
    )
    await (server := web.AppRunner(app)).setup()
    await web.TCPSite(server, "127.0.0.1", NODE_PORT, ssl_context=tls).start()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)

    lives = {}
    while True:
        for pod in (await call("GET", "pods", fieldSelector="spec.nodeName=node"))["items"]:
            metadata = pod["metadata"]
            if metadata["uid"] not in lives:
                lives[metadata["uid"]] = asyncio.create_task(Pod(pod).live())
            if "deletionTimestamp" in metadata:
                lives[metadata["uid"]].cancel()
                path = f"namespaces/{metadata['namespace']}/pods/{metadata['name']}"
                await call("DELETE", path, gracePeriodSeconds=0)
        await asyncio.sleep(0.25)


if __name__ == "__main__":
    with suppress(asyncio.CancelledError):
        asyncio.run(main())

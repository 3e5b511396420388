"""Real parts for tests: programs, ports and an S3 server, all on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import s3fs


def missing(reason):
    """Skip on a developer's machine; fail in CI, which must have everything."""
    if os.environ.get("HGDIST_REQUIRE_ALL"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")


def script(name):
    """A command installed beside this Python."""
    return str(Path(sys.executable).with_name(name))


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=120, *, pause_s=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause_s)
    return result


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class S3Server:
    """MinIO where it is installed, else moto."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def start(self):
        address = f"127.0.0.1:{self.port}"
        minio = ["minio", "server", self.folder / "data", "--address", address, "--certs-dir", self.folder / "certs"]
        moto = [script("moto_server"), "-H", "127.0.0.1", "-p", str(self.port)]
        quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        keys = {"MINIO_ROOT_USER": "testkey", "MINIO_ROOT_PASSWORD": "testsecret123"}
        self.process = subprocess.Popen(
            minio if shutil.which("minio") else moto,
            env=os.environ | quiet | keys,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(lambda: listens(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def new_bucket(self, monkeypatch):
        monkeypatch.setenv("AWS_ENDPOINT_URL", self.endpoint)
        self.forget_clients()
        name = f"test-{uuid.uuid4().hex[:12]}"
        s3fs.S3FileSystem().mkdir(name)
        return f"s3://{name}"

    @staticmethod
    def forget_clients():
        s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def s3_server(folder):
    server = S3Server(folder)
    server.start()
    try:
        yield server
    finally:
        server.stop()


@contextmanager
def own_cluster(folder, *worker_options, workers=1, **worker_environment):
    """A scheduler and workers, started as an administrator would. Gives the address and the processes."""
    address = f"tcp://127.0.0.1:{free_port()}"
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = ["scheduler", "--host", address, *quiet]
    worker = ["worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *quiet, *worker_options]
    folder.mkdir()
    with ExitStack() as stack, (folder / "log").open("w") as log:
        processes = []
        for arguments, extra in [(scheduler, {})] + [(worker, worker_environment)] * workers:
            options = {"cwd": folder, "env": os.environ | extra, "stdout": log, "stderr": log}
            processes.append(stack.enter_context(subprocess.Popen([script("dask"), *arguments], **options)))
            stack.callback(processes[-1].kill)
        yield address, *processes

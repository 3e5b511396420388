"""The Dockerfile, as far as it can be tried without a container engine."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest

from tests.kubernetes.control_plane import ROOT
from tests.support import program

DOCKERFILE = ROOT / "deploy" / "Dockerfile"


def test_the_dockerfile_passes_its_linter():
    options = ["--no-config", "--slow-checks=off", "--fail-level=warning", f"--context={ROOT}"]
    done = subprocess.run([program("tally"), "lint", *options, DOCKERFILE], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def build(arguments):
    """Carry out the Dockerfile's steps on this machine, and return the environment that it sets."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).resolve().parent}:{os.environ['PATH']}"} | arguments
    environment.pop("VIRTUAL_ENV", None)
    text = DOCKERFILE.read_text().replace("\\\n", " ")
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.M):
        words = Template(rest).safe_substitute(environment).replace('"', "").split()
        if instruction == "ARG":
            name, _, value = rest.partition("=")
            environment[name] = arguments.get(name, value.strip('"'))
        elif instruction == "ENV":
            environment |= dict(word.split("=", 1) for word in words)
        elif instruction == "WORKDIR" and words[0].startswith(arguments["PREFIX"]):
            (folder := Path(words[0])).mkdir()
        elif instruction == "COPY" and not words[0].startswith("--from"):
            for source in words[:-1]:
                assert f"!{source}" in (ROOT / ".dockerignore").read_text().split()
                if (ROOT / source).is_dir():
                    shutil.copytree(ROOT / source, folder / words[-1], ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    shutil.copy(ROOT / source, folder / words[-1])
        elif instruction == "RUN":
            subprocess.run(["sh", "-c", rest], cwd=folder, env=environment, check=True)
    shutil.rmtree(folder)  # the last stage has no sources
    return environment


@pytest.mark.timeout(1800)
def test_the_install_steps_give_a_working_hgdist(tmp_path):
    """With HGDIST_IMAGE_STUDIES="grade dcis her2" it compiles the kernels too, which takes minutes."""
    program("tally")  # where the deployment tools are absent, do not download an image's worth of packages
    studies = os.environ.get("HGDIST_IMAGE_STUDIES", "")
    cpu = {} if platform.machine() == "x86_64" else {"CPU": "generic"}
    image = build({"PREFIX": str(tmp_path / "image"), "STUDIES": studies, "BYTECODE": "0"} | cpu)
    pod = image | {"HOME": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "scratch"), "PYTHONPATH": ""}

    def run(*command):
        return subprocess.run(command, env=pod, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    def kernels():
        return sorted(path.name for path in (tmp_path / "scratch").rglob("*.nbc"))

    entry = ["python", "-m", "hgdist.cluster.kubernetes.pod"]
    assert run(*entry, "python", "-c", "import hgdist; print(hgdist.__file__)").startswith(str(tmp_path / "image/venv"))
    assert "kind: DaskJob" in run("hgdist", "submit", "--image=x", "--dry-run", "--", "status", "--store=s3://lab/x")
    unpacked = kernels()
    assert bool(unpacked) == bool(studies)
    for study in studies.split():
        run("hgdist", "demo", "--study", study, "--store", study)
    assert kernels() == unpacked

"""What needs no cluster: options, manifests, the files that travel, and reading a log."""

import base64
import json
import os
import subprocess
import sys
from itertools import pairwise

import pandas as pd
import pytest
import typer
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import hgdist
from hgdist.cli import app
from hgdist.cluster.kubernetes.command import FLAGS, NOT_JOBS
from hgdist.cluster.kubernetes.jobs import Job, Log
from hgdist.cluster.kubernetes.pod import OUTPUT_FOLLOWS
from hgdist.errors import HgdistError, InputError
from tests.kubernetes.control_plane import kubeconfig
from tests.support import free_port, script

RUN = "run s3://lab/cohort.csv --store s3://lab/brca"


@pytest.fixture(autouse=True)
def no_cluster(tmp_path, monkeypatch):
    """The only cluster in reach is a closed port on loopback."""
    config = kubeconfig(tmp_path, "hunter2")
    config["clusters"][0]["cluster"] = {"server": f"https://127.0.0.1:{free_port()}"}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.chdir(tmp_path)


def plan(command=RUN, **options):
    text = hgdist.submit(command, image="hgdist:1", name="study", dry_run=True, **options).output
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(text)}


def pods(planned):
    job = planned["DaskJob"]["spec"]
    return {role: part["spec"] for role, part in {"job": job["job"], **job["cluster"]["spec"]}.items()}


def container(planned, role):
    return pods(planned)[role]["containers"][0]


def test_nothing_is_exposed_and_secrets_are_only_named():
    planned = plan(secret="bucket", operator_namespace="ops")
    assert list(planned) == ["DaskJob", "NetworkPolicy"]
    assert planned["DaskJob"]["spec"]["cluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    own = {"podSelector": {"matchLabels": {"dask.org/cluster-name": "study"}}}
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ops"}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "dask-kubernetes-operator"}},
    }
    assert planned["NetworkPolicy"]["spec"] == own | {
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [own]}, {"from": [operator], "ports": [{"port": 8786}, {"port": 8787}]}],
    }
    for role, pod in pods(planned).items():
        assert pod["automountServiceAccountToken"] is False
        assert container(planned, role)["securityContext"]["readOnlyRootFilesystem"]
        assert container(planned, role)["envFrom"] == [{"secretRef": {"name": "bucket"}}]
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in json.dumps(planned)


@pytest.mark.parametrize(
    ("options", "resources", "processes", "gibibytes_each"),
    [
        ({}, {"cpu": "1", "memory": "4Gi"}, 1, 3.6),
        ({"cpu": 4}, {"cpu": "4", "memory": "16Gi"}, 4, 3.6),
        ({"cpu": "2500m", "memory": "10GiB"}, {"cpu": "2.5", "memory": "10Gi"}, 2, 4.5),
        ({"cpu": 0.5, "memory": "1536Mi"}, {"cpu": "0.5", "memory": "1536Mi"}, 1, 1.35),
        ({"cpu": 4, "memory": "8Gi", "workers": "2:5"}, {"cpu": "1", "memory": "2Gi"}, 1, 1.8),
    ],
)
def test_processes_and_dasks_memory_limit_follow_the_pod(options, resources, processes, gibibytes_each):
    worker = container(plan(**options), "worker")
    after = dict(pairwise(worker["args"]))
    assert worker["resources"] == {"requests": resources, "limits": resources}
    assert (after["--nworkers"], after["--nthreads"]) == (str(processes), "1")
    assert int(after["--memory-limit"]) == pytest.approx(gibibytes_each * 2**30)
    assert {"name": "OMP_NUM_THREADS", "value": "1"} in worker["env"]


def test_an_adaptive_range_keeps_its_total_of_cpus():
    planned = plan(workers=(2, 5), cpu=4)
    assert planned["DaskAutoscaler"]["spec"] == {"cluster": "study", "minimum": 8, "maximum": 20}
    assert planned["DaskJob"]["spec"]["cluster"]["spec"]["worker"]["replicas"] == 8


def test_placement_reaches_every_pod():
    for pod in pods(plan(node_selector=["pool=a"], tolerations=["spot", "x.io/p=b:NoSchedule"])).values():
        assert pod["nodeSelector"] == {"pool": "a"}
        assert pod["tolerations"] == [
            {"key": "spot", "operator": "Exists"},
            {"key": "x.io/p", "operator": "Equal", "value": "b", "effect": "NoSchedule"},
        ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "a number from 1"),
        ({"workers": "5:2"}, "a range"),
        ({"memory": "8"}, "with its unit"),
        ({"memory": "lots"}, "memory"),
        ({"cpu": 8, "memory": "1Gi"}, "shared by the 8 processes"),
        ({"name": "My_Job"}, "lower-case"),
        ({"namespace": "a/../b"}, "namespace"),
        ({"tolerations": ["a:Never"]}, "KEY"),
        ({"node_selector": ["pool"]}, "KEY=VALUE"),
        ({"env": ["AWS_SECRET_ACCESS_KEY=hunter2"]}, "--secret"),
        ({"env": {"HTTPS_PROXY": "http://me:hunter2@proxy"}}, "--secret"),
        ({"detach": True, "keep": False}, "nobody to remove"),
        ({"wokers": 2}, "wokers"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message) as refusal:
        hgdist.submit(RUN, image="hgdist:1", dry_run=True, **options)
    assert "hunter2" not in str(refusal.value)


def test_local_tables_and_settings_travel_unchanged(tmp_path):
    pd.DataFrame({"Scan": ["s3://lab/a.svs"], "patient": ["p"]}).to_excel("my cohort ü.xlsx", index=False)
    (tmp_path / "s.toml").write_text('columns.slide = "Scan"')
    (tmp_path / "l.csv").write_bytes(b"\xef\xbb\xbfpatient;grade\r\np;1\r\n")
    planned = plan(
        "hgdist run --json 'my cohort ü.xlsx' --config=s.toml --labels l.csv --store s3://b --where a=$(HOME)"
    )
    files = {f"/inputs/{key}": base64.b64decode(data) for key, data in planned["ConfigMap"]["binaryData"].items()}
    assert [files.get(word, word) for word in container(planned, "job")["args"]] == [
        *("hgdist", "run", "--json", (tmp_path / "my cohort ü.xlsx").read_bytes()),
        *("--config", (tmp_path / "s.toml").read_bytes(), "--labels", (tmp_path / "l.csv").read_bytes()),
        *("--store", "s3://b", "--where", "a=$$(HOME)"),
    ]


@pytest.mark.parametrize(
    ("command", "table", "message"),
    [
        ("run t.csv --store s3://b", "slide\ns3://b/a.svs\nb.svs", r"(?s)aws s3 sync.*row 3: /.*b\.svs"),
        ("run t.csv --store s3://b", "File,ROI\ns3://b/a.svs,a.geojson", r"(?s)aws s3 sync.*a\.geojson"),
        ("run t.csv --store s3://b", "slide\nhttps://host/a.svs?sig=hunter2", "signed"),
        ("run t.csv --store s3://b", "slide\n" + "s3://b/a.svs\n" * 80_000, "Only 1 MB"),
        ("run . --store s3://b", "", "aws s3 sync"),
        ("ingest kubeconfig --store s3://b", "", "aws s3 sync"),
        ("run typo.csv --store s3://b", "", "no such file"),
        ("run s3://b/t.csv --store results", "", "Give an s3:// URL"),
        ("run s3://b/t.csv --store=file:///results", "", "Give an s3:// URL"),
        ("predict s3://b/t.csv --store s3://b --model m.zip", "", "--model m.zip is on this computer"),
        ("run s3://b/t.csv --store s3://me:hunter2@b", "", "--secret"),
        ("run s3://b/t.csv --store s3://b --workers 3", "", "its own cluster"),
        ("run s3://b/t.csv --store s3://b --set cv.fold=3", "", "cv.folds"),
        ("run s3://b/t.csv --store s3://b --set net.weights=t.csv", "", "in the image"),
        ("run s3://b/t.csv --store s3://b --method labels --set label_images=.", "", "Copy it to the bucket"),
        ("demo", "", "Add --store"),
        ("view --store s3://b", "", "Give a command"),
        ("", "", "Give a command"),
    ],
    ids=lambda value: value[:40],
)
def test_what_a_pod_could_not_use_is_refused_with_the_remedy(tmp_path, command, table, message):
    (tmp_path / "t.csv").write_text(table)
    with pytest.raises(InputError, match=message) as refusal:
        plan(command)
    assert "hunter2" not in str(refusal.value)


def test_the_names_in_a_feature_table_are_not_paths(tmp_path):
    (tmp_path / "t.csv").write_text("slide,grade,area\na1,low,3\n")
    assert "ConfigMap" in plan("evaluate t.csv --store s3://b")


def test_every_flag_of_the_real_commands_is_known():
    commands = typer.main.get_command(app).commands
    options = [option for name in commands.keys() - NOT_JOBS for option in commands[name].params]
    flags = {
        name for option in options if getattr(option, "is_flag", False) for name in option.opts + option.secondary_opts
    }
    assert flags | {"--help"} == FLAGS


def test_a_mistyped_command_is_refused_before_any_cluster():
    done = subprocess.run(
        [script("hgdist"), "submit", "--image=x", "--", *RUN.split(), "--studdy=her2"], capture_output=True
    )
    assert (done.returncode, b"--studdy" in done.stderr) == (2, True)


def test_an_unreachable_cluster_or_a_bad_kubeconfig_is_named(tmp_path):
    with pytest.raises(HgdistError, match=r"127\.0\.0\.1.* cannot be reached"):
        hgdist.submit(RUN, image="hgdist:1")
    with pytest.raises(InputError, match="No such context other"):
        hgdist.list_jobs(context="other")
    (tmp_path / "kubeconfig").write_text("users: [token: hunter2\n{")
    with pytest.raises(InputError, match="Cannot log in") as refusal:
        hgdist.list_jobs()
    assert "hunter2" not in str(refusal.value)


class GrowingLog:
    def __init__(self):
        self.lines = []

    def read_log(self, pod, container, *, since):
        return "".join(f"{second[:-1]}.5Z {text}\n" for second, text in self.lines if second >= (since or ""))


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from(["", "same", " a b ", "x\ry"])), max_size=30))
def test_each_line_of_a_log_is_read_once_whenever_it_is_polled(steps):
    source, second = GrowingLog(), 0
    log = Log(source, "pod")
    for ticks, is_polled, text in [(False, False, OUTPUT_FOLLOWS), *steps]:
        second += ticks
        source.lines.append((f"2026-01-01T00:00:{second:02}Z", text))
        if is_polled:
            log.relay()
    log.relay()
    assert log.output == [f"{text}\n" for _, _, text in steps]


def test_the_report_is_found_in_a_summary():
    assert Job("j", None, "succeeded", output="AUC 0.7\nReport: s3://b/r 1.html\n").report == "s3://b/r 1.html"
    assert Job("j", None, "failed").report is None


def test_a_pod_starts_with_the_images_kernels_in_a_writable_folder(tmp_path):
    (tmp_path / "image" / "module").mkdir(parents=True)
    (tmp_path / "image" / "module" / "kernel.nbi").write_text("compiled")
    image = {"HGDIST_COMPILED_KERNELS": "image", "NUMBA_CACHE_DIR": "scratch"}
    read = [sys.executable, "-c", "print(open('scratch/module/kernel.nbi').read())"]
    entry = [sys.executable, "-m", "hgdist.cluster.kubernetes.pod"]
    assert subprocess.check_output([*entry, *read], env=os.environ | image, text=True) == "compiled\n"

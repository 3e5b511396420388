"""hgdist as a researcher uses it, with only the chart's permissions. Pods share ports: one cluster at a time."""

import json
import os
import re
import subprocess
import textwrap

import pytest
import yaml

from tests.kubernetes.control_plane import PROGRAMS, ROOT, S3, UNSHARE, ControlPlane, finish, poll
from tests.support import missing, program

pytestmark = pytest.mark.xdist_group("kubernetes")

ACCESS = ["--secret", "bucket", "--env", f"AWS_ENDPOINT_URL={S3}"]
STATUS = ["--", "status", "--store", "s3://lab/nothing"]
EVERYTHING = (
    "daskjobs,daskclusters,daskworkergroups,daskautoscalers,deployments,pods,services,networkpolicies,configmaps"
)
CRON = {
    "enabled": True,
    "image": "hgdist:test",
    "options": ["--name", "weekly", "--workers", 1, *ACCESS],
    "command": ["run", "s3://lab/absent-$(AWS_ACCESS_KEY_ID).csv", "--store", "s3://lab/weekly"],
}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    for name in PROGRAMS:
        program(name)
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        missing("this user cannot make a network namespace")
    plane = ControlPlane(tmp_path_factory.mktemp("kubernetes"))
    try:
        plane.start()
        plane.add_namespace("lab", "--set-json", f"cronJob={json.dumps(CRON)}")
        plane.add_namespace("unwatched")
        plane.without_operator = finish(submit(plane, "early", *STATUS))
        plane.start_operator()
        keys = [f"--from-literal={key}={os.environ[key]}" for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
        plane.kubectl(f"create secret generic bucket {' '.join(keys)}")
        plane.check("python", "-c", "import s3fs; s3fs.S3FileSystem().mkdir('lab')")
        yield plane
    finally:
        plane.stop()


@pytest.fixture(autouse=True)
def no_cluster_left_over(plane):
    yield
    plane.kubectl("delete jobs,daskjobs,daskclusters,daskworkergroups,deployments,pods --all --wait=false")
    poll(lambda: not plane.kubectl("get pods --output name"))


@pytest.fixture(scope="module")
def cohort(plane):
    """A table on this computer, of slides in the bucket."""
    script = """
        import pandas
        from hgdist.synthetic import make_cohort
        table = pandas.read_csv(make_cohort("s3://lab/slides", patients=12, side_um=500))
        table["slide"] = "s3://lab/slides/" + table["slide"]
        table.to_csv("my cohort.csv", index=False)
    """
    plane.check("python", "-c", textwrap.dedent(script))
    (plane.folder / "quick.toml").write_text("cv = {repeats = 1, folds = 2}\nfov = {sizes_um = [500, 250]}\n")
    return ["run", "my cohort.csv", "--config=quick.toml"]


def submit(plane, name, *words, image="hgdist:test", user="researcher"):
    return plane.spawn("hgdist", "submit", "--name", name, "--image", image, *words, user=user)


def pods(plane, name, role):
    selector = f"dask.org/cluster-name={name},dask.org/component={role}"
    return plane.kubectl(f"get pods --selector {selector} --output name").split()


def assert_gone(plane, name, kinds=EVERYTHING):
    poll(lambda: not plane.names(kinds, of=name))


def test_a_study_that_loses_a_worker_gives_the_metrics_of_a_local_run(plane, cohort):
    local = json.loads(plane.check("hgdist", *cohort, "--store", "local", "--workers", "1", "--json"))

    options = ["--workers", "2", "--node-selector", "pool=batch", *ACCESS]
    job = submit(plane, "study", *options, "--", *cohort, "--store", "s3://lab/study", "--json")
    poll(lambda: any((plane.folder / "minio/lab/study/slides").glob("*")) or job.poll() is not None)
    victim = pods(plane, "study", "worker")[0]
    plane.kubectl(f"delete {victim}")
    assert plane.kubectl("get pod study-runner --output jsonpath={.status.phase}") == "Running"
    done = finish(job)

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["slides"] == local["slides"] == {"done": 12, "reused": 0, "failed": 0}
    assert result["metrics"] == local["metrics"] != []
    assert result["predictions"] == local["predictions"]
    assert (plane.folder / "minio" / result["report"].removeprefix("s3://")).exists()
    assert_gone(plane, "study", "daskclusters,deployments,services")
    assert poll(lambda: not pods(plane, "study", "worker"))
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in plane.kubectl(f"get {EVERYTHING} --output yaml")

    script = "import hgdist; job = hgdist.follow_job('study'); print(job.state, job.report)"
    assert plane.check("python", "-c", script, user="researcher").split() == ["succeeded", result["report"]]


def test_a_detached_job_that_fails_gives_its_error_and_status(plane):
    command = ["run", "s3://lab/absent.csv", "--store", "s3://lab/broken"]
    detached = finish(submit(plane, "broken", "--detach", "--workers", "1", *ACCESS, "--", *command))
    assert detached.stdout == "broken\n", detached.stderr
    done = plane.run("hgdist", "jobs", "follow", "broken")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("s3://lab/absent.csv") == 1
    assert "Traceback" not in done.stderr
    assert_gone(plane, "broken-default")

    twin = submit(plane, "broken", *STATUS)
    [job] = json.loads(plane.check("hgdist", "jobs", "list", "--json", user="researcher"))["jobs"]
    assert (job["name"], job["state"], job["exit_status"], job["command"]) == ("broken", "failed", 2, command)
    assert "already exists. Choose another --name" in finish(twin).stderr
    assert len(plane.names("daskjobs,networkpolicies", of="broken")) == 2


def test_cancelling_removes_everything(plane, cohort):
    job = submit(plane, "doomed", "--workers", "1:2", *ACCESS, "--", *cohort, "--store", "s3://lab/doomed")
    assert job.stderr.readline().startswith("Submitted doomed")
    poll(lambda: pods(plane, "doomed", "worker") and pods(plane, "doomed", "scheduler"))
    assert len({name.partition("/")[0] for name in plane.names(EVERYTHING, of="doomed")}) == EVERYTHING.count(",") + 1

    plane.check("hgdist", "jobs", "cancel", "doomed", user="researcher")
    assert plane.names("pods", of="doomed") == []
    assert_gone(plane, "doomed")
    done = finish(job)
    assert (done.returncode, "doomed was cancelled" in done.stderr) == (1, True), done.stderr


def test_deleting_the_commands_pod_takes_the_workers_with_it(plane):
    job = submit(plane, "drained", *STATUS, image="hgdist:absent")
    assert any(line.startswith("Submitted") for line in job.stderr)
    poll(lambda: pods(plane, "drained", "worker"))
    plane.kubectl("delete pod drained-runner")
    assert_gone(plane, "drained", "daskclusters,deployments,pods")
    assert "was deleted. Submit the same command to resume" in finish(job).stderr


def test_the_cron_job_submits_passes_on_the_status_and_leaves_nothing(plane):
    plane.kubectl("create job now --from cronjob/hgdist-cron")
    status = "jsonpath={.items[*].status.containerStatuses[0].state.terminated.exitCode}"
    assert poll(lambda: plane.kubectl(f"get pods --selector job-name=now --output {status}")) == "2"
    assert "absent-$(AWS_ACCESS_KEY_ID).csv" in plane.kubectl("logs job/now")
    assert_gone(plane, "weekly")


def test_a_notebook_in_the_cluster_computes_through_the_service_and_gains_workers(plane):
    script = """
        import time, hgdist
        with hgdist.kubernetes_client(image="hgdist:test", name="book", workers=(1, 2), memory="2Gi") as client:
            client.wait_for_workers(1)
            [worker] = client.scheduler_info()["workers"].values()
            answer = client.submit(pow, 2, 10).result()
            print(client.scheduler.address, answer, worker["nthreads"], worker["memory_limit"])
            backlog = client.map(time.sleep, [0.5] * 500, pure=False)
            client.wait_for_workers(2, timeout=120)
            print("grew")
    """
    plane.kubectl("create serviceaccount notebook")
    notebook = json.loads(plane.kubectl("get cronjob hgdist-cron --output jsonpath={.spec.jobTemplate.spec.template}"))
    notebook |= {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "notebook", "labels": {"user": "me"}}}
    notebook["spec"]["serviceAccountName"] = "notebook"
    notebook["spec"]["containers"][0] |= {"command": ["python", "-c", textwrap.dedent(script)], "args": []}
    plane.kubectl("create --filename -", notebook)

    poll(lambda: plane.names("networkpolicies", of="book"))
    policy = json.loads(plane.kubectl("get networkpolicy book --output json"))
    assert {"podSelector": {"matchLabels": {"user": "me"}}} in policy["spec"]["ingress"][1]["from"]
    poll(lambda: plane.kubectl("get pod notebook --output jsonpath={.status.phase}") in ("Succeeded", "Failed"))
    limit = int(0.9 * 2 * 2**30)
    assert plane.kubectl("logs notebook") == f"tcp://book-scheduler.lab.svc:8786 1024 1 {limit}\ngrew\n"
    assert_gone(plane, "book")


def test_a_notebook_outside_computes_through_the_api_server_and_cleans_up_at_exit(plane):
    script = """
        import dask.array, hgdist
        client = hgdist.kubernetes_client(image="hgdist:test", name="laptop", workers=1)
        print(dask.array.arange(10**6, chunks=10**5).compute().sum(), client.scheduler.address.endswith(":8786"))
    """
    done = plane.run("python", "-c", textwrap.dedent(script))
    assert (done.stdout, done.stderr) == ("499999500000 False\n", "")
    assert_gone(plane, "laptop")


def test_the_cluster_of_a_notebook_that_died_goes_once_it_is_idle(plane):
    script = "import os, hgdist; hgdist.kubernetes_client(image='hgdist:test', name='orphan', workers=1); os._exit(0)"
    plane.check("python", "-c", script, user="researcher")
    assert plane.kubectl("get daskcluster orphan --output jsonpath={.spec.idleTimeout}") == "3600"
    plane.kubectl('patch daskcluster orphan --type merge --patch {"spec":{"idleTimeout":1}}')
    assert_gone(plane, "orphan")


def test_a_missing_operator_is_named(plane):
    assert plane.without_operator.returncode == 1
    assert "The Dask operator is not installed" in plane.without_operator.stderr
    assert plane.names(EVERYTHING, of="early") == []


def test_a_job_that_cannot_start_says_why_and_leaves_nothing(plane):
    def start(name, *options, **more):
        return submit(plane, f"stuck-{name}", *options, "--workers", "1", "--start-timeout", "40", *STATUS, **more)

    expected = [  # all at once, since each has to wait out its timeout
        (start("a", user="stranger"), 1, 'Permission denied: .*"stranger" cannot create.*`submitters`'),
        (start("b", "-n", "unwatched"), 1, "The Dask operator did not answer"),
        (start("c", "-n", "nowhere", user="admin"), 2, "There is no namespace nowhere"),
        (start("d", image="hgdist:typo"), 1, "The image hgdist:typo cannot be pulled.*--image-pull-secret"),
        (start("e", "--node-selector", "pool=gpu"), 1, "cannot be scheduled .0/1 nodes are available.*--node-selector"),
        (start("f", "--secret", "typo"), 1, 'secret "typo" not found.*Check --secret'),
        (start("g", "--service-account", "typo"), 1, 'A pod was refused.*"typo" not found.*--service-account'),
    ]
    for job, status, message in expected:
        done = finish(job)
        assert done.returncode == status and re.search(message, done.stderr.partition("Error: ")[2]), done.stderr
    assert "stuck" not in plane.kubectl("get daskjobs,daskclusters,networkpolicies,pods --all-namespaces --output name")


def test_an_out_of_memory_kill_names_the_option_to_raise(plane):
    done = finish(submit(plane, "greedy", "--workers", "1", "--memory", "3Gi", *STATUS, image="hgdist:greedy"))
    assert done.returncode == 137
    assert "A worker pod was killed: out of memory (its limit is 3Gi). Raise --memory." in done.stderr
    assert "The command's pod was killed: out of memory (its limit is 4Gi). Raise --driver-memory." in done.stderr
    assert_gone(plane, "greedy-default")


def test_every_manifest_is_valid_and_every_pod_is_restricted(plane):
    (plane.folder / "one.csv").write_text("slide\ns3://lab/a.svs\n")
    options = "--workers 1:3 --cpu 2.5 --memory 9G --service-account default --image-pull-secret registry"
    options += " --node-selector pool=batch --toleration spot --toleration pool=batch:NoSchedule --dry-run"
    words = [*options.split(), *ACCESS, "--", "run", "one.csv", "--store", "s3://lab/all"]
    planned = list(yaml.safe_load_all(finish(submit(plane, "all", *words, user="nobody")).stdout))
    assert [manifest["kind"] for manifest in planned] == ["DaskJob", "NetworkPolicy", "ConfigMap", "DaskAutoscaler"]

    job = planned[0]["spec"]
    parts = [job["job"], *job["cluster"]["spec"].values()]
    bare = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "p"}, "spec": p["spec"]} for p in parts]
    values = ["--set", "submitters[0].kind=User,submitters[0].name=me", "--set", "cronJob.imagePullSecret=registry"]
    chart = ["other", ROOT / "deploy" / "chart", "--namespace", "lab", "--set-json", f"cronJob={json.dumps(CRON)}"]
    text = yaml.safe_dump_all([*planned, *bare]) + plane.check("helm", "template", *chart, *values)
    validate = ["kubectl", "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename", "-"]
    assert len(plane.check(*validate, text=text).splitlines()) == 13

    bare[0]["spec"]["securityContext"]["runAsNonRoot"] = False
    assert "violates PodSecurity" in plane.run(*validate, user="admin", text=json.dumps(bare[0])).stderr

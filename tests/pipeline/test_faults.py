"""With real processes and a real S3 server, every fault ends in the tables of an undisturbed local run."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

import hgdist
from hgdist import files
from hgdist.files.calls import PATIENCE_S
from hgdist.synthetic import write_slide
from tests.pipeline.common import (
    QUICK,
    QUICK_FLAGS,
    assert_same_tables,
    command,
    deadly_segmenter,
    make_slides,
    start,
    tables,
    tissue,
)
from tests.pipeline.proxy import proxy
from tests.support import missing, own_cluster, program, s3_server, script, wait_until

SECRET = os.environ["AWS_SECRET_ACCESS_KEY"]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    return make_slides(folder, wide=True)


@pytest.fixture(scope="module")
def expected(local, tmp_path_factory):
    store = tmp_path_factory.mktemp("undisturbed")
    hgdist.extract(local, store=store, workers=2, **QUICK)
    return tables(store)


def upload(local, bucket):
    """Put the cohort in the bucket, and give the command that measures it."""
    names = [os.path.basename(url) for url in local]
    for url, name in zip(local, names, strict=True):
        files.write_bytes(f"{bucket}/slides/{name}", files.read_bytes(url))
    files.write_bytes(f"{bucket}/slides/cohort.csv", "\n".join(["slide", *names]).encode())
    return ["extract", f"{bucket}/slides/cohort.csv", "--store", f"{bucket}/store", *QUICK_FLAGS, "--json"]


def heed_ctrl_c():
    """A background job ignores it, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def assert_all_end(processes):
    wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes), 30)


def test_a_killed_worker_loses_nothing(local, expected, bucket, shared_s3_server):
    marks = ["slides/s0/", "slides/wide/", "tables/fovs/"]

    def kill_the_workers(method, path):
        if method == "PUT" and marks and marks[0] in path and marks.pop(0):
            (supervisor,) = psutil.Process(process.pid).children()
            for worker in supervisor.children():
                worker.kill()

    with proxy(shared_s3_server.port, kill_the_workers) as server:
        process = start(*upload(local, bucket), env=os.environ | server.variables)
        _, err = process.communicate()
    assert (process.returncode, marks) == (0, []), err
    assert_same_tables(tables(f"{bucket}/store"), expected)


def test_a_slide_that_kills_its_worker_fails_alone(local, expected, bucket, tmp_path):
    poison = write_slide(tmp_path / "poison.tif", tissue()[:400], mpp=0.5)
    deadly = deadly_segmenter()
    cohort = upload([poison, *local], bucket)[1]
    outcome = hgdist.extract(cohort, store=f"{bucket}/store", method=deadly, workers=1, **QUICK)
    assert [(failure["slide"], "crashed" in failure["reason"]) for failure in outcome.failures] == [("poison", True)]
    assert_same_tables(tables(f"{bucket}/store"), expected)


def test_a_client_killed_in_each_stage_resumes(local, expected, bucket, shared_s3_server):
    arguments, family = upload(local, bucket), []
    stages = ["manifest.json", "slides/wide/", "/profiles/", "/nuclei/", "/fovs/", "/sums/"]

    def kill_the_client(method, path):
        if method == "PUT" and stage in path and process.poll() is None:
            family.extend(psutil.Process(process.pid).children(recursive=True))
            process.kill()
        return "drop" if process.poll() is not None or (method == "PUT" and stage in path) else None

    with proxy(shared_s3_server.port, kill_the_client) as server:
        for stage in stages:  # noqa: B007
            process = start(*arguments, env=os.environ | server.variables)
            process.communicate()
            assert process.returncode == -signal.SIGKILL
            assert_all_end(family)
            with suppress(hgdist.InputError):  # no slide is whole yet
                so_far = tables(f"{bucket}/store", ["fovs"])["fovs"]
                whole = expected["fovs"][expected["fovs"].slide.isin(so_far.slide)].reset_index(drop=True)
                assert_same_tables({"fovs": so_far}, {"fovs": whole})
    assert {"fovs", "sums"} & set(hgdist.status(store=f"{bucket}/store")["stage"])
    assert command(*arguments)[0]["slides"]["done"] == 3
    assert_same_tables(tables(f"{bucket}/store"), expected)


def test_ctrl_c_stops_everything_and_the_same_command_resumes(local, expected, tmp_path):
    arguments = ["extract", *local, "--store", tmp_path, *QUICK_FLAGS]
    process = start(*arguments, preexec_fn=heed_ctrl_c)
    wait_until(lambda: (tmp_path / "slides").exists())
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate()
    assert process.returncode not in (0, 2, 3)
    assert "Traceback" not in err
    assert "resume" in err
    assert_all_end(family)
    assert "stopped" in set(hgdist.status(store=tmp_path)["state"])
    command(*arguments)
    assert_same_tables(tables(tmp_path), expected)


def test_ctrl_c_ends_the_retries_of_other_threads(local, bucket, shared_s3_server, tmp_path):
    command(*upload(local, bucket))
    arguments = ["export", "--store", f"{bucket}/store", "--table", "fovs", "--out", tmp_path / "fovs.csv"]

    def is_down():
        """The main thread looks at one part, and then other threads take over."""
        return len({path for _, path in server.requests if ".parquet" in path}) > 1

    with proxy(shared_s3_server.port, lambda *_: "drop" if is_down() else None) as server:
        process = start(*arguments, env=os.environ | server.variables, preexec_fn=heed_ctrl_c)
        wait_until(is_down)
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=PATIENCE_S.get() * 2 / 3)
    assert process.returncode not in (0, 2, 3)
    assert "Traceback" not in err


def test_a_server_that_stops_for_20_seconds_is_waited_for(local, expected, tmp_path, monkeypatch):
    program("minio")  # moto would forget its objects
    with s3_server(tmp_path) as server:
        bucket = server.new_bucket(monkeypatch)
        process = start(*upload(local, bucket))
        wait_until(lambda: files.list_names(f"{bucket}/store/slides"))
        server.stop()
        time.sleep(20)
        server.start()
        _, err = process.communicate()
        assert process.returncode == 0, err
        assert_same_tables(tables(f"{bucket}/store"), expected)
    server.forget_clients()


def test_503s_and_broken_connections_are_retried(local, expected, bucket, shared_s3_server):
    dice = random.Random(0)
    with proxy(shared_s3_server.port, lambda *_: dice.choice(["503", "drop", "cut"] + [None] * 30)) as server:
        assert command(*upload(local, bucket), env=os.environ | server.variables)[0]["slides"]["done"] == 3
    assert_same_tables(tables(f"{bucket}/store"), expected)


def test_a_full_disk_stops_the_run_clearly_and_it_resumes(local, expected, tmp_path):
    if subprocess.run([program("unshare"), "-rm", "true"]).returncode:
        missing("this user cannot mount a small disk")
    steps = """
        mount -t tmpfs -o size=1500k none disk || exit 9
        "$@" 2> first.log && exit 8
        mount -o remount,size=200m disk && "$@" && cp -r disk/store store
    """
    (tmp_path / "disk").mkdir()
    extract = [script("hgdist"), "extract", *local, "--store", "disk/store", *QUICK_FLAGS]
    subprocess.run(["unshare", "-rm", "sh", "-c", steps, "sh", *extract], cwd=tmp_path, check=True)
    last_line = (tmp_path / "first.log").read_text().splitlines()[-1]
    assert "No space left" in last_line
    assert "resume" in last_line
    assert_same_tables(tables(tmp_path / "store"), expected)


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_two_runs_at_once_do_not_corrupt_each_other(local, expected, bucket, tmp_path, where):
    arguments = upload(local, bucket)
    arguments[3] = store = tmp_path if where == "disk" else arguments[3]
    for process in [start(*arguments, "--workers", 1) for _ in range(2)]:
        _, err = process.communicate()
        assert process.returncode == 0, err
    assert_same_tables(tables(store), expected)


def test_lasting_faults_give_one_line_and_are_not_retried(local, bucket, shared_s3_server):
    program("minio")  # moto takes any secret
    wrong = {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}
    with proxy(shared_s3_server.port) as server:
        _, err = command(
            "ingest", local[0], "--store", f"{bucket}/store", status=2, env=os.environ | server.variables | wrong
        )
    assert len(err.splitlines()) == len(server.requests) == 1
    assert "credentials" in err
    assert "wrong-secret" not in err
    _, err = command("ingest", local[0], "--store", f"{bucket}-absent/store", status=2)
    assert err.splitlines() == [
        f"Error: The bucket of {bucket}-absent/store does not exist. Create it, or check its name."
    ]


def record_graphs(dask_scheduler):
    from distributed import SchedulerPlugin
    from distributed.protocol import pickle

    class Recorder(SchedulerPlugin):
        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "memory":
                task = dask_scheduler.tasks[key]
                dask_scheduler.seen.append((pickle.dumps(task.run_spec), task.nbytes))

    dask_scheduler.seen = []
    dask_scheduler.add_plugin(Recorder())


def test_a_separate_cluster_sees_no_secret_and_no_pixels(local, expected, bucket, tmp_path):
    from distributed import Client

    with own_cluster(tmp_path / "cluster", PYTHONPATH=os.getcwd()) as (address, *_), Client(address) as client:
        client.run_on_scheduler(record_graphs)
        out, err = command(*upload(local, bucket)[:-2], "--scheduler", address)
        seen = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.seen)
    assert_same_tables(tables(f"{bucket}/store"), expected)
    assert len(seen) > 20
    assert max(len(spec) + size for spec, size in seen) < 100_000  # the smallest slide has a megabyte of pixels
    stored = [files.read_bytes(f"{bucket}/store/{name}") for name in files.list_sizes(f"{bucket}/store")]
    logs = (out + err + (tmp_path / "cluster/log").read_text()).encode()
    assert not any(SECRET.encode() in data for data in [logs, *stored, *(spec for spec, _ in seen)])


@pytest.mark.parametrize(
    ("options", "environment", "message"),
    [
        (["--preload", "import hgdist; hgdist.__version__ = '0.0.1'"], {}, r"runs hgdist 0.0.1.*Install the same"),
        ([], {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "cannot reach the store.*their own credentials"),
    ],
    ids=["version", "credentials"],
)
def test_unfit_workers_are_refused_before_any_work(local, bucket, tmp_path, options, environment, message):
    program("minio")
    cluster = own_cluster(tmp_path / "cluster", *options, **environment)
    with cluster as (address, *_), pytest.raises(hgdist.InputError, match=message):
        hgdist.ingest(upload(local, bucket)[1], store=f"{bucket}/store", scheduler=address)
    assert not files.list_names(f"{bucket}/store/slides")


def test_an_adaptive_cluster_grows_for_the_work_and_shrinks_to_nothing(local, expected, tmp_path):
    program_text = f"""if __name__ == "__main__":
        import time, hgdist
        from distributed import Client, LocalCluster
        options = dict(n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        with LocalCluster(**options) as cluster, Client(cluster):
            cluster.adapt(minimum=0, maximum=2, interval="200ms", wait_count=5)
            outcome = hgdist.extract({local!r}, store="store", **{QUICK!r})
            while cluster.scheduler.workers:
                time.sleep(0.1)
    """
    (tmp_path / "adaptive.py").write_text(program_text)
    subprocess.run([sys.executable, "adaptive.py"], cwd=tmp_path, check=True, timeout=400)
    assert_same_tables(tables(tmp_path / "store"), expected)

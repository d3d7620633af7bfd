"""An external Dask cluster, an external MLflow server, and relocated results."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from urllib.request import urlopen

import pytest

import tlbench
from tests.helpers import (
    TLBENCH,
    find_free_port,
    kill_process_tree,
    make_data,
    run_mlflow_server,
    start_process,
    wait_until,
)
from tlbench.exceptions import ClusterError, StorageError
from tlbench.tracking.client import ExperimentClient

pytestmark = pytest.mark.slow

DASK = [sys.executable, "-m", "dask"]
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@pytest.fixture
def dask_cluster(job, tmp_path_factory):
    """The scheduler file, the scheduler and the workers. Each process has its own working directory."""
    scheduler_file = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    with ExitStack() as stack:

        def start_dask(*arguments):
            command = [*DASK, *arguments, "--scheduler-file", scheduler_file, *LOOPBACK_OPTIONS]
            return stack.enter_context(
                start_process(command, cwd=tmp_path_factory.mktemp("node"), stderr=subprocess.DEVNULL)
            )

        scheduler = start_dask("scheduler", "--port", 0)
        workers = [start_dask("worker", "--nthreads", threads, "--no-nanny") for threads in (1, 2)]
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        yield scheduler_file, scheduler, workers


def test_external_cluster_survives_tracking_server_outage(
    job, dask_cluster, cli, empty_database, tmp_path_factory, monkeypatch
):
    scheduler_file, _, workers = dask_cluster
    sweep_arguments = [
        "sweep",
        "--dataset",
        "toy.npz",
        "--method",
        "disvm",
        "--task",
        "A->B",
        "--repeats",
        "2",
        "--json",
    ]
    (local_result,) = json.loads(cli(*sweep_arguments).stdout)
    server_directory = tmp_path_factory.mktemp("server")
    port = find_free_port()
    shutil.copy(empty_database, server_directory)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")

    # The server is down when the last fold arrives.
    job.allow_fits(5)
    with run_mlflow_server(server_directory, port) as server, job.start_driver("--scheduler", scheduler_file) as driver:
        job.wait_for_stored_folds(driver, 5)
        wait_until(lambda: [run for run in ExperimentClient().find_runs(kind="sweep") if run.data.params])
        kill_process_tree(server)
        job.allow_fits()
        _, stderr = driver.communicate(timeout=100)
    assert driver.returncode == 1
    assert "computed but not logged" in stderr
    fit_count = job.fit_count

    with ExitStack() as stack:
        server = stack.enter_context(run_mlflow_server(server_directory, port))
        with job.start_driver("--scheduler", json.loads(scheduler_file.read_text())["address"]) as driver:
            job.run_to_completion(driver)
        assert job.fit_count == fit_count
        job.assert_matches_uninterrupted_run()
        (remote,) = tlbench.sweep("toy.npz", "disvm", "A->B", repeats=2, scheduler=scheduler_file)
        assert (remote.accuracy, remote.accuracy_std) == (local_result["accuracy"], local_result["accuracy_std"])
        assert "disvm" in cli("compare").stdout
        assert all(connection.raddr[1:] != (port,) for worker in workers for connection in worker.net_connections())

        # The server is stopped and restarted mid-job.
        job.allow_fits(fit_count + 5)
        driver = stack.enter_context(job.start_driver("--scheduler", scheduler_file, "--seed", 1))
        job.wait_for_stored_folds(driver, 5)
        kill_process_tree(server)
        job.allow_fits(fit_count + 10)
        job.wait_for_stored_folds(driver, 10)
        stack.enter_context(run_mlflow_server(server_directory, port))
        job.run_to_completion(driver)
        assert [run.info.status for run in ExperimentClient().find_runs(kind="sweep")] == ["FINISHED"] * 3


def test_missing_plugin_version_mismatch_and_lost_scheduler_are_reported(
    job, dask_cluster, working_directory, monkeypatch
):
    scheduler_file, scheduler, _ = dask_cluster
    (working_directory / "only_here.py").write_text(
        "import tlbench\nclass Mine(tlbench.KernelMethod):\n    name = 'mine'"
    )
    monkeypatch.syspath_prepend(working_directory)
    with pytest.raises(ClusterError, match="cannot import only_here"):
        tlbench.sweep(make_data(), importlib.import_module("only_here").Mine(), "A->B", scheduler=scheduler_file)
    monkeypatch.setattr("tlbench.execution.connection.CORE_DIGEST", "an older release")
    with pytest.raises(ClusterError, match="another version of tlbench"):
        tlbench.sweep(make_data(), "svm", "A->B", scheduler=scheduler_file)
    assert not ExperimentClient().find_runs(kind="sweep")

    job.allow_fits(5)
    with job.start_driver("--scheduler", scheduler_file) as driver:
        job.wait_for_stored_folds(driver, 5)
        scheduler.kill()
        _, stderr = driver.communicate(timeout=60)
    assert (driver.returncode, "Traceback" in stderr) == (1, False), stderr
    assert "connection to the Dask scheduler was lost" in stderr
    assert job.stored_fold_count >= 5


def test_unreachable_server_is_reported_at_start(sweep, monkeypatch):
    port = find_free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port}")
    with pytest.raises(StorageError, match=f"^Cannot use MLflow at http://127.0.0.1:{port}: it does not answer"):
        sweep(make_data(), "svm", "A->B")


def test_moved_store_opens_and_accepts_new_runs(sweep, cli, working_directory, monkeypatch):
    (earlier_result,) = sweep(make_data(), "svm", "A->B")
    new_directory = working_directory / "my résults 100%"
    new_directory.mkdir()
    for name in ("mlflow.db", "mlruns"):
        shutil.move(name, new_directory)
    monkeypatch.chdir(new_directory)
    with start_process([*TLBENCH, "ui", "--no-browser", "--port", 0], stdout=subprocess.PIPE) as ui:
        address = next(line.strip() for line in ui.stdout if "http://" in line).partition("/#")[0]
        assert (
            urlopen(f"{address}/get-artifact?path=folds.csv&run_uuid={earlier_result.run_id}")
            .read()
            .startswith(b"repeat")
        )
    assert [result.reused for result in sweep(make_data(), ["svm", "disvm"], "A->B")] == [True, False]
    assert "Paired differences" in cli("compare").stdout
    cli("report")
    assert [path.name for path in working_directory.iterdir()] == [new_directory.name]
    assert len(list(new_directory.rglob("predictions.csv"))) == 2


SOCKET_AUDIT_HOOK = """
import os, sys

def audit_socket(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        address = arguments[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[:1]
    else:
        return
    if isinstance(address, tuple):
        with open(os.environ["SOCKET_LOG"], "a") as log:
            print(event, address[0], file=log)
        if address[0] not in ("127.0.0.1", "::1"):
            raise OSError("blocked by the test")

sys.addaudithook(audit_socket)
"""


def test_processes_use_only_loopback_sockets(working_directory):
    (working_directory / "audit").mkdir()
    (working_directory / "audit/sitecustomize.py").write_text(SOCKET_AUDIT_HOOK)
    base_environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "PYTEST", "CI"))
    }
    environment = base_environment | {
        "PYTHONPATH": str(working_directory / "audit"),
        "SOCKET_LOG": str(working_directory / "sockets.log"),
    }
    subprocess.run(
        [*TLBENCH, "sweep", "--method", "svm", "--task", "A->B", "--repeats", "1"], env=environment, check=True
    )
    with start_process([*TLBENCH, "ui", "--no-browser", "--port", 0], stdout=subprocess.PIPE, env=environment) as ui:
        assert urlopen(next(line.strip() for line in ui.stdout if "http://" in line)).status == 200
    socket_events = set((working_directory / "sockets.log").read_text().splitlines())
    assert {"socket.bind 127.0.0.1", "socket.connect 127.0.0.1"} <= socket_events
    # urllib3 binds ::1 on import, without listening, to learn whether there is IPv6.
    assert {line for line in socket_events if not line.endswith(" 127.0.0.1")} <= {"socket.bind ::1"}

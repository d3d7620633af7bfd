"""Bad plugins, full disks, read-only directories and oversized input."""

import io
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import time
import tracemalloc
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import tlbench
from tests.helpers import TLBENCH, build_sweep_rows, make_data, plan_sweep, run_program, save_npz, wait_until
from tlbench import Dataset, InputError
from tlbench.execution.dask_executor import RemoteExecutor
from tlbench.execution.executor import WorkerLostError
from tlbench.tracking.client import ExperimentClient

pytestmark = pytest.mark.slow

FAULTY_PLUGINS = """
import os
import numpy as np
import tlbench

class Bad(tlbench.ClassifierMethod):
    def __init__(self, name, score):
        self.name, self.score = name, score
    def fit(self, rows, labels):
        return self.score

@tlbench.hookimpl
def tlbench_methods():
    return [
        Bad("raises", lambda new: 1 / 0),
        Bad("nan", lambda new: np.full(len(new), np.nan)),
        Bad("shape", lambda new: np.zeros(3)),
        Bad("writes", lambda new: new.X.fill(0)),
        Bad("kills", lambda new: os.kill(os.getpid(), 9)),
    ]
"""
# Root ignores permissions unless it drops these capabilities.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


def test_faulty_plugin_fails_only_its_sweep(working_directory):
    (working_directory / "bad.py").write_text(FAULTY_PLUGINS)
    methods = [f"--method={name}" for name in ("svm", "kills", "disvm", "raises", "nan", "shape", "writes", "svm-t")]
    options = "sweep --plugin bad.py --task A->B --repeats 2 --json --dataset"
    process = run_program(*options.split(), save_npz(working_directory / "toy.npz", make_data()), *methods)
    assert process.returncode == 1
    assert [result["method"] for result in json.loads(process.stdout)] == ["svm", "disvm", "svm-t"], process.stderr
    for message in (
        "kills failed on A->B: it killed its worker",
        f"raises failed on A->B: ZeroDivisionError: division by zero ({working_directory / 'bad.py'}, line 15)",
        "nan failed on A->B: Method 'nan' returned NaN",
        "shape failed on A->B: Method 'shape' returned float64 values of shape (3,)",
        "writes failed on A->B: ValueError: assignment destination is read-only",
    ):
        assert message in process.stderr
    assert "Traceback" not in process.stderr
    assert (
        sorted(run.info.status for run in ExperimentClient().find_runs(kind="sweep"))
        == ["FAILED"] * 5 + ["FINISHED"] * 3
    )


def test_item_fails_when_its_input_is_lost_without_dask_notification(monkeypatch):
    async def ignore_result(self, future):
        pass

    monkeypatch.setattr(RemoteExecutor, "_fetch_result", ignore_result)
    sweep = plan_sweep(make_data(), "svm")
    with tlbench.local_cluster(1) as client:
        executor = RemoteExecutor(client)
        executor.submit("owner", sweep.items[:1], sweep.cross_validation, client.submit(os._exit, 1), urgent=False)
        (outcome,) = wait_until(executor.collect)
    assert isinstance(outcome.value, WorkerLostError)


class DelayedCrashMethod(tlbench.ClassifierMethod):
    name = "crashes-late"

    def __init__(self, started_marker):
        self.started_marker = started_marker

    def fit(self, rows, labels):
        self.started_marker.touch()
        time.sleep(1)
        os.kill(os.getpid(), 9)


def test_crash_of_cancelled_item_does_not_affect_later_item(tmp_path):
    def submit_first_item(method):
        sweep = plan_sweep(make_data(), method)
        rows = executor.share_rows(build_sweep_rows(sweep))
        executor.submit(sweep.name, sweep.items[:1], sweep.cross_validation, rows, urgent=False)

    with tlbench.local_cluster(1) as client:
        executor = RemoteExecutor(client)
        submit_first_item(DelayedCrashMethod(tmp_path / "running"))
        wait_until((tmp_path / "running").exists)
        executor.cancel()
        executor.wait_for_cancelled()
        submit_first_item("svm")
        (outcome,) = wait_until(executor.collect)
    assert not isinstance(outcome.value, Exception)


def test_full_disk_is_reported_and_corrupts_nothing(sweep, cli, working_directory, cluster):
    (earlier_result,) = sweep(make_data(), "svm", "A->B")
    options = [
        "sweep",
        "--dataset",
        save_npz(working_directory / "toy.npz", make_data()),
        "--method",
        "disvm",
        "--task",
        "A->B",
    ]

    def limit_file_size():  # Writes beyond 20 kB fail, as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = run_program(*options, "--scheduler", cluster.scheduler.address, preexec_fn=limit_file_size)
    assert process.returncode == 1
    assert "Error: Cannot write" in process.stderr
    assert "Traceback" not in process.stderr
    with closing(sqlite3.connect("mlflow.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    cli(*options)
    assert len(earlier_result.predictions) == 40
    assert [run.info.status for run in ExperimentClient().find_runs(kind="sweep")] == ["FINISHED"] * 2


def set_writable(directory, writable):
    subprocess.run(["chmod", "-R", "u+w" if writable else "a-w", directory], check=True)


def test_read_only_directory_allows_compare_and_rejects_sweep(sweep, working_directory, cluster, tmp_path_factory):
    sweep(make_data(), ["svm", "disvm"], "A->B")
    archive_directory = shutil.move(
        shutil.copytree(working_directory, working_directory.with_suffix(".copy")), tmp_path_factory.mktemp("archive")
    )
    shutil.rmtree(working_directory / "mlruns")
    set_writable(archive_directory, False)
    try:
        compare_process, sweep_process = (
            subprocess.run(
                [*UNPRIVILEGED_PREFIX, *TLBENCH, *arguments.split()],
                cwd=archive_directory,
                capture_output=True,
                text=True,
            )
            for arguments in ("compare", f"sweep --method svm --task A->B --scheduler {cluster.scheduler.address}")
        )
    finally:
        set_writable(archive_directory, True)
    assert "Paired differences" in compare_process.stdout, compare_process.stderr
    assert (sweep_process.returncode, sweep_process.stderr.strip()) == (
        1,
        f"Error: Cannot write {archive_directory}/mlruns: Permission denied.",
    )


def test_read_only_install_works_without_cache(working_directory, tmp_path_factory):
    site_directory = tmp_path_factory.mktemp("site")
    shutil.copytree(
        Path(tlbench.__file__).parent, site_directory / "tlbench", ignore=shutil.ignore_patterns("__pycache__")
    )
    set_writable(site_directory, False)
    environment = os.environ | {
        "PYTHONPATH": str(site_directory),
        "HOME": str(site_directory),
        "XDG_CACHE_HOME": str(site_directory),
    }
    command = [
        *UNPRIVILEGED_PREFIX,
        *TLBENCH,
        "sweep",
        "--method",
        "disvm",
        "--task",
        "A->B",
        "--repeats",
        "1",
        "--workers",
        "1",
    ]
    try:
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
    finally:
        set_writable(site_directory, True)
    assert process.returncode == 0, process.stderr
    assert "Compiling" in process.stderr
    assert not list(site_directory.rglob("*.nbi"))


def test_corrupt_database_is_reported_and_unmodified(cli, working_directory):
    (working_directory / "mlflow.db").write_text("not a database")
    assert "Cannot use MLflow at" in cli("sweep", "--method", "svm", "--task", "A->B", expect=1).stderr
    assert (working_directory / "mlflow.db").read_text() == "not a database"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "tpe", "trials": 10**9}, "trials must be less than or equal to 200000"),
        ({"search": "grid", "set": {"C": range(1, 1000), "lam": range(1000)}}, "Too many trials"),
        ({"repeats": 10**9}, "Too many folds"),
        ({"inner_splits": 10**9}, "inner-splits must be less than or equal to 1000"),
        ({"permutations": 10**9}, "permutations must be less than or equal to 100000"),
    ],
)
def test_oversized_requests_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        plan_sweep(make_data(), **options)


def test_row_and_memory_limits_are_enforced(working_directory):
    def make_dataset(row_count):
        return Dataset(
            np.arange(row_count)[:, None],
            {"label": np.arange(row_count) % 2, "run": np.arange(row_count) // 2 % 10},
            checked=True,
        )

    with pytest.raises(InputError, match=r"20,002 rows are too many \(the limit is 20,000\)"):
        tlbench.sweep(make_dataset(20_002), "svm-rbf")
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GB"):
        tlbench.sweep(make_dataset(20_000), "svm-rbf", repeats=1, workers=1000)


def test_sharing_raw_features_copies_them_once(cluster):
    rows = build_sweep_rows(plan_sweep(make_data(features=100_000), "anova-svm"))
    tracemalloc.start()
    try:
        rows_handle = RemoteExecutor(cluster).share_rows(rows)
        assert cluster.submit(len, rows_handle).result() == len(rows)
        assert tracemalloc.get_traced_memory()[1] < 2 * rows.X.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("shape", "message"), [((10, 10**8), "Too many features"), ((10**5, 10**7), "GB is free")])
def test_oversized_npz_is_rejected_from_header(tmp_path, shape, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    with pytest.raises(InputError, match=message):
        tlbench.load_dataset(tmp_path / "huge.npz")

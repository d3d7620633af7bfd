"""Dask clusters of every kind, and payloads above Dask's size thresholds."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import tlbench
from tests.helpers import TLBENCH, compute_accuracy, make_data, start_process, wait_until
from tests.processes import assert_processes_exit
from tlbench import Dataset, SweepsFailed
from tlbench.exceptions import ClusterError

LOOPBACK_OPTIONS = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "processes": False}
BLOCKING_PLUGIN = """
import pathlib, re
import tlbench

class Stuck(tlbench.ClassifierMethod):
    name = "stuck"
    def fit(self, rows, labels):
        pathlib.Path("stuck").touch()
        re.match("(a*)*b", "a" * 100)  # Holds the GIL indefinitely.

@tlbench.hookimpl
def tlbench_methods():
    return [Stuck()]
"""


class LargeMethod(tlbench.ClassifierMethod):
    """A nearest-mean classifier with a megabyte of attributes."""

    stages = [{"scale": [1.0, 2.0]}]

    def __init__(self, name, sign):
        self.name = name
        self.signs = np.full(150_000, sign)

    def fit(self, rows, labels, scale):
        direction = self.signs[0] * (2 * labels.y - 1) @ rows.X[labels.mask]
        return lambda new: new.X @ direction


@pytest.mark.slow
def test_large_payloads_reach_their_sweep(sweep):
    label = np.arange(16_000) % 2  # Each of labels, units, shuffler and a fold's record exceeds 100 kB.
    X = np.random.default_rng(0).normal(size=(len(label), 100)) + (2 * label[:, None] - 1) / 4
    data = Dataset(X, {"label": label, "subject": np.arange(len(label)) // 800})
    correct, inverted = sweep(
        data, [LargeMethod("correct", 1), LargeMethod("inverted", -1)], folds=2, inner_splits=1, permutations=1
    )
    assert correct.accuracy == pytest.approx(1 - inverted.accuracy)
    assert correct.accuracy > 0.95


@pytest.mark.slow
def test_4000_subjects_with_one_row_each(sweep):
    label = np.arange(4000) % 2
    X = np.random.default_rng(0).normal(size=(4000, 150)) + 0.4 * label[:, None]
    data = Dataset(X, {"label": label, "subject": np.arange(4000)})
    assert all(result.accuracy > 0.95 for result in sweep(data, ["svm", "svm-t"], folds=2, set={"C": 1}))


def test_long_error_message_reaches_driver(sweep):
    class LongErrorMethod(tlbench.ClassifierMethod):
        name = "long-error"

        def fit(self, rows, labels):
            raise ValueError("because " * 100_000)

    with pytest.raises(SweepsFailed, match="long-error failed on A->B: ValueError: because"):
        sweep(make_data(), LongErrorMethod(), "A->B")


def test_adaptive_cluster_without_workers_is_accepted(sweep):
    with LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK_OPTIONS) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        (result,) = sweep(make_data(effect=0.2), "svm", "A->B", scheduler=cluster)
    assert result.accuracy == compute_accuracy(make_data(effect=0.2), "svm")


@pytest.mark.slow
def test_late_worker_version_is_checked(sweep, working_directory, monkeypatch):
    monkeypatch.setattr("tlbench.execution.connection._check_workers", lambda *_: None)  # Skip the initial check.
    site_directory = shutil.copytree(Path(tlbench.__file__).parent, working_directory / "other/tlbench").parent
    with (site_directory / "tlbench/datasets/samples.py").open("a") as file:
        file.write("ANOTHER_VERSION = True\n")
    errors = []

    def run_driver():
        with pytest.raises(ClusterError, match="another version of tlbench") as raised:
            sweep(make_data(), "svm", "A->B", scheduler=cluster)
        errors.append(raised)

    with LocalCluster(n_workers=0, **LOOPBACK_OPTIONS) as cluster:
        driver = threading.Thread(target=run_driver, daemon=True)
        driver.start()
        wait_until(lambda: cluster.scheduler.tasks)
        worker = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--no-nanny", "--no-dashboard"]
        worker += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        with start_process(worker, env=os.environ | {"PYTHONPATH": str(site_directory)}, stderr=subprocess.DEVNULL):
            driver.join(60)
    assert errors


@pytest.mark.slow
def test_blocked_worker_exits_with_killed_driver_and_has_no_stdin(working_directory):
    (working_directory / "plugin.py").write_text(BLOCKING_PLUGIN)
    arguments = "sweep --plugin plugin.py --method stuck --task A->B --workers 1"
    with start_process([*TLBENCH, *arguments.split()], stdin=subprocess.PIPE) as driver:
        wait_until((working_directory / "stuck").exists)
        (worker,) = driver.children()
        assert Path(f"/proc/{worker.pid}/fd/0").resolve() == Path(os.devnull)
        driver.kill()
        assert_processes_exit([worker])

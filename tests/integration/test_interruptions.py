"""Jobs in real processes that are killed, interrupted, or started concurrently."""

import json
import signal
import time
from contextlib import ExitStack

import pytest

from tests.gated_job import FOLD_COUNT
from tests.helpers import wait_until
from tests.processes import assert_processes_exit
from tlbench.tracking.client import ExperimentClient

pytestmark = pytest.mark.slow


@pytest.fixture
def first_use(working_directory, monkeypatch):
    """Remove the database and its cached template: creating the schema takes seconds, copying it too little to hit."""
    (working_directory / "mlflow.db").unlink()
    monkeypatch.setenv("TLBENCH_CACHE", str(working_directory / "cache"))


def test_killed_driver_resumes_at_every_stage(job, working_directory, first_use):
    kill_conditions = {
        0: lambda: list(working_directory.glob(".*-mlflow.db")),  # While the schema is being created.
        5: lambda: job.stored_fold_count >= 5,
        13: lambda: job.stored_fold_count >= 13,
        100: lambda: list(working_directory.glob("mlruns/*/*/artifacts/*.csv")),  # While the result is being logged.
    }
    for fit_count, condition in kill_conditions.items():
        job.allow_fits(fit_count)
        with job.start_driver("--workers", 2) as driver:
            wait_until(lambda: len(driver.children()) == 2)
            workers = driver.children()
            wait_until(condition, interval=0.001 if fit_count == 100 else 0.02)
            driver.kill()
            assert_processes_exit(workers)
        assert (working_directory / "mlflow.db").exists() == (fit_count > 0)
    with job.start_driver() as driver:
        job.run_to_completion(driver)
    job.assert_matches_uninterrupted_run()
    assert job.fit_count == FOLD_COUNT


def test_truncated_checkpoint_record_is_recomputed(job):
    job.allow_fits(5)
    with job.start_driver() as driver:
        job.wait_for_stored_folds(driver, 5)
    (checkpoint,) = job.working_directory.glob("mlruns/unfinished/*.jsonl")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-40])
    with job.start_driver() as driver:
        job.run_to_completion(driver)
    job.assert_matches_uninterrupted_run()


def test_job_survives_killed_workers(job):
    job.allow_fits(0)
    with job.start_driver("--workers", 2) as driver:
        for stored_count in (4, 12):
            job.allow_fits(stored_count)
            # The other worker's folds survive, so every allowed fit is stored.
            job.wait_for_stored_folds(driver, stored_count)
            driver.children()[0].kill()
        job.run_to_completion(driver)
    job.assert_matches_uninterrupted_run()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_termination_signal_marks_run_killed_and_resumes(job, signal_number):
    job.allow_fits(6)
    with job.start_driver() as driver:
        job.wait_for_stored_folds(driver, 6)
        workers = driver.children()
        driver.send_signal(signal_number)
        _, stderr = driver.communicate(timeout=15)
    assert_processes_exit(workers)
    assert driver.returncode == 130
    assert stderr.strip().endswith("to continue.")
    assert "Traceback" not in stderr
    (run,) = ExperimentClient().find_runs(kind="sweep")
    assert run.info.status == "KILLED"
    with job.start_driver("--workers", 1) as driver:
        assert job.run_to_completion(driver)["run_id"] == run.info.run_id
    job.assert_matches_uninterrupted_run()


def test_concurrent_drivers_share_new_store(job, first_use):
    job.allow_fits(3)
    with ExitStack() as stack:
        drivers = [
            stack.enter_context(job.start_driver("--workers", 1, method=name))
            for name in ("gated", "gated", "svm", "disvm")
        ]
        for ungated_driver in drivers[2:]:
            assert ungated_driver.wait(150) == 0, ungated_driver.stderr.read()
        job.wait_for_stored_folds(drivers[0], 3)
        time.sleep(1)
        job.allow_fits()
        outputs = [driver.communicate(timeout=150) for driver in drivers[:2]]
    assert [driver.returncode for driver in drivers] == [0] * 4, outputs
    assert len({json.loads(output)[0]["run_id"] for output, _ in outputs}) == 1
    assert sum("Reused from MLflow" in stderr for _, stderr in outputs) == 1
    assert job.fit_count == FOLD_COUNT
    assert len(ExperimentClient().find_runs(kind="sweep")) == 3
    job.assert_matches_uninterrupted_run()

"""Fixtures and hooks for the whole test suite."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import tlbench
from tests.gated_job import GatedJob
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.location import TrackingLocation, to_sqlite_uri

CLUSTER_COMMANDS = ("sweep", "searchlight", "sensitivity", "learning-curve", "benchmark", "sources")

settings.register_profile("fast", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("fast")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TLBENCH_TEST_STRICT"):
        report.outcome = "failed"
        report.longrepr = f"Skipped while TLBENCH_TEST_STRICT is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Isolate the tests from the user's cache and tracking server, and limit BLAS to one thread."""
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setenv("TLBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setenv("TLBENCH_MIRROR", str(tmp_path_factory.mktemp("no-mirror")))
        yield


@pytest.fixture
def real_data(monkeypatch, tmp_path_factory):
    """The directory of real data. Tests reach it only through this fixture, which skips them if it is missing."""
    if not (data_directory := os.environ.get("TLBENCH_TEST_DATA")):
        pytest.skip("TLBENCH_TEST_DATA does not name the directory of real data")
    monkeypatch.setenv("TLBENCH_MIRROR", data_directory)
    monkeypatch.setenv("TLBENCH_CACHE", str(tmp_path_factory.mktemp("downloads")))
    return Path(data_directory).resolve()


@pytest.fixture(scope="session")
def cluster(isolated):
    with tlbench.local_cluster(2) as client:
        yield client


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    database = tmp_path_factory.mktemp("template") / "mlflow.db"
    ExperimentClient(
        "template", location=TrackingLocation(to_sqlite_uri(database), database, database.parent / "mlruns")
    )
    return database


@pytest.fixture
def working_directory(tmp_path, monkeypatch, empty_database):
    """A temporary working directory with an initialised MLflow database, which saves seconds."""
    shutil.copy(empty_database, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def sweep(working_directory, cluster):
    """`tlbench.sweep` on the shared cluster, with a small protocol."""

    def run_sweep(*arguments, **options):
        return tlbench.sweep(*arguments, **{"scheduler": cluster, "repeats": 1, "inner_splits": 4, **options})

    return run_sweep


@pytest.fixture
def cli(working_directory, cluster):
    """Run a command in this process, on the shared cluster."""
    from typer.testing import CliRunner

    from tlbench.cli.app import app

    def run_command(*arguments, expect=0):
        arguments = [str(argument) for argument in arguments]
        if arguments[0] in CLUSTER_COMMANDS and "--workers" not in arguments:
            arguments += ["--scheduler", cluster.scheduler.address]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result

    return run_command


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    executable = os.environ.get("TLBENCH_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("Chromium is not on the PATH, and TLBENCH_TEST_BROWSER is not set")
    offline_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    offline_flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

    def visit_page(url, action):
        """Return the result of `action(page)`, and the URLs that the page requested."""
        with (
            sync_playwright() as playwright,
            playwright.chromium.launch(executable_path=executable, args=offline_flags) as chromium,
        ):
            page = chromium.new_page(viewport={"width": 1366, "height": 768})
            requests = []
            page.on("request", lambda request: requests.append(request.url))
            page.set_default_timeout(20_000)
            page.goto(url)
            return action(page), requests

    return visit_page


@pytest.fixture
def job(working_directory, monkeypatch):
    return GatedJob(working_directory, monkeypatch)

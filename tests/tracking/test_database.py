"""Creation and migration of the local database."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.resources import files

import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config

from tests.helpers import kill_process_tree, start_process, wait_until
from tlbench.tracking.client import ExperimentClient

COUNT_RUNS_SCRIPT = """
from tlbench.tracking.client import ExperimentClient, MlflowClient
experiment_id = ExperimentClient(create=False).id
print(len(MlflowClient("sqlite:///mlflow.db").search_runs([experiment_id])))
"""
COUNT_RUNS_COMMAND = [sys.executable, "-c", COUNT_RUNS_SCRIPT]
# Root ignores file permissions unless it drops these capabilities.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


def dump_database(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


@pytest.fixture
def outdated_database(working_directory):
    """A database with one run, downgraded by two revisions with MLflow's scripts."""
    ExperimentClient().create_run("old", {})
    config = Config(str(files("mlflow.store.db_migrations") / "alembic.ini"))
    config.set_main_option("script_location", "mlflow.store:db_migrations")
    with sqlalchemy.create_engine("sqlite:///mlflow.db", poolclass=sqlalchemy.NullPool).begin() as connection:
        config.attributes["connection"] = connection
        command.downgrade(config, "-2")
    return working_directory / "mlflow.db"


@pytest.mark.slow
def test_migration_is_atomic_and_runs_once_under_concurrency(outdated_database, working_directory):
    original_dump = dump_database(outdated_database)
    with start_process(COUNT_RUNS_COMMAND, env=os.environ | {"TMPDIR": str(working_directory)}) as process:
        wait_until(lambda: list(working_directory.glob("*/mlflow.db")))
        kill_process_tree(process)
    assert dump_database(outdated_database) == original_dump

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start_process(COUNT_RUNS_COMMAND, **pipes) as first, start_process(COUNT_RUNS_COMMAND, **pipes) as second:
        stdouts, stderrs = zip(first.communicate(), second.communicate())
    assert stdouts == ("1\n", "1\n"), stderrs
    assert "".join(stderrs).count("Migrating") == 1
    (backup,) = working_directory.glob("*.backup")
    assert dump_database(backup) == original_dump != dump_database(outdated_database)


def test_read_only_outdated_database_reports_reason(outdated_database):
    outdated_database.chmod(0o444)
    process = subprocess.run([*UNPRIVILEGED_PREFIX, *COUNT_RUNS_COMMAND], capture_output=True, text=True)
    assert "an older MLflow wrote it, and it is read-only" in process.stderr


def test_newer_schema_is_refused_and_unchanged(connection_error, working_directory):
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'from_the_future'")
    snapshot = shutil.copy("mlflow.db", "snapshot.db")
    assert "Upgrade MLflow" in connection_error("sqlite:///mlflow.db")
    assert dump_database("mlflow.db") == dump_database(snapshot)


@pytest.mark.parametrize("uri", ["sqlite:///mlflow.db?timeout=30", "sqlite:///file:mlflow.db?mode=rw&uri=true"])
def test_uri_options_are_not_part_of_file_name(working_directory, monkeypatch, uri):
    ExperimentClient().create_run("first", {})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert len(ExperimentClient().find_runs()) == 1
    assert sorted(path.name for path in working_directory.iterdir()) == ["mlflow.db", "mlruns"]


@pytest.mark.parametrize("has_cache", [True, False])
def test_new_database_is_empty_with_artifacts_beside_it(tmp_path, monkeypatch, has_cache):
    directories = [tmp_path / "first"]
    if has_cache:
        directories.append(tmp_path / "second")
    else:
        (tmp_path / "a file").touch()
        monkeypatch.setenv("TLBENCH_CACHE", str(tmp_path / "a file"))
    for directory in directories:
        directory.mkdir()
        monkeypatch.chdir(directory)
        client = ExperimentClient()
        assert not client.find_runs()
        client.create_run("one", {})
        assert client.mlflow_client.get_experiment("0").artifact_location == (directory / "mlruns/0").as_uri()

"""Maintenance of the local SQLite database: creation, schema migration and relocation of its artifacts."""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tlbench.exceptions import StorageError
from tlbench.tracking.connection_check import BackendUnavailableError
from tlbench.tracking.location import to_sqlite_uri
from tlbench.utils.cache import get_cache_directory
from tlbench.utils.files import write_atomically

logger = logging.getLogger(__name__)

FORMAT_VERSION_TAG = "tlbench.format_version"
"""Present on every experiment and run that tlbench creates."""
_LOCK_TIMEOUT = 120  # seconds; another process may be migrating the schema


def create_database(database: Path, artifact_root: Path) -> None:
    """Create an empty database atomically. MLflow takes seconds to build its schema, so a template is cached."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    template = get_cache_directory("mlflow") / f"empty-{version('mlflow')}.db"
    with write_atomically(database) as temporary_database:
        if os.access(template, os.R_OK):
            shutil.copyfile(template, temporary_database)
        else:
            SqlAlchemyStore(to_sqlite_uri(temporary_database), artifact_root.as_uri()).engine.dispose()
            # The cache may be read-only.
            with suppress(StorageError), write_atomically(template) as temporary_template:
                shutil.copyfile(temporary_database, temporary_template)
        # The only experiment is MLflow's "Default", whose id is 0.
        with closing(sqlite3.connect(temporary_database)) as connection, connection:
            connection.execute("UPDATE experiments SET artifact_location = ?", [(artifact_root / "0").as_uri()])


def is_writable(database: Path) -> bool:
    """Return whether SQLite can write both `database` and its journal."""
    return os.access(database, os.W_OK) and os.access(database.parent, os.W_OK)


def migrate_schema(database: Path) -> None:
    """Upgrade an outdated schema: save a backup, migrate a copy, and write the copy back in one transaction."""
    with closing(sqlite3.connect(database, timeout=_LOCK_TIMEOUT)) as connection:
        if not _find_outdated_revision(connection):
            return
        if not is_writable(database):
            raise BackendUnavailableError(
                "an older MLflow wrote it, and it is read-only. Open a writable copy of its directory"
            )
        # The lock is held until the connection closes.
        connection.executescript("BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; COMMIT")
        revision = _find_outdated_revision(connection)
        if not revision:  # Another process migrated it while this one waited for the lock.
            return
        backup = database.with_name(f"{database.name}.{revision}.backup")
        logger.warning("Migrating %s for this MLflow. The old one is kept as %s.", database, backup)
        with write_atomically(backup) as temporary_backup, closing(sqlite3.connect(temporary_backup)) as destination:
            shutil.copymode(database, temporary_backup)
            connection.backup(destination)
        with tempfile.TemporaryDirectory() as directory:
            working_copy = shutil.copyfile(backup, Path(directory) / "mlflow.db")
            _run_upgrade(working_copy)
            with closing(sqlite3.connect(working_copy)) as migrated:
                migrated.backup(connection)


def _find_outdated_revision(connection: sqlite3.Connection) -> str | None:
    """Return the schema's revision if MLflow has a later one.

    A revision's id appears in the script that defines it and in the script that succeeds it. Searching the files is
    faster than asking Alembic, which imports them all.
    """
    (revision,) = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()
    scripts = list(Path(str(files("mlflow.store.db_migrations"))).glob("versions/*.py"))
    reference_count = sum(str(revision).encode() in script.read_bytes() for script in scripts)
    if scripts and reference_count == 0:
        raise BackendUnavailableError("a newer MLflow wrote it. Upgrade MLflow to read it")
    return revision if reference_count > 1 else None


def _run_upgrade(database: Path) -> None:
    command = [sys.executable, "-m", "mlflow", "db", "upgrade", to_sqlite_uri(database)]
    process = subprocess.run(command, cwd=database.parent, capture_output=True, text=True)
    if process.returncode != 0:
        stderr_tail = " ".join(process.stderr.split())[-200:]
        raise BackendUnavailableError(f"it is unchanged, as migrating it failed: {stderr_tail}")


def update_artifact_locations(database: Path, artifact_root: Path) -> None:
    """Point tlbench's experiments and runs at `artifact_root`. MLflow stores absolute paths, which a move breaks."""
    with closing(sqlite3.connect(database, timeout=_LOCK_TIMEOUT)) as connection, connection:
        experiments = connection.execute(
            "SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) "
            "WHERE key = ?",
            [FORMAT_VERSION_TAG],
        ).fetchall()
        for experiment_id, old_uri in experiments:
            new_uri = (artifact_root / old_uri.rpartition("/")[2]).as_uri()
            if not _has_moved(old_uri, new_uri):
                continue
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new_uri, experiment_id)
            )
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?",
                (new_uri, experiment_id),
            )


def _has_moved(old_uri: str, new_uri: str) -> bool:
    """Return False for a server's artifact store, and for artifacts that stayed behind when the database moved."""
    if not old_uri.startswith("file:"):
        return False
    old_path = Path(url2pathname(urlsplit(old_uri).path))
    new_path = Path(url2pathname(urlsplit(new_uri).path))
    return old_path != new_path and (new_path.exists() or not old_path.exists())

"""A client for one MLflow experiment: its runs and artifacts, with failures translated to StorageError."""

import copy
import shutil
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from sqlalchemy.exc import SQLAlchemyError

from tlbench.config import DEFAULT_MLFLOW_EXPERIMENT
from tlbench.exceptions import InputError, StorageError
from tlbench.tracking.connection_check import BackendUnavailableError, check_connection, describe_failure
from tlbench.tracking.database import (
    FORMAT_VERSION_TAG,
    create_database,
    is_writable,
    migrate_schema,
    update_artifact_locations,
)
from tlbench.tracking.environment import apply_mlflow_settings, call_without_active_model
from tlbench.tracking.location import TrackingLocation
from tlbench.utils.files import translate_write_errors

with apply_mlflow_settings():
    from mlflow import MlflowClient
    from mlflow.entities import Dataset, DatasetInput, Experiment, Metric, Param, Run, RunTag, ViewType
    from mlflow.exceptions import MlflowException

FORMAT_VERSION = 2
_EXPERIMENT_KIND_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # The UI then opens on the runs.
_PAGE_SIZE = 1000


class ExperimentClient:
    """A connection to one MLflow experiment.

    Parameters
    ----------
    experiment : str, optional
        The experiment's name.
    create : bool
        Whether to create a missing database or experiment. If false, either raises InputError.
    location : Location, optional
        By default, that of the environment.
    """

    def __init__(
        self, experiment: str | None = None, *, create: bool = True, location: TrackingLocation | None = None
    ) -> None:
        self.name = experiment or DEFAULT_MLFLOW_EXPERIMENT
        self.location = location or TrackingLocation.from_environment()
        # Without the lock, processes that start together would each create the schema and the experiment.
        lock = self._lock_file(".lock") if create else nullcontext()
        with lock, self._translate_errors():
            if self.location.database:
                self._prepare_database(self.location.database, create)
            check_connection(self.location.uri)
            self.mlflow_client = MlflowClient(self.location.uri)
            self.experiment = self._resolve_experiment(create)

    @property
    def id(self) -> str:
        """The experiment's id."""
        return self.experiment.experiment_id

    def acquire_lock(self, name: str) -> AbstractContextManager[None]:
        """Return a context that excludes other processes with the same lock `name`, if the database is local."""
        if self.location.database:
            return self._lock_file(f".{name}.lock")
        return nullcontext()

    def open_experiment(self, name: str, tags: Mapping[str, str]) -> Self:
        """Return a client for another experiment of this backend, which is created with `tags` if it is missing."""
        client = copy.copy(self)
        client.name = name
        with self._translate_errors():
            client.experiment = client._resolve_experiment(create=True, tags=tags)
        return client

    def search_experiments(self, search_filter: str, *, include_deleted: bool = False) -> list[Experiment]:
        """Return the experiments of this backend that match `search_filter`."""
        view_type = ViewType.ALL if include_deleted else ViewType.ACTIVE_ONLY
        return self._fetch_all_pages(
            partial(self.mlflow_client.search_experiments, view_type, filter_string=search_filter)
        )

    def set_experiment_tags(self, tags: Mapping[str, str]) -> None:
        """Write the tags whose stored value differs."""
        with self._translate_errors():
            for name, value in {**_EXPERIMENT_KIND_TAGS, **tags}.items() - self.experiment.tags.items():
                self.mlflow_client.set_experiment_tag(self.id, name, value)

    def delete_experiment(self, experiment_id: str) -> None:
        """Mark an experiment of this backend as deleted."""
        with self._translate_errors():
            self.mlflow_client.delete_experiment(experiment_id)

    def find_runs(self, params: Mapping[str, str] = {}, **tags: str) -> list[Run]:
        """Return the experiment's active runs that have these `params` and `tlbench.` tags, newest first."""
        conditions = [f"tags.`tlbench.{name}` = '{value}'" for name, value in tags.items()]
        conditions += [f"params.`{name}` = '{value}'" for name, value in params.items()]
        return self.search_runs(" and ".join(conditions), [self.id])

    def search_runs(self, search_filter: str, experiment_ids: list[str], *, deleted: bool = False) -> list[Run]:
        """Return the active runs, or else the deleted ones, that match `search_filter` in these experiments."""
        if not experiment_ids:
            return []
        view_type = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY
        runs = self._fetch_all_pages(partial(self.mlflow_client.search_runs, experiment_ids, search_filter, view_type))
        if any(int(run.data.tags.get(FORMAT_VERSION_TAG, 0)) > FORMAT_VERSION for run in runs):
            raise InputError(f"{self.location} holds runs of a newer tlbench. Upgrade to read them.")
        return runs

    def create_run(self, name: str, tags: Mapping[str, str]) -> Run:
        """Create a run. The keys of `tags` get the prefix `tlbench.`."""
        prefixed_tags = {f"tlbench.{key}": value for key, value in tags.items()}
        prefixed_tags[FORMAT_VERSION_TAG] = str(FORMAT_VERSION)
        with self._translate_errors():
            return self.mlflow_client.create_run(self.id, run_name=name, tags=prefixed_tags)

    def get_run(self, run_id: str) -> Run:
        """Fetch a run's current state."""
        with self._translate_errors():
            return self.mlflow_client.get_run(run_id)

    def delete_run(self, run: Run) -> None:
        """Mark a run as deleted."""
        with self._translate_errors():
            self.mlflow_client.delete_run(run.info.run_id)

    def log(
        self,
        run: Run,
        params: Mapping[str, Any] = {},
        metrics: Mapping[str, float] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        """Log values in one batch. A metric that is logged again takes its new value."""
        timestamp = _get_timestamp_ms()
        log_batch = partial(
            self.mlflow_client.log_batch,
            run.info.run_id,
            metrics=[Metric(name, float(value), timestamp, step=0) for name, value in metrics.items()],
            params=[Param(name, str(value)) for name, value in params.items()],
            tags=[RunTag(name, value) for name, value in tags.items()],
            synchronous=True,
        )
        with self._translate_errors():
            call_without_active_model(log_batch)

    def log_dataset(self, run: Run, name: str, fingerprint: str) -> None:
        """Log the input that the UI shows in its Dataset column."""
        dataset = Dataset(name[:500], fingerprint, source_type="code", source="{}")
        with self._translate_errors():
            self.mlflow_client.log_inputs(run.info.run_id, [DatasetInput(dataset)])

    def log_files(self, run: Run, files: Mapping[str, str | Path]) -> None:
        """Store artifacts. `files` maps each name to its text or to an existing file."""
        with self._translate_errors(), tempfile.TemporaryDirectory() as directory:
            for name, content in files.items():
                path = Path(directory, name)
                path.parent.mkdir(exist_ok=True)
                if isinstance(content, Path):
                    shutil.copyfile(content, path)
                else:
                    path.write_text(content, encoding="utf-8", newline="")
            self.mlflow_client.log_artifacts(run.info.run_id, directory)

    def set_status(self, run: Run, status: str) -> None:
        """Set a run's status, and its end time unless `status` is "RUNNING"."""
        with self._translate_errors():
            if status == "RUNNING":
                self.mlflow_client.update_run(run.info.run_id, status)
            else:
                self.mlflow_client.set_terminated(run.info.run_id, status, _get_timestamp_ms())

    def read_artifact(self, run: Run, name: str) -> bytes:
        """Return the content of an artifact."""
        with self._translate_errors():
            # A read-only database that was moved still holds its old artifact paths, so look beside it first.
            local_path = self.location.directory.joinpath(*run.info.artifact_uri.split("/")[-3:], name)
            if self.location.database and local_path.exists():
                return local_path.read_bytes()
            with tempfile.TemporaryDirectory() as directory:
                return Path(self.mlflow_client.download_artifacts(run.info.run_id, name, directory)).read_bytes()

    @contextmanager
    def _lock_file(self, file_name: str) -> Iterator[None]:
        directory = self.location.directory
        with ExitStack() as stack:
            with translate_write_errors(directory):
                directory.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(directory / file_name))
            yield

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Apply tlbench's MLflow settings, and raise failures as StorageError. Wrap every call to MLflow in this."""
        try:
            with apply_mlflow_settings():
                yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError, BackendUnavailableError) as error:
            reason = self.location.redact_password(describe_failure(error))[:300].rstrip(".")
            # A traceback prints the chained error, which may quote a password.
            has_credentials = self.location.public_uri != self.location.uri
            cause = None if has_credentials else error
            raise StorageError(f"Cannot use MLflow at {self.location}: {reason}.") from cause

    def _prepare_database(self, database: Path, create: bool) -> None:
        if not database.exists():
            if not create:
                raise InputError(f"There are no results here: {database} does not exist. Run `tlbench sweep` first.")
            create_database(database, self.location.directory)
        migrate_schema(database)
        if is_writable(database):
            update_artifact_locations(database, self.location.directory)

    def _resolve_experiment(self, create: bool, tags: Mapping[str, str] = {}) -> Experiment:
        existing = self.mlflow_client.get_experiment_by_name(self.name)
        if existing and existing.lifecycle_stage == "active":
            return existing
        if not create:
            raise InputError(
                f"There is no MLflow experiment '{self.name}' in {self.location}. Run `tlbench sweep` first."
            )
        if existing:
            self._rename_deleted_experiment(existing.experiment_id)
        artifact_uri = None
        if self.location.database:
            artifact_uri = (self.location.directory / uuid.uuid4().hex[:8]).as_uri()
        tags = {FORMAT_VERSION_TAG: str(FORMAT_VERSION), **_EXPERIMENT_KIND_TAGS, **tags}
        try:
            return self.mlflow_client.get_experiment(
                self.mlflow_client.create_experiment(self.name, artifact_uri, tags)
            )
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return self.mlflow_client.get_experiment_by_name(self.name)  # Another machine created it first.

    def _rename_deleted_experiment(self, experiment_id: str) -> None:
        """Release the name that a deleted experiment blocks. The experiment stays deleted and restorable."""
        self.mlflow_client.restore_experiment(experiment_id)
        self.mlflow_client.rename_experiment(experiment_id, f"{self.name} (deleted, id {experiment_id})")
        self.mlflow_client.delete_experiment(experiment_id)

    def _fetch_all_pages(self, fetch_page: Callable[..., Any]) -> list[Any]:
        results = []
        page_token = None
        with self._translate_errors():
            while True:
                page = fetch_page(max_results=_PAGE_SIZE, page_token=page_token)
                results.extend(page)
                page_token = page.token
                if not page_token:
                    return results


def _get_timestamp_ms() -> int:
    return int(time.time() * 1000)

"""One sweep's stored state: its checkpoint while it runs, and its MLflow run."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from tlbench.evaluation.cross_validation import WorkItem
from tlbench.evaluation.result import EvaluationResult
from tlbench.evaluation.sweep_spec import SweepSpec
from tlbench.exceptions import StorageError
from tlbench.execution.checkpoint import Checkpoint
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.run_reader import RunReader
from tlbench.tracking.run_writer import RunWriter


class FinishedRun(NamedTuple):
    """A result with the MLflow run that holds it."""

    result: EvaluationResult
    reader: RunReader
    writer: RunWriter
    is_reused: bool


class TrackedSweep:
    """A sweep that can be reused, resumed and logged. It ends with either `finished_run` or `failure`."""

    def __init__(self, spec: SweepSpec, client: ExperimentClient, run_config: Mapping[str, Any], rerun: bool) -> None:
        self.spec = spec
        self.records: dict[WorkItem, Any] = {}
        self.finished_run: FinishedRun | None = None
        self.failure: str | None = None
        self.is_open = False
        self._client = client
        self._run_config = run_config
        self._rerun = rerun
        self._checkpoint = Checkpoint(client.location.directory, spec.metadata.identity)
        self._writer: RunWriter | None = None
        self._is_started = False

    @property
    def missing_items(self) -> list[WorkItem]:
        return [item for item in self.spec.items if item not in self.records]

    @property
    def is_complete(self) -> bool:
        return len(self.records) == len(self.spec.items)

    def try_open(self) -> bool:
        """Lock the sweep and load what is stored of it. Return False if another process holds the lock."""
        if not self._checkpoint.acquire_lock():
            return False
        self.is_open = True
        if self._rerun:
            self._checkpoint.delete()
        with suppress(StorageError):  # An unreachable server must not stop the folds.
            self._find_stored_run()
        if not self.finished_run:
            self.records = self._checkpoint.read_records()
        return True

    def _find_stored_run(self) -> None:
        """Resume an unfinished run of the same identity, or reuse a finished one whose tables are intact."""
        writer = RunWriter.find(self._client, self.spec.metadata.identity)
        if writer and not writer.was_finished:
            self._writer = writer
        elif writer and not self._rerun:
            with suppress(StorageError):
                result = writer.open_reader().read_result()
                with suppress(StorageError):  # A read-only store can still be reused.
                    writer.mark_reused(self.spec.metadata)
                self._mark_finished(replace(result, metadata=self.spec.metadata), writer, is_reused=True)

    def start_run(self) -> None:
        """Show the sweep in MLflow as running."""
        if not self._writer:
            self._find_stored_run()
        if not self.finished_run and not self._is_started:
            self._writer = self._writer or RunWriter.create_for(self._client, self.spec.metadata)
            self._writer.start(self.spec.metadata, self._run_config)
            self._is_started = True

    def add_record(self, item: WorkItem, record: Any) -> None:
        self._checkpoint.append_record(item, record)
        self.records[item] = record

    def finish(self) -> None:
        """Log the complete sweep. If that fails, the checkpoint stays for the next attempt."""
        try:
            self.start_run()
            if self._writer and not self.finished_run:
                result = self.spec.build_result(self.records)
                self._writer.write_result(result)
                self._mark_finished(result, self._writer, is_reused=False)
        except StorageError as error:
            self._writer = None  # The run may have been deleted meanwhile.
            self._is_started = False
            self.failure = (
                f"{self.spec.name} is computed but not logged. {error} Its folds are kept: run the same command again."
            )

    def _mark_finished(self, result: EvaluationResult, writer: RunWriter, *, is_reused: bool) -> None:
        self.finished_run = FinishedRun(result, writer.open_reader(), writer, is_reused)
        self.failure = None
        self.records = {}
        self._checkpoint.delete()
        self.close()

    def fail(self, item: WorkItem, cause: object) -> None:
        self.failure = f"{self.spec.tuner.pipeline.name} failed on {self.spec.describe_item(item)}: {cause}"
        self.close("FAILED", self.failure)

    def close(self, status: str = "KILLED", message: str = "Stopped before it finished.") -> None:
        """Release the lock, and end the run with `status` if it is unfinished."""
        if self.is_open and self._writer and not self.finished_run:
            with suppress(StorageError):
                self._writer.abort(status, message)
        self.is_open = False
        self._checkpoint.release_lock()

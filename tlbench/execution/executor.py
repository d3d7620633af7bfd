"""The contract of an executor of work items, and the executor that runs them in the calling thread."""

import traceback
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tlbench.evaluation.cross_validation import Work, WorkItem
from tlbench.evaluation.result import EvaluationResult
from tlbench.evaluation.sweep_spec import SweepSpec
from tlbench.exceptions import FitError, TlbenchError, capture_warnings, format_exception
from tlbench.methods.rows import Rows
from tlbench.solvers.linalg.threads import get_threadpool_controller
from tlbench.utils import fit_counter


class ItemOutput(NamedTuple):
    """A work item's record, and the warnings that it raised by their source location."""

    record: Any
    warnings: dict[str, str]


class Outcome(NamedTuple):
    """A finished or failed work item. `owner` is the value that was passed to `Executor.submit`."""

    owner: Any
    item: WorkItem
    value: ItemOutput | BaseException


class WorkerLostError(Exception):
    """A worker process ended while it held the item, which may or may not be the cause."""


@contextmanager
def apply_worker_settings() -> Iterator[dict[str, str]]:
    """Limit BLAS to one thread and capture warnings, for the whole process. Yield the captured warnings."""
    with get_threadpool_controller().limit(limits=1), capture_warnings() as warnings:
        yield warnings


def compute_record(work: Work, item: WorkItem, rows: Rows) -> Any:
    """Compute an item's record, and convert any failure to a TlbenchError."""
    try:
        with np.errstate(under="ignore"):
            return work.run(item, rows)
    except TlbenchError:
        raise
    except (Exception, SystemExit) as error:  # A plugin's own exception class may not unpickle in the driver.
        raise FitError(format_exception(error)) from error


def run_item(work: Work, item: WorkItem, rows: Rows) -> ItemOutput:
    """Compute an item's record under a worker's settings."""
    with apply_worker_settings() as warnings:
        return ItemOutput(compute_record(work, item, rows), warnings)


def compute_result(spec: SweepSpec) -> EvaluationResult:
    """Compute a whole sweep in the calling thread, without a checkpoint and without MLflow."""
    records: dict[WorkItem, Any] = {}
    for _, (first, *rest) in groupby(spec.items, key=spec.get_rows_key):
        work = spec.build_work(first)
        rows = spec.build_rows(first)
        records |= {item: run_item(work, item, rows).record for item in (first, *rest)}
    return spec.build_result(records)


class Executor(ABC):
    """Runs work items, and reports their outcomes in any order."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of items that are queued or running."""

    @abstractmethod
    def submit(self, owner: Hashable, items: Sequence[WorkItem], work: Work, rows: Any, *, urgent: bool) -> None:
        """Queue items. `rows` is what `share_rows` returned."""

    @abstractmethod
    def collect(self) -> list[Outcome]:
        """Return the outcomes that are ready, after a short wait if there are none."""

    @abstractmethod
    def cancel(self, owner: Hashable | None = None) -> None:
        """Drop the items of one owner, or of all."""

    def has_capacity(self, queue_depth: int) -> bool:
        """Return whether to submit more. By default only when idle, since each queued sweep holds its rows."""
        return not len(self)

    def share_rows(self, rows: Rows) -> Any:
        """Return a handle by which any number of items can use `rows`."""
        return rows

    def is_lost(self, rows_handle: Any) -> bool:
        """Return whether the rows behind a handle must be shared again."""
        return False

    def wait_for_cancelled(self) -> None:  # noqa: B027
        """Wait until no cancelled item can crash a worker."""

    def get_fit_count(self) -> int:
        """Return the number of models fitted so far, counted from an arbitrary start."""
        return fit_counter.get_fit_count()


class SerialExecutor(Executor):
    """Runs one item at a time in the calling thread, where a debugger can follow it."""

    def __init__(self) -> None:
        self._queue: deque[tuple[Hashable, WorkItem, Work, Rows]] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def submit(self, owner: Hashable, items: Sequence[WorkItem], work: Work, rows: Any, *, urgent: bool) -> None:
        self._queue.extend((owner, item, work, rows) for item in items)

    def collect(self) -> list[Outcome]:
        owner, item, work, rows = self._queue.popleft()
        try:
            return [Outcome(owner, item, run_item(work, item, rows))]
        except TlbenchError as error:
            if error.__cause__:
                traceback.print_exception(error.__cause__)
            return [Outcome(owner, item, error)]

    def cancel(self, owner: Hashable | None = None) -> None:
        self._queue = deque(entry for entry in self._queue if owner not in (None, entry[0]))

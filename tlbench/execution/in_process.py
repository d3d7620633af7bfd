"""Run Dask tasks on threads of this process, which start at once and share one copy of the data.

Dask would serialise a task's arguments even within a process. So a task carries only a key into `_SHARED_OBJECTS`.
"""

import concurrent.futures
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from distributed import Client

from tlbench.evaluation.cross_validation import Work, WorkItem
from tlbench.execution.dask_executor import DaskExecutor
from tlbench.execution.executor import ItemOutput, Outcome, apply_worker_settings, compute_record
from tlbench.execution.local_cluster import start_in_process_cluster
from tlbench.model_selection.search import suppress_optuna_logs

Value = TypeVar("Value")

_SHARED_OBJECTS: dict[str, Any] = {}


@contextmanager
def _share_object(value: object) -> Iterator[str]:
    key = f"shared{uuid.uuid4().hex}"
    _SHARED_OBJECTS[key] = value
    try:
        yield key
    finally:
        del _SHARED_OBJECTS[key]


def _run_shared_item(item: WorkItem, shared_key: str) -> ItemOutput:
    work, rows, warnings = _SHARED_OBJECTS[shared_key]
    return ItemOutput(compute_record(work, item, rows), dict(warnings))


class InProcessExecutor(DaskExecutor):
    """Runs items on an in-process cluster. Between sweeps it is idle, so that preparing rows has every core."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._busy_scope = ExitStack()
        self._warnings: dict[str, str] = {}

    def submit(self, owner: Hashable, items: Sequence[WorkItem], work: Work, rows: Any, *, urgent: bool) -> None:
        if not len(self):
            # These settings are process-wide. Items overlap and may outlast Ctrl-C, so none may restore them itself.
            self._warnings = self._busy_scope.enter_context(apply_worker_settings())
            self._busy_scope.enter_context(suppress_optuna_logs())
        key = self._busy_scope.enter_context(_share_object((work, rows, self._warnings)))
        self._map_items(owner, _run_shared_item, items, key, urgent, shared_key=key)

    def collect(self) -> list[Outcome]:
        outcomes = super().collect()
        self._release_if_idle()
        return outcomes

    def cancel(self, owner: Hashable | None = None) -> None:
        super().cancel(owner)
        self._release_if_idle()

    def _release_if_idle(self) -> None:
        if not len(self):
            self._busy_scope.close()


@contextmanager
def open_in_process_executor(thread_count: int) -> Iterator[InProcessExecutor]:
    """Start an in-process cluster, and yield its executor."""
    with start_in_process_cluster(thread_count) as client:
        executor = InProcessExecutor(client)
        try:
            yield executor
        finally:
            executor.cancel()


def _call_shared_function(shared_key: str) -> None:
    function, outcome = _SHARED_OBJECTS[shared_key]
    try:
        outcome.set_result(function())
    except BaseException as error:
        outcome.set_exception(error)


def call_in_process(function: Callable[[], Value]) -> Value:
    """Call `function` as one task of an in-process cluster. Neither it nor its result is serialised."""
    outcome: concurrent.futures.Future[Value] = concurrent.futures.Future()
    with start_in_process_cluster(1) as client, _share_object((function, outcome)) as key:
        client.submit(_call_shared_function, key).result()
    return outcome.result()

"""Run work items as Dask tasks, and collect their outcomes as they finish."""

import asyncio
import queue
import time
import uuid
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError

from tlbench.evaluation.cross_validation import Work, WorkItem
from tlbench.exceptions import ClusterError, InputError, TlbenchError
from tlbench.execution.executor import Executor, Outcome, WorkerLostError
from tlbench.execution.remote_task import (
    REINSTALL_HINT,
    SerializedWork,
    get_process_name,
    is_any_running,
    run_remote_item,
)
from tlbench.methods.rows import Rows
from tlbench.methods.source_hashing import CORE_DIGEST
from tlbench.utils import fit_counter
from tlbench.utils.pickling import serialize

_CONNECTION_LOST = "The connection to the Dask scheduler was lost. Finished folds are kept: run the same command again."
_COLLECT_TIMEOUT = 0.1  # seconds
_POLL_INTERVAL = 2  # seconds between queries for the thread count and for orphaned tasks


@contextmanager
def translate_connection_errors() -> Iterator[None]:
    """Convert the errors of a lost scheduler to ClusterError."""
    try:
        yield
    except (OSError, CancelledError, ClosedClientError) as error:
        raise ClusterError(_CONNECTION_LOST) from error


def convert_task_error(error: BaseException) -> BaseException:
    """Return a TlbenchError. An item converts its own failures, so any other error arose before it could start."""
    if isinstance(error, TlbenchError):
        return error
    return ClusterError(f"The cluster cannot run tlbench: {type(error).__name__}: {error}. {REINSTALL_HINT}")


class _PendingItem(NamedTuple):
    owner: Hashable
    item: WorkItem
    inputs: Sequence[Future]


class DaskExecutor(Executor):
    """Tracks the futures of submitted items. Subclasses decide how work and rows reach the workers."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._pending: dict[Future, _PendingItem] = {}
        self._finished: queue.SimpleQueue[tuple[Future, Any]] = queue.SimpleQueue()

    def __len__(self) -> int:
        return len(self._pending)

    def _map_items(
        self,
        owner: Hashable,
        function: Callable[..., Any],
        items: Sequence[WorkItem],
        key: str,
        urgent: bool,
        **inputs: Any,
    ) -> None:
        """Submit `function(item, **inputs)` for each item."""
        # A common key prefix makes the items one task group, which Dask assigns as workers become free.
        keys = [(key, index) for index in range(len(items))]
        futures = self._client.map(function, items, key=keys, fifo_timeout="0ms", priority=int(urgent), **inputs)
        input_futures = [value for value in inputs.values() if isinstance(value, Future)]
        for future, item in zip(futures, items):
            self._pending[future] = _PendingItem(owner, item, input_futures)
            self._client.loop.add_callback(self._fetch_result, future)

    async def _fetch_result(self, future: Future) -> None:
        # Dask's `as_completed` never reports a result that is lost with one worker and then fails on the next.
        try:
            value = await self._client.gather(future, asynchronous=True)
        except (KilledWorker, CancelledError, asyncio.CancelledError):
            value = WorkerLostError()
        except Exception as error:
            value = convert_task_error(error) if future.status == "error" else ClusterError(_CONNECTION_LOST)
        self._finished.put((future, value))

    def collect(self) -> list[Outcome]:
        finished = []
        with suppress(queue.Empty):
            finished.append(self._finished.get(timeout=_COLLECT_TIMEOUT))
        if self._client.status != "running":
            raise ClusterError(_CONNECTION_LOST)
        finished += [self._finished.get() for _ in range(self._finished.qsize())]
        outcomes = []
        for future, value in finished:
            if pending := self._pending.pop(future, None):
                outcomes.append(Outcome(pending.owner, pending.item, value))
                future.release()
        return outcomes

    def cancel(self, owner: Hashable | None = None) -> None:
        """Drop the items of one owner, or of all. Those that have started cannot be stopped."""
        for future in self._select_futures(owner):
            del self._pending[future]
            future.release()  # Unlike Client.cancel, this does not wait for a scheduler that may be gone.

    def _select_futures(self, owner: Hashable | None) -> list[Future]:
        return [future for future, pending in self._pending.items() if owner in (None, pending.owner)]


class RemoteExecutor(DaskExecutor):
    """Runs items on worker processes, which receive serialised copies of the work and the rows."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._cancelled_keys: set[str] = set()
        self._thread_count = 1
        self._thread_count_expiry = 0.0
        self._next_orphan_check = 0.0

    @translate_connection_errors()
    def has_capacity(self, queue_depth: int) -> bool:
        """Return whether fewer than `queue_depth` items are pending for each worker thread."""
        if time.monotonic() >= self._thread_count_expiry:
            self._thread_count = sum(self._client.nthreads().values()) or 1
            self._thread_count_expiry = time.monotonic() + _POLL_INTERVAL
        return len(self) < queue_depth * self._thread_count

    @translate_connection_errors()
    def _submit_data(self, key: str, constructor: Callable[..., Any], *arguments: Any) -> Future:
        """Send data as a task with its own key, so that it is sent once and is rebuilt if its worker dies."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(constructor, *arguments, key=key, priority=2)

    def share_rows(self, rows: Rows) -> Future:
        # Dask sends arrays without copying them, but would copy a pickle several times.
        return self._submit_data(f"rows{uuid.uuid4().hex}", Rows, *rows.arguments())

    def is_lost(self, rows_handle: Future) -> bool:
        return rows_handle.status in ("error", "cancelled")

    @translate_connection_errors()
    def submit(self, owner: Hashable, items: Sequence[WorkItem], work: Work, rows: Future, *, urgent: bool) -> None:
        key = f"sweep{uuid.uuid4().hex}"
        package_digests = work.tuner.identity.sources
        try:
            content = serialize(work)
        except Exception as error:
            raise InputError(f"It cannot be sent to the workers: {error}. --workers 0 needs none.") from error
        arguments = key, content, CORE_DIGEST, package_digests, get_process_name()
        serialized_work = self._submit_data(f"work{key}", SerializedWork, *arguments)
        self._map_items(owner, run_remote_item, items, key, urgent, rows=rows, work=serialized_work)

    def collect(self) -> list[Outcome]:
        if self._finished.empty() and self._client.status == "running" and time.monotonic() >= self._next_orphan_check:
            self._report_orphans()
        return super().collect()

    def _report_orphans(self) -> None:
        """Report the items whose input died with a worker, which Dask leaves pending for ever."""
        for future, pending in self._pending.items():
            failed_inputs = [value for value in pending.inputs if value.status == "error"]
            if any(isinstance(value.exception(), KilledWorker) for value in failed_inputs):
                self._finished.put((future, WorkerLostError()))
        self._next_orphan_check = time.monotonic() + _POLL_INTERVAL

    def cancel(self, owner: Hashable | None = None) -> None:
        self._cancelled_keys.update(future.key[0] for future in self._select_futures(owner))
        super().cancel(owner)

    @translate_connection_errors()
    def wait_for_cancelled(self) -> None:
        """Wait until no cancelled item is running. By then the scheduler knows of every worker that one killed."""
        while self._cancelled_keys:
            time.sleep(0.1)
            responses = self._client.run(is_any_running, self._cancelled_keys, on_error="return")
            if not any(response is True or isinstance(response, OSError) for response in responses.values()):
                self._cancelled_keys.clear()

    def get_fit_count(self) -> int:
        with suppress(OSError, CancelledError, ClosedClientError):
            return sum(self._client.run(fit_counter.get_fit_count, on_error="ignore").values())
        return 0

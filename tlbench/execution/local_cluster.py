"""Dask clusters on this machine: with worker processes, or with one threaded worker in this process.

Dask's own process clusters do not fit. `LocalCluster` runs the user's script again in each worker, and
`SubprocessCluster` starts a scheduler and nannies in processes that outlive a killed driver.
"""

import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster

from tlbench import rules
from tlbench.utils import limits

_WORKER_CONNECT_TIMEOUT = "5s"  # Peers retry a dead worker for this long, and results are delayed meanwhile.
_SUPERVISOR_INTERVAL = 0.2  # seconds
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__LOW_LEVEL_LOG_LENGTH": "0",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": _WORKER_CONNECT_TIMEOUT,
}
_DASK_CONFIG = {
    # Dask would blame every task that was queued at a dead worker, so the job decides what to retry.
    "distributed.scheduler.allowed-failures": 0,
    # Folds take milliseconds, so queue several at each worker.
    "distributed.scheduler.worker-saturation": 4,
    "distributed.scheduler.work-stealing-interval": "100ms",
    # Disable worker-ttl, so that a system suspend does not mark workers as lost.
    "distributed.scheduler.worker-ttl": None,
    "distributed.comm.timeouts.connect": _WORKER_CONNECT_TIMEOUT,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # The log of messages would keep their data alive.
    "distributed.admin.low-level-log-length": 0,
}


@contextmanager
def silence_dask_logs() -> Iterator[None]:
    """Drop Dask's log records. It logs pages about a dead worker, which the job reports in one line."""

    def reject_record(record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(reject_record)
            stack.callback(handler.removeFilter, reject_record)
        yield


@contextmanager
def _start_scheduler(**worker_options: Any) -> Iterator[tuple[Client, str]]:
    """Start a scheduler on 127.0.0.1 in this process. Yield its client, and a scratch directory for workers."""
    with (
        silence_dask_logs(),
        dask.config.set(_DASK_CONFIG),
        tempfile.TemporaryDirectory(prefix="tlbench-", ignore_cleanup_errors=True) as scratch_directory,
        LocalCluster(
            processes=False,
            protocol="tcp://",  # The default, inproc, looks up a route to the internet.
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=False,
            local_directory=scratch_directory,
            **worker_options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client, scratch_directory


@contextmanager
def start_in_process_cluster(thread_count: int) -> Iterator[Client]:
    """Start a cluster whose one worker runs `thread_count` threads of this process."""
    options = {"n_workers": 1, "threads_per_worker": thread_count, "memory_limit": 0}
    with _start_scheduler(worker_dashboard_address="127.0.0.1:0", **options) as (client, _):
        try:
            yield client
        finally:
            for worker in client.cluster.workers.values():
                client.sync(worker.close, executor_wait=False)  # After Ctrl-C, do not wait for running tasks.


def _supervise_workers(count: int, address: str, scratch_directory: str, stop_event: threading.Event) -> None:
    """Start worker processes and replace those that die. On Linux they end with the thread that runs this."""
    search_path = os.pathsep.join(str(Path(directory).resolve()) for directory in sys.path)
    processes: list[subprocess.Popen[bytes]] = []
    while not stop_event.is_set():
        processes = [process for process in processes if process.poll() is None]
        for _ in range(count - len(processes)):
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "tlbench.execution.worker", address, scratch_directory, str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a plugin prints must not end up in --json output.
                env={**os.environ, **_WORKER_ENVIRONMENT, "PYTHONPATH": search_path},
                start_new_session=True,  # Ctrl-C goes to the driver alone, which stops the workers.
            )
            processes.append(worker)
        stop_event.wait(_SUPERVISOR_INTERVAL)
    for process in processes:
        process.kill()
    for process in processes:
        process.wait()


@contextmanager
def local_cluster(workers: int | None = None) -> Iterator[Client]:
    """Start a cluster on 127.0.0.1 that many sweeps can share. Use it in a `with` statement.

    Parameters
    ----------
    workers : int, optional
        One for each core by default.

    Yields
    ------
    distributed.Client
        To pass as `scheduler`.
    """
    if workers is not None:
        rules.COUNT.check("workers", workers)
    with _start_scheduler(n_workers=0) as (client, scratch_directory):
        stop_event = threading.Event()
        arguments = workers or limits.get_cpu_count(), client.scheduler.address, scratch_directory, stop_event
        supervisor = threading.Thread(target=_supervise_workers, args=arguments, daemon=True)
        supervisor.start()
        try:
            yield client
        finally:
            stop_event.set()
            supervisor.join()

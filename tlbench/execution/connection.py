"""Connect to the user's Dask cluster, and check that its workers have the driver's code."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Client

from tlbench.exceptions import ClusterError, InputError
from tlbench.execution.dask_executor import convert_task_error, translate_connection_errors
from tlbench.execution.local_cluster import silence_dask_logs
from tlbench.execution.remote_task import check_code
from tlbench.methods.source_hashing import CORE_DIGEST

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 8  # seconds


@contextmanager
def connect_scheduler(scheduler: Any, package_digests: Mapping[str, str]) -> Iterator[Client]:
    """Yield a client for an address, a scheduler file, a cluster or a client."""
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            stack.enter_context(silence_dask_logs())
            client = _create_client(scheduler)
            stack.callback(_close_client, client)
        _check_workers(client, package_digests)
        yield client


def _create_client(scheduler: Any) -> Client:
    if hasattr(scheduler, "scheduler_address"):
        return Client(scheduler, set_as_default=False)
    location = os.fspath(scheduler) if isinstance(scheduler, os.PathLike) else str(scheduler)
    if ":" not in location and not Path(location).is_file():
        raise InputError(f"Scheduler '{location}' is neither an address such as tcp://host:8786 nor a scheduler file.")
    try:
        keyword = "scheduler_file" if Path(location).is_file() else "address"
        return Client(**{keyword: location}, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, KeyError) as error:
        raise ClusterError(f"Cannot reach the Dask scheduler at {location}: {error}") from error


def _close_client(client: Client) -> None:
    with suppress(OSError):
        client.close(timeout=2)


def _check_workers(client: Client, package_digests: Mapping[str, str]) -> None:
    """Check the present workers before any run exists. Those that join later are checked by their first item."""
    with translate_connection_errors():
        responses = list(client.run(check_code, CORE_DIGEST, package_digests, on_error="return").values())
        if not responses:  # An adaptive cluster grows only for a task.
            log.info("Waiting for a worker to join the cluster.")
            responses = [client.submit(check_code, CORE_DIGEST, package_digests, pure=False).exception()]
    if errors := [response for response in responses if response is not None]:
        raise convert_task_error(errors[0])

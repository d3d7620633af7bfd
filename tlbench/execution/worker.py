"""A worker process of the local cluster: `python -m tlbench.execution.worker ADDRESS SCRATCH_DIRECTORY DRIVER_PID`."""

import asyncio
import ctypes
import logging
import os
import signal
import sys
import threading
import time

import psutil

_PR_SET_PDEATHSIG = 1


def _wait_and_exit(driver_pid: int) -> None:
    while psutil.pid_exists(driver_pid):
        time.sleep(0.5)
    os._exit(0)


def _bind_lifetime_to_driver(driver_pid: int) -> None:
    if sys.platform == "linux":
        # The kernel also ends a worker that is stuck where no Python thread can run.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != driver_pid:
            sys.exit()
    else:
        threading.Thread(target=_wait_and_exit, args=(driver_pid,), daemon=True).start()


async def _run_worker(address: str, scratch_directory: str) -> None:
    from distributed import Worker

    # Import these now, while the driver is importing MLflow.
    import tlbench.execution.remote_task
    import tlbench.model_selection.search  # noqa: F401

    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)  # The driver reports failures.
    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with Worker(address, nthreads=1, memory_limit=0, local_directory=scratch_directory, **loopback) as worker:
        await worker.finished()


if __name__ == "__main__":
    address, scratch_directory, driver_pid = sys.argv[1:]
    _bind_lifetime_to_driver(int(driver_pid))
    asyncio.run(_run_worker(address, scratch_directory))
    os._exit(0)

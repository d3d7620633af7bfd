"""Choose where a job runs: in the calling thread, on an in-process cluster, or on worker processes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from tlbench.evaluation.checks import check_memory, needs_kernel
from tlbench.evaluation.sweep_spec import SweepSpec
from tlbench.execution.executor import Executor, SerialExecutor
from tlbench.solvers.svm.solver import log_pending_compilation
from tlbench.utils import limits

Value = TypeVar("Value")

_LARGE_MATRIX_SIZE = 2_000_000
_CALLS_PER_FOLD = 20  # besides its trials
_WORKER_STARTUP_CALLS = 10_000  # This many take about as long as starting a worker process.


def _estimate_python_calls(spec: SweepSpec) -> int:
    """Estimate the work that holds the GIL. What grows with the data runs in BLAS and Numba, which release it."""
    tuner = spec.tuner
    fits_per_trial = tuner.settings.inner_splits if any(part.uses_labels for part in tuner.pipeline.parts) else 1
    return spec.count_steps(spec.items) * (_CALLS_PER_FOLD + tuner.max_trial_count * fits_per_trial)


def _is_large_and_tall(spec: SweepSpec) -> bool:
    design = spec.design
    return len(design.row_indices) * design.data.X.shape[1] >= _LARGE_MATRIX_SIZE and not needs_kernel(
        design, spec.tuner
    )


def should_run_in_process(specs: Sequence[SweepSpec], workers: int | None) -> bool:
    """Return whether worker processes would each need a copy of large rows, or take longer to start than they save.

    A plugin may crash or not be thread-safe, and so always gets processes.
    """
    if not all(spec.uses_all_features and spec.tuner.is_built_in for spec in specs):
        return False
    if all(map(_is_large_and_tall, specs)):
        return True
    return workers is None and sum(map(_estimate_python_calls, specs)) <= _WORKER_STARTUP_CALLS


@contextmanager
def open_executor(specs: Sequence[SweepSpec], workers: int | None, scheduler: Any) -> Iterator[Executor]:
    """Yield an executor for `specs`. Dask is imported only if it is used."""
    if scheduler is not None:
        from tlbench.execution.connection import connect_scheduler
        from tlbench.execution.dask_executor import RemoteExecutor

        package_digests = {name: digest for spec in specs for name, digest in spec.tuner.identity.sources.items()}
        with connect_scheduler(scheduler, package_digests) as client:
            yield RemoteExecutor(client)
        return

    worker_count = 1 if workers == 0 else workers or limits.get_cpu_count()
    for spec in specs:
        check_memory(spec.design, spec.tuner, worker_count, spec.uses_all_features)
    log_pending_compilation()
    if workers == 0:
        yield SerialExecutor()
    elif should_run_in_process(specs, workers):
        from tlbench.execution.in_process import open_in_process_executor

        with open_in_process_executor(worker_count) as executor:
            yield executor
    else:
        from tlbench.execution.dask_executor import RemoteExecutor
        from tlbench.execution.local_cluster import local_cluster

        with local_cluster(worker_count) as client:
            yield RemoteExecutor(client)


def run_single_task(function: Callable[[], Value], workers: int | None) -> Value:
    """Run a job that is one task: on an in-process cluster or, if `workers` is 0, in the calling thread."""
    log_pending_compilation()
    if workers == 0:
        return function()
    from tlbench.execution.in_process import call_in_process

    return call_in_process(function)

"""The choice between threads and worker processes, and their equivalence."""

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import optuna
import pytest
from optuna.samplers import RandomSampler
from sklearn.linear_model import RidgeClassifier
from threadpoolctl import threadpool_info, threadpool_limits

import tlbench
from tests.helpers import build_sweep_rows, make_data, plan_sweep, wait_until
from tlbench import SweepsFailed
from tlbench.execution.backends import should_run_in_process
from tlbench.execution.in_process import open_in_process_executor
from tlbench.methods.svm import Svm
from tlbench.model_selection.search import suppress_optuna_logs


class SvmSubclass(Svm):
    name = "subclass"


def test_in_process_plugin_needs_no_pickling_and_prints_traceback(sweep, capsys):
    class UnpicklableMethod(tlbench.ClassifierMethod):
        name = "local"
        stream = (letter for letter in "unpicklable")

        def fit(self, rows, labels):
            raise KeyError(os.getpid())

    with pytest.raises(SweepsFailed, match="cannot be sent to the workers"):
        sweep(make_data(), UnpicklableMethod(), "A->B")
    with pytest.raises(SweepsFailed, match=f"KeyError: {os.getpid()}"):
        sweep(make_data(), UnpicklableMethod(), "A->B", scheduler=None, workers=0)
    assert "raise KeyError(os.getpid())" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("method", "settings", "workers", "expected"),
    [
        ("disvm", {}, None, True),
        ("disvm", {}, 1, False),
        ("disvm", {"permutations": 1000}, None, False),
        ("jda", {"repeats": 10}, None, False),
        ("svm", {"search": RandomSampler()}, None, False),
        (SvmSubclass(), {}, None, False),
        (tlbench.SklearnClassifier("ridge", RidgeClassifier()), {}, None, False),
    ],
)
def test_only_short_builtin_jobs_run_on_threads(method, settings, workers, expected):
    assert should_run_in_process([plan_sweep(make_data(), method, **settings)], workers) == expected


@pytest.mark.slow
def test_threads_match_workers_and_restore_global_state(sweep):
    request = make_data(), ["disvm", "adaptive-rls", "pca"], "A->B"
    worker_results = sweep(*request)
    hook = warnings.showwarning
    with threadpool_limits(2):
        initial_state = threadpool_info(), optuna.logging.get_verbosity()
        thread_results = sweep(*request, scheduler=None, rerun=True)
        assert (threadpool_info(), optuna.logging.get_verbosity()) == initial_state
    assert warnings.showwarning is hook
    assert [result.metrics for result in thread_results] == [result.metrics for result in worker_results]


def test_item_outliving_executor_restores_global_state():
    class BlockingWork:
        def run(self, item, rows):
            with suppress_optuna_logs():
                started_threads.append(threading.current_thread())
                assert released.wait(60)

    started_threads = []
    released = threading.Event()
    with threadpool_limits(2):
        initial_state = threadpool_info(), optuna.logging.get_verbosity(), warnings.showwarning
        with open_in_process_executor(1) as executor:
            executor.submit("owner", [None], BlockingWork(), None, urgent=False)
            wait_until(lambda: started_threads)
        released.set()
        started_threads[0].join()
        assert (threadpool_info(), optuna.logging.get_verbosity(), warnings.showwarning) == initial_state


def test_two_threads_fit_concurrently():
    class BarrierMethod(tlbench.ClassifierMethod):
        name = "barrier"

        def fit(self, rows, labels):
            barrier.wait(20)
            return lambda new: new.X[:, 0]

    barrier = threading.Barrier(2)
    sweep = plan_sweep(make_data(), "svm")
    pipeline = tlbench.pipeline(BarrierMethod())
    rows = build_sweep_rows(sweep)
    assert pipeline.identities
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: pipeline.fit(rows, sweep.design.y, {}).decisions, range(2))
    assert (first == second).all()

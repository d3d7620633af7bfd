"""Short jobs run as tasks of an in-process Dask cluster."""

import os
import threading

import pytest
from distributed import get_worker

import tlbench
from tests.helpers import make_data
from tlbench.evaluation.nested import Tuner
from tlbench.execution import in_process


@pytest.fixture
def search_locations(monkeypatch):
    """The process of each search, and the host of its Dask worker. A search fails outside a Dask task."""
    locations = []
    search_parameters = Tuner.search_parameters

    def record_location(*arguments):
        locations.append((os.getpid(), get_worker().address.partition("://")[2].partition(":")[0]))
        return search_parameters(*arguments)

    monkeypatch.setattr(Tuner, "search_parameters", record_location)
    return locations


def test_default_sweep_runs_each_fold_as_a_dask_task(working_directory, search_locations):
    tlbench.sweep(make_data(), "disvm", "A->B", repeats=1, inner_splits=2)
    assert search_locations == [(os.getpid(), "127.0.0.1")] * 5
    assert not in_process._SHARED_OBJECTS


def test_fit_runs_as_a_dask_task(working_directory, search_locations):
    tlbench.fit(make_data(), "rls", "A->B", inner_splits=2)
    assert search_locations == [(os.getpid(), "127.0.0.1")]


def test_call_returns_objects_and_raises_errors_without_serialising_them():
    lock = threading.Lock()
    assert in_process.call_in_process(lambda: lock) is lock
    with pytest.raises(ZeroDivisionError):
        in_process.call_in_process(lambda: 1 / 0)

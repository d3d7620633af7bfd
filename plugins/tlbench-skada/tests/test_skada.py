import numpy as np
import pytest
import sklearn
import tlbench_skada
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import tlbench

METHODS = tlbench_skada.tlbench_methods()


def make_shifted_rows():
    is_target = np.arange(40) % 2 == 1
    X = np.random.default_rng(0).normal(size=(40, 3)) + is_target[:, None]
    return tlbench.Rows(X, is_target, is_target.astype(int), np.zeros(40, int), np.ones((40, 1)), 3)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_method_satisfies_contract_and_restores_sklearn_config(method):
    initial_config = sklearn.get_config()
    tlbench.check_method(method)
    assert sklearn.get_config() == initial_config


def test_transport_between_equal_sized_domains_solves_linear_assignment():
    rows = make_shifted_rows()
    source = rows.X[~rows.is_target]
    target = rows.X[rows.is_target]
    _, assigned_indices = linear_sum_assignment(cdist(source, target, "sqeuclidean"))
    np.testing.assert_allclose(
        tlbench_skada.Transport().fit(rows, None)(rows)[~rows.is_target], target[assigned_indices]
    )


def test_reweighting_moves_the_source_mean_towards_the_target():
    rows = make_shifted_rows()
    method = tlbench_skada.MeanMatchingReweighting()
    source = rows.X[~rows.is_target]
    target_mean = rows.X[rows.is_target].mean(axis=0)
    weighted_mean = np.average(source, axis=0, weights=method.compute_sample_weights(rows)[~rows.is_target])
    assert np.linalg.norm(weighted_mean - target_mean) < 0.7 * np.linalg.norm(source.mean(axis=0) - target_mean)


def test_installed_plugin_runs_on_workers(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    experiment, subject, _, label = np.indices((2, 6, 2, 2)).reshape(4, -1)
    X = np.random.default_rng(0).normal(size=(48, 20)) + 1.5 * label[:, None]
    data = tlbench.Dataset(X, {"label": label, "experiment": experiment, "subject": subject})
    results = tlbench.sweep(data, [method.name for method in METHODS], "0->1", repeats=1, inner_splits=2, workers=1)
    assert [result.accuracy > 0.8 for result in results] == [True] * 5

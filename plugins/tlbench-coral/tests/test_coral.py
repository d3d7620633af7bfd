import numpy as np
from tlbench_coral import Coral

import tlbench


def test_coral_satisfies_contract():
    tlbench.check_method(Coral())


def test_aligned_source_has_target_mean_and_covariance():
    data = tlbench.load_dataset("stretched")
    is_target = (data.samples["experiment"] == "stretched").to_numpy()
    zeros = np.zeros(len(is_target), int)
    rows = tlbench.Rows(data.X, is_target, is_target.astype(int), zeros, zeros[:, None], data.X.shape[1])
    Z = Coral().fit(rows, None, reg=1e-12)(rows)
    np.testing.assert_allclose(np.cov(Z[~is_target].T), np.cov(data.X[is_target].T), atol=1e-8)
    np.testing.assert_allclose(Z[~is_target].mean(axis=0), data.X[is_target].mean(axis=0))


def test_installed_plugin_runs_on_workers(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    coral, svm = tlbench.sweep("stretched", ["coral", "svm"], "paper", protocol="unsupervised", repeats=1, workers=1)
    assert coral.accuracy > svm.accuracy + 0.1

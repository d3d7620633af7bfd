"""Decision values do not depend on the representation of the features."""

from dataclasses import replace

import numpy as np
import pytest

import tlbench
from tests.helpers import BUILT_IN, REGISTRY, compute_accuracy, evaluate_sweep, make_data
from tlbench import Dataset


def compute_decisions(*arguments, **options):
    return evaluate_sweep(*arguments, **{"folds": 2, "inner_splits": 2, **options}).tables["predictions"]["decision"]


@pytest.mark.parametrize("method", [name for name in BUILT_IN if REGISTRY.methods[name].inner_products])
def test_compressed_rows_match_raw_features(method):
    data = make_data(subjects=6, features=300, effect=0.2)
    raw_method = type("Raw", (type(REGISTRY.methods[method]),), {"inner_products": False})()
    np.testing.assert_allclose(compute_decisions(data, method), compute_decisions(data, raw_method), atol=1e-6)


@pytest.mark.parametrize("method", ["disvm", "disvm-rbf", "centered-svm"])
@pytest.mark.parametrize("scale", [1e-9, 37.0, 1e12])
def test_decisions_are_invariant_to_feature_scale(method, scale):
    data = make_data(features=300, effect=0.15)
    np.testing.assert_allclose(
        compute_decisions(replace(data, X=data.X * scale), method), compute_decisions(data, method), atol=1e-6
    )


def test_decisions_are_invariant_to_large_offset():
    data = make_data(features=300, effect=0.15)
    np.testing.assert_allclose(
        compute_decisions(replace(data, X=data.X + 1e3), "svm"), compute_decisions(data, "svm"), atol=1e-5
    )


def test_decisions_are_invariant_to_row_order():
    data = make_data(effect=0.2)
    order = np.random.default_rng(0).permutation(len(data.X))
    shuffled = Dataset(data.X[order], data.samples.iloc[order])
    np.testing.assert_allclose(np.sort(compute_decisions(shuffled)), np.sort(compute_decisions(data)), atol=1e-6)


@pytest.mark.parametrize("method", ["disvm", "disvm-rbf"])
@pytest.mark.parametrize("features", [30, 400])
def test_disvm_tolerates_large_offsets(method, features):
    data = make_data(effect=2 / np.sqrt(features), features=features)
    baseline_accuracy = compute_accuracy(data, method)
    for X in (data.X + 300, np.hstack([data.X, np.full((80, 5), 1e4)])):
        assert compute_accuracy(replace(data, X=X), method) > baseline_accuracy - 0.06


def test_disvm_estimator_treats_large_offset_as_intercept():
    data = make_data(cell=(0, 0, 0, 1), effect=0.3)
    X = data.X
    y = data.samples["label"]
    covariates = data.samples[["experiment", "subject"]]
    expected = tlbench.DISVM(fit_intercept=True).fit(X, y, covariates).decision_function(X)
    for shifted in (X + 300, X + 1e5):
        decisions = tlbench.DISVM().fit(shifted, y, covariates).decision_function(shifted)
        assert np.corrcoef(decisions, expected)[0, 1] > 0.98

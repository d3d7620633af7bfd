"""The HSIC dependence metric."""

import numpy as np
import pytest

from tests.helpers import evaluate_sweep, make_data
from tlbench.metrics.dependence import compute_hsic


def test_dependence_is_normalized_hsic_and_disvm_reduces_it():
    features = np.random.default_rng(0).normal(size=(12, 2))
    groups = np.arange(12) % 3
    H = np.eye(12) - 1 / 12
    K = H @ features @ features.T @ H
    L = H @ (groups[:, None] == groups) @ H
    assert compute_hsic(features, groups) == pytest.approx(np.trace(K @ L) / np.sqrt(np.trace(K @ K) * np.trace(L @ L)))
    data = make_data(effect=0.15)
    penalized, unpenalized = (
        evaluate_sweep(data, set={"C": 10, "lam": lam}).metrics["hsic_subject"] for lam in (1000, 0)
    )
    assert penalized < unpenalized / 100

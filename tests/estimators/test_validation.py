"""The estimators' handling of memory layouts and of invalid input."""

import numpy as np
import pytest

from tlbench import DISVM, TCA


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2], np.float64],
    ids=["fortran order", "strided", "float64"],
)
def test_decisions_are_independent_of_memory_layout(convert):
    X = np.random.default_rng(0).normal(size=(31, 5000)).astype(np.float32)
    y = np.arange(31) % 3
    expected = DISVM().fit(X, y).decision_function(X)
    np.testing.assert_allclose(DISVM().fit(convert(X), y).decision_function(convert(X)), expected, atol=1e-6)


@pytest.mark.parametrize("feature_count", [5, 5000])
@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_non_finite_value_is_rejected_in_feature_with_zero_weight(feature_count, invalid_value):
    X = np.random.default_rng(0).normal(size=(20, feature_count))
    X[:, -1] = 0
    y = np.arange(20) % 2
    X_invalid = X.copy()
    X_invalid[-1, -1] = invalid_value
    for method in (DISVM().fit(X, y).predict, TCA().fit(X).transform, TCA().fit):
        with pytest.raises(ValueError, match="X contains"):
            method(X_invalid)

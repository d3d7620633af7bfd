"""The batched ridge solver and its estimator against scikit-learn."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeClassifier

from tlbench import RLS
from tlbench.solvers.ridge.solver import encode_class_signs, solve_ridge


@given(
    seed=st.integers(0, 1000),
    feature_count=st.sampled_from([3, 25, 200]),
    class_count=st.integers(2, 4),
    alpha=st.sampled_from([1e-3, 1.0, 1e3]),
)
def test_ridge_matches_ridge_classifier(seed, feature_count, class_count, alpha):
    rng = np.random.default_rng(seed)
    X = 5 + rng.normal(size=(24, feature_count))
    y = np.r_[np.arange(class_count), rng.integers(class_count, size=24 - class_count)]
    train_masks = (rng.random((3, 24)) < 0.8) | (np.arange(24) < class_count)
    ridge = solve_ridge(X, encode_class_signs(y, class_count), train_masks, [alpha])
    for train_mask, decisions in zip(train_masks, ridge.compute_decisions(X)[0]):
        expected = RidgeClassifier(alpha).fit(X[train_mask], y[train_mask]).decision_function(X)
        np.testing.assert_allclose(decisions.squeeze(), expected, atol=1e-6)
        np.testing.assert_allclose(RLS(alpha).fit(X, y, labeled=train_mask).decision_function(X), expected, atol=1e-6)

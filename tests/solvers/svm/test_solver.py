"""The batched SVM solvers: warm starts, the primal problem and the fallback.

Where an interval of intercepts is optimal, every solver must return its midpoint. That rule makes the decision values
unique, although the multipliers need not be.
"""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.solvers.problems import generate_svm_problems
from tlbench import SVM
from tlbench.solvers.svm import solver
from tlbench.solvers.svm.solver import solve_svm_dual, solve_svm_primal

intercepts = st.sampled_from([True, False, "auto"])
class_weights = st.sampled_from([None, "balanced"])


@given(problem=generate_svm_problems(), intercept=intercepts, class_weight=class_weights)
def test_warm_starts_match_cold_starts(problem, intercept, class_weight):
    X, y, _, labeled = problem
    K = X @ X.T
    Cs = [1e4, 1e-3, 0.1, 1, 10]
    train_masks = np.random.default_rng(0).random((4, len(y))) < 0.8
    train_masks[:, [y.argmax(), y.argmin()]] = True
    train_masks[0] = labeled
    options = {"intercept": intercept, "class_weight": class_weight}
    warm_decisions = solve_svm_dual(K, y.astype(int), train_masks, Cs, **options).compute_decisions(K)
    for C_index, C in enumerate(Cs):
        for set_index, train_mask in enumerate(train_masks):
            y_held_out_flipped = np.where(train_mask, y, ~y).astype(int)
            cold_decisions = solve_svm_dual(K, y_held_out_flipped, train_mask[None], [C], **options).compute_decisions(
                K
            )
            np.testing.assert_allclose(warm_decisions[C_index, set_index], cold_decisions[0, 0], atol=1e-6)


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), effect=st.sampled_from([0, 0.5, 3]), intercept=intercepts, class_weight=class_weights)
def test_primal_matches_dual(seed, effect, intercept, class_weight):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, 200, p=[0.5, 0.3, 0.2]) % rng.integers(2, 4)
    X = (rng.normal(size=(200, 4)) + effect * rng.normal(size=(3, 4))[y] + rng.normal(size=4)) / 2
    X[:20] = X[20:40]  # Duplicates make the problem degenerate.
    K = X @ X.T
    train_masks = rng.random((3, 200)) < 0.8
    Cs = [1e-3, 1.0, 1e4]
    options = {"intercept": intercept, "class_weight": class_weight}
    expected = solve_svm_dual(K, y, train_masks, Cs, **options).compute_decisions(K)
    actual = solve_svm_primal(X, y, train_masks, Cs, **options).compute_decisions(X)
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)


def test_active_set_failure_falls_back_to_cvxopt(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20, 3))
    y = np.arange(20) % 2
    expected = SVM().fit(X, y).decision_function(X)
    monkeypatch.setattr(solver, "solve_path", lambda *arguments: None)
    np.testing.assert_allclose(SVM().fit(X, y).decision_function(X), expected, atol=1e-5)

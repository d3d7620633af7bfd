"""SVM and DISVM against Eq. 9 in the primal, LIBSVM and the BrainVoyager manual."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from tests import oracles
from tests.solvers.problems import generate_svm_problems
from tlbench import DISVM, SVM, InputError
from tlbench.exceptions import FitError

kernels = st.sampled_from(["linear", "rbf"])
parametrize_solver = pytest.mark.parametrize("solver", ["active-set", "cvxopt"])


def compute_hinge_loss(decisions, y, class_weight):
    losses = np.maximum(0, 1 - np.where(y, 1, -1) * decisions)
    return np.average(losses, weights=compute_sample_weight(class_weight, y))


def assert_matches_libsvm(model, libsvm_model, X, y):
    """Compare the weight vector, which is unique, and check that the intercept is as good as LIBSVM's.

    If no multiplier is strictly between its bounds, an interval of intercepts is optimal. Rounding error then
    determines whether LIBSVM returns the midpoint or an endpoint.
    """
    scores = model.decision_function(X + 0.1) - model.intercept_
    expected_scores = libsvm_model.decision_function(X + 0.1) - libsvm_model.intercept_
    np.testing.assert_allclose(scores, expected_scores, atol=1e-3)

    decisions = model.decision_function(X)
    loss = compute_hinge_loss(decisions, y, model.class_weight)
    decisions_with_libsvm_intercept = decisions - model.intercept_ + libsvm_model.intercept_
    libsvm_loss = compute_hinge_loss(decisions_with_libsvm_intercept, y, model.class_weight)
    assert libsvm_loss - 1e-3 <= loss <= libsvm_loss + 1e-8


@settings(max_examples=300)
@given(
    problem=generate_svm_problems(), log_C=st.integers(-3, 4), lam=st.sampled_from([0, 0.01, 1, 1000]), kernel=kernels
)
def test_disvm_solves_equation_9(problem, log_C, lam, kernel):
    X, y, covariates, labeled = problem
    C = 10.0**log_C
    model = DISVM(C=C, lam=lam, kernel=kernel, gamma=0.3).fit(X, y, covariates=covariates, labeled=labeled)
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.3)
    expected = oracles.solve_disvm(K, y, covariates, labeled, C, lam)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    problem=generate_svm_problems(),
    log_C=st.integers(-3, 1),
    kernel=kernels,
    class_weight=st.sampled_from([None, "balanced", {True: 3}]),
)
def test_svm_matches_libsvm(problem, log_C, kernel, class_weight):
    X, y, _, _ = problem
    parameters = {"C": 10.0**log_C, "kernel": kernel, "class_weight": class_weight}
    # On a few problems, LIBSVM does not reach this tolerance in minutes.
    libsvm_model = SVC(**parameters, tol=1e-9, max_iter=1_000_000).fit(X, y)
    assume(libsvm_model.fit_status_ == 0)
    assert_matches_libsvm(SVM(**parameters).fit(X, y), libsvm_model, X, y)


@parametrize_solver
def test_non_unique_intercept_is_midpoint_of_optimal_interval(solver):
    X = np.array([0.1, -0.1, 0.6, 0.1, -0.5, 0.4, 1.3, 0.9, -0.7])[:, None]
    y = np.arange(9) % 2 == 0
    parameters = {"C": 0.1, "kernel": "linear", "class_weight": "balanced"}
    model = SVM(**parameters, solver=solver).fit(X, y)
    assert_matches_libsvm(model, SVC(**parameters, tol=1e-9).fit(X, y), X, y)

    # Every multiplier is at its upper bound, so any intercept that keeps all rows inside the margin is optimal.
    scores = X @ model.coef_[0]
    min_intercept = (-1 - scores[~y]).max()
    max_intercept = (1 - scores[y]).min()
    assert max_intercept - min_intercept > 1
    midpoint = (min_intercept + max_intercept) / 2
    assert model.intercept_[0] == pytest.approx(midpoint, abs=1e-6)
    losses = [compute_hinge_loss(scores + b, y, "balanced") for b in (min_intercept, midpoint, max_intercept)]
    assert np.ptp(losses) < 1e-12


@given(problem=generate_svm_problems(), log_C=st.integers(-3, 4), fit_intercept=st.booleans())
def test_cvxopt_matches_active_set(problem, log_C, fit_intercept):
    # Both solvers return the midpoint of the optimal intercepts, which is unique.
    active_set_model = DISVM(C=10.0**log_C, fit_intercept=fit_intercept, solver="active-set").fit(*problem)
    cvxopt_model = DISVM(C=10.0**log_C, fit_intercept=fit_intercept, solver="cvxopt").fit(*problem)
    np.testing.assert_allclose(
        active_set_model.decision_function(problem.X), cvxopt_model.decision_function(problem.X), atol=1e-3
    )


@pytest.mark.parametrize(("C", "w", "b"), [(1, (-0.7, 1.3), -0.325), (np.inf, (-1.25, 2.5), -0.625)])
@parametrize_solver
def test_svm_matches_brainvoyager_example(real_data, C, w, b, solver):
    table = np.loadtxt(real_data / "brainvoyager/example1.mvp", skiprows=3)
    model = SVM(C=C, solver=solver).fit(table[:, 1:], table[:, 0])
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], [*w, b], atol=1e-5)


def test_multiclass_svm_is_one_vs_rest():
    rng = np.random.default_rng(0)
    y = np.array(["cat", "dog", "eel"])[np.arange(60) % 3]
    X = rng.normal(size=(60, 4)) + (y == "dog")[:, None]
    expected_model = OneVsRestClassifier(SVC(kernel="rbf", tol=1e-9)).fit(X, y)
    model = SVM(kernel="rbf").fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected_model.decision_function(X), atol=1e-4)
    assert (model.predict(X) == expected_model.predict(X)).all()


def test_categorical_covariates_are_one_hot_encoded_and_unlabeled_entries_are_ignored():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 8))
    y = np.arange(30) % 2
    site = np.arange(30) % 3
    age = rng.normal(size=30)
    labeled = np.arange(30) % 5 > 0
    expected = DISVM().fit(X, y, np.c_[np.eye(3)[site], age], labeled).coef_
    covariates = pd.DataFrame({"site": np.array(list("abc"))[site], "age": age})
    for labels in (np.where(labeled, y, None), np.where(labeled, y, np.nan), y[labeled]):
        np.testing.assert_allclose(DISVM().fit(X, labels, covariates, labeled).coef_, expected, atol=1e-9)
    with pytest.raises(InputError, match="boolean mask"):
        DISVM().fit(X, y, covariates, labeled.astype(int))


@parametrize_solver
def test_hard_margin_on_inseparable_classes_raises(solver):
    with pytest.raises(FitError, match="finite C"):
        SVM(C=np.inf, solver=solver).fit([[0.0], [1], [2], [3]], [0, 1, 0, 1])


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_scaling_features_is_equivalent_to_scaling_C(scale):
    X = np.random.default_rng(1).normal(size=(60, 5)) + 3
    y = np.arange(60) % 2
    expected = SVM(C=10).fit(X, y).decision_function(X)
    actual = SVM(C=10 / scale**2).fit(X * scale, y).decision_function(X * scale)
    np.testing.assert_allclose(actual, expected, atol=1e-6)

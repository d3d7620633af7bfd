"""The subspace estimators and MEDA against their equations, in limiting cases, and on degenerate input."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from tests import oracles
from tests.helpers import REGISTRY, build_sweep_rows, make_data, plan_sweep
from tests.solvers.problems import TransferProblem, assert_embeddings_close, make_transfer_problem, transfer_problems
from tlbench import JDA, MEDA, MIDA, SMIDA, SSTCA, TCA, InputError, Labels

weights = st.sampled_from([0.01, 1.0, 100.0])
dims = st.integers(2, 6)
parametrize_estimator = pytest.mark.parametrize("estimator_class", [TCA, JDA, SSTCA, MIDA, SMIDA, MEDA])


def fit_estimator(estimator_class, problem, **parameters):
    """Fit an estimator with those parts of `problem` that its `fit` accepts."""
    if issubclass(estimator_class, MIDA):
        fit_parameters = {"covariates": problem.covariates}
    else:
        fit_parameters = {"target": problem.target}
    if estimator_class not in (TCA, MIDA):
        fit_parameters["labeled"] = problem.labeled
    return estimator_class(**parameters).fit(problem.X, problem.y, **fit_parameters)


def compute_output(model, problem, rows=slice(None)):
    """Return the decision values of MEDA, or the embedding of a transformer, for `rows` of `problem`."""
    if isinstance(model, MEDA):
        return model.decision_function(problem.X[rows])
    if isinstance(model, MIDA):
        return model.transform(problem.X[rows], problem.covariates[rows])
    return model.transform(problem.X[rows])


def fit_and_compute_output(estimator_class, problem, **parameters):
    return compute_output(fit_estimator(estimator_class, problem, **parameters), problem)


@given(problem=transfer_problems, dim=dims, mu=weights, normalize=st.booleans())
def test_tca_matches_oracle(problem, dim, mu, normalize):
    embedding = TCA(dim, mu, normalize).fit_transform(problem.X, target=problem.target)
    assert_embeddings_close(embedding, oracles.solve_jda(*problem.fit_arguments, dim, mu, normalize, passes=1))


@given(problem=transfer_problems, dim=dims, mu=weights, normalize=st.booleans())
def test_jda_matches_oracle(problem, dim, mu, normalize):
    embedding = JDA(dim, mu, normalize).fit(*problem.fit_arguments).embedding_
    assert_embeddings_close(embedding, oracles.solve_jda(*problem.fit_arguments, dim, mu, normalize))


@given(
    problem=transfer_problems,
    dim=dims,
    mu=weights,
    lam=st.sampled_from([0, 1, 1e4]),
    label_weight=st.sampled_from([0, 0.5, 0.9]),
)
def test_sstca_matches_oracle(problem, dim, mu, lam, label_weight):
    embedding = SSTCA(dim, mu, lam, label_weight).fit(*problem.fit_arguments).embedding_
    assert_embeddings_close(embedding, oracles.solve_sstca(*problem.fit_arguments, dim, mu, lam, label_weight))


@given(problem=transfer_problems, dim=dims, mu=weights, label_weight=weights, augment=st.booleans())
def test_mida_and_smida_match_oracle(problem, dim, mu, label_weight, augment):
    X, y, _, labeled, covariates = problem
    embedding = SMIDA(dim, mu, label_weight, augment).fit(X, y, covariates, labeled).embedding_
    assert_embeddings_close(embedding, oracles.solve_smida(X, y, covariates, labeled, dim, mu, label_weight, augment))
    embedding = MIDA(dim, mu, augment).fit_transform(X, covariates=covariates)
    assert_embeddings_close(embedding, oracles.solve_smida(X, y, covariates, labeled, dim, mu, 0, augment))


@settings(max_examples=25)
@given(
    problem=transfer_problems,
    dim=dims,
    lam=st.sampled_from([0, 10]),
    eta=weights,
    rho=st.sampled_from([0, 1]),
    kernel=st.sampled_from(["linear", "rbf"]),
)
def test_meda_matches_oracle(problem, dim, lam, eta, rho, kernel):
    scores = oracles.solve_meda(*problem.fit_arguments, dim, lam, eta, rho, kernel)
    expected = scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
    model = MEDA(dim, lam, eta, rho, kernel).fit(*problem.fit_arguments)
    np.testing.assert_allclose(model.decision_function(problem.X), expected, atol=1e-6)


def test_limiting_cases_reduce_to_simpler_methods():
    problem = make_transfer_problem()
    X, y, target, _, covariates = problem
    tca_embedding = TCA(5).fit_transform(X, target=target)
    np.testing.assert_allclose(JDA(5, passes=1).fit(*problem.fit_arguments).embedding_, tca_embedding)
    sstca = SSTCA(5, lam=0, label_weight=0).fit(*problem.fit_arguments)
    np.testing.assert_allclose(sstca.embedding_, tca_embedding, atol=1e-9)

    mida_embedding = MIDA(5).fit_transform(X, covariates=covariates)
    np.testing.assert_allclose(SMIDA(5, label_weight=0).fit(X, y, covariates).embedding_, mida_embedding)

    pca = PCA(5).fit(X)
    regularized_embedding = TCA(5, mu=1e12).fit_transform(X - X.mean(axis=0), target=target)
    assert_embeddings_close(regularized_embedding, pca.transform(X) * pca.singular_values_)


def test_methods_match_estimators():
    data = make_data(features=200, effect=0.2)
    sweep = plan_sweep(data)
    rows = build_sweep_rows(sweep)
    X = data.X / np.sqrt(data.X.var(axis=0).sum())
    y = sweep.design.y
    labeled = sweep.design.fold_generator.build_fold(y, 0).train
    target = rows.is_target
    covariates = rows.covariates

    def run_method(name):
        method = REGISTRY.methods[name]
        labels = Labels(labeled, y[labeled]) if method.uses_labels else None
        return method.fit(rows, labels, **{**method.defaults, "dim": 5})(rows)

    pca_embedding = run_method("pca")
    assert_embeddings_close(pca_embedding - pca_embedding.mean(axis=0), PCA(5, svd_solver="full").fit_transform(X))
    assert_embeddings_close(run_method("tca"), TCA(5).fit_transform(X, target=target))
    assert_embeddings_close(run_method("jda"), JDA(5).fit(X, y, target, labeled).embedding_)
    assert_embeddings_close(run_method("sstca"), SSTCA(5).fit(X, y, target, labeled).embedding_)
    assert_embeddings_close(run_method("mida"), MIDA(5).fit_transform(X, covariates=covariates))
    assert_embeddings_close(run_method("smida"), SMIDA(5).fit(X, y, covariates, labeled).embedding_)
    meda_decisions = MEDA(5).fit(X, y, target, labeled).decision_function(X)
    np.testing.assert_allclose(run_method("meda") @ [-1, 1], meda_decisions, atol=1e-8)
    knn_decisions = REGISTRY.build_pipeline("knn").fit(rows, np.where(labeled, y, -1), {"classifier": "knn"}).decisions
    assert ((knn_decisions.ravel() > 0) == KNeighborsClassifier(1).fit(X[labeled], y[labeled]).predict(X)).all()


@parametrize_estimator
@pytest.mark.parametrize("feature_count", [3, 30, 500])
@pytest.mark.parametrize("scale", [1, 1e5])
def test_dim_above_rank_of_singular_kernel_gives_finite_output(estimator_class, feature_count, scale):
    problem = make_transfer_problem(feature_count=feature_count)
    problem = problem._replace(X=scale * np.vstack([problem.X[:30], problem.X[:30]]))
    output = fit_and_compute_output(estimator_class, problem, dim=1000)
    assert output.dtype == float
    assert np.isfinite(output).all()
    assert output.std() > 0
    if estimator_class is not MEDA:
        max_rank = min(feature_count, 30)
        if issubclass(estimator_class, MIDA):
            max_rank += problem.covariates.shape[1]
        assert output.shape[1] <= max_rank


@parametrize_estimator
@pytest.mark.parametrize("class_names", [(0, 1, 2), (1, 2, 3), (-1, 0, 1), ("a", "b", "c")])
def test_output_is_invariant_to_class_names_and_row_order(estimator_class, class_names):
    problem = make_transfer_problem(class_count=3)
    order = np.argsort(problem.target, kind="stable")
    renamed_problem = problem._replace(y=np.array(class_names)[problem.y])
    sorted_problem = TransferProblem(*(array[order] for array in renamed_problem))
    expected = fit_and_compute_output(estimator_class, problem, dim=5)[order]
    np.testing.assert_allclose(fit_and_compute_output(estimator_class, sorted_problem, dim=5), expected, atol=1e-8)


@pytest.fixture
def problem_with_outlying_class():
    """A problem whose source rows of class 2 are so distant that no target row gets that pseudo-label."""
    problem = make_transfer_problem(class_count=3, labeled_target_fraction=0)
    X = problem.X.copy()
    X[(problem.y == 2) & ~problem.target, 0] += 3
    return problem._replace(X=X)


def test_jda_handles_class_without_pseudo_labels(problem_with_outlying_class):
    problem = problem_with_outlying_class
    expected = oracles.solve_jda(*problem.fit_arguments, dim=5, mu=1.0)
    assert 2 not in oracles.assign_nearest_labels(expected, problem.y, problem.labeled)[problem.target]
    assert_embeddings_close(fit_and_compute_output(JDA, problem, dim=5), expected)


def test_meda_handles_class_without_pseudo_labels(problem_with_outlying_class):
    problem = problem_with_outlying_class
    expected = oracles.solve_meda(*problem.fit_arguments, dim=5, lam=10, eta=0.1, rho=1, kernel="rbf")
    np.testing.assert_allclose(fit_and_compute_output(MEDA, problem, dim=5), expected, atol=1e-6)


@pytest.mark.parametrize("estimator_class", [TCA, JDA, SSTCA, MIDA, SMIDA])
@pytest.mark.parametrize("feature_count", [12, 90])
def test_transform_matches_training_embedding(estimator_class, feature_count):
    problem = make_transfer_problem(feature_count=feature_count)
    model = fit_estimator(estimator_class, problem, dim=5)
    np.testing.assert_allclose(compute_output(model, problem, [7]), model.embedding_[[7]], atol=1e-9)


def test_augmented_mida_requires_covariates_in_transform():
    problem = make_transfer_problem()
    with pytest.raises(InputError, match="pass them to transform"):
        MIDA().fit(problem.X, covariates=problem.covariates).transform(problem.X)


def test_target_labels_are_ignored_by_default():
    X, y, target, _, _ = make_transfer_problem()
    y_target_flipped = np.where(target, 1 - y, y)
    np.testing.assert_array_equal(JDA().fit(X, y, target).embedding_, JDA().fit(X, y_target_flipped, target).embedding_)


@parametrize_estimator
def test_peak_memory_is_below_size_of_whole_brain_input(estimator_class):
    problem = make_transfer_problem(row_count=24, feature_count=228_546)
    fit_and_compute_output(estimator_class, make_transfer_problem(feature_count=3000), dim=3)  # Compile before tracing.
    tracemalloc.start()
    try:
        fit_and_compute_output(estimator_class, problem, dim=3)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < problem.X.nbytes

"""The blockwise matrix products against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from tests.solvers.problems import seeds
from tlbench.solvers.linalg.kernels import combine_rows, compute_inner_products


@given(
    seed=seeds,
    row_count=st.integers(1, 27),
    output_count=st.integers(1, 27),
    column_count=st.sampled_from([1, 7, 2049, 9001, 40_003]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_products_have_double_precision(seed, row_count, output_count, column_count, dtype):
    rng = np.random.default_rng(seed)
    X = rng.normal(1000, size=(row_count, column_count)).astype(dtype)
    Y = rng.normal(size=(output_count, column_count))
    weights = rng.normal(size=(row_count, output_count)).T
    X_float64 = X.astype(float)
    gram = compute_inner_products(X, X)
    assert (gram == gram.T).all()
    np.testing.assert_allclose(gram, X_float64 @ X_float64.T, rtol=1e-13)
    np.testing.assert_allclose(compute_inner_products(X, Y), X_float64 @ Y.T, rtol=0, atol=1e-11 * column_count)
    np.testing.assert_allclose(combine_rows(weights, X), weights @ X_float64, rtol=0, atol=1e-11 * row_count)


@pytest.mark.parametrize(
    "multiply",
    [lambda X: compute_inner_products(X, X), lambda X: combine_rows(X[:5, :300].astype(float), X)],
    ids=["gram", "row combinations"],
)
def test_products_are_independent_of_thread_count(multiply):
    X = np.random.default_rng(0).standard_normal((300, 20_000), np.float32)
    products = []
    for thread_count in (1, 3):
        with threadpool_limits(thread_count):
            initial_info = threadpool_info()
            products.append(multiply(X))
            assert threadpool_info() == initial_info
    np.testing.assert_array_equal(products[0], products[1])

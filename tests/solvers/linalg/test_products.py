"""The mixed-precision row products against double precision."""

import numpy as np
import pytest

from tlbench import SVM, TCA
from tlbench.solvers.linalg.products import RowProducts
from tlbench.solvers.svm.independence import compute_excess_offset

# Name → the expected precision of the products, and a transformation of a random float32 matrix (40, 3000)
PRECISION_CASES = {
    "unchanged": (np.float32, lambda X: X),
    "centred": (np.float32, lambda X: X - X.mean(axis=0)),
    "centred within groups": (np.float32, lambda X: X - X.reshape(10, 4, -1).mean(axis=1).repeat(4, axis=0)),
    "unequal norms": (np.float32, lambda X: X * np.geomspace(0.01, 1, 40, dtype=X.dtype)[:, None]),
    "duplicates with opposite labels": (np.float32, lambda X: X[np.arange(40) % 25]),
    "rank 5": (np.float32, lambda X: X[:, :5] @ X[:5]),
    "nearly rank 5": (np.float64, lambda X: X[:, :5] @ X[:5] + 1e-3 * X),
    "one small eigenvalue": (np.float64, lambda X: X - X.mean(axis=0) + 1e-4 * X[0, ::-1]),
    "small offset": (np.float32, lambda X: X + 0.3),
    "large offset": (np.float32, lambda X: X + 100),
    "offset in one feature": (np.float32, lambda X: X + 1e4 * (np.arange(3000) == 7).astype(X.dtype)),
    "offset for each group": (np.float64, lambda X: X + 100 * X[np.arange(40) // 10]),
    "offset, nearly rank 5": (np.float64, lambda X: X[:, :5] @ X[:5] + 1e-3 * X + 1),
}


@pytest.mark.parametrize("case_name", PRECISION_CASES)
@pytest.mark.parametrize("C", [1, 1e4])
def test_float32_is_used_only_where_it_matches_float64(case_name, C):
    expected_dtype, transform = PRECISION_CASES[case_name]
    X = transform(np.random.default_rng(0).standard_normal((40, 3000), np.float32) / 55)
    y = np.arange(40) % 2

    svm = SVM(C=C).fit(X, y)
    expected_decisions = SVM(C=C).fit(X.astype(float), y).decision_function(X)
    assert svm.coef_.dtype == expected_dtype
    np.testing.assert_allclose(svm.decision_function(X), expected_decisions, atol=1e-4)

    embedding = TCA(3).fit(X, target=y > 0).transform(X)
    expected_embedding = TCA(3).fit(X.astype(float), target=y > 0).transform(X)
    np.testing.assert_allclose(embedding, expected_embedding, atol=1e-4 * np.abs(expected_embedding).max())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("offset", "has_excess"), [(0, False), (10, False), (1e3, True)])
def test_products_match_rows_minus_excess_offset(dtype, offset, has_excess):
    rng = np.random.default_rng(0)
    X = rng.normal(offset, size=(20, 3000)).astype(dtype)
    weights = rng.normal(size=(2, 20))
    products = RowProducts(X)
    excess = compute_excess_offset(X)
    assert products.remove_excess_offset() == has_excess
    assert (excess is not None) == has_excess

    shifted_rows = X.astype(float) - (excess if has_excess else 0)
    tolerance = 1e3 * np.finfo(dtype).eps
    expected_gram = shifted_rows @ shifted_rows.T
    np.testing.assert_allclose(products.compute_gram(), expected_gram, rtol=tolerance, atol=3000 * tolerance)
    np.testing.assert_allclose(products.combine_rows(weights), weights @ shifted_rows, rtol=0, atol=100 * tolerance)

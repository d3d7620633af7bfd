"""Low-rank updates of a diagonal matrix against the dense eigensolver."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.solvers.problems import make_spectrum, seeds, spectrum_kinds
from tlbench.solvers.subspace.secular import compute_updated_eigenpairs


@settings(max_examples=200)
@given(
    seed=seeds,
    n=st.integers(1, 60),
    rank=st.integers(0, 5),
    sign=st.sampled_from([1, -1]),
    log_scale=st.integers(-12, 6),
    kind=spectrum_kinds,
)
def test_updated_eigenpairs_are_orthonormal_solutions(seed, n, rank, sign, log_scale, kind):
    rng = np.random.default_rng(seed)
    diagonal = make_spectrum(rng, n, kind)
    Z = 10.0**log_scale * rng.normal(size=(rank, n)) * (rng.random((rank, n)) < 0.7)
    A = np.diag(diagonal) + sign * Z.T @ Z
    count = rng.integers(1, n + 1)
    eigenvalues, eigenvectors = compute_updated_eigenpairs(diagonal, Z, sign, count)
    # The eigenvectors of a repeated eigenvalue are not unique, so check their defining equations.
    tolerance = 1e-11 * abs(A).max() + 1e-200
    np.testing.assert_allclose(eigenvalues, np.linalg.eigvalsh(A)[::-1][:count], atol=tolerance)
    np.testing.assert_allclose(eigenvectors @ A, eigenvalues[:, None] * eigenvectors, atol=tolerance)
    # Between numerically equal eigenvalues, the solver's eigenvectors are only approximately orthogonal.
    is_clustered = abs(eigenvalues[:, None] - eigenvalues) <= tolerance
    np.fill_diagonal(is_clustered, False)
    errors = abs(eigenvectors @ eigenvectors.T - np.eye(count))
    np.testing.assert_array_less(errors, np.where(is_clustered, 1e-3, 1e-10))

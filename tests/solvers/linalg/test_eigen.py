"""The partial eigendecomposition on matrices with known spectra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.solvers.problems import make_spectrum, seeds, spectrum_kinds
from tlbench.solvers.linalg.eigen import compute_leading_eigenpairs


@given(
    seed=seeds, n=st.integers(1, 120), count=st.integers(1, 30), kind=spectrum_kinds, log_scale=st.integers(-100, 100)
)
def test_leading_eigenpairs_are_orthonormal_solutions(seed, n, count, kind, log_scale):
    rng = np.random.default_rng(seed)
    spectrum = make_spectrum(rng, n, kind) * 10.0**log_scale
    rotation = np.linalg.qr(rng.normal(size=(n, n)))[0] if seed % 4 else np.eye(n)
    A = rotation * spectrum @ rotation.T
    eigenvalues, eigenvectors = compute_leading_eigenpairs(A, count)
    # The eigenvectors of a repeated eigenvalue are not unique, so check their defining equations.
    tolerance = 1e-12 * abs(spectrum).max()
    np.testing.assert_allclose(eigenvalues, spectrum[:count], rtol=0, atol=tolerance)
    np.testing.assert_allclose(eigenvectors @ A, eigenvalues[:, None] * eigenvectors, rtol=0, atol=tolerance)
    np.testing.assert_allclose(eigenvectors @ eigenvectors.T, np.eye(len(eigenvalues)), atol=1e-11)

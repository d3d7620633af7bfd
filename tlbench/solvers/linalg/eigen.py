"""The leading eigenpairs of a dense symmetric matrix."""

from contextlib import suppress

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from tlbench.utils.arrays import Array


def compute_leading_eigenpairs(A: Array, count: int) -> tuple[Array, Array]:
    """Compute the `count` largest eigenvalues of a symmetric A (n, n), and their eigenvectors.

    Returns
    -------
    eigenvalues : (min(count, n),)
        In descending order.
    eigenvectors : (min(count, n), n)
        As rows.
    """
    if 5 * count < len(A):  # For a larger count, the full decomposition is faster.
        with suppress(np.linalg.LinAlgError):  # LAPACK's MRRR fails on some tight clusters of eigenvalues.
            return _compute_eigenpairs_mrrr(A, count)
    eigenvalues, eigenvectors = np.linalg.eigh(A)
    return eigenvalues[::-1][:count], eigenvectors.T[::-1][:count]


def _compute_eigenpairs_mrrr(A: Array, count: int) -> tuple[Array, Array]:
    """Compute the leading eigenpairs by MRRR. For a subset, `scipy.linalg.eigh` uses the slower inverse iteration."""
    n = len(A)
    reflectors, diagonal, off_diagonal, tau, _ = lapack.dsytrd(A.T, lower=True, lwork=16 * n)
    eigenvalues, eigenvectors = eigh_tridiagonal(
        diagonal, off_diagonal, select="i", select_range=(n - count, n - 1), lapack_driver="stemr"
    )
    eigenvectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], tau, eigenvectors[1:], 64 * (count + 65))[0]
    return eigenvalues[::-1], eigenvectors.T[::-1]

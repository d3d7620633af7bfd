"""Blockwise matrix products, and the kernels that are computed from them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tlbench.exceptions import InputError
from tlbench.solvers.linalg.shapes import get_row_blocks
from tlbench.solvers.linalg.threads import map_blocks, sum_blocks
from tlbench.utils.arrays import Array

BlockReader: TypeAlias = Callable[[slice], Array]
"""A function that returns a slice of the columns of a matrix, which need not exist in memory as a whole."""

_BLOCK_ENTRIES = 1 << 19  # 4 MB of float64 stay in the CPU cache between the conversion and the product.
_MIN_BLOCK_WIDTH = 2048  # For narrower blocks, summing the products costs more than computing them.
_MIN_RBF_EXPONENT = -70  # Keeps later products of the kernel free of slow subnormal numbers.


def get_column_blocks(row_count: int, column_count: int) -> list[slice]:
    """Return column slices whose blocks fit the CPU cache in double precision."""
    block_width = max(_BLOCK_ENTRIES // max(row_count, 1), _MIN_BLOCK_WIDTH)
    return [slice(start, min(start + block_width, column_count)) for start in range(0, column_count, block_width)]


def compute_blockwise_gram(read_block: BlockReader, column_slices: Sequence[slice], row_count: int) -> Array:
    """Compute BBᵀ (row_count, row_count) from the column blocks of B.

    Each product has the precision of its block, and the sum has double precision.
    """

    def multiply_block(columns: slice) -> Array:
        block = read_block(columns)
        return block @ block.T

    return sum_blocks(multiply_block, column_slices, row_count)


def multiply_blockwise(weights: Array, read_block: BlockReader, shape: tuple[int, ...], dtype: Any) -> Array:
    """Compute weights @ B in `dtype`, for `weights` (..., n_samples) and B of `shape` (n_samples, n_features)."""
    product = np.empty((*weights.shape[:-1], shape[1]), dtype)

    def multiply_block(columns: slice) -> Array:
        return np.matmul(weights, read_block(columns), out=product[..., columns])

    for _ in map_blocks(multiply_block, get_column_blocks(*shape), max(weights.shape)):
        pass  # Each call writes its columns of `product`.
    return product


def check_gram_finite(gram: Array) -> Array:
    """Return `gram`, or raise if its rows were not finite. This saves a separate pass over a wide matrix."""
    if not np.isfinite(gram.trace()):
        raise InputError("Input X contains NaN, infinite values, or values too large to square.")
    return gram


def compute_inner_products(X: Array, Y: Array) -> Array:
    """Compute XYᵀ in double precision, converting one column block at a time. If Y is X, check that X is finite."""

    def read_block(columns: slice) -> Array:
        return X[:, columns].astype(float, copy=False)

    def multiply_block(columns: slice) -> Array:
        return read_block(columns) @ Y[:, columns].astype(float, copy=False).T

    column_slices = get_column_blocks(*X.shape) or [slice(0)]
    if Y is X:
        return check_gram_finite(compute_blockwise_gram(read_block, column_slices, len(X)))
    return sum_blocks(multiply_block, column_slices, max(len(X), len(Y)))


def combine_rows(weights: Array, X: Array) -> Array:
    """Compute weights @ X in double precision, converting one column block of X at a time."""
    return multiply_blockwise(weights, lambda columns: X[:, columns].astype(float, copy=False), X.shape, float)


def subtract_first_row(X: Array, dtype: Any) -> Array:
    """Subtract the first row from all later rows, so that a large common offset causes no loss of precision."""
    differences = np.subtract(X, X[0], dtype=dtype)
    differences[0] = X[0]
    return differences


def compute_total_variance(X: Array) -> float:
    """Sum the variances of the features. The result is exactly 0 if all are constant."""
    variance_sum = 0.0
    for columns in get_column_blocks(*X.shape):
        first_row = X[0, columns].astype(float)
        column_sums = 0.0
        sum_of_squares = 0.0
        for rows in get_row_blocks(len(X), len(first_row)):
            block = X[rows, columns] - first_row
            column_sums = column_sums + block.sum(axis=0)
            sum_of_squares = sum_of_squares + np.vdot(block, block)
        variance_sum += sum_of_squares / len(X) - np.vdot(column_sums, column_sums) / len(X) ** 2
    return float(variance_sum)


def compute_scatter_matrix(X: Array, center: Array, row_mask: Array | None = None) -> Array:
    """Compute (X - center)ᵀ(X - center) over the rows in `row_mask`, without copying X."""
    scatter_matrix = np.zeros((X.shape[1], X.shape[1]))
    for rows in get_row_blocks(*X.shape):
        block = (X[rows] if row_mask is None else X[rows][row_mask[rows]]) - center
        scatter_matrix += block.T @ block
    return scatter_matrix


def compute_squared_norms(X: Array) -> Array:
    """Compute the squared Euclidean norm of each row in double precision."""
    return np.einsum("ij,ij->i", X, X, dtype=float)


def compute_squared_distances(X: Array, Y: Array) -> Array:
    """Compute the squared Euclidean distances (len(X), len(Y)) between the rows of X and Y."""
    distances = compute_inner_products(X, Y)
    if X is Y:
        X_squared_norms = distances.diagonal().copy()
        Y_squared_norms = X_squared_norms
    else:
        X_squared_norms = compute_squared_norms(X)
        Y_squared_norms = compute_squared_norms(Y)
    distances *= -2
    distances += X_squared_norms[:, None]
    distances += Y_squared_norms
    return np.maximum(distances, 0, out=distances)


def compute_rbf_kernel(distances: Array, gamma: float) -> Array:
    """Compute exp(-gamma × distances) from squared distances, with a lower bound on the exponent."""
    exponent = -gamma * distances
    np.maximum(exponent, _MIN_RBF_EXPONENT, out=exponent)
    return np.exp(exponent, out=exponent)


def compute_kernel_matrix(X: Array, Y: Array, kernel: str, gamma: float) -> Array:
    """Compute the "linear" or "rbf" kernel (len(X), len(Y)) between the rows of X and Y."""
    if kernel == "linear":
        return compute_inner_products(X, Y)
    return compute_rbf_kernel(compute_squared_distances(X, Y), gamma)

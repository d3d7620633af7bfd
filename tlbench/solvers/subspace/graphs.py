"""Nearest-neighbour graphs and their Laplacians."""

import numpy as np

from tlbench.solvers.linalg.kernels import compute_squared_distances
from tlbench.utils.arrays import Array


def _build_adjacency(distances: Array, neighbor_count: int) -> Array:
    """Connect two rows if either is among the other's `neighbor_count` nearest.

    All tied neighbours are included, so that the graph does not depend on the order of the rows.
    """
    neighbor_count = min(neighbor_count, len(distances) - 1)
    radii = np.partition(distances, neighbor_count, axis=1)[:, neighbor_count, None]  # Index 0 is the row itself.
    adjacency = distances <= radii + 1e-10 * distances.mean()
    np.fill_diagonal(adjacency, False)
    return adjacency | adjacency.T


def compute_gaussian_laplacian(X: Array, neighbor_count: int) -> Array:
    """Compute the Laplacian D - S, for Gaussian weights S whose bandwidth is the mean pairwise distance."""
    distances = compute_squared_distances(X, X)
    bandwidth = np.sqrt(distances).sum() / max(len(X) * (len(X) - 1), 1) or 1.0
    adjacency = _build_adjacency(distances, neighbor_count)
    L = np.zeros_like(distances)
    L[adjacency] = -np.exp(-distances[adjacency] / (2 * bandwidth**2))
    np.fill_diagonal(L, -L.sum(axis=1))
    return L


def compute_cosine_laplacian(cosines: Array, neighbor_count: int) -> Array:
    """Compute the normalised Laplacian I - D^-½ S D^-½, for the weights S = max(cosines, 0)."""
    S = np.maximum(cosines, 0) * _build_adjacency(1 - cosines, neighbor_count)
    degrees = S.sum(axis=1)
    scales = np.divide(1, np.sqrt(degrees), where=degrees > 0, out=np.zeros_like(degrees))
    return np.eye(len(S)) - scales[:, None] * S * scales

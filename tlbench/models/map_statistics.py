"""Accumulators of the mean and standard deviation of resampled maps, which do not store the maps."""

from collections.abc import Sequence

import numpy as np

from tlbench.solvers.linalg.kernels import get_column_blocks
from tlbench.utils.arrays import Array


class WelfordAccumulator:
    """Running moments of maps (k, features). With `basis` (rows, features), maps are coefficients on its rows."""

    def __init__(self, basis: Array | None = None) -> None:
        self._basis = basis
        self._count = 0
        self._mean = np.zeros(())
        self._sum_of_squares = np.zeros(())

    def add_maps(self, maps: Array) -> None:
        if self._basis is not None:
            maps = maps @ self._basis
        self._count += 1
        delta = maps - self._mean
        self._mean = self._mean + delta / self._count
        self._sum_of_squares = self._sum_of_squares + delta * (maps - self._mean)

    def compute_moments(self) -> tuple[Array, Array]:
        """Return the mean and the sample standard deviation, each (k, features)."""
        return self._mean, np.sqrt(self._sum_of_squares / (self._count - 1))


class CoefficientAccumulator:
    """Moments of maps that are coefficients (k, rows) on the stacked rows of `bases`, which are read only once."""

    def __init__(self, bases: Sequence[Array]) -> None:
        self._bases = bases
        self._coefficients: list[Array] = []

    def add_maps(self, coefficients: Array) -> None:
        self._coefficients.append(coefficients)

    def compute_moments(self) -> tuple[Array, Array]:
        """Return the mean and the sample standard deviation, each (k, features)."""
        coefficients = np.stack(self._coefficients, axis=1)
        map_count, resample_count, row_count = coefficients.shape
        feature_count = self._bases[0].shape[1]
        mean_coefficients = coefficients.mean(axis=1)
        # The R factor has the same Gram matrix as the centred resamples, and at most `row_count` rows.
        r_factors = np.linalg.qr(coefficients - mean_coefficients[:, None], mode="r") / np.sqrt(resample_count - 1)
        mean, deviation = np.empty((2, map_count, feature_count))
        for columns in get_column_blocks(row_count, feature_count):
            block = np.vstack([basis[:, columns] for basis in self._bases], dtype=float)
            mean[:, columns] = mean_coefficients @ block
            deviation[:, columns] = [np.linalg.norm(r_factor @ block, axis=0) for r_factor in r_factors]
        return mean, deviation


MapAccumulator = WelfordAccumulator | CoefficientAccumulator

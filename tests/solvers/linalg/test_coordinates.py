"""Input validation of the row-space coordinates."""

import numpy as np
import pytest

from tlbench import InputError
from tlbench.solvers.linalg.coordinates import Coordinates


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, 1e200])
def test_non_finite_gram_matrix_is_rejected(invalid_value):
    X = np.random.default_rng(0).normal(size=(5, 30))
    X[3, 4] = invalid_value
    with pytest.raises(InputError, match="X contains NaN, infinite values, or values too large"):
        Coordinates(X, np.arange(5))

"""The closed-form cross-validation of the adaptive ensemble."""

import numpy as np
import pytest

from tlbench.solvers.ridge.adaptive import PENALTIES, _LeaveOneUnitOut
from tlbench.solvers.ridge.spectra import RowGroups, prepare_primal_spectra


@pytest.mark.parametrize("unit_size", [9, 3, 1], ids=["subject", "run", "row"])
def test_held_out_predictions_match_refit_with_recomputed_cell_mean(unit_size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(36, 5))
    Y = rng.normal(size=(36, 1))
    Y_centered = Y - Y.mean()
    row_indices = np.arange(36)
    unit_codes = row_indices // unit_size
    all_rows_mask = np.ones(36, bool)
    groups = RowGroups(np.zeros(36, int), np.zeros(36, int), all_rows_mask, [unit_codes])
    iterate_spectra = prepare_primal_spectra(X, row_indices, Y_centered, groups, [all_rows_mask], np.empty((0, 5)))
    (spectrum,) = iterate_spectra(1.0)
    predictions = _LeaveOneUnitOut(Y_centered, groups, all_rows_mask, 5).predict_held_out(spectrum)[2]

    U = spectrum.get_coordinates(row_indices)
    for code in np.unique(unit_codes):
        test_mask = unit_codes == code
        train_mean = U[~test_mask].mean(axis=0)
        U_train = U[~test_mask] - train_mean
        weights = np.linalg.solve(U_train.T @ U_train + PENALTIES[2] * np.eye(5), U_train.T @ Y[~test_mask])
        np.testing.assert_allclose(predictions[test_mask], (U[test_mask] - train_mean) @ weights, atol=1e-10)

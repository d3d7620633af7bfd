"""Adaptive least squares: an ensemble of ridge models, weighted by their leave-one-subject-out performance.

The models differ in the shrinkage of the noise covariance, in the penalty, and in whether they train on the sources.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tlbench.exceptions import FitError
from tlbench.solvers.groups import center_within_groups, combine_codes, compute_group_means, split_indices_by_group
from tlbench.solvers.linalg.kernels import compute_squared_norms
from tlbench.solvers.linalg.shapes import get_row_blocks, is_tall
from tlbench.solvers.linalg.span import normalize_rows
from tlbench.solvers.ridge.noise import compute_noise_factor
from tlbench.solvers.ridge.solver import encode_class_signs
from tlbench.solvers.ridge.spectra import RowGroups, Spectrum, prepare_dual_spectra, prepare_primal_spectra
from tlbench.utils.arrays import Array

SHRINKAGES = (0.1, 1.0, 100.0)  # s in (S + sI)⁻¹, where the noise covariance S has a mean eigenvalue of 1
PENALTIES = np.array([0.01, 0.1, 1.0, 10.0])  # for a kernel with a mean diagonal of 1
# A model's weight is exp(INVERSE_TEMPERATURE × z), for the z-score of its correlation with the held-out labels.
INVERSE_TEMPERATURE = 3.0
# Held-out predictions p enter that correlation as tanh(TANH_GAIN × p / rms(p)), which bounds each subject's influence.
TANH_GAIN = 2.0
_EPSILON = 1e-12


class _Candidates(NamedTuple):
    """Candidate models of the ensemble."""

    weights: Array  # (n_models, n_features, n_outputs)
    held_out_predictions: Array  # (n_models, n_validation_rows, n_outputs)
    z_scores: Array  # (n_models,)


class _LeaveOneUnitOut:
    """Closed-form cross-validation that holds out each unit of the rows in `validation_mask` in turn.

    Parameters
    ----------
    Y : (n_samples, n_outputs)
        Centred within cells.
    groups : RowGroups
    validation_mask : (n_samples,)
    max_rank : int
        An upper bound on the rank of the spectra, which sets the batch size.

    Attributes
    ----------
    targets : (n_validation_rows, n_outputs)
        Y minus its mean over the rest of the cell or, if the unit is the entire cell, over the unit.
    """

    def __init__(self, Y: Array, groups: RowGroups, validation_mask: Array, max_rank: int) -> None:
        row_indices = np.flatnonzero(validation_mask)
        cell = combine_codes(groups.cell)
        unit_codes = row_indices
        for codes in groups.validation_units:
            if np.ptp(codes[row_indices]):
                unit_codes = codes[row_indices]
                break
        units = split_indices_by_group(combine_codes(cell[row_indices], unit_codes))
        self._Y = Y
        self._sample_size = len(units) * max(Y.shape[1] - 1, 1)
        self._cell_sizes = np.bincount(cell)[cell]

        # A batch holds the row indices (n_units, unit_size) of units of equal size, which are solved together.
        units_by_size: dict[int, list[Array]] = {}
        for unit in units:
            units_by_size.setdefault(len(unit), []).append(row_indices[unit])
        self._batches = []
        for unit_size, equal_units in units_by_size.items():
            for block in get_row_blocks(len(equal_units), len(PENALTIES) * unit_size * max_rank):
                self._batches.append(np.array(equal_units[block]))

        targets = [
            self._inflate_unit_means(batch, self._inflate_unit_means(batch, Y[batch])) for batch in self._batches
        ]
        self.targets = np.concatenate([batch_targets.reshape(-1, Y.shape[1]) for batch_targets in targets])

    def _inflate_unit_means(self, batch: Array, values: Array) -> Array:
        """Scale each unit's mean of `values` (..., unit_size, n_columns) by sqrt(cell_size / (cell_size - unit_size)).

        Holding out a unit also shifts the mean of its cell. Downdating by the inflated rows accounts for that shift.
        """
        unit_size = batch.shape[1]
        cell_sizes = self._cell_sizes[batch[:, :1, None]]
        inflation = np.sqrt(cell_sizes / np.maximum(cell_sizes - unit_size, 1)) - 1
        return values + np.where(cell_sizes > unit_size, inflation, 0) * values.mean(axis=-2, keepdims=True)

    def predict_held_out(self, spectrum: Spectrum) -> Array:
        """Return the held-out predictions (n_penalties, n_validation_rows, n_outputs) of `targets`."""
        diagonal = (spectrum.eigenvalues + PENALTIES[:, None])[:, None, None]
        batch_predictions = []
        for batch in self._batches:
            U = self._inflate_unit_means(batch, spectrum.get_coordinates(batch))
            Y = self._inflate_unit_means(batch, self._Y[batch])
            U_transposed = U.swapaxes(1, 2)
            _, unit_size, rank = U.shape
            # Both formulas are exact. Use the one with the smaller linear system.
            if unit_size <= rank:
                residuals = Y - U @ spectrum.compute_coefficients(PENALTIES)[:, None]
                predictions = Y - np.linalg.solve(np.eye(unit_size) - U / diagonal @ U_transposed, residuals)
            else:
                training_moments = (spectrum.moments - U_transposed @ Y)[None]
                predictions = U @ np.linalg.solve(np.eye(rank) * diagonal - U_transposed @ U, training_moments)
            predictions = self._inflate_unit_means(batch, predictions)
            batch_predictions.append(predictions.reshape(len(PENALTIES), -1, Y.shape[2]))
        return np.concatenate(batch_predictions, axis=1)

    def compute_z_scores(self, predictions: Array) -> Array:
        """Return the Fisher z-score (n_penalties,) of the correlation between `predictions` and `targets`."""
        flat_predictions = predictions.reshape(len(predictions), -1)
        flat_targets = self.targets.ravel()
        bounded_predictions = np.tanh(TANH_GAIN * np.sqrt(len(flat_targets)) * normalize_rows(flat_predictions))
        correlations = normalize_rows(bounded_predictions) @ normalize_rows(flat_targets[None])[0]
        return np.sqrt(self._sample_size) * np.arctanh(correlations.clip(-0.999, 0.999))


def _estimate_subject_noise(X: Array, groups: RowGroups) -> Array:
    """Estimate a noise factor (rank, n_features) from the differences between cell means within each experiment.

    These differences are samples of the noise that need no labels.
    """
    _, first_rows, cell, cell_sizes = np.unique(groups.cell, return_index=True, return_inverse=True, return_counts=True)
    has_several_rows = cell_sizes > 1
    cell_means = compute_group_means(cell, X)[has_several_rows]
    offsets = center_within_groups(groups.experiment[first_rows][has_several_rows], cell_means)
    offset_squared_norms = compute_squared_norms(offsets)
    is_nonzero = (
        offset_squared_norms > _EPSILON * compute_squared_norms(X).mean()
    )  # False for cells that are centred already
    return compute_noise_factor(offsets[is_nonzero] / np.sqrt(offset_squared_norms[is_nonzero, None]))


def _iterate_candidates(spectra: Iterator[Spectrum], validators: list[_LeaveOneUnitOut]) -> Iterator[_Candidates]:
    """Yield the models of one shrinkage: those trained on all rows and then, if there are sources, on the target."""
    target_validator, *source_validators = validators
    pooled_spectrum = next(spectra)
    # Both training sets get the same source z-scores. The sources thus influence the shrinkage and the penalty, but
    # only the target determines the weight of training on them.
    source_z_scores = sum(
        validator.compute_z_scores(validator.predict_held_out(pooled_spectrum)) for validator in source_validators
    )
    for spectrum in (pooled_spectrum, *spectra):
        coefficients = spectrum.compute_coefficients(PENALTIES).swapaxes(1, 2)
        penalty_count, output_count, rank = coefficients.shape
        weights = spectrum.to_features(coefficients.reshape(-1, rank)).reshape(penalty_count, output_count, -1)
        predictions = target_validator.predict_held_out(spectrum)
        z_scores = target_validator.compute_z_scores(predictions) + source_z_scores
        yield _Candidates(weights.swapaxes(1, 2), predictions, z_scores)


def _average_candidates(candidates: list[_Candidates], targets: Array) -> Array:
    """Return the weights (n_features, n_outputs) of the ensemble, calibrated on the held-out `targets`."""
    weights, predictions, z_scores = map(np.concatenate, zip(*candidates))
    flat_predictions = predictions.reshape(len(predictions), -1)
    flat_targets = targets.ravel()
    prediction_norms = np.maximum(np.linalg.norm(flat_predictions, axis=1), _EPSILON)
    model_weights = np.exp(INVERSE_TEMPERATURE * (z_scores - z_scores.max())) / prediction_norms
    ensemble_predictions = model_weights @ flat_predictions
    ensemble_norm = max(np.linalg.norm(ensemble_predictions), _EPSILON)
    # The slope matters only relative to the intercept of imbalanced classes. A positive lower bound preserves the
    # ranking of the rows.
    slope = (
        max(ensemble_predictions @ flat_targets / ensemble_norm, 0.01 * np.linalg.norm(flat_targets)) / ensemble_norm
    )
    return slope * np.tensordot(model_weights, weights, 1)


def solve_adaptive_ridge(
    X: Array, labeled_mask: Array, y: Array, groups: RowGroups, reference_noise: Array | None
) -> tuple[Array, Array]:
    """Fit the ensemble, as one linear model for target rows that are centred within their cell.

    Parameters
    ----------
    X : (n_samples, n_features)
        All rows. Unlabelled rows contribute only to the noise covariance.
    labeled_mask : (n_samples,)
    y : (n_labeled,)
        Class codes of the labelled rows.
    groups : RowGroups
    reference_noise : (rank, n_features) or None
        The noise factor of other studies, from `compute_noise_factor`.

    Returns
    -------
    weights : (n_features, n_outputs)
    intercept : (n_outputs,)
    """
    task_noise = _estimate_subject_noise(X, groups)
    if reference_noise is None:
        reference_noise = np.empty((0, X.shape[1]))
    groups = groups.select_rows(labeled_mask)
    Y = encode_class_signs(y, y.max() + 1)
    Y_centered = center_within_groups(groups.cell, Y)
    is_informative = np.abs(Y_centered).max(axis=1) > _EPSILON
    if not is_informative.any():
        raise FitError("No experiment × subject cell has labelled rows of two classes.")
    if not is_informative[groups.is_target].any():  # Without informative target labels, validate on the sources.
        groups = groups._replace(is_target=np.ones(len(y), bool))

    train_masks = [np.ones(len(y), bool)]
    validation_masks = [groups.is_target]
    if is_informative[~groups.is_target].any():
        train_masks.append(groups.is_target)
        validation_masks.append(~groups.is_target)
    validators = [_LeaveOneUnitOut(Y_centered, groups, mask, min(X.shape)) for mask in validation_masks]
    if is_tall(*X.shape):
        noise_factor = np.vstack([reference_noise, task_noise])
        labeled_indices = np.flatnonzero(labeled_mask)
        iterate_spectra = prepare_primal_spectra(X, labeled_indices, Y_centered, groups, train_masks, noise_factor)
    else:
        iterate_spectra = prepare_dual_spectra(
            X[labeled_mask], Y_centered, groups, train_masks, reference_noise, task_noise
        )

    has_noise = len(reference_noise) > 0 or len(task_noise) > 0
    candidates: list[_Candidates] = []
    for shrinkage in SHRINKAGES if has_noise else [1.0]:
        candidates.extend(_iterate_candidates(iterate_spectra(shrinkage), validators))
    return _average_candidates(candidates, validators[0].targets), Y[groups.is_target].mean(axis=0)

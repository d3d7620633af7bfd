"""Eigendecompositions of whitened, centred rows: of their kernel in general, and of their scatter for tall data."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from tlbench.solvers.groups import combine_codes, compute_group_means, encode_sparse_one_hot, split_indices_by_group
from tlbench.solvers.linalg.shapes import get_row_blocks
from tlbench.solvers.ridge.noise import Whitening
from tlbench.solvers.ridge.solver import build_contrast_basis
from tlbench.solvers.subspace.mmd import expand_class_codes
from tlbench.utils.arrays import Array

_MIN_RELATIVE_EIGENVALUE = 1e-12


class RowGroups(NamedTuple):
    """The grouping of the rows. Every array has the shape (n_samples,)."""

    experiment: Array
    cell: Array
    """The codes of the groups whose means are nuisance parameters."""
    is_target: Array
    validation_units: list[Array]
    """Candidate codes to hold out, such as subjects. Validation uses the first that varies, or else single rows."""

    def select_rows(self, selector: Array) -> "RowGroups":
        """Return the grouping of the rows in `selector`, a mask or indices."""
        validation_units = [codes[selector] for codes in self.validation_units]
        return RowGroups(self.experiment[selector], self.cell[selector], self.is_target[selector], validation_units)


class Spectrum(NamedTuple):
    """The principal axes of whitened rows that are centred within cells and scaled by experiment."""

    eigenvalues: Array  # (rank,) the sums of squares along the axes
    get_coordinates: Callable[[Array], Array]  # row indices (...) → coordinates on the axes (..., rank)
    moments: Array  # (rank, n_outputs) coordinatesᵀY
    to_features: Callable[[Array], Array]  # weights (n_models, rank) → weights on target rows (n_models, n_features)

    def compute_coefficients(self, penalties: Array) -> Array:
        """Return the ridge coefficients (n_penalties, rank, n_outputs) on the axes."""
        return self.moments / (self.eigenvalues + penalties[:, None])[:, :, None]


SpectrumFactory: TypeAlias = Callable[[float], Iterator[Spectrum]]
"""A function from a shrinkage to the spectrum of each training set."""


def _compute_inverse_sqrt(values: Array) -> Array:
    """Return 1 / sqrt(values), and 1 where a value is not positive."""
    return 1 / np.sqrt(np.where(values > 0, values, 1))


def prepare_dual_spectra(
    X: Array, Y: Array, groups: RowGroups, train_masks: list[Array], reference_noise: Array, task_noise: Array
) -> SpectrumFactory:
    """Precompute the kernel of the contrasts QᵀX within cells, which all shrinkages share.

    Parameters
    ----------
    X : (n_samples, n_features)
    Y : (n_samples, n_outputs)
    groups : RowGroups
    train_masks : list of (n_samples,)
    reference_noise, task_noise : (rank, n_features)
        Noise factors from `compute_noise_factor`. Woodbury's identity adds the second covariance to the first.
    """
    Q = build_contrast_basis(groups.cell)
    contrast_rows = np.abs(Q).argmax(axis=0)  # For each contrast, one row of its cell
    contrast_count = len(contrast_rows)
    experiment = combine_codes(groups.experiment[contrast_rows])
    is_target = groups.is_target[contrast_rows]
    stacked_rows = np.vstack([Q.T @ X, task_noise])
    contrast_block = slice(None, contrast_count)
    noise_block = slice(contrast_count, None)
    gram = stacked_rows @ stacked_rows.T
    whitening = Whitening(reference_noise)
    noise_projections = whitening.project_rows(stacked_rows)

    def iterate_spectra(shrinkage: float) -> Iterator[Spectrum]:
        whitened_gram = whitening.compute_whitened_gram(gram, noise_projections, shrinkage)
        noise_coefficients = np.linalg.solve(
            whitened_gram[noise_block, noise_block] + np.eye(len(task_noise)),
            whitened_gram[noise_block, contrast_block],
        )
        K = whitened_gram[contrast_block, contrast_block] - (
            whitened_gram[contrast_block, noise_block] @ noise_coefficients
        )
        # Scale the contrasts of each experiment to a mean squared norm of 1, so that its units have no effect.
        scales = _compute_inverse_sqrt(compute_group_means(experiment, K.diagonal()[:, None])[experiment, 0])
        K *= np.outer(scales, scales)

        def compute_spectrum(contrast_mask: Array) -> Spectrum:
            eigenvalues, eigenvectors = np.linalg.eigh(K[np.ix_(contrast_mask, contrast_mask)])
            eigenvalues = eigenvalues.clip(0)
            is_nonzero = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
            dual_axes = np.zeros((contrast_count, len(eigenvalues)))
            dual_axes[contrast_mask] = eigenvectors * np.where(is_nonzero, _compute_inverse_sqrt(eigenvalues), 0)
            coordinates = Q @ (dual_axes * eigenvalues)

            def to_features(weights: Array) -> Array:
                contrast_weights = weights @ dual_axes.T * scales * np.median(scales[is_target])
                stacked_weights = np.hstack([contrast_weights, -contrast_weights @ noise_coefficients.T])
                return whitening.apply_power(stacked_weights @ stacked_rows, shrinkage, -1)

            return Spectrum(eigenvalues, coordinates.__getitem__, coordinates.T @ Y, to_features)

        return (compute_spectrum(train_mask[contrast_rows]) for train_mask in train_masks)

    return iterate_spectra


def prepare_primal_spectra(
    X: Array, row_indices: Array, Y: Array, groups: RowGroups, train_masks: list[Array], noise_factor: Array
) -> SpectrumFactory:
    """Precompute each experiment's scatter matrix within cells, without copying X[row_indices].

    Parameters
    ----------
    X : (n_samples, n_features)
    row_indices : (n_labeled,)
        In ascending order. `Y`, `groups` and `train_masks` refer to these rows.
    Y : (n_labeled, n_outputs)
        Centred within cells.
    groups : RowGroups
    train_masks : list of (n_labeled,)
    noise_factor : (n_noise_rows, n_features)
        R, for the noise covariance RᵀR.
    """
    feature_count = X.shape[1]
    cell = combine_codes(groups.cell)
    experiment = combine_codes(groups.experiment)
    cell_of_all_rows = expand_class_codes(np.isin(np.arange(len(X)), row_indices), cell)
    cell_means = encode_sparse_one_hot(cell_of_all_rows, cell.max() + 1).T @ X
    cell_means /= np.bincount(cell)[:, None]

    def get_centered_rows(indices: Array) -> Array:
        return X[row_indices[indices]] - cell_means[cell[indices]]

    experiment_indices = split_indices_by_group(experiment)
    scatter_matrices = np.zeros((len(experiment_indices), feature_count, feature_count))
    experiment_moments = np.zeros((len(experiment_indices), feature_count, Y.shape[1]))
    for code, indices in enumerate(experiment_indices):
        for rows in get_row_blocks(len(indices), feature_count):
            block = get_centered_rows(indices[rows])
            scatter_matrices[code] += block.T @ block
            experiment_moments[code] += block.T @ Y[indices[rows]]
    contrast_counts = np.array([len(indices) - len(np.unique(cell[indices])) for indices in experiment_indices])
    first_rows = [indices[0] for indices in experiment_indices]
    noise_variances, noise_axes = np.linalg.eigh(noise_factor.T @ noise_factor)

    def iterate_spectra(shrinkage: float) -> Iterator[Spectrum]:
        W = noise_axes / np.sqrt(noise_variances.clip(0) + shrinkage)
        # Scale the contrasts of each experiment to a mean squared norm of 1, so that its units have no effect.
        scales = _compute_inverse_sqrt(np.tensordot(scatter_matrices, W @ W.T) / np.maximum(contrast_counts, 1))
        target_scale = np.median(np.repeat(scales, contrast_counts * groups.is_target[first_rows]))

        def compute_spectrum(experiment_mask: Array) -> Spectrum:
            pooled_scatter = np.tensordot(experiment_mask * scales**2, scatter_matrices, 1)
            eigenvalues, eigenvectors = np.linalg.eigh(W.T @ pooled_scatter @ W)
            axes = W @ eigenvectors

            def get_coordinates(indices: Array) -> Array:
                flat_indices = indices.ravel()
                coordinates = get_centered_rows(flat_indices) @ axes * scales[experiment[flat_indices], None]
                return coordinates.reshape(*indices.shape, feature_count)

            def to_features(weights: Array) -> Array:
                return target_scale * weights @ axes.T

            moments = axes.T @ np.tensordot(experiment_mask * scales, experiment_moments, 1)
            return Spectrum(eigenvalues.clip(0), get_coordinates, moments, to_features)

        return (compute_spectrum(train_mask[first_rows]) for train_mask in train_masks)

    return iterate_spectra

"""Least squares on many regions: one factorisation of a region gives every fold and every permutation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tlbench.evaluation.cross_validation import CrossValidation
from tlbench.methods.classifiers import LeastSquaresHead
from tlbench.methods.grids import Parameters
from tlbench.methods.preprocessing import Compress, Scale
from tlbench.methods.rows import Rows
from tlbench.model_selection.folds import Fold
from tlbench.solvers.groups import combine_codes
from tlbench.solvers.linalg.span import compute_principal_axes
from tlbench.solvers.ridge.solver import compute_held_out_residuals, encode_class_signs
from tlbench.solvers.svm.solver import predict_codes
from tlbench.utils.arrays import Array

_SHUFFLE_STREAM = 0xC105ED


def group_folds_by_visible_rows(folds: Sequence[Fold]) -> list[list[Fold]]:
    """Group the folds whose fits see the same rows, and so can share work."""
    groups: dict[bytes, list[Fold]] = {}
    for fold in folds:
        groups.setdefault(fold.transductive_mask.tobytes(), []).append(fold)
    return list(groups.values())


def build_closed_form_labels(validation: CrossValidation, permutation_count: int) -> Array | None:
    """Return the true and the shuffled labels (1 + permutation_count, n), or None if the closed form does not apply.

    All labellings must have the same folds, so labels are exchanged only between rows that every fold treats alike.
    """
    tuner = validation.tuner
    pipeline = tuner.pipeline
    y = validation.y
    if tuner.needs_search or not isinstance(pipeline.method.classifier_head, LeastSquaresHead):
        return None
    if not all(part.feature_wise for part in (*pipeline.steps, pipeline.method)) or pipeline.method.target_only:
        return None
    if not set(validation.nuisance.detached).isdisjoint(tuner.columns):
        return None
    if not permutation_count:
        return y[None]
    assert validation.shuffler
    fold_roles = combine_codes(*(fold.train + 2 * fold.test for fold in validation.build_folds()))
    shuffler = validation.shuffler.restrict_to_groups(fold_roles, y)
    if not shuffler:
        return None
    rng = np.random.default_rng([validation.fold_generator.seed, _SHUFFLE_STREAM])
    shuffled = (y[shuffler.draw_source_indices(len(y), rng)] for _ in range(permutation_count))
    return np.array([y, *shuffled], np.min_scalar_type(-len(y)))


def count_correct(validation: CrossValidation, labels: Array, rows: Rows, regions: Sequence[Array]) -> Array:
    """Count the correctly predicted held-out rows of all folds, for each region and labelling (regions, labellings)."""
    parameters = validation.tuner.space.find_fixed_parameters(validation.tuner.pipeline)
    assert parameters is not None
    totals = np.zeros((len(regions), len(labels)), int)
    for folds in group_folds_by_visible_rows(validation.build_folds()):
        for total, counts in zip(totals, _iterate_counts(validation, parameters, labels, rows, regions, folds)):
            total += counts
    return totals


def _apply_steps(validation: CrossValidation, rows: Rows, parameters: Parameters) -> tuple[Array, Array | None]:
    """Return the features after the feature-wise steps, and the variances by which a region is to be scaled."""
    pipeline = validation.tuner.pipeline
    variances = None
    rows = replace(rows, X=rows.X.astype(float))
    for part in pipeline.parts:
        if isinstance(part, Scale):
            variances = rows.X.var(axis=0)
        elif not isinstance(part, Compress) and part is not pipeline.method:
            rows = replace(rows, X=part.fit(rows, None, **pipeline.get_part_parameters(part, parameters))(rows))
    return rows.X, variances


def _iterate_counts(
    validation: CrossValidation,
    parameters: Parameters,
    labels: Array,
    rows: Rows,
    regions: Sequence[Array],
    folds: Sequence[Fold],
) -> Iterator[Array]:
    """Yield each region's counts (labellings,) for folds that see the same rows. The array is reused."""
    visible_mask = folds[0].transductive_mask
    is_used = np.any([fold.train | fold.test for fold in folds], axis=0)
    is_always_trained = np.all([fold.train for fold in folds], axis=0)
    varying_indices = np.flatnonzero(is_used & ~is_always_trained)
    order = np.concatenate([varying_indices, np.flatnonzero(is_always_trained)])
    X, variances = _apply_steps(validation, rows.take(visible_mask), parameters)
    X = X[np.searchsorted(np.flatnonzero(visible_mask), order)]
    X_transposed = np.ascontiguousarray((X - X.mean(axis=0)).T)
    excluded = [np.flatnonzero(~fold.train[order]) for fold in folds]
    is_tested = np.concatenate([fold.test[order][indices] for fold, indices in zip(folds, excluded)])
    test_indices = np.concatenate(excluded)[is_tested]
    y_test = labels[:, order[test_indices]].T.copy()

    signs = encode_class_signs(labels[:, order].T.ravel(), labels.max() + 1).reshape(len(order), len(labels), -1)
    k = signs.shape[2]
    shuffled_signs = signs[:, 1:].reshape(len(order), -1)
    # Predictions are linear in the labels, and shuffles span few dimensions: half the rows, if they swap pairs.
    basis = compute_principal_axes(shuffled_signs.T)[1] if shuffled_signs.size else shuffled_signs
    coefficients = (basis.T @ shuffled_signs).astype(np.float32)
    targets = np.hstack([signs[:, 0], basis])
    centered_targets = targets - targets.mean(axis=0)
    test_targets = targets[test_indices]
    counts = np.zeros(len(labels), int)
    for features in regions:
        alpha = parameters["alpha"] * (1 if variances is None else variances[features].sum() or 1)
        residuals = compute_held_out_residuals(
            X_transposed[features].T, centered_targets, excluded, len(varying_indices), alpha
        )
        outputs = test_targets - residuals[is_tested]
        counts[0] = np.count_nonzero(predict_codes(outputs[:, :k].round(10)) == y_test[:, 0])
        if shuffled_signs.size:
            decisions = (outputs[:, k:].astype(np.float32) @ coefficients).reshape(len(outputs), -1, k)
            predicted = decisions[..., 0] > 0 if k == 1 else decisions.argmax(axis=2)
            counts[1:] = (predicted == y_test[:, 1:]).sum(axis=0, dtype=np.int32)
        yield counts

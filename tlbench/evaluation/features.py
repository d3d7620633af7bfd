"""Prepare a task's features as workers receive them."""

from dataclasses import replace

import numpy as np

from tlbench.evaluation.nested import Tuner
from tlbench.methods.preprocessing import compute_total_deviation
from tlbench.methods.rows import Rows
from tlbench.model_selection.layout import attach_features
from tlbench.model_selection.task_design import TaskDesign
from tlbench.solvers.linalg.coordinates import Coordinates
from tlbench.solvers.linalg.kernels import get_column_blocks
from tlbench.solvers.linalg.shapes import is_wide
from tlbench.utils.arrays import Array

_NOISE_STREAM = 0xA11CE


def build_task_rows(design: TaskDesign, tuner: Tuner, *, noise: bool = False) -> Rows:
    """Build the task's rows from its features or, with `noise`, from Gaussian noise of the same shape."""
    X = _simulate_noise(design) if noise else design.data.X
    indices = np.arange(len(design.row_indices)) if noise else design.row_indices
    return prepare_rows(design.get_layout(tuner.columns), X, indices, tuner, design.compute_noise(tuner.pipeline))


def prepare_rows(layout: Rows, X: Array, indices: Array, tuner: Tuner, reference_noise: Array | None = None) -> Rows:
    """Attach `X[indices]` to `layout`. Compressing and scaling it here saves each worker a copy."""
    reference_rank = 0 if reference_noise is None else len(reference_noise)
    if tuner.pipeline.inner_products and is_wide(len(indices) + reference_rank, X.shape[1]):
        coordinates = Coordinates(X, indices, reference_noise)
        features = coordinates.row_coordinates
        reference_noise = None if reference_noise is None else coordinates.extra_coordinates
    elif X.shape[1] > len(indices):
        features = X[indices]
    else:
        features = X[indices].astype(float, copy=False)
    divisor = compute_total_deviation(features)
    if tuner.settings.preprocess == "scale":
        features /= divisor  # In place, since `features` is already a copy.
    return replace(attach_features(layout, features, reference_noise), n_features=X.shape[1])


def _simulate_noise(design: TaskDesign) -> Array:
    noise = np.empty((len(design.row_indices), design.data.X.shape[1]), design.data.X.dtype)
    rng = np.random.default_rng([design.settings.seed, _NOISE_STREAM])
    for columns in get_column_blocks(*noise.shape):
        noise[:, columns] = rng.standard_normal(noise[:, columns].shape)
    return noise

"""What the site and the covariates predict without any feature."""

from collections.abc import Sequence

import numpy as np

from tlbench.methods.rows import Rows
from tlbench.metrics.base import Predictions
from tlbench.metrics.classification import ACCURACY
from tlbench.model_selection.folds import Fold
from tlbench.solvers.groups import encode_one_hot
from tlbench.utils.arrays import Array


def predict_from_confounds(layout: Rows, y: Array, folds: Sequence[Fold]) -> Array:
    """Predict class codes for the folds' test rows by ridge regression of the classes on the confounds.

    Return the target's largest class instead if that scores better, as it does when each site is held out whole.
    """
    confounds = _build_confound_matrix(layout)
    indicators = (y[:, None] == np.arange(y.max() + 1)).astype(float)
    fold_codes = []
    for fold in folds:
        centered = confounds - confounds[fold.train].mean(axis=0)
        train = centered[fold.train]
        weights = np.linalg.solve(train.T @ train + np.eye(train.shape[1]), train.T @ indicators[fold.train])
        class_scores = centered[fold.test] @ weights + indicators[fold.train].mean(axis=0)
        fold_codes.append(class_scores.round(9).argmax(axis=1))
    y_test = np.concatenate([y[fold.test] for fold in folds])
    candidates = np.concatenate(fold_codes), np.full(len(y_test), np.bincount(y_test).argmax())
    return max(candidates, key=lambda codes: float(ACCURACY.score(y_test, Predictions(codes))))


def _build_confound_matrix(layout: Rows) -> Array:
    """One-hot encode the categorical confounds, and give each continuous one a linear and a quadratic term."""
    blocks = []
    for name in dict.fromkeys(("experiment", *layout.confounds)):
        values = layout.design[name]
        if values.dtype.kind == "f":
            standardized = (values - values.mean()) / (values.std() or 1)
            blocks.append(np.column_stack([standardized, standardized**2]))
        else:
            blocks.append(encode_one_hot(values))
    return np.hstack(blocks)

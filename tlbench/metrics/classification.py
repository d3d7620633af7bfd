"""Metrics of classification."""

import numpy as np

from tlbench.metrics.base import Predictions, ProportionMetric
from tlbench.solvers.groups import encode_one_hot
from tlbench.utils.arrays import Array


class Accuracy(ProportionMetric):
    """The fraction of rows whose class is predicted correctly."""

    name = "accuracy"
    label = "accuracy"

    def score(self, y: Array, predictions: Predictions, mask: Array | None = None) -> Array:
        is_correct = predictions.codes == y
        if mask is None:
            return is_correct.mean(axis=-1)
        return (is_correct & mask).sum(axis=-1) / mask.sum(axis=-1)

    def score_rows(self, y: Array, predictions: Predictions) -> Array:
        return (predictions.codes == y).astype(float)


class BalancedAccuracy(ProportionMetric):
    """The mean recall of the classes that occur among the scored rows."""

    name = "balanced_accuracy"
    label = "balanced accuracy"

    def score(self, y: Array, predictions: Predictions, mask: Array | None = None) -> Array:
        weights = compute_recall_weights(y, np.ones(len(y), bool) if mask is None else mask)
        return np.vecdot(predictions.codes == y, weights)


class RocAuc(ProportionMetric):
    """The one-vs-rest area under the ROC curve, averaged over classes. It is NaN for rows of a single class."""

    name = "roc_auc"
    label = "ROC AUC"

    def score(self, y: Array, predictions: Predictions, mask: Array | None = None) -> Array:
        assert predictions.decisions is not None
        score_batch = np.vectorize(_compute_one_vs_rest_auc, signature="(n),(n,k),(n)->()")
        return score_batch(y, predictions.decisions, np.ones(len(y), bool) if mask is None else mask)


ACCURACY = Accuracy()
BALANCED_ACCURACY = BalancedAccuracy()
ROC_AUC = RocAuc()


def compute_recall_weights(y: Array, mask: Array) -> Array:
    """Return row weights (..., n) whose sum over the correct rows is the balanced accuracy within each mask."""
    membership = encode_one_hot(y)
    class_counts = mask.astype(float) @ membership
    is_present = class_counts > 0
    denominators = class_counts * is_present.sum(axis=-1, keepdims=True)
    class_weights = np.divide(1, denominators, where=is_present, out=np.zeros_like(class_counts))
    return mask * (class_weights @ membership.T)


def compute_concordance(positives: Array, negatives: Array) -> float:
    """Return the fraction of (positive, negative) pairs in which the positive is larger. A tie counts half."""
    negatives = np.sort(negatives)
    doubled_ranks = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(doubled_ranks.mean() / (2 * negatives.size))


def _compute_one_vs_rest_auc(y: Array, decisions: Array, mask: Array) -> float:
    y = y[mask]
    codes = [1] if decisions.shape[1] == 1 else range(decisions.shape[1])
    areas = [
        compute_concordance(values[y == code], values[y != code])
        for code, values in zip(codes, decisions[mask].T)
        if 0 < np.count_nonzero(y == code) < len(y)
    ]
    return float(np.mean(areas)) if areas else np.nan

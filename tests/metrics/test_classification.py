"""The metrics against scikit-learn, and the contract of a new metric."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from tlbench.evaluation.statistics import UnitScores, estimate_score
from tlbench.metrics.base import Metric, Predictions
from tlbench.metrics.classification import ACCURACY, BALANCED_ACCURACY, ROC_AUC


def compute_reference_auc(y, decisions):
    codes = [1] if decisions.shape[1] == 1 else range(decisions.shape[1])
    return np.mean([metrics.roc_auc_score(y == code, values) for code, values in zip(codes, decisions.T)])


@given(st.integers(0, 1000), st.integers(2, 4))
def test_batched_scores_match_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(class_count), rng.integers(0, class_count, 12)])
    decisions = rng.integers(-2, 3, size=(2, 1, len(y), 1 if class_count == 2 else class_count)).astype(float)
    masks = (rng.random((2, len(y))) < 0.6) | (np.arange(len(y)) < class_count)
    predictions = Predictions.from_decisions(decisions)
    for model, split in np.ndindex(2, 2):
        mask = masks[split]
        codes = predictions.codes[model, 0, mask]
        expected_scores = {
            ACCURACY: metrics.accuracy_score(y[mask], codes),
            BALANCED_ACCURACY: metrics.balanced_accuracy_score(y[mask], codes),
            ROC_AUC: compute_reference_auc(y[mask], decisions[model, 0, mask]),
        }
        for metric, expected in expected_scores.items():
            assert metric.score(y, predictions, masks)[model, split] == pytest.approx(expected)


class ErrorRate(Metric):
    name = "error_rate"
    label = "error rate"
    greater_is_better = False

    def score(self, y, predictions, mask=None):
        return np.mean(predictions.codes != y, axis=-1, where=True if mask is None else mask)


def test_metric_with_only_a_score_gets_an_interval():
    is_wrong = np.random.default_rng(0).random((12, 5)) < 0.3
    table = pd.DataFrame({"repeat": 0, "unit": np.arange(60) // 5, "label": "a"})
    table["predicted"] = np.where(is_wrong.ravel(), "b", "a")
    estimate = estimate_score([UnitScores.from_predictions(table, "subject", metric=ErrorRate())], metric=ErrorRate())
    subject_errors = is_wrong.mean(axis=1)
    expected = stats.t.interval(0.95, 11, subject_errors.mean(), np.sqrt(1.5) * stats.sem(subject_errors))
    assert (estimate.low, estimate.high) == pytest.approx(expected)

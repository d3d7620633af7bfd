"""Plain and adaptive least squares, as estimators and as methods, against their definitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier

from tests import oracles
from tests.helpers import compute_accuracy, evaluate_sweep, make_data
from tlbench import AdaptiveRLS


def test_rls_method_matches_ridge_classifier_on_each_fold():
    data = make_data(effect=0.2, features=300)
    predictions = evaluate_sweep(data, "rls", set={"alpha": 7.0}, preprocess="none").tables["predictions"]
    for _, fold in predictions.groupby("fold"):
        train_mask = ~data.samples.index.isin(fold["row"])
        ridge = RidgeClassifier(7.0).fit(data.X[train_mask], data.samples["label"][train_mask])
        np.testing.assert_allclose(fold["decision"], ridge.decision_function(data.X[fold["row"]]), atol=1e-8)


@pytest.mark.parametrize("padding", [0, 200], ids=["features", "coordinates"])
def test_adaptive_rls_matches_oracle(padding):
    data = make_data(subjects=7, experiments="ABC", cell=(0, 1, 1), features=25, effect=0.3)
    y = data.samples["label"].astype(int).to_numpy()
    subject = data.samples["subject"].astype(int).to_numpy()
    experiment, _ = pd.factorize(data.samples["experiment"])
    reference = np.random.default_rng(1).normal(size=(9, 25))
    labeled = (experiment > 0) | (subject > 1)
    expected = oracles.solve_adaptive_rls(data.X, y, experiment, subject, labeled, reference)

    # Zero columns make the same problem wide, so that it is solved in row-space coordinates.
    X = np.pad(data.X, [(0, 0), (0, padding)])
    reference = np.pad(reference, [(0, 0), (0, padding)])
    model = AdaptiveRLS().fit(X, y, experiment, subject, experiment == 0, labeled, reference)
    weights = model.coef_[0, :25]
    np.testing.assert_allclose(weights / np.linalg.norm(weights), expected / np.linalg.norm(expected), atol=1e-8)
    assert model.prior_ == pytest.approx([1 / 3])


def test_adaptive_rls_estimator_matches_method():
    data = make_data(effect=0.2)
    samples = data.samples
    predictions = evaluate_sweep(data, "adaptive-rls").tables["predictions"].query("fold == 0")
    test_mask = samples.index.isin(predictions["row"])
    target = (samples["experiment"] == "B").to_numpy()
    fit_arguments = (data.X, samples["label"], samples["experiment"], samples["subject"], target, ~test_mask)

    transductive_model = AdaptiveRLS().fit(*fit_arguments)
    decisions = transductive_model.decision_function(data.X[test_mask], predictions["subject"])
    np.testing.assert_allclose(decisions, predictions["decision"], atol=1e-8)

    inductive_model = AdaptiveRLS().fit(*(argument[~test_mask] for argument in fit_arguments))
    decisions = inductive_model.decision_function(data.X[test_mask])
    np.testing.assert_allclose(decisions, predictions["decision_alone"], atol=1e-8)


def test_adaptive_rls_is_robust_to_flipped_source_labels():
    data = make_data(subjects=20, experiments="ABC", effect=0.25)
    is_target = data.samples["experiment"] == "C"
    labels = data.samples["label"].where(is_target, data.samples["label"].map({"0": "1", "1": "0"}))
    flipped_data = replace(data, samples=data.samples.assign(label=labels))
    target_only_accuracy = compute_accuracy(data, "adaptive-rls", "C->C")
    assert compute_accuracy(flipped_data, "centered-svm", "A&B->C") < 0.5
    assert compute_accuracy(flipped_data, "adaptive-rls", "A&B->C") > target_only_accuracy - 0.03 > 0.6


@pytest.mark.parametrize("protocol", ["cross", "unsupervised", "new-subject"])
def test_adaptive_rls_learns_imbalanced_classes_under_protocol(protocol):
    data = make_data(subjects=12, cell=(0, 0, 0, 1), effect=0.4)
    assert compute_accuracy(data, "adaptive-rls", protocol=protocol) > 0.85

"""Correlated consecutive rows are held out in contiguous blocks, and independent rows are not."""

import nibabel
import numpy as np
import pytest

from tests.helpers import compute_accuracy, evaluate_sweep, plan_sweep
from tests.simulation.dependent_designs import simulate_time_series
from tlbench import Dataset, InputError

FIXED = {"set": {"C": 1}, "inner_splits": 2}


def test_autocorrelated_noise_scores_chance_and_an_effect_survives():
    accuracies = [compute_accuracy(simulate_time_series(seed), "svm", None, **FIXED) for seed in range(6)]
    assert abs(np.mean(accuracies) - 0.5) < 0.07
    assert compute_accuracy(simulate_time_series(0), "svm", None, protocol="sample", **FIXED) > 0.8
    assert evaluate_sweep(simulate_time_series(0, effect=0.6), "svm", None, **FIXED).metrics["accuracy_low"] > 0.7


def test_no_training_row_is_near_a_test_row():
    design = plan_sweep(simulate_time_series(0), "svm", None, **FIXED).design
    fold = design.fold_generator.build_fold(design.y, 0)
    for train, test in [(fold.train, fold.test), *zip(fold.inner_train, fold.inner_test)]:
        assert np.abs(np.flatnonzero(train)[:, None] - np.flatnonzero(test)).min() > 4


@pytest.mark.parametrize("feature_count", [1, 5, 200])
def test_table_sorted_by_label_is_split_by_row(feature_count):
    for seed in range(10):
        label = np.arange(100) // 50
        X = np.random.default_rng(seed).normal(size=(100, feature_count)) + 3 * label[:, None]
        assert plan_sweep(Dataset(X, {"label": label}), "svm", None, **FIXED).design.protocol.unit == "sample"


def test_drift_with_two_label_segments_is_rejected():
    data = simulate_time_series(0, segment_length=200, persistence=0.99)
    with pytest.raises(InputError, match="only 2 segments"):
        plan_sweep(data, "svm", None, **FIXED)
    assert plan_sweep(data, "svm", None, protocol="sample", **FIXED).design.protocol.is_literal


@pytest.mark.slow
def test_haxby_with_meaningless_blocks_scores_chance(real_data):
    mask = nibabel.load(real_data / "haxby/mask.nii.gz").get_fdata() > 0
    X = nibabel.load(real_data / "haxby/bold.nii.gz").get_fdata()[mask].T[:720]
    labels = (np.random.default_rng(seed).permutation(np.arange(60) % 2).repeat(12) for seed in range(4))
    accuracies = [compute_accuracy(Dataset(X, {"label": label}), "svm", None, **FIXED) for label in labels]
    assert abs(np.mean(accuracies) - 0.5) < 0.07

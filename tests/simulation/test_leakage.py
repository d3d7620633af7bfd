"""Held-out labels never reach a fit, and noise scores chance."""

import numpy as np
import pytest

from tests.helpers import BUILT_IN, build_sweep_rows, compute_accuracy, evaluate_sweep, make_data, plan_sweep
from tlbench import ClassifierMethod, InputError

DESIGNS = {
    "balanced": (0, 0, 1, 1),
    "subject ratios": lambda experiment, subject: (0, subject % 2, subject % 2, 1),
    "reversed ratios": lambda experiment, subject: (0, *[(subject + (experiment == "A")) % 2] * 2, 1),
    "patients": lambda experiment, subject: (subject % 2,) * 4,
}


@pytest.mark.parametrize("method", BUILT_IN)
@pytest.mark.parametrize("protocol", ["subject", "new-subject", "sample"])
def test_fold_record_is_independent_of_held_out_labels(method, protocol):
    sweep = plan_sweep(
        make_data(effect=0.2, features=30, subjects=6), method, protocol=protocol, inner_splits=2, folds=3
    )
    y = sweep.design.y
    fold = sweep.design.fold_generator.build_fold(y, 0)
    original_record, flipped_record = (
        sweep.tuner.evaluate_fold(build_sweep_rows(sweep), labels, fold, 0, sweep.design.nuisance)
        for labels in (y, np.where(fold.train, y, 1 - y))
    )
    assert repr(original_record) == repr(flipped_record)


def test_method_receives_only_training_labels():
    masks = []

    class Spy(ClassifierMethod):
        name = "spy"
        stages = [{"k": [1, 2]}]

        def fit(self, rows, labels, k):
            assert len(labels.y) == labels.mask.sum()
            masks.append(labels.mask.tobytes())
            return lambda new: np.zeros(len(new), int)

    sweep = plan_sweep(make_data(), Spy(), protocol="new-subject")
    fold = sweep.design.fold_generator.build_fold(sweep.design.y, 0)
    sweep.tuner.evaluate_fold(build_sweep_rows(sweep), sweep.design.y, fold, 0, sweep.design.nuisance)
    assert masks == [
        mask.tobytes() for mask in (*fold.inner_train, *fold.inner_train, fold.train, fold.train[fold.inductive_mask])
    ]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("method", ["disvm", "svm"])
@pytest.mark.slow
def test_default_protocol_averages_chance_without_signal(design, method):
    scores = [
        compute_accuracy(make_data(seed, cell=DESIGNS[design], subjects=20, effect=0, features=200), method)
        for seed in range(20)
    ]
    assert abs(np.mean(scores) - 0.5) < 0.05


@pytest.mark.parametrize("method", BUILT_IN)
@pytest.mark.slow
def test_every_method_averages_chance_on_pure_noise(method):
    datasets = (make_data(seed, effect=0, offsets=0, features=100) for seed in range(15))
    # 600 predictions have a standard error of 0.02.
    assert abs(np.mean([compute_accuracy(data, method, inner_splits=2, folds=3) for data in datasets]) - 0.5) < 0.065


@pytest.mark.parametrize("design", ["subject ratios", "reversed ratios"])
@pytest.mark.slow
def test_subject_protocol_masks_source_labels_of_uneven_subjects(design):
    datasets = [make_data(seed, cell=DESIGNS[design], subjects=20, effect=0, features=200) for seed in range(8)]
    assert abs(np.mean([compute_accuracy(data, "svm", protocol="subject") for data in datasets]) - 0.5) < 0.05


def test_sample_protocol_reports_inflated_null_accuracy():
    data = make_data(experiments="ABC", subjects=20, effect=0, offsets=0, features=2000)
    metrics = evaluate_sweep(data, task="A&B->C", protocol="sample", repeats=2).metrics
    assert metrics["accuracy"] > 0.7
    assert metrics["null_accuracy"] > 0.7
    assert "null_accuracy" not in evaluate_sweep(data, task="A&B->C").metrics


@pytest.mark.slow
def test_holding_out_single_condition_runs_scores_chance():
    datasets = (make_data(seed, cell=(0, 1, 0, 1), effect=0, features=500) for seed in range(15))
    assert abs(np.mean([compute_accuracy(data, group_by="run") for data in datasets]) - 0.5) < 0.05


@pytest.mark.parametrize("mislabelled", [False, True])
@pytest.mark.parametrize(
    "options", [{"protocol": "subject"}, {"protocol": "unsupervised"}, {"protocol": "sample"}, {"group_by": "run"}]
)
def test_subject_level_label_rejects_leaking_protocols(options, mislabelled):
    data = make_data(cell=DESIGNS["patients"])
    data.samples.loc[41, "label"] = "1" if mislabelled else "0"
    with pytest.raises(InputError, match="Each subject has a single label"):
        plan_sweep(data, **options)


@pytest.mark.parametrize("preprocess", ["scale", "zscore", "none"])
def test_unequal_classes_are_decoded(preprocess):
    metrics = evaluate_sweep(make_data(cell=(0, 0, 0, 1), features=200, effect=0.3), preprocess=preprocess).metrics
    assert metrics["chance"] == 0.75
    assert metrics["balanced_accuracy"] > 0.9

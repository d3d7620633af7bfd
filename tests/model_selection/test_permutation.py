"""Label permutations respect the design."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import evaluate_sweep, make_data, plan_sweep
from tlbench import Dataset
from tlbench.methods import svm


def draw_permuted_labels(data, count=30, task="A->B"):
    design = plan_sweep(data, "svm", task, {"C": 1}, folds=2).design
    rng = np.random.default_rng(0)
    return design.y, np.array([design.y[design.shuffler.draw_source_indices(len(design.y), rng)] for _ in range(count)])


@given(st.integers(0, 1000))
def test_permutation_preserves_class_counts_per_run(seed):
    rng = np.random.default_rng(seed)
    data = make_data(cell=lambda *_: (0, 0, 1, 1, *rng.integers(0, 2, 4)), subjects=4, features=2)
    y, permuted = draw_permuted_labels(data, 5)
    runs = data.samples.groupby(["experiment", "subject", "run"]).ngroup()
    assert all((np.bincount(runs, row) == np.bincount(runs, y)).all() for row in permuted)
    assert (permuted != y).any()


def test_consecutive_volumes_are_permuted_as_blocks():
    labels = np.tile(np.repeat([0, 1, 0, 1], 3), 4)
    _, permuted = draw_permuted_labels(Dataset(np.eye(48), {"label": labels, "run": np.arange(48) // 12}), task=None)
    assert (np.ptp(permuted.reshape(30, -1, 3), axis=2) == 0).all()
    assert len(np.unique(permuted, axis=0)) > 20


def test_table_sorted_by_label_is_permuted_by_row():
    _, permuted = draw_permuted_labels(Dataset(np.eye(20), {"label": np.arange(20) // 10}), task=None)
    assert len(np.unique(permuted, axis=0)) == 30


def test_subject_level_labels_are_permuted_by_subject():
    y, permuted = draw_permuted_labels(make_data(cell=lambda _, subject: (subject % 2,) * 2))
    assert (np.ptp(permuted.reshape(30, 2, 10, 2), axis=(1, 3)) == 0).all()
    assert (permuted.sum(axis=1) == y.sum()).all()
    assert (permuted != y).any()


@pytest.mark.slow
def test_sample_protocol_accuracy_on_noise_is_not_significant():
    data = make_data(experiments="ABC", subjects=20, effect=0, offsets=0, features=2000)
    metrics = evaluate_sweep(data, task="A&B->C", protocol="sample", permutations=19, repeats=3).metrics
    assert min(metrics["accuracy"], metrics["permutation_mean"]) > 0.7
    assert metrics["p_value"] > 0.05


def test_permuted_folds_split_subjects_like_original_folds():
    sweep = plan_sweep(make_data(), protocol="sample", permutations=1)
    design = sweep.design
    (y, folds) = sweep.cross_validation.permute_labels(0, sweep.design.layout)

    def list_test_rows(labels, fold):
        return sorted(zip(design.layout.subject[fold.test], labels[fold.test]))

    original_folds = [design.fold_generator.build_fold(design.y, i) for i in range(5)]
    assert [list_test_rows(y, fold) for fold in folds] == [list_test_rows(design.y, fold) for fold in original_folds]
    assert any((new.test != old.test).any() for new, old in zip(folds, original_folds))


def test_permutations_reuse_label_free_computations(monkeypatch):
    constructions = []
    penalty_class = svm.DualPenalty
    monkeypatch.setattr(svm, "DualPenalty", lambda *arguments: constructions.append(1) or penalty_class(*arguments))
    assert evaluate_sweep(make_data(), permutations=9).metrics["p_value"] == 0.1
    assert len(constructions) == 1 + 5  # Each real fold also fits once without its held-out rows.


def test_null_distribution_is_logged(sweep):
    (result,) = sweep(make_data(effect=0.1), "disvm", "A->B", permutations=9)
    assert result.to_json()["p_value"] == (1 + (result.permutations["accuracy"] >= result.accuracy).sum()) / 10

"""The folds that each protocol generates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import evaluate_sweep, make_data, plan_sweep
from tlbench import Dataset


def build_folds(sweep):
    return [sweep.design.fold_generator.build_fold(sweep.design.y, i) for i in range(len(sweep.design.fold_generator))]


@given(
    st.sampled_from(["subject", "new-subject", "sample"]),
    st.integers(5, 12),
    st.sampled_from([2, 5, "all"]),
    st.integers(0, 99),
)
def test_folds_partition_the_target_and_inner_splits_follow_the_same_rule(protocol, subjects, fold_count, seed):
    sweep = plan_sweep(make_data(subjects=subjects, features=2), protocol=protocol, folds=fold_count, seed=seed)
    target = sweep.design.layout.is_target
    subject = sweep.design.layout.subject
    folds = build_folds(sweep)
    assert (sum(fold.test.astype(int) for fold in folds) == target).all()
    for fold in folds:
        inner_splits = [(train, test, fold.train) for train, test in zip(fold.inner_train, fold.inner_test)]
        for train, test, available in [(fold.train, fold.test, np.ones_like(target)), *inner_splits]:
            assert test.any()
            assert not (test & ~(target & available)).any()
            is_same_subject = np.isin(subject, subject[test])
            hidden = {"subject": is_same_subject & target, "new-subject": is_same_subject, "sample": test}[protocol]
            assert (train == (available & ~hidden)).all()
            if protocol == "sample":
                assert abs(np.diff(np.bincount(sweep.design.y[test], minlength=2))[0]) <= 2


def test_unsupervised_hides_the_target_and_validates_on_source_subjects():
    sweep = plan_sweep(make_data(), protocol="unsupervised")
    (fold,) = build_folds(sweep)
    target = sweep.design.layout.is_target
    assert (fold.test == target).all()
    assert ((fold.inner_train ^ fold.inner_test) == ~target).all()
    assert (fold.inner_test.sum(axis=1) == 8).all()


def test_patients_and_controls_are_spread_over_folds():
    sweep = plan_sweep(make_data(cell=lambda _, subject: (int(subject < 5),) * 2))
    assert sweep.design.protocol.name == "new-subject"
    assert all(sweep.design.y[fold.test].mean() == 0.5 for fold in build_folds(sweep))


def test_splits_depend_on_seed_and_not_on_method():
    def get_inner_test_masks(*arguments, **options):
        return [fold.inner_test.tobytes() for fold in build_folds(plan_sweep(make_data(), *arguments, **options))]

    assert get_inner_test_masks("disvm") == get_inner_test_masks("svm-t") != get_inner_test_masks("disvm", seed=1)


@pytest.mark.parametrize(("columns", "protocol"), [(["run"], "run"), (["subject", "run"], "run"), ([], "sample")])
def test_one_subject_is_split_by_run_or_else_by_sample(columns, protocol):
    data = make_data(subjects=1, experiments="A", cell=(0, 0, 1, 1) * 4)
    data.samples["run"] = np.arange(16) // 4
    sweep = plan_sweep(Dataset(data.X, data.samples[["label", *columns]]), task=None, folds=2)
    assert sweep.design.protocol.name == protocol


def test_subjects_are_scoped_by_study():
    data = make_data()
    sweep = plan_sweep(Dataset(data.X, data.samples.assign(study=data.samples["experiment"])), protocol="new-subject")
    assert sweep.design.layout.covariates.shape[1] == 2 + 20
    assert all(fold.train[~sweep.design.layout.is_target].all() for fold in build_folds(sweep))


def test_unlabelled_rows_are_neither_trained_on_nor_scored():
    data = make_data()
    data.samples.loc[data.samples["subject"] == "3", "label"] = None
    predictions = evaluate_sweep(data).tables["predictions"]
    assert len(predictions) == 36
    assert "3" not in set(predictions["subject"])


def test_folds_are_equal_for_targets_and_for_codes():
    design = plan_sweep(make_data()).design
    for mask, expected in zip(
        design.fold_generator.build_fold(design.targets, 1), design.fold_generator.build_fold(design.y, 1)
    ):
        np.testing.assert_array_equal(mask, expected)


def test_permuted_units_move_the_test_rows_with_their_labels():
    design = plan_sweep(make_data(), protocol="sample").design
    source_indices = design.shuffler.draw_source_indices(len(design.y), np.random.default_rng(0))
    permuted_fold = design.fold_generator.permute_units(source_indices).build_fold(design.y[source_indices], 0)
    np.testing.assert_array_equal(
        permuted_fold.test, design.fold_generator.build_fold(design.y, 0).test[source_indices]
    )

"""LeakageGuard makes a split safe, whichever splitter proposed it."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import KFold

from tlbench.datasets.targets import Targets
from tlbench.model_selection.group_splitters import Split
from tlbench.model_selection.leakage_guard import LeakageGuard
from tlbench.model_selection.strata import MatchedStrata

# Rows 0 to 11 are the source and rows 12 to 23 the target. In each, six subjects have one row of each class.
ROWS = np.arange(24)
SUBJECT = ROWS // 2 % 6
EXPERIMENT = ROWS // 12
TARGETS = Targets.from_codes(ROWS % 2)
SITES = MatchedStrata(codes=ROWS // 6, order=np.zeros(24, int), secondary_columns=np.empty((24, 0)))
PLAIN_GUARD = LeakageGuard(
    unit=SUBJECT,
    subject=SUBJECT,
    experiment=EXPERIMENT,
    duplicate_group=ROWS,
    is_masked_source=np.zeros(24, bool),
    uneven_cell=np.zeros(24, int),
    strata=None,
    seed=0,
)


def find_untrained_rows(guard, test_indices, targets=TARGETS):
    """Propose training on every row, and return those that `guard` removes."""
    split = guard.guard_split(targets, ROWS, np.array(test_indices), 0)
    assert np.flatnonzero(split.test).tolist() == test_indices
    return np.flatnonzero(~split.train).tolist()


def test_test_rows_and_unlabelled_rows_are_not_trained_on():
    assert find_untrained_rows(PLAIN_GUARD, [12, 13], TARGETS.keep_labels(ROWS != 5)) == [5, 12, 13]


def test_rows_outside_the_proposed_training_set_stay_outside():
    split = PLAIN_GUARD.guard_split(TARGETS, ROWS < 4, ROWS >= 22, 0)
    np.testing.assert_array_equal(split.train, ROWS < 4)


def test_duplicates_of_test_rows_are_hidden():
    guard = replace(PLAIN_GUARD, duplicate_group=np.where(ROWS == 7, 12, ROWS))
    assert find_untrained_rows(guard, [12, 13]) == [7, 12, 13]
    assert guard.guard_split(TARGETS, ROWS, np.array([12]), 0).hidden[7]
    assert find_untrained_rows(guard, [14, 15]) == [14, 15]


def test_source_rows_are_hidden_only_for_masked_held_out_subjects():
    guard = replace(PLAIN_GUARD, is_masked_source=(EXPERIMENT == 0) & (SUBJECT == 0))
    assert find_untrained_rows(guard, [12, 13]) == [0, 1, 12, 13]
    assert find_untrained_rows(guard, [14, 15]) == [14, 15]


def test_surplus_label_of_uneven_cell_is_dropped():
    guard = replace(PLAIN_GUARD, uneven_cell=(ROWS == 0).astype(int))
    assert find_untrained_rows(guard, [14, 15], TARGETS.keep_labels(ROWS != 1)) == [0, 1, 14, 15]


@pytest.mark.parametrize("test_index", [12, 13])
def test_trimmed_class_counts_do_not_depend_on_held_out_label(test_index):
    train = replace(PLAIN_GUARD, strata=SITES).guard_split(TARGETS, ROWS, np.array([test_index]), 0).train
    counts = np.bincount(2 * SITES.codes[train] + TARGETS.values[train])
    assert counts.tolist() == [3, 3, 3, 3, 2, 2, 3, 3]


def test_scikit_learn_splits_are_balanced_in_every_stratum():
    guard = replace(PLAIN_GUARD, strata=SITES)
    for fold_index, (train, test) in enumerate(KFold(5, shuffle=True, random_state=0).split(ROWS)):
        split = guard.guard_split(TARGETS, train, test, fold_index)
        assert split.train.any()
        assert not split.train[test].any()
        counts = np.bincount(2 * SITES.codes[split.train] + TARGETS.values[split.train], minlength=8)
        np.testing.assert_array_equal(counts[::2], counts[1::2])


def test_inner_splits_are_guarded_within_the_outer_training_set():
    guard = replace(PLAIN_GUARD, is_masked_source=EXPERIMENT == 0)
    test = np.array([np.isin(ROWS, [14, 15]), np.isin(ROWS, [16, 17])])
    splits = guard.guard_inner_splits(TARGETS, Split(~test, test), SUBJECT != 0, 0)
    np.testing.assert_array_equal(splits.test, test)
    np.testing.assert_array_equal(splits.train, [~np.isin(SUBJECT, [0, 1]), ~np.isin(SUBJECT, [0, 2])])

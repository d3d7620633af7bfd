"""Encoding of labels as Targets, and inference of the problem type."""

import numpy as np
import pandas as pd
import pytest

from tlbench import InputError
from tlbench.datasets.targets import ProblemType, Targets, as_targets, infer_problem_type

LABELS = pd.Series(["10", None, "2", "10", "10"])


def test_labels_are_encoded_in_natural_order():
    targets = Targets.from_labels(LABELS)
    assert targets.classes == ("2", "10")
    assert targets.is_labelled.tolist() == [True, False, True, True, True]
    assert targets.codes.tolist() == [1, -1, 0, 1, 1]
    assert targets.labelled_strata.tolist() == [1, 0, 1, 1]


def test_codes_round_trip():
    codes = np.array([2, -1, 0, 1])
    targets = as_targets(codes)
    np.testing.assert_array_equal(targets.codes, codes)
    assert as_targets(targets) is targets


def test_baseline_is_fraction_of_labelled_rows_in_largest_class():
    assert Targets.from_labels(LABELS).baseline == 0.75


def test_take_preserves_class_codes():
    subset = Targets.from_labels(LABELS).take(np.array([0, 1]))
    assert subset.classes == ("2", "10")
    assert subset.codes.tolist() == [1, -1]


def test_keep_labels_erases_the_remaining_values():
    targets = Targets.from_labels(LABELS).keep_labels(np.array([False, True, True, True, False]))
    assert targets.codes.tolist() == [-1, -1, 0, 1, -1]
    assert not targets.values[~targets.is_labelled].any()


@pytest.mark.parametrize(("positive", "expected_sign"), [(None, 1), ("10", 1), ("2", -1), (2, -1)])
def test_positive_class_changes_sign_and_not_codes(positive, expected_sign):
    targets = Targets.from_labels(LABELS).select_positive_class(positive, "A->B")
    assert targets.sign == expected_sign
    assert targets.codes.tolist() == [1, -1, 0, 1, 1]


@pytest.mark.parametrize(("labels", "message"), [("bc", "the classes of A->B are b, c"), ("abc", "A->B has 3")])
def test_invalid_positive_class_is_rejected(labels, message):
    with pytest.raises(InputError, match=message):
        Targets.from_labels(pd.Series(list(labels))).select_positive_class("a", "A->B")


def test_repeated_numbers_are_classes():
    problem_type = infer_problem_type(pd.Series(["1", "2", "3", None] * 10))
    assert problem_type is ProblemType.CLASSIFICATION
    assert problem_type.default_metric == "balanced_accuracy"


def test_continuous_label_is_rejected():
    with pytest.raises(InputError, match="looks continuous: 20 different numbers"):
        infer_problem_type(pd.Series([str(value / 7) for value in range(20)]))

"""Encoding of design columns by StudyDesign."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from tlbench import InputError
from tlbench.datasets.design import StudyDesign
from tlbench.datasets.samples import compute_group_codes, encode_names, standardize_samples

SAMPLES = standardize_samples(
    {
        "label": list("ababab"),
        "study": ["s1", "s1", "s1", "s2", "s2", "s2"],
        "experiment": list("AAABBB"),
        "subject": [10, 2, 2, 2, 10, 10],
        "run": [1, 1, 2, 1, 1, 2],
        "center": [1, 1, 1, 2, 2, 2],
        "age": [30, 40, 40, 50, 60, 60],
        "diagnosis": list("xyxyxy"),
    }
)


@pytest.fixture
def design():
    return StudyDesign(SAMPLES, {"age": "continuous"})


def test_groups_are_scoped_and_in_natural_order(design):
    assert design.get_value_codes("subject").tolist() == [1, 0, 0, 0, 1, 1]
    assert design.get_group_codes("subject").tolist() == [1, 0, 0, 2, 3, 3]
    assert design.get_group_names("subject").tolist() == ["s1/10", "s1/2", "s1/2", "s2/2", "s2/10", "s2/10"]


@pytest.mark.parametrize("columns", [("subject",), ("run",), ("experiment", "subject")])
def test_subset_codes_match_encoding_of_subset_table(design, columns):
    row_mask = np.array([True, False, False, True, True, True])
    expected = compute_group_codes(SAMPLES[row_mask], *columns)
    np.testing.assert_array_equal(design.take(row_mask).get_group_codes(*columns), expected)


def test_each_column_is_encoded_once(design, monkeypatch):
    encoder = Mock(wraps=encode_names)
    monkeypatch.setattr("tlbench.datasets.design.encode_names", encoder)
    for view in (design, design.take(np.arange(6) < 3)):
        view.get_group_codes("subject")
        view.get_group_codes("run")
    assert encoder.call_count == len(["study", "subject", "experiment", "run"])


def test_undeclared_columns_are_withheld_unless_requested(design):
    assert set(design.columns) == {"site", "study", "experiment", "subject", "run", "age"}
    assert design.confounds == ["site", "age"]
    assert design.columns["age"].dtype == float
    assert design.columns["site"].tolist() == list("111222")
    assert design.get_columns(["diagnosis"])["diagnosis"].tolist() == list("xyxyxy")


@pytest.mark.parametrize(("column", "message"), [("label", "held-out labels"), ("sight", "Unknown column 'sight'")])
def test_label_and_unknown_columns_are_rejected(design, column, message):
    with pytest.raises(InputError, match=message):
        design.get_columns([column])


def test_cells_are_experiments_without_subjects():
    design = StudyDesign(pd.DataFrame({"label": list("abab"), "experiment": list("BBAA")}))
    assert design.cell_codes.tolist() == [1, 1, 0, 0]
    assert not design.has_multiple_groups("subject")

"""Equivalent spellings of tasks and subjects."""

import numpy as np
import pytest

from tests.helpers import make_data
from tlbench import Dataset, InputError, load_dataset


@pytest.mark.parametrize("text", ["A&B->C", "B&A->C", " B & A → C "])
def test_task_spellings_are_normalized(text):
    assert str(make_data(experiments="ABC").task(text)) == "A&B->C"


def test_subject_spellings_are_merged():
    data = Dataset(np.eye(4), {"Label": ["NA", "x", "NA", "x"], "Subject": ["01", 1, "sub-02", "Sub-2"]})
    assert data.samples["subject"].tolist() == ["01", "01", "sub-02", "sub-02"]
    assert data.samples["label"].tolist() == ["NA", "x", "NA", "x"]


@pytest.mark.parametrize("variant", ["Face", "face.", "ｆａｃｅ"])
def test_label_spelling_variant_is_not_read_as_another_class(tmp_path, variant):
    labels = ["face", "house"] * 5 + [variant]
    rows = [f"{label},{index * 0.37 % 1:.3f}" for index, label in enumerate(labels)]
    (tmp_path / "table.csv").write_text("\n".join(["label,volume", *rows]), encoding="utf-8")
    with pytest.raises(InputError, match=f"'{variant}'.*'face'"):
        load_dataset(tmp_path / "table.csv")

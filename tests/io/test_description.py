"""The spellings that a TOML description may use, and the errors for invalid ones."""

import subprocess
import sys

import pytest

from tlbench import InputError
from tlbench.io.description import read_description


def parse_description(directory, text):
    (directory / "d.toml").write_text(text)
    return read_description(directory / "d.toml")


def test_keys_and_values_are_normalized_without_adding_defaults(tmp_path):
    text = 'Mask-Labels = 3\nkeep = [1, " b "]\nBIDS.High-Pass = 1\n[experiments." My-A"]\nconditions = {Go = 2}'
    assert parse_description(tmp_path, text) == {
        "mask_labels": [3],
        "keep": ["1", "b"],
        "bids": {"high_pass": 1.0},
        "experiments": {"My-A": {"conditions": {"Go": "2"}}},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = true", "d.toml, name must be a quoted string, not True"),
        ("keep = [1.5]", "d.toml, keep must be a quoted string, not 1.5"),
        ('mask_labels = ["3"]', "mask_labels must be an integer"),
        ("bids.high_pass = true", "bids, high_pass must be a number"),
        ("columns = 3", "columns must be a table"),
        ("conditions = []", "conditions must be a table"),
        ('name = "a"\nName = "b"', "'name' is set twice"),
        ('conditions = {a = 1, " a" = 2}', "conditions: 'a' is set twice"),
        ('experiments.A.columns.lable = "x"', "experiments, A, columns: Unknown key 'lable'. Did you mean 'label'"),
    ],
)
def test_validation_error_names_key_path(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_description(tmp_path, text)


def test_loading_other_formats_does_not_build_description_schema():
    script = "import sys, tlbench; tlbench.load_dataset('simulated'); print('tlbench.io.description' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

"""Datasets loaded from TOML descriptions."""

from pathlib import Path

import pytest

from tlbench import InputError, load_dataset

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "datasets"


@pytest.fixture
def description():
    """The example description, with an absolute path to its source."""
    source_path = (EXAMPLES_DIRECTORY / "example.csv").as_posix()
    return (EXAMPLES_DIRECTORY / "example.toml").read_text().replace('"example.csv"', f'"{source_path}"')


def test_example_description_loads():
    data = load_dataset(EXAMPLES_DIRECTORY / "example.toml")
    assert data.X.shape == (32, 4)
    assert set(data.samples["label"]) == {"animal", "tool"}
    assert (data.tasks, data.simulated) == (("words->pictures",), True)
    assert data.samples["age"].dtype == float


def test_bom_crlf_and_key_case_do_not_change_dataset(load_content, description):
    variant = description.replace("[columns]", "[Columns]").replace("tasks =", "  Tasks =")
    variant = "\ufeff" + variant.replace("\n", " \r\n")
    assert load_content(variant, "d.toml").fingerprint() == load_content(description, "d.toml").fingerprint()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tasks =", "taks =", "Did you mean 'tasks'"),
        ("conditions =", "condition =", "Did you mean 'conditions'"),
        ("animal_word", "animal_wrod", "Did you mean 'animal_word'"),
        ("experiments.words", "experiments.word", "Did you mean 'words'"),
        ('"person"', '"persons"', "Did you mean 'person'"),
        ('"continuous"', '"numeric"', "categorical or continuous"),
        ("simulated = true", 'simulated = "yes"', "must be true or false"),
        ('name = "example"', "name = “example”", r"not valid TOML.*line 5"),
    ],
)
def test_invalid_description_raises_with_fix(load_content, description, old, new, message):
    with pytest.raises(InputError, match=message):
        load_content(description.replace(old, new), "d.toml")

import json

import pytest

from tlbench import load_dataset


@pytest.fixture
def load_content(tmp_path):
    """A function that writes text or bytes to a file and loads it as a dataset."""

    def load_file(content, name="samples.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_dataset(path, **options)

    return load_file


@pytest.fixture
def bids_root(tmp_path):
    """A BIDS directory without runs."""
    (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "bold.json").write_text(json.dumps({"RepetitionTime": 2}))
    return tmp_path

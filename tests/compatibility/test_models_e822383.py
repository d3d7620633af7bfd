"""Models of format version 3 load completely and predict what their release printed. See make_e822383.py."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tlbench

MODEL_NAMES = ["svm", "adaptive-rls", "disvm-zscore", "images", "disvm-rbf-age", "center-tca", "meda"]


@pytest.fixture(autouse=True)
def released_files(working_directory):
    shutil.unpack_archive(Path(__file__).parent / "e822383.zip", working_directory)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_predictions_equal_printed_table(cli, name, together):
    arguments = ["predict", f"models/{name}.tlbench", "new-images.csv" if name == "images" else "new.csv"]
    if together:
        arguments.append("--together")
    actual = pd.read_csv(io.StringIO(cli(*arguments).stdout))
    expected = pd.read_csv(f"printed/{name}-together.csv" if together else f"printed/{name}.csv")
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_load_and_save_preserve_every_stored_value(name):
    model = tlbench.Model.load(f"models/{name}.tlbench")
    model.save("saved.tlbench")
    with np.load(f"models/{name}.tlbench") as expected, np.load("saved.tlbench") as actual:
        expected_metadata = json.loads(expected["model"].item())
        assert json.loads(actual["model"].item()) == {
            **expected_metadata,
            "tlbench": tlbench.__version__,
            "format_version": 4,
        }
        for key in expected:
            # The metadata of the training rows belongs to the dataset format, which has a separate version.
            if key != "model" and not key.startswith("training/_"):
                np.testing.assert_array_equal(actual[key], expected[key], err_msg=key)
    if model.training is not None:
        assert tlbench.Model.load("saved.tlbench").training.fingerprint() == model.training.fingerprint()

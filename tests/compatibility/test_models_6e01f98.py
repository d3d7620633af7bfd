"""Models of format version 2 predict what their commit predicted. See make_6e01f98.py."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tlbench


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("name", ["disvm-zscore", "disvm-rbf", "center-tca"])
def test_predictions_equal_stored_table(tmp_path, name, together):
    shutil.unpack_archive(Path(__file__).parent / "6e01f98.zip", tmp_path)
    actual = tlbench.Model.load(tmp_path / f"{name}.tlbench").predict(tmp_path / "new.csv", together=together)
    expected = pd.read_csv(tmp_path / (f"{name}-together.csv" if together else f"{name}.csv"))
    assert actual["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(actual["decision"], expected["decision"], rtol=1e-4, atol=1e-6)

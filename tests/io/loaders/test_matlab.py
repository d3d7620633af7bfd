"""MATLAB files that contain both the maps and their labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from tests.io.image_files import make_noise, write_matlab_v73
from tlbench import InputError, load_dataset

LABELS = np.array(["face", "house"] * 4, object)


@pytest.mark.parametrize("write_file", [savemat, write_matlab_v73])
@pytest.mark.parametrize("transposed", [False, True])
def test_vectors_become_sample_columns(tmp_path, caplog, write_file, transposed):
    X = make_noise(8, 5)
    subjects = np.arange(8.0) // 2
    write_file(
        tmp_path / "a.mat",
        {"data": X.T if transposed else X, "labels": LABELS, "subject": subjects, "TR": make_noise(1)},
    )
    data = load_dataset(tmp_path / "a.mat")
    assert_array_equal(data.X, X)
    assert data.samples["label"].tolist() == LABELS.tolist()
    assert data.samples["subject"].tolist() == list("00112233")
    assert "left out, without a value for each sample: TR" in caplog.text


def test_ambiguity_errors_suggest_valid_options(tmp_path):
    X = make_noise(8, 5)
    path = tmp_path / "a.mat"
    savemat(path, {"study": {"betas": X, "motion": make_noise(8, 2), "dx": LABELS.astype(str)}})
    with pytest.raises(InputError, match=r"as in .*a\.mat,study\.betas$"):
        load_dataset(path)
    with pytest.raises(InputError, match="--column label=dx"):
        load_dataset(f"{path},study.betas")
    data = load_dataset(f"{path},study.betas", column=["label=dx"])
    assert_array_equal(data.X, X)
    assert data.samples["label"].tolist() == LABELS.tolist()


def test_description_selects_label_variable(tmp_path):
    savemat(tmp_path / "a.mat", {"X": make_noise(8, 5), "stimulus": LABELS, "y": np.arange(8.0) // 4})
    (tmp_path / "a.toml").write_text('source = "a.mat"\n[columns]\nlabel = "stimulus"\nsubject = "y"\n')
    samples = load_dataset(tmp_path / "a.toml").samples
    assert samples["label"].tolist() == LABELS.tolist()
    assert samples["subject"].tolist() == list("00001111")


def test_square_matrix_warns_about_sample_axis(tmp_path, caplog):
    X = make_noise(8, 8)
    path = tmp_path / "a.mat"
    savemat(path, {"X": X, "y": np.arange(8.0) % 2})
    assert_array_equal(load_dataset(path).X, X)
    assert "a.mat,X'" in caplog.text
    assert_array_equal(load_dataset(f"{path},X'").X, X.T)

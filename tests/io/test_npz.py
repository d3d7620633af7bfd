"""The native .npz format."""

import json

import numpy as np
import pytest

from tests.helpers import make_data, save_npz
from tlbench import Dataset, InputError, load_dataset, save_dataset
from tlbench.io.npz import FORMAT_VERSION, deserialize_dataset, read_arrays

DESCRIPTIONS = {"description": "Maps", "credit": "A lab", "experiment_descriptions": {"A": "Stop signal"}}
COLUMNS = {"label": ["go", "stop"], "experiment": ["A", "A"]}


def test_user_written_npz_round_trips(tmp_path):
    data = make_data()
    assert load_dataset(save_npz(tmp_path / "toy.npz", data)).fingerprint() == data.fingerprint()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.eye(2), "label": np.array(["a", None], object)}, "never unpickles"),
        ({"data": np.eye(2), "label": [0, 1]}, "no array 'X'"),
        ({"X": np.eye(2), "label": [0, 1, 2]}, "'label' has shape"),
        ({"X": np.eye(2), "y": [0, 1]}, "no 'label' column"),
        ({"X": np.ones(2), "label": [0, 1]}, "samples × features"),
        ({"X": np.eye(2), "label": [0, 1], "subject": ["1", ""]}, "sample 2 has no subject"),
    ],
)
def test_invalid_npz_raises_with_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / "bad.npz")


def test_truncated_npz_raises(tmp_path):
    path = save_npz(tmp_path / "truncated.npz", make_data())
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"truncated\.npz is not a readable"):
        load_dataset(path)


@pytest.mark.parametrize("checked", [False, True])
def test_metadata_round_trips_in_one_array(tmp_path, checked):
    (path,) = save_dataset(Dataset(np.eye(2), COLUMNS, checked=checked, **DESCRIPTIONS), tmp_path / "data.npz")
    arrays = read_arrays(path)
    assert [name for name in arrays if name.startswith("_")] == ["_tlbench"]
    data = deserialize_dataset(arrays, path.name)
    assert data.checked == checked
    assert {name: getattr(data, name) for name in DESCRIPTIONS} == DESCRIPTIONS


@pytest.mark.parametrize(("flag_arrays", "checked"), [({}, True), ({"_unchecked": True}, False)])
def test_format_version_1_keeps_descriptions_and_checked_flag(tmp_path, flag_arrays, checked):
    metadata_arrays = {"_tlbench": json.dumps({"format_version": 1}), "_descriptions": json.dumps(DESCRIPTIONS)}
    np.savez(tmp_path / "data.npz", X=np.eye(2), **COLUMNS, **metadata_arrays, **flag_arrays)
    data = deserialize_dataset(read_arrays(tmp_path / "data.npz"), "data.npz")
    assert data.checked == checked
    assert {name: getattr(data, name) for name in DESCRIPTIONS} == DESCRIPTIONS


def test_newer_format_version_raises(tmp_path):
    metadata = json.dumps({"format_version": FORMAT_VERSION + 1})
    np.savez(tmp_path / "data.npz", X=np.eye(2), **COLUMNS, _tlbench=metadata)
    with pytest.raises(InputError, match="written by a newer tlbench"):
        load_dataset(tmp_path / "data.npz")

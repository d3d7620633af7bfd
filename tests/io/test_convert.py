"""Export of datasets as .npz and .mvp."""

from numpy.testing import assert_array_equal

from tests.helpers import make_data
from tlbench import load_dataset, save_dataset


def test_convert_round_trips_and_does_not_overwrite(cli, working_directory):
    data = make_data(cell=("left", "right"))
    save_dataset(data, "toy.npz")
    assert load_dataset("toy.npz").fingerprint() == data.fingerprint()
    cli("convert", "toy.npz", "out.mvp")
    reloaded = load_dataset(["out_B.mvp", "out_A.mvp"])
    assert_array_equal(reloaded.X, data.X)
    assert reloaded.experiments == ["out_A", "out_B"]
    assert reloaded.samples["label"].tolist() == ["-1", "1"] * 20
    assert "already exists" in cli("convert", "out_A.mvp", "toy.npz", expect=2).stderr

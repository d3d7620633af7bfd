"""Single-trial datasets from simulated VTCs and protocols."""

import json
from pathlib import Path

import bvbabel
import joblib
import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import FirstLevelModel
from numpy.testing import assert_allclose, assert_array_equal

from tests.io.bids_files import create_func_directories
from tests.io.brainvoyager_files import (
    BOUNDS,
    SIGNAL_MM,
    SIGNAL_VOXEL,
    read_vom,
    simulate_run,
    to_millimetres,
    write_prt,
    write_run,
    write_voi,
    write_vtc,
)
from tlbench import InputError, Model, fit, load_dataset
from tlbench.io.brainvoyager.prt import read_prt
from tlbench.io.npz import serialize_dataset, write_arrays


@pytest.fixture(autouse=True)
def sequential_joblib_backend():
    with joblib.parallel_config(backend="sequential"):
        yield


@pytest.mark.slow
def test_simulated_signal_is_recovered_at_its_coordinates(working_directory):
    write_run(working_directory / "a.vtc")
    write_run(working_directory / "b.vtc.gz", seed=1)
    (working_directory / "b.prt").rename("other.prt")
    Path("runs.csv").write_text("vtc;prt;subject;age\na.vtc;;01;20,5\nb.vtc.gz;other.prt;02;31\n")
    Path("study.toml").write_text('source = "runs.csv"\nsimulated = true')
    data = load_dataset("study.toml")
    assert data.samples["label"].str[0].sum() == "fhffhhfh" * 2
    assert data.samples["subject"].tolist() == ["01"] * 8 + ["02"] * 8
    assert load_dataset("runs.csv", covariate="age").samples["age"].unique().tolist() == [20.5, 31]

    write_arrays(working_directory / "trials.npz", serialize_dataset(data))
    fit(load_dataset("trials.npz"), "svm", None, set={"C": 1}, inner_splits=2)
    assert Model.load("model.tlbench").space.box == data.space.box

    x, y, z = SIGNAL_VOXEL
    image = nibabel.load("model_weights.nii.gz")
    weights = image.get_fdata()
    assert to_millimetres(weights == weights.max(), image.affine) == [list(SIGNAL_MM)]
    vmp_values = np.frombuffer(Path("model_weights.vmp").read_bytes()[-4 * 210 :], "<f4")
    assert vmp_values.argmax() == (z * 5 + y) * 7 + x
    header, values = bvbabel.vmp.read_vmp("model_weights.vmp")
    assert tuple(header[axis + end] for axis in "XYZ" for end in ("Start", "End")) == BOUNDS
    assert header["Resolution"] == 3
    assert values.argmax() == bvbabel.vtc.read_vtc("a.vtc")[1].view(np.uint16).std(axis=3).argmax()
    ((name, voxels),) = read_vom(working_directory / "model_weights.vom").items()
    assert tuple(voxels[voxels[:, 3].argmax(), :3]) == SIGNAL_VOXEL
    assert_array_equal(voxels[:, 3].astype(np.float32), vmp_values)
    assert name == header["Map"][0]["MapName"] == "houses > faces (tlbench, simulated data)"

    write_voi(working_directory / "r.voi", {"elsewhere": [(35, -25, -3)], "place: right": [SIGNAL_MM]})
    for source in ("runs.csv", "trials.npz"):
        masked_data = load_dataset(source, mask="r.voi[place: right]")
        assert_array_equal(masked_data.X[:, 0], data.X[:, weights[data.space.mask].argmax()])


@pytest.mark.filterwarnings("ignore:.*Generation of a mask")
def test_single_trials_match_nilearn_for_vtc_and_bids(tmp_path):
    write_run(tmp_path / "a.vtc", protocol=rb"C:\study\linked.prt")
    (tmp_path / "a.prt").rename(tmp_path / "linked.prt")
    vtc_data = load_dataset(tmp_path / "a.vtc", keep="houses")

    events = read_prt(tmp_path / "linked.prt", 2.0).iloc[1:].sort_values("onset")
    bold = nibabel.Nifti1Image(simulate_run(0).transpose(0, 2, 1, 3)[::-1, ::-1, ::-1], vtc_data.space.affine)
    raw_directory, derived_directory = create_func_directories(tmp_path / "bids", "sub-1")
    (raw_directory / "sub-1_task-x_bold.json").write_text(json.dumps({"RepetitionTime": 2}))
    events.assign(modulation=-2).to_csv(raw_directory / "sub-1_task-x_events.tsv", sep="\t", index=False)
    bold.to_filename(derived_directory / "sub-1_task-x_space-T1w_desc-preproc_bold.nii.gz")
    (tmp_path / "d.toml").write_text('source = "bids"\nkeep = "houses"\n[bids]\nsingle_trials = true')
    bids_data = load_dataset(tmp_path / "d.toml")

    assert bids_data.samples["trial"].tolist() == vtc_data.samples["trial"].tolist() == [2, 5, 6, 8]
    assert_allclose(bids_data.X, vtc_data.X, atol=1e-4)
    full_mask = nibabel.Nifti1Image(np.ones(bold.shape[:3], np.uint8), bold.affine)
    model = FirstLevelModel(2.0, mask_img=full_mask).fit(bold, events.assign(trial_type=list("abcdefgh")))
    assert_allclose(vtc_data.X[1], model.compute_contrast("e").get_fdata().ravel(), atol=0.05)


def replace_bytes(name, old, new):
    Path(name).write_bytes(Path(name).read_bytes().replace(old, new, 1))


@pytest.mark.parametrize(
    ("corrupt_files", "mask", "message"),
    [
        (lambda: None, "r.voi", "2 regions: 1 a, 2 b. Choose with"),
        (lambda: None, "r.voi,3", "no region 3"),
        (lambda: None, "r.voi[b]", "lies outside"),
        (
            lambda: replace_bytes("r.voi", b"Voxels: 1", b"Voxels: 2"),
            "r.voi,1",
            "line 8: the voxels of 'a' end after 1 of 2",
        ),
        (lambda: Path("b.vtc").write_bytes(b"\3\0run.f"), None, "b.vtc is not a VTC"),
        (lambda: write_run(Path("b.vtc"), tr=1), None, "TR of 0.001 s"),
        (lambda: write_run(Path("b.vtc"), space=4), None, "reference space MNI, not TAL"),
        (lambda: Path("b.prt").unlink(), None, "has no protocol b.prt"),
        (lambda: replace_bytes("b.prt", b"faces", b"Faces"), None, "both 'faces' and 'Faces'"),
        (lambda: replace_bytes("b.prt", b"Conditions: 3", b"Conditions: 2"), None, "Check NrOfConditions"),
        (lambda: replace_bytes("b.prt", b" 12 13", b" 4 5"), None, "faces, houses at the same time"),
        (lambda: write_prt(Path("b.prt"), {"a": [(1, 30)], "b": [(31, 72)]}), None, "cover the entire run"),
        (lambda: write_prt(Path("b.prt"), {"a": [(4000, 6000)]}), None, "No interval"),
        (lambda: replace_bytes("runs.csv", b"b.vtc", b"./a.vtc"), None, "listed twice"),
    ],
)
def test_invalid_input_raises_before_fitting_glm(tmp_path, monkeypatch, corrupt_files, mask, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tlbench.io.loaders.vtc_runs.load_z_maps", None)
    write_run(Path("a.vtc"))
    write_run(Path("b.vtc"))
    write_voi(Path("r.voi"), {"a": [SIGNAL_MM], "b": [(-41, -38, 4)]})
    pd.DataFrame({"path": ["a.vtc", "b.vtc"]}).to_csv("runs.csv", index=False)
    corrupt_files()
    with pytest.raises(InputError, match=message):
        load_dataset("runs.csv", mask=mask)


def test_truncated_vtc_raises(tmp_path):
    write_run(tmp_path / "a.vtc")
    with pytest.raises(InputError, match="truncated"):
        load_dataset(write_vtc(tmp_path / "a.vtc", simulate_run(0)[:-1]))

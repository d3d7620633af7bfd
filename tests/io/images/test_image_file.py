"""CIFTI, GIFTI, AFNI, SPM and MATLAB images: reading them, and writing weight maps in their format."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest
from nibabel import cifti2, gifti
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

from tests.io.image_files import (
    MESH_SIZE,
    make_dense_axis,
    make_noise,
    make_parcel_axis,
    write_afni,
    write_cifti,
    write_gifti,
    write_nifti,
    write_sample_table,
)
from tlbench import InputError, Model, fit, load_dataset, save_dataset


def write_dense_maps(directory):
    X = make_noise(8, 24)
    return X, [write_cifti(directory / f"{i}.dscalar.nii", row, make_dense_axis()) for i, row in enumerate(X)]


def write_parcel_maps(directory):
    X = make_noise(8, 6)
    return X, [write_cifti(directory / f"{i}.pscalar.nii", row, make_parcel_axis()) for i, row in enumerate(X)]


def write_gifti_maps(directory):
    X = make_noise(8, 2, MESH_SIZE)
    X[:, :, :2] = 0  # The medial wall.
    for i, (left, right) in enumerate(X):
        write_gifti(directory / f"lh.{i}.gii", left)
        write_gifti(directory / f"rh.{i}.gii", right)
    return X.reshape(8, -1), [directory / f"?h.{i}.gii" for i in range(8)]


def write_afni_maps(directory):
    raw_values = (100 * make_noise(8, 3, 4, 2)).astype(np.int16) | 1  # Odd, so that no voxel is background.
    scale_factors = np.arange(1, 9) / 512
    write_afni(directory / "stats+tlrc", raw_values, scale_factors)
    X = raw_values.reshape(8, -1) * scale_factors[:, None]
    return X, [directory / f"stats+tlrc[c{i}#0_Coef]" for i in range(8)]


def write_spm_maps(directory):
    X = make_noise(8, 3, 4, 2)
    write_nifti(directory / "betas.nii", np.moveaxis(X, 0, -1))
    return X.reshape(8, -1)[::-1], [directory / f"betas.nii,{8 - i}" for i in range(8)]


def write_matlab_maps(directory):
    X = make_noise(8, 4, 5)
    X[0, 1, 2] = 0  # In a MATLAB array, 0 is not background.
    for i, matrix in enumerate(X):
        savemat(directory / f"{i}.mat", {"Z": matrix, "TR": 2.0})
    return X.reshape(8, -1), [directory / f"{i}.mat" for i in range(8)]


def read_flat_map(path):
    if path.suffix == ".mat":
        return loadmat(path)["map"].ravel()
    image = nibabel.load(path)
    return image.agg_data() if path.suffix == ".gii" else image.get_fdata().ravel()


@pytest.mark.parametrize(
    ("write_inputs", "suffixes"),
    [
        (write_dense_maps, [".dscalar.nii"]),
        (write_parcel_maps, [".pscalar.nii"]),
        (write_gifti_maps, [".L.func.gii", ".R.func.gii"]),
        (write_afni_maps, [".nii.gz"]),
        (write_spm_maps, [".nii.gz"]),
        (write_matlab_maps, [".mat"]),
    ],
)
def test_weight_maps_have_input_format_and_order(working_directory, monkeypatch, caplog, write_inputs, suffixes):
    # Rendering the figure would dominate the run time.
    monkeypatch.setattr("tlbench.workflows.model_outputs.save_figure", lambda figure, path: path.touch())
    X, paths = write_inputs(working_directory)
    data = load_dataset(write_sample_table(working_directory, paths))
    assert_allclose(data.X, X[:, X.any(axis=0)], rtol=1e-6)
    (npz_path,) = save_dataset(data, "data.npz")
    result = fit(npz_path, "svm", set={"C": 1})
    files = [Path(f"model_weights{suffix}") for suffix in suffixes]
    assert sorted(Path().glob("model_weights*")) == files
    decisions = result.predictions["decision"]
    model = Model.load("model.tlbench")
    weights = np.concatenate([read_flat_map(file) for file in files])
    assert_allclose(X @ weights + model.linear[1], decisions, atol=1e-5)
    assert_allclose(model.predict(paths[:2])["decision"], decisions[:2], atol=1e-5)
    assert ("AFNI opens" in caplog.text) == (write_inputs is write_afni_maps)
    if "scalar" in suffixes[0]:
        assert nibabel.load(files[0]).header.get_axis(1) == nibabel.load(paths[0]).header.get_axis(1)
    if write_inputs is write_gifti_maps:
        assert nibabel.load(files[1]).meta["AnatomicalStructurePrimary"] == "CortexRight"


def test_npz_preserves_surface_space(tmp_path):
    _, paths = write_dense_maps(tmp_path)
    data = load_dataset(write_sample_table(tmp_path, paths))
    (path,) = save_dataset(data, tmp_path / "data.npz")
    space = load_dataset(path).space
    assert not space.is_volume
    assert space.describe_difference(data.space) is None


def test_file_of_many_maps_loads_in_every_format(tmp_path):
    X = make_noise(8, 24)
    labels = write_sample_table(tmp_path, row_count=8)
    write_cifti(tmp_path / "all.dtseries.nii", X, make_dense_axis(), cifti2.SeriesAxis(0, 1, 8))
    write_gifti(tmp_path / "a_hemi-L.func.gii", X[:, 12:], "CortexRight")  # Metadata overrides the file name.
    write_gifti(tmp_path / "a_hemi-R.func.gii", X[:, :12], "CortexLeft")
    gifti.GiftiImage(darrays=[gifti.GiftiDataArray(X.T)]).to_filename(tmp_path / "spm.gii")
    savemat(tmp_path / "rows.mat", {"betas": X})
    savemat(tmp_path / "stack.mat", {"Z": np.moveaxis(X.reshape(8, 4, 6), 0, -1)})
    for name in ("all.dtseries.nii", "a_hemi-?.func.gii", "spm.gii", "rows.mat", "stack.mat"):
        assert_array_equal(load_dataset(tmp_path / name, labels=labels, keep=["1"]).X, X[1::2], name)


def test_afni_selectors_and_nifti_share_a_table(tmp_path):
    X, _ = write_afni_maps(tmp_path)
    brik_path = tmp_path / "stats+tlrc.BRIK"
    brik_path.with_suffix(".BRIK.gz").write_bytes(gzip.compress(brik_path.read_bytes()))
    brik_path.unlink()
    write_nifti(tmp_path / "other.nii.gz", X[7].reshape(3, 4, 2))
    names = ["stats+tlrc.HEAD[3]", "other.nii.gz", "stats+tlrc.BRIK'[0]'", "stats+tlrc.[1]"]
    assert_allclose(load_dataset(write_sample_table(tmp_path, names)).X, X[[3, 7, 0, 1]], rtol=1e-6)
    assert_allclose(
        load_dataset(tmp_path / "stats+tlrc", labels=write_sample_table(tmp_path, row_count=8)).X, X, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["betas.nii,1", "betas.nii,0"], "no volume 0: they count from 1 to 8"),
        (["betas.nii,2", "betas.nii[1]"], "listed twice"),
        (["betas.nii,1", "betas.nii"], "8 volumes. Name one, as in betas.nii,1"),
        (["betas.nii,1", "0.dscalar.nii"], "it is dense CIFTI, not a volume"),
        (["lh.0.gii", "rh.0.gii"], r"CortexRight \(12\), not CortexLeft \(12\). Name both"),
        (["lh.[01].gii", "lh.2.gii"], "not found"),
        (["lh.?.gii", "lh.2.gii"], "must match the two hemispheres"),
        (["0.dscalar.nii", "shifted.dscalar.nii"], "as many grayordinates, but other ones"),
        (["0.dscalar.nii", "all.pconn.nii"], "connectivity matrix"),
        (["0.dscalar.nii", "truncated.dscalar.nii"], "truncated.dscalar.nii is truncated or unreadable"),
        (["0.dscalar.nii", "0.dscalar.nii.gz"], "compressed CIFTI"),
        (["lh.0.gii", "truncated.gii"], "truncated.gii is truncated or unreadable"),
        (["betas.nii,1", "lh.thickness.mgh"], "FreeSurfer MGH image.*mri_convert"),
        (["betas.nii,1", "annexed.nii.gz"], "row 3: .*annexed.nii.gz is a broken link.*datalad get"),
        (["betas.nii,1", "pointer.nii.gz"], "pointer.nii.gz is a pointer to an unfetched DataLad file"),
    ],
)
def test_incompatible_or_unreadable_image_raises_with_cause(tmp_path, names, message):
    write_spm_maps(tmp_path)
    write_gifti_maps(tmp_path)
    write_cifti(tmp_path / "0.dscalar.nii", make_noise(24), make_dense_axis())
    write_cifti(tmp_path / "shifted.dscalar.nii", make_noise(24), make_dense_axis(range(MESH_SIZE - 2)))
    write_cifti(tmp_path / "all.pconn.nii", make_noise(6, 6), make_parcel_axis(), make_parcel_axis())
    (tmp_path / "truncated.gii").write_bytes((tmp_path / "lh.0.gii").read_bytes()[:-90])
    (tmp_path / "truncated.dscalar.nii").write_bytes((tmp_path / "0.dscalar.nii").read_bytes()[:-9])
    (tmp_path / "0.dscalar.nii.gz").write_bytes(gzip.compress((tmp_path / "0.dscalar.nii").read_bytes()))
    (tmp_path / "lh.thickness.mgh").touch()
    (tmp_path / "annexed.nii.gz").symlink_to(".git/annex/objects/absent")
    (tmp_path / "pointer.nii.gz").write_text("/annex/objects/MD5E-s1--0.nii.gz\n")
    with pytest.raises(InputError, match=message):
        load_dataset(write_sample_table(tmp_path, names))


def test_datasets_of_different_hemispheres_are_not_stacked(tmp_path):
    files = [write_gifti(tmp_path / f"{hemisphere}.gii", make_noise(2, MESH_SIZE)) for hemisphere in ("lh", "rh")]
    with pytest.raises(InputError, match=r"rh\.gii is in another space"):
        load_dataset(files, labels=write_sample_table(tmp_path, row_count=2))


def test_single_hemisphere_warning_suggests_pattern(tmp_path, caplog):
    write_gifti_maps(tmp_path)
    assert load_dataset(write_sample_table(tmp_path, ["lh.0.gii", "lh.1.gii"])).X.shape == (2, MESH_SIZE - 2)
    assert "name them as ?h.0.gii" in caplog.text

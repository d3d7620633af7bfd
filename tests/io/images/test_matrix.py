"""Reading of volumes into a feature matrix."""

import logging
import shutil
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.image import resample_to_img
from nilearn.masking import apply_mask
from numpy.testing import assert_allclose, assert_array_equal

from tests.helpers import compute_accuracy, write_images
from tests.io.image_files import AFFINE, write_nifti
from tlbench import Dataset, InputError, load_dataset

MASK_NAMES = [
    "S2_dpINS_smooth_mirror",
    "aINS_smooth_mirror",
    "dACC_smooth_mirror",
    "neurosynth_mask_Woo2014",
    "tpj_smooth_mirror",
]


@pytest.fixture
def volumes():
    return np.random.default_rng(0).normal(size=(4, 5, 6, 7)).astype(np.float32)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".img"])
def test_nifti_and_analyze_volumes_load(tmp_path, volumes, suffix):
    data = load_dataset(write_images(tmp_path, volumes, suffix=suffix))
    assert_array_equal(data.X, volumes.reshape(4, -1))


def test_nan_voxels_singleton_axis_and_rounded_affine_are_accepted(tmp_path, volumes, caplog):
    volumes[:, 0] = np.nan
    volumes[2, 1, 0, :3] = np.nan
    table_path = write_images(tmp_path, volumes)
    write_nifti(tmp_path / "1.nii.gz", volumes[1][..., None], AFFINE + 1e-4 * np.eye(4, k=1) * [1, 1, 1, 0])
    with caplog.at_level(logging.INFO):
        data = load_dataset(table_path)
    assert_array_equal(data.X, volumes[:, np.isfinite(volumes).all(axis=0)])
    assert "dropped 45" in caplog.text


def test_scaled_integers_load_within_atlas_labels(tmp_path, volumes):
    table_path = write_images(tmp_path, volumes)
    nibabel.save(nibabel.Nifti1Image(volumes[0], AFFINE, dtype=np.int16), tmp_path / "0.nii.gz")
    atlas = np.arange(210, dtype=np.int16).reshape(5, 6, 7) % 4
    data = load_dataset(table_path, mask=write_nifti(tmp_path / "atlas.nii", atlas), mask_labels=[1, 3])
    assert_allclose(data.X, volumes[:, atlas % 2 == 1], atol=1e-3)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-200])


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)


def replace_with_symlink(path):
    path.unlink()
    path.symlink_to("0.nii.gz")


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (
            lambda path: write_nifti(path, np.ones((5, 6, 7)), np.diag([-2.0, 2, 2, 1])),
            r"2\.nii\.gz is in another space.*affine",
        ),
        (lambda path: write_nifti(path, np.ones((5, 6, 8))), r"2\.nii\.gz is in another space.*shape"),
        (lambda path: write_nifti(path, np.ones((5, 6, 7, 2))), r"2\.nii\.gz has 2 volumes"),
        (lambda path: write_nifti(path, np.zeros((5, 6, 7))), r"2\.nii\.gz has no valid voxel"),
        (Path.unlink, r"row 4: image not found: .*2\.nii\.gz"),
        (truncate_file, r"2\.nii\.gz is truncated or unreadable"),
        (flip_bit, r"2\.nii\.gz is truncated or unreadable"),
        (lambda path: path.write_text("hello"), r"2\.nii\.gz is truncated or unreadable"),
        (replace_with_symlink, r"2\.nii\.gz is listed twice"),
    ],
)
def test_invalid_image_error_names_file(tmp_path, volumes, corrupt_file, message):
    table_path = write_images(tmp_path, volumes)
    corrupt_file(tmp_path / "2.nii.gz")
    with pytest.raises(InputError, match=message):
        load_dataset(table_path)


def test_empty_mask_error_names_file(tmp_path, volumes):
    with pytest.raises(InputError, match=r"nothing\.nii is empty"):
        load_dataset(write_images(tmp_path, volumes), mask=write_nifti(tmp_path / "nothing.nii", np.zeros((3, 3, 3))))


def test_4d_image_requires_one_label_per_volume(tmp_path, volumes):
    image = write_nifti(tmp_path / "all.nii.gz", np.moveaxis(volumes, 0, -1))
    (tmp_path / "all.csv").write_text("label\na\nb\nc\n")
    with pytest.raises(InputError, match=r"all\.nii\.gz has 4 volumes, but .*all\.csv describes 3"):
        load_dataset(image)
    (tmp_path / "all.csv").write_text("label\na\nb\nc\nb\n")
    assert_array_equal(load_dataset(image, keep=["b,c"]).X, volumes[1:].reshape(3, -1))


def test_modified_image_and_mask_are_reread(tmp_path, volumes):
    table_path = write_images(tmp_path, volumes)
    mask = write_nifti(tmp_path / "mask.nii", np.ones((5, 6, 7)))
    load_dataset(table_path, mask=mask)
    write_nifti(tmp_path / "0.nii.gz", volumes[1])
    write_nifti(mask, (volumes[0] > 0) * 1.0)
    assert_array_equal(load_dataset(table_path, mask=mask).X[0], volumes[1][volumes[0] > 0])


@pytest.mark.parametrize("mask_name", [None, *MASK_NAMES])
@pytest.mark.slow
def test_pain_rejection_matches_nilearn_masking(real_data, mask_name):
    directory = real_data / "pain-rejection"
    mask_path = directory / f"masks/{mask_name}.nii.gz" if mask_name else None
    samples = pd.read_csv(directory / "samples.tsv", sep="\t")
    images = [nibabel.load(directory / path) for path in samples["path"]]
    data = load_dataset(directory / "samples.tsv", mask=mask_path)
    if mask_path:
        region = np.asarray(resample_to_img(mask_path, images[0], interpolation="nearest").dataobj) > 0
        X = np.stack([np.asarray(image.dataobj)[region] for image in images])
    else:
        X = np.stack([np.asarray(image.dataobj).ravel() for image in images])
        X = X[:, X.all(axis=0)]
    assert_array_equal(data.X, X)
    expected_accuracy = compute_accuracy(Dataset(X, samples), task="pain->rejection")
    assert compute_accuracy(data, task="pain->rejection") == expected_accuracy


def test_peak_memory_is_below_twice_the_matrix(real_data):
    tracemalloc.start()
    try:
        data = load_dataset(real_data / "pain-rejection/samples.tsv")
        assert tracemalloc.get_traced_memory()[1] < 2 * data.X.nbytes
    finally:
        tracemalloc.stop()


def test_haxby_4d_image_matches_nilearn_masking(real_data, tmp_path):
    for name in ("bold.nii.gz", "mask.nii.gz", "attributes_literal.txt"):
        shutil.copy(real_data / "haxby" / name, tmp_path)
    data = load_dataset(shutil.copy(Path(__file__).parents[3] / "datasets/haxby.toml", tmp_path))
    keep_mask = np.isin(np.loadtxt(tmp_path / "attributes_literal.txt", str)[:, 0], ["face", "house"])
    assert_array_equal(data.X, apply_mask(tmp_path / "bold.nii.gz", tmp_path / "mask.nii.gz")[keep_mask])
    accuracy = compute_accuracy(data, "svm", None, folds="all", preprocess="zscore", zscore_by="run")
    assert accuracy == pytest.approx(0.954, abs=0.02)

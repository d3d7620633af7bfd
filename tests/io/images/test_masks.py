"""Masks of every kind, and the background of images."""

import re
import shlex

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from tests.io.image_files import (
    AFFINE,
    MESH_SIZE,
    make_dense_axis,
    make_noise,
    write_cifti,
    write_gifti,
    write_nifti,
    write_sample_table,
)
from tlbench import InputError, load_dataset

GRID_SHAPE = (8, 7, 6)
REGION = np.zeros(GRID_SHAPE, bool)
REGION[1:4, 2:5, 1:5] = True


@pytest.fixture
def table_path(tmp_path):
    return write_sample_table(
        tmp_path, [write_nifti(tmp_path / f"{i}.nii", volume) for i, volume in enumerate(make_noise(2, *GRID_SHAPE))]
    )


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        (REGION * 255.0, None),
        (REGION + 1e-16 * make_noise(*GRID_SHAPE), "only by rounding"),
        (ndimage.shift(REGION * 1.0, 0.15, mode="nearest"), "thresholded at 0.5"),
        (np.where(REGION, 0.7, 0.2), "thresholded at 0.5"),
    ],
)
def test_non_binary_mask_is_thresholded_with_warning(tmp_path, table_path, caplog, values, warning):
    assert_array_equal(load_dataset(table_path, mask=write_nifti(tmp_path / "mask.nii", values)).space.mask, REGION)
    if warning:
        assert warning in caplog.text
    else:
        assert not caplog.text


@pytest.mark.parametrize("values", [(1, 2), (10, 90), (3.2, 7.7)])
def test_atlas_or_statistic_error_suggests_valid_masks(tmp_path, table_path, values):
    atlas = np.where(REGION, values[1], 0.0)
    atlas[6] = values[0]
    with pytest.raises(InputError) as error:
        load_dataset(table_path, mask=write_nifti(tmp_path / "my mask.nii", atlas))
    suggestions = sorted(shlex.split(suggestion)[0] for suggestion in re.findall(r"--mask ('.*?')", str(error.value)))
    nonzero_data, thresholded_data = (load_dataset(table_path, mask=suggestion) for suggestion in suggestions)
    assert_array_equal(nonzero_data.space.mask, atlas != 0)
    assert_array_equal(thresholded_data.space.mask, REGION)
    assert nonzero_data.name.endswith("[my mask!=0]")


def test_interpolated_atlas_is_rejected(tmp_path, table_path):
    atlas = write_nifti(tmp_path / "atlas.nii", ndimage.shift(REGION * 4.0, 0.3, order=1))
    with pytest.raises(InputError, match="interpolated"):
        load_dataset(table_path, mask=atlas, mask_labels=[4])


@pytest.mark.parametrize(
    ("image_class", "name"), [(nibabel.Nifti1Image, "mask.nii"), (nibabel.AnalyzeImage, "mask.img")]
)
def test_mask_without_orientation_is_not_mirrored(tmp_path, caplog, image_class, name):
    # This is nibabel's default affine, without its left-right flip.
    affine = nibabel.affines.from_matvec(np.eye(3), (1 - np.array(GRID_SHAPE)) / 2)
    table_path = write_sample_table(
        tmp_path, [write_nifti(tmp_path / f"{i}.nii", make_noise(*GRID_SHAPE), affine) for i in range(2)]
    )
    image_class(REGION.astype(np.uint8), None).to_filename(tmp_path / name)
    assert_array_equal(load_dataset(table_path, mask=tmp_path / name).space.mask, REGION)
    assert "no orientation codes" in caplog.text
    image_class(REGION[1:].astype(np.uint8), None).to_filename(tmp_path / name)
    with pytest.raises(InputError, match="could swap left and right"):
        load_dataset(table_path, mask=tmp_path / name)


def test_resampling_to_unoriented_images_warns(tmp_path, caplog):
    table_path = write_sample_table(
        tmp_path, [write_nifti(tmp_path / f"{i}.nii", make_noise(*GRID_SHAPE), None) for i in range(2)]
    )
    load_dataset(table_path, mask=write_nifti(tmp_path / "mask.nii", REGION * 1.0, np.eye(4)))
    assert "The images have no orientation codes" in caplog.text


def test_background_of_scaled_integers_is_excluded(tmp_path):
    paths = [
        write_nifti(tmp_path / f"{i}.nii", REGION * values, dtype=np.int16)
        for i, values in enumerate(make_noise(2, *GRID_SHAPE))
    ]
    assert all(nibabel.load(path).get_fdata().all() for path in paths)
    assert_array_equal(load_dataset(write_sample_table(tmp_path, paths)).space.mask, REGION)


def test_unscaled_zero_background_is_excluded(tmp_path):
    for i in range(2):
        image = nibabel.Nifti1Image((REGION * (50 + 9 * make_noise(*GRID_SHAPE))).astype(np.int16), AFFINE)
        image.header.set_slope_inter(0.5, 100)
        image.to_filename(tmp_path / f"{i}.nii")
    data = load_dataset(write_sample_table(tmp_path, ["0.nii", "1.nii"]))
    assert_array_equal(data.X[1], nibabel.load(tmp_path / "1.nii").get_fdata()[REGION])


def test_surface_masks_are_matched_by_vertex_and_voxel(tmp_path):
    cifti_path = write_cifti(tmp_path / "all.dscalar.nii", make_noise(2, 24), make_dense_axis())
    for side in "LR":
        write_gifti(tmp_path / f"all.{side}.func.gii", make_noise(2, MESH_SIZE))
    gifti_pattern = tmp_path / "all.?.func.gii"
    labels = write_sample_table(tmp_path, row_count=2)

    def load_mask_indices(source, mask, *mask_labels):
        data = load_dataset(source, labels=labels, mask=mask, mask_labels=mask_labels)
        return np.flatnonzero(data.space.mask).tolist()

    atlas = write_cifti(
        tmp_path / "atlas.dscalar.nii",
        np.arange(2 * MESH_SIZE),
        make_dense_axis(range(MESH_SIZE), include_voxels=False),
    )
    assert load_mask_indices(cifti_path, atlas, 1, 5, MESH_SIZE + 2) == [3, 10]
    assert load_mask_indices(gifti_pattern, atlas, 1, 5, MESH_SIZE + 2) == [1, 5, MESH_SIZE + 2]
    right_mask = write_gifti(tmp_path / "roi.R.shape.gii", np.arange(MESH_SIZE) == 3)
    assert load_mask_indices(cifti_path, right_mask) == [11]
    assert load_mask_indices(gifti_pattern, right_mask) == [MESH_SIZE + 3]
    volume = np.zeros((4, 4, 2))
    volume[2, 0, 0] = 1
    assert load_mask_indices(cifti_path, write_nifti(tmp_path / "roi.nii", volume, np.eye(4))) == [22]
    with pytest.raises(InputError, match="mesh of 13 vertices"):
        load_mask_indices(cifti_path, write_gifti(tmp_path / "fine.L.shape.gii", np.ones(13)))
    with pytest.raises(InputError, match="does not fit the images: it is a volume, not GIFTI"):
        load_mask_indices(gifti_pattern, tmp_path / "roi.nii")

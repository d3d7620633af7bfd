"""Writers of small image files in the formats of other programs."""

import h5py
import nibabel
import numpy as np
import pandas as pd
from nibabel import cifti2, gifti

AFFINE = np.diag([2.0, 2, 2, 1])
MESH_SIZE = 12  # Vertices per hemisphere.


def make_noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def write_sample_table(directory, paths=None, row_count=None):
    """Write alternating labels, for the images at `paths` or for `row_count` maps of one file."""
    columns = {"label": np.arange(row_count or len(paths)) % 2}
    if paths:
        columns["path"] = [str(path) for path in paths]
    pd.DataFrame(columns).to_csv(directory / "samples.tsv", sep="\t", index=False)
    return directory / "samples.tsv"


def write_nifti(path, values, affine=AFFINE, **options):
    nibabel.Nifti1Image(values, affine, **options).to_filename(path)
    return path


def make_dense_axis(vertices=range(2, MESH_SIZE), include_voxels=True):
    """Return two hemispheres, by default without a medial wall of two vertices, and four thalamic voxels."""
    left = cifti2.BrainModelAxis.from_surface(list(vertices), MESH_SIZE, "CortexLeft")
    right = cifti2.BrainModelAxis.from_surface(list(vertices), MESH_SIZE, "CortexRight")
    if not include_voxels:
        return left + right
    return left + right + cifti2.BrainModelAxis.from_mask(np.ones((2, 2, 1)), "ThalamusLeft", AFFINE)


def make_parcel_axis(names="abcdef"):
    dense_axis = make_dense_axis()
    parcels = [(name, dense_axis[4 * index : 4 * index + 4]) for index, name in enumerate(names)]
    return cifti2.ParcelsAxis.from_brain_models(parcels)


def write_cifti(path, maps, brain_axis, map_axis=None):
    maps = np.atleast_2d(maps).astype(np.float32)
    map_axis = map_axis or cifti2.ScalarAxis([f"cope{index}" for index in range(len(maps))])
    cifti2.Cifti2Image(maps, (map_axis, brain_axis)).to_filename(path)
    return path


def write_gifti(path, maps, structure=None):
    metadata = gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    arrays = [gifti.GiftiDataArray(values.astype(np.float32)) for values in np.atleast_2d(maps)]
    gifti.GiftiImage(darrays=arrays, meta=metadata).to_filename(path)
    return path


def write_afni(prefix, raw_values, scale_factors):
    """Write int16 sub-bricks of shape (n_maps, x, y, z) on the grid of AFFINE."""
    map_count = len(raw_values)
    numeric_attributes = [
        ("integer", "DATASET_RANK", [3, map_count]),
        ("integer", "DATASET_DIMENSIONS", raw_values.shape[1:]),
        ("integer", "BRICK_TYPES", [1] * map_count),
        ("float", "DELTA", [-2, -2, 2]),
        ("float", "BRICK_FLOAT_FACS", scale_factors),
        ("float", "IJK_TO_DICOM_REAL", np.diag([-2, -2, 2, 1])[:3].ravel()),
    ]
    labels = "~".join(f"c{index}#0_Coef" for index in range(map_count))
    blocks = []
    for kind, name, values in numeric_attributes:
        blocks.append(f"type = {kind}-attribute\nname = {name}\ncount = {len(values)}\n{' '.join(map(str, values))}")
    for name, text in {"BYTEORDER_STRING": "LSB_FIRST", "BRICK_LABS": labels}.items():
        blocks.append(f"type = string-attribute\nname = {name}\ncount = {len(text) + 1}\n'{text}~")
    prefix.with_suffix(".HEAD").write_text("\n" + "\n\n".join(blocks) + "\n")
    prefix.with_suffix(".BRIK").write_bytes(raw_values.astype("<i2").transpose(0, 3, 2, 1).tobytes())
    return prefix


def write_matlab_v73(path, variables):
    """Write HDF5 as MATLAB does: axes reversed, text as 16-bit codes, and cells as references."""

    def write_variable(group, name, value):
        if isinstance(value, str):
            matlab_class = "char"
            data = np.array([[ord(character)] for character in value], np.uint16)
        elif value.dtype == object:
            matlab_class = "cell"
            cell_group = group.file.require_group("#refs#")
            references = [write_variable(cell_group, f"{name}{index}", cell).ref for index, cell in enumerate(value)]
            data = np.array([references], h5py.ref_dtype)
        else:
            matlab_class = "double"
            data = np.atleast_2d(value).T.astype(float)
        dataset = group.create_dataset(name, data=data)
        dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
        return dataset

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_variable(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

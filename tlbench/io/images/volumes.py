"""NIfTI, Analyze and AFNI volumes, streamed one at a time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.brikhead import AFNIImage
from nibabel.volumeutils import apply_read_scaling

from tlbench.datasets.space import AFNI, NIFTI, ImageSpace
from tlbench.exceptions import InputError
from tlbench.io.map_source import MapSource, make_full_mask
from tlbench.utils import limits
from tlbench.utils.arrays import Array

_CHUNK_BYTES = 1 << 20
_MIN_BACKGROUND_FRACTION = 0.02


def wrap_volume_image(image: Any, path: Path) -> MapSource:
    """Return the volumes of a nibabel image that was loaded from `path`."""
    if image.get_data_dtype().kind not in "fiu":
        raise InputError(f"{path} contains colours or complex numbers. Save one real number for each voxel.")
    grid_shape = tuple(int(size) for size in (*image.shape, 1, 1)[:3])
    voxel_count = math.prod(grid_shape)
    limits.check_count(f"voxels in {path}", voxel_count, limits.MAX_GRID_VOXELS)
    volume_count = math.prod(image.shape[3:])
    proxy = image.dataobj
    is_afni = isinstance(image, AFNIImage)

    def read_maps(indices: Sequence[int]) -> Iterator[Array]:
        with image.file_map["image"].get_prepare_fileobj("rb") as stream:
            for index in indices:
                offset = proxy.offset + index * voxel_count * proxy.dtype.itemsize
                raw_values = np.asarray(ArrayProxy(stream, ((voxel_count,), proxy.dtype, offset), mmap=False))
                slope = proxy.scaling[index] if is_afni and proxy.scaling is not None else proxy.slope
                yield apply_scaling(raw_values, slope, proxy.inter)
            while stream.read(_CHUNK_BYTES):  # gzip verifies its checksum only at the end of the stream.
                pass

    mask = make_full_mask(grid_shape)
    if is_afni:
        map_names = image.header.get_volume_labels() or ()
        return MapSource(ImageSpace(mask, image.affine, AFNI), volume_count, read_maps, map_names)
    return MapSource(ImageSpace(mask, image.affine, NIFTI), volume_count, read_maps, is_oriented=_is_oriented(image))


def apply_scaling(raw_values: Array, slope: float, intercept: float) -> Array:
    """Scale a flat map's stored values.

    With a non-zero `intercept`, possibly no stored integer scales to exactly 0, so the background is set to 0.
    """
    values = apply_read_scaling(raw_values, np.float64(slope), np.float64(intercept))
    if intercept and raw_values.dtype.kind in "iu":
        raw_zero = -intercept / slope
        candidates = [round(raw_zero), math.floor(raw_zero), math.ceil(raw_zero)]
        if raw_values[0] == raw_values[-1] == 0 and raw_values.any():  # Some writers leave the background unscaled.
            candidates.append(0)
        for candidate in candidates:
            if _is_background(raw_values, candidate):
                values[raw_values == candidate] = 0
                break
    return values


def _is_background(raw_values: Array, candidate: int) -> bool:
    """Detect a peak in the histogram: a measured value is about as frequent as its neighbours."""
    count = np.count_nonzero(raw_values == candidate)
    lower_count = int(np.count_nonzero(raw_values == candidate - 1))
    upper_count = int(np.count_nonzero(raw_values == candidate + 1))
    return bool(count > max(2 * min(lower_count, upper_count), _MIN_BACKGROUND_FRACTION * raw_values.size))


def _is_oriented(image: Any) -> bool:
    if isinstance(image, nibabel.Nifti1Pair):
        return bool(image.header["sform_code"] or image.header["qform_code"])
    # SPM stores the orientation of an Analyze pair in a .mat sidecar.
    return "mat" in image.file_map and Path(image.file_map["mat"].filename).is_file()

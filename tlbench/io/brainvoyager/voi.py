"""BrainVoyager's volumes of interest (.voi) as regions in the images' space."""

import logging
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from tlbench.datasets.bounding_box import STANDARD_SPACES, compute_vmr_affine
from tlbench.datasets.space import ImageSpace
from tlbench.exceptions import InputError, format_list, make_unknown_name_error
from tlbench.io.brainvoyager.fields import FieldReader
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

VOI_SELECTOR = re.compile(
    r"(?P<file>.+?\.voi)(?:\[(?P<name>.+)\]|\s*,\s*(?P<number>\d+)|\s*(?P<all>!=\s*0))?", re.IGNORECASE
)
# Coordinates are VMR voxel indices in these spaces, and millimetres in STANDARD_SPACES.
_VOXEL_SPACES = ("BV", "NATIVE", "ACPC")


def read_voi(path: Path, space: ImageSpace) -> dict[str, Array]:
    """Read the regions of a `.voi` file.

    Parameters
    ----------
    path : Path
    space : ImageSpace
        The space of VTCs or, for a file in TAL or MNI coordinates, of any volumes.

    Returns
    -------
    dict
        Region name → boolean array with the shape of `space.mask`, in file order. It is true in every voxel that
        contains one of the region's coordinates, regardless of `space.mask`. A duplicate name gets the region's number.
    """
    if not space.is_volume:
        raise InputError(f"{path} contains voxels, and the images are {space.kind}. Give regions in their own format.")
    header, coordinates_by_name = _parse_voi(Path(path))
    affine = _compute_grid_affine(header, space, path)
    regions = {}
    clipped_names = []
    for name, coordinates in coordinates_by_name.items():
        voxel_indices = _compute_voxel_indices(coordinates, affine)
        is_inside = ((voxel_indices >= 0) & (voxel_indices < space.mask.shape)).all(axis=1)
        regions[name] = np.zeros(space.mask.shape, bool)
        regions[name][tuple(voxel_indices[is_inside].T)] = True
        if not is_inside.all():
            clipped_names.append(name)
    if clipped_names:
        log.warning("%s: partly or wholly outside the images: %s.", path, format_list(clipped_names))
    return regions


def read_voi_region(selector: str, region_numbers: Sequence[int], space: ImageSpace) -> Array:
    """Return the union of the regions that `selector`, or else the one-based `region_numbers`, selects.

    `selector` is `file.voi`, `file.voi[name]`, `file.voi,2` or `file.voi!=0`.
    """
    match = VOI_SELECTOR.fullmatch(selector)
    assert match
    file_name = match["file"]
    if region_numbers and selector != file_name:
        raise InputError(f"Choose the regions of {file_name} either in --mask or with --mask-label.")
    regions = read_voi(Path(file_name), space)
    names = list(regions)
    if match["name"]:
        if match["name"] not in regions:
            raise make_unknown_name_error(f"region of {file_name}:", match["name"], names)
        return regions[match["name"]]
    if match["number"]:
        region_numbers = [int(match["number"])]
    invalid_numbers = [number for number in region_numbers if not 1 <= number <= len(names)]
    if invalid_numbers:
        raise InputError(
            f"{file_name} has no region {format_list(invalid_numbers)}: they count from 1 to {len(names)}."
        )
    if not region_numbers and not match["all"] and len(names) > 1:
        numbered_names = [f"{number} {name}" for number, name in enumerate(names, 1)]
        raise InputError(
            f"{file_name} has {len(names)} regions: {format_list(numbered_names, 12)}. "
            f"Choose with --mask {shlex.quote(f'{file_name}[{names[0]}]')} or --mask-label 1, "
            f"or join them all with --mask {shlex.quote(f'{file_name}!=0')}"
        )
    selected_names = [names[number - 1] for number in region_numbers] or names
    return np.logical_or.reduce([regions[name] for name in selected_names])


def _parse_voi(path: Path) -> tuple[dict[str, str], dict[str, Array]]:
    """Return the header fields, and region name → coordinates of shape (n_voxels, 3)."""
    reader = FieldReader(path)
    header = reader.read_header("NrOfVOIs")
    region_count = reader.parse_count(header["nrofvois"], "regions")
    coordinates_by_name: dict[str, Array] = {}
    for number in range(1, region_count + 1):
        name = reader.read_field("NameOfVOI") or str(number)
        while name in coordinates_by_name:
            name = f"{name} ({number})"
        reader.read_field("ColorOfVOI")
        voxel_count = reader.parse_count(reader.read_field("NrOfVoxels"), "voxels")
        coordinates_by_name[name] = reader.read_matrix(voxel_count, [3], f"the voxels of '{name}'")
    if reader.has_more_lines():
        reader.read_field("NrOfVOIVTCs")
    if not coordinates_by_name:
        raise InputError(f"{path} has no regions.")
    return header, coordinates_by_name


def _parse_numeric_field(header: Mapping[str, str], name: str, default: float, path: Path) -> float:
    text = header.get(name.lower(), str(default)).replace(",", ".")
    if not re.fullmatch(r"-?\d+(\.\d*)?", text):
        raise InputError(f"{path}: {name} should be a number, not '{text}'.")
    return float(text)


def _check_reference_spaces(voi_space: str, vtc_space: str, path: Path) -> None:
    """Check that coordinates in `voi_space` apply to `vtc_space`, which is empty if unknown."""
    supported_spaces = (*STANDARD_SPACES, *_VOXEL_SPACES)
    if voi_space not in supported_spaces:
        raise InputError(f"{path} has the ReferenceSpace '{voi_space}', not {format_list(supported_spaces)}.")
    if not vtc_space or voi_space in (vtc_space, "BV"):
        return
    if voi_space not in STANDARD_SPACES or vtc_space not in STANDARD_SPACES:
        raise InputError(
            f"{path} is in {voi_space} space, and the VTCs are in {vtc_space} space. Transform the regions."
        )
    log.warning(
        "%s is in %s space and the VTCs are in %s space, which differ by millimetres.", path, voi_space, vtc_space
    )


def _compute_grid_affine(header: Mapping[str, str], space: ImageSpace, path: Path) -> Array:
    """Compute the affine from the file's coordinates to voxel indices of `space`."""
    box = space.box
    # Before version 4, the field is named CoordsType.
    voi_space = header.get("referencespace", header.get("coordstype", "")).upper()
    vtc_space = box.reference_space if box else ""
    _check_reference_spaces(voi_space, vtc_space, path)
    millimetres_to_grid = np.linalg.inv(space.affine)
    voxel_size = _parse_numeric_field(header, "OriginalVMRResolutionX", 1, path)
    if voi_space in STANDARD_SPACES:
        if abs(voxel_size - 1) > 0.05:
            log.warning("%s is from a VMR of %g mm. Its coordinates are taken as millimetres.", path, voxel_size)
        if not box and voi_space == "TAL":
            log.warning("%s is in Talairach coordinates, which are used as they are, also on MNI images.", path)
        return millimetres_to_grid

    if not box:
        raise InputError(f"{path} lists the voxels of a VMR, which only VTCs fit. Save it in TAL or MNI coordinates.")
    if any(_parse_numeric_field(header, f"OriginalVMROffset{axis}", 0, path) for axis in "XYZ"):
        log.warning("%s is from a VMR with offsets. Its coordinates are taken to count from the framing cube.", path)
    convention = int(_parse_numeric_field(header, "LeftRightConvention", 1, path))
    if vtc_space in STANDARD_SPACES:  # VMRs in a standard space agree in millimetres, but may differ in voxel size.
        framing_cube = _parse_numeric_field(header, "OriginalVMRFramingCubeDim", 256, path)
        return millimetres_to_grid @ compute_vmr_affine(voxel_size, framing_cube, convention)
    if {convention, box.convention} == {1, 2}:
        raise InputError(f"{path} has another left-right convention than the VTCs, so it is from another VMR.")
    return np.linalg.inv(box.grid_to_vmr)


def _compute_voxel_indices(coordinates: Array, affine: Array) -> Array:
    """Map `coordinates` (n_points, 3) to voxel indices, oversampling on a finer grid so that no holes appear."""
    linear_part = affine[:3, :3]
    oversampling = max(math.ceil(np.linalg.norm(linear_part, axis=0).max() - 1e-3), 1)
    steps = (np.arange(oversampling) + 0.5) / oversampling - 0.5
    offsets = np.array(list(product(steps, repeat=3)))
    oversampled_coordinates = (coordinates[:, None] + offsets).reshape(-1, 3)
    return np.floor(oversampled_coordinates @ linear_part.T + affine[:3, 3] + 0.5 + 1e-6).astype(np.int64)

"""Transfer of a region to GIFTI or dense CIFTI maps whose vertices and voxels differ from those of its file.

Atlases often include the medial wall, which the maps omit, or cover one hemisphere, or only the cortex.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine

from tlbench.datasets.space import CIFTI_DENSE, GIFTI, ImageSpace
from tlbench.exceptions import InputError
from tlbench.io.images.cifti import parse_brain_axis, to_gifti_structure
from tlbench.io.images.gifti import UNKNOWN_STRUCTURE
from tlbench.io.images.image_file import ImageFile
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)


class _SurfacePart(NamedTuple):
    """The elements of a space that belong to one surface."""

    structure: str
    element_slice: slice
    vertex_indices: Array
    mesh_size: int


def map_region_to_surface(region: Array, mask_file: ImageFile, space: ImageSpace) -> Array | None:
    """Return `region` over the elements of `space`, or None if `mask_file` and `space` share no structure."""
    mesh_regions = {}
    for part in _iter_surface_parts(mask_file.space):
        mesh_regions[part.structure] = np.zeros(part.mesh_size, bool)
        mesh_regions[part.structure][part.vertex_indices] = region[part.element_slice]
    target_parts = list(_iter_surface_parts(space))
    if len(mesh_regions) == len(target_parts) == 1:
        # Two single surfaces match if either does not name its structure.
        ((mask_structure, mesh_region),) = mesh_regions.items()
        if UNKNOWN_STRUCTURE in (mask_structure, target_parts[0].structure):
            mesh_regions = {target_parts[0].structure: mesh_region}

    mapped_region = np.zeros(space.mask.shape, bool)
    is_covered = np.zeros(space.mask.shape, bool)
    for part in target_parts:
        if part.structure not in mesh_regions:
            continue
        mesh_region = mesh_regions[part.structure]
        if len(mesh_region) != part.mesh_size:
            raise InputError(
                f"Mask {mask_file.path} is on a mesh of {len(mesh_region)} vertices, and the images on one of "
                f"{part.mesh_size}. Resample it, as with wb_command -label-resample."
            )
        mapped_region[part.element_slice] = mesh_region[part.vertex_indices]
        is_covered[part.element_slice] = True

    volume_and_affine = _extract_volume(region, mask_file.space) if space.format == CIFTI_DENSE else None
    if volume_and_affine:
        axis = parse_brain_axis(space)
        if axis.volume_mask.any():
            coordinates = apply_affine(axis.affine, axis.voxel[axis.volume_mask])
            mapped_region[axis.volume_mask] = _sample_nearest(*volume_and_affine, coordinates)
            is_covered[axis.volume_mask] = True
    if not is_covered.any():
        return None
    if mask_file.space.is_volume and not is_covered.all():
        log.warning("Mask %s is a volume, so it selects only voxels, and no vertex is kept.", mask_file.path)
    return mapped_region


def _iter_surface_parts(space: ImageSpace) -> Iterator[_SurfacePart]:
    if space.format == GIFTI:
        for structure, element_slice in space.get_part_slices().items():
            mesh_size = element_slice.stop - element_slice.start
            yield _SurfacePart(structure, element_slice, np.arange(mesh_size), mesh_size)
    elif space.format == CIFTI_DENSE:
        for structure, element_slice, model in parse_brain_axis(space).iter_structures():
            if structure in model.nvertices:
                mesh_size = model.nvertices[structure]
                yield _SurfacePart(to_gifti_structure(structure), element_slice, model.vertex, mesh_size)


def _extract_volume(region: Array, space: ImageSpace) -> tuple[Array, Array] | None:
    """Return the voxels of `region` as a boolean volume with its affine, or None if `space` has no voxels."""
    if space.is_volume:
        return region, space.affine
    if space.format != CIFTI_DENSE:
        return None
    axis = parse_brain_axis(space)
    if not axis.volume_mask.any():
        return None
    volume = np.zeros(axis.volume_shape, bool)
    volume[tuple(axis.voxel[axis.volume_mask & region].T)] = True
    return volume, axis.affine


def _sample_nearest(volume: Array, affine: Array, coordinates: Array) -> Array:
    """Sample a boolean `volume` at `coordinates` (n_points, 3) in millimetres. Points outside it are False."""
    voxel_indices = apply_affine(np.linalg.inv(affine), coordinates).round().astype(int)
    is_inside = ((voxel_indices >= 0) & (voxel_indices < volume.shape)).all(axis=1)
    values = np.zeros(len(coordinates), bool)
    values[is_inside] = volume[tuple(voxel_indices[is_inside].T)]
    return values

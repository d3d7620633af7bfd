"""BrainVoyager's bounding box, and the map from its voxels to millimetres."""

from typing import NamedTuple

import numpy as np

from tlbench.utils.arrays import Array

STANDARD_SPACES = ("TAL", "MNI")
_NEUROLOGICAL_CONVENTION = 2


class BoundingBox(NamedTuple):
    """The position of a VTC in its anatomy, the VMR.

    BrainVoyager's X runs from front to back, Y from top to bottom, and Z from right to left (from left to right in
    the neurological convention). tlbench's grid has the axes Z, X and Y, each reversed, as bvbabel's arrays do.
    """

    bounds: tuple[int, ...]  # XStart, XEnd, YStart, YEnd, ZStart and ZEnd, in VMR voxels
    resolution: int  # VMR voxels along a voxel's edge
    convention: int  # 0 unknown, 1 radiological, 2 neurological
    reference_space: str  # TAL, MNI, ACPC, NATIVE, or empty if unknown
    vmr_voxel_size: float = 1.0  # mm
    vmr_framing_cube: int = 256  # VMR voxels along a side of the cube whose centre is the origin

    @property
    def grid(self) -> tuple[int, int, int]:
        """The shape of tlbench's grid."""
        x, y, z = ((end - start) // self.resolution for start, end in zip(self.bounds[::2], self.bounds[1::2]))
        return z, x, y

    @property
    def grid_to_vmr(self) -> Array:
        """The affine from indices of the grid to the X, Y and Z of a voxel's centre."""
        affine = np.zeros((4, 4))
        affine[3, 3] = 1
        for axis, vmr_axis in enumerate((2, 0, 1)):
            end = self.bounds[2 * vmr_axis] + self.grid[axis] * self.resolution
            affine[vmr_axis, axis] = -self.resolution
            affine[vmr_axis, 3] = end - (self.resolution + 1) / 2
        return affine

    @property
    def affine(self) -> Array:
        """The affine from indices of the grid to millimetres right, anterior and superior."""
        return compute_vmr_affine(self.vmr_voxel_size, self.vmr_framing_cube, self.convention) @ self.grid_to_vmr

    def to_file_order(self, volume: Array) -> Array:
        """Reorder a volume on the grid to the axes Z, Y and X, in which BrainVoyager's files store it."""
        return volume[::-1, ::-1, ::-1].transpose(0, 2, 1)


def compute_vmr_affine(voxel_size: float, framing_cube: float, convention: int) -> Array:
    """Return the affine from a VMR's X, Y and Z to millimetres right, anterior and superior."""
    center = framing_cube / 2
    affine = np.array([[0, 0, -1, center], [-1, 0, 0, center], [0, -1, 0, center], [0, 0, 0, 1]], float)
    affine[:3] *= voxel_size
    if convention == _NEUROLOGICAL_CONVENTION:
        affine[0] *= -1
    return affine

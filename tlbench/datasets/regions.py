"""Sets of features that are scored separately: masks, the areas of an atlas, or the spheres of a searchlight."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlbench.datasets.space import ImageSpace
from tlbench.exceptions import InputError
from tlbench.solvers.groups import combine_codes, split_indices_by_group
from tlbench.utils import limits
from tlbench.utils.arrays import Array
from tlbench.utils.hashing import compute_digest

# The side, in voxels, of the cube of centres that forms one batch. Its spheres have most of their voxels in common.
_BATCH_CUBE_SIZE = 10
_UNIT_SPHERE_VOLUME = 4.19


class RegionBatch(NamedTuple):
    """Regions that are sent to a worker together."""

    columns: Array
    """The indices of the features that are in any of the regions."""
    member_indices: Array
    """Each region's indices into `columns`, concatenated."""
    end_offsets: Array
    """The offset in `member_indices` at which each region ends."""

    def split_regions(self) -> list[Array]:
        """Return each region's indices into `columns`."""
        return np.split(self.member_indices, self.end_offsets[:-1])


class Regions:
    """Named sets of features. Each one forms a separate batch."""

    unit = "region"

    def __init__(self, names: Sequence[str], features: Sequence[Array]) -> None:
        self.names = list(names)
        self.features = list(features)
        self.batches = [np.array([index]) for index in range(len(names))]
        """The indices of the regions in each batch."""

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    @cached_property
    def digest(self) -> str:
        """A digest that identifies the regions."""
        return compute_digest([self.names, [indices.tolist() for indices in self.features]])

    def build_batch(self, batch_index: int) -> RegionBatch:
        """Build the batch at `batch_index`."""
        columns = self.features[batch_index]
        return RegionBatch(columns, np.arange(len(columns)), np.array([len(columns)]))

    def map_scores_to_features(self, scores: Array, feature_count: int, fill_value: float) -> Array:
        """Return (feature_count,) each region's score on its features. In an overlap, the smaller region's is used."""
        feature_scores = np.full(feature_count, fill_value)
        for index in np.argsort([-len(indices) for indices in self.features], kind="stable"):
            feature_scores[self.features[index]] = scores[index]
        return feature_scores


class Spheres(Regions):
    """The voxels within `radius` millimetres of each of the `centers`, which are feature indices."""

    unit = "sphere"

    def __init__(self, space: ImageSpace, radius: float, centers: Array) -> None:
        self.radius = radius
        self.centers = centers
        offsets, padding = _compute_sphere_offsets(space.affine[:3, :3], radius)
        # Features are numbered from 1, with 0 outside the mask. The padding keeps every offset inside the grid.
        feature_numbers = space.unmask_values(np.arange(1, space.mask.sum() + 1))
        grid = np.pad(feature_numbers, np.column_stack([padding, padding]))
        strides = np.array([grid.shape[1] * grid.shape[2], grid.shape[2], 1])
        center_voxels = np.argwhere(space.mask)[centers]
        self._flat_grid = grid.ravel()
        self._flat_offsets = offsets @ strides
        self._flat_centers = (center_voxels + padding) @ strides
        self.batches = split_indices_by_group(combine_codes(*(center_voxels // _BATCH_CUBE_SIZE).T))

    @cached_property
    def digest(self) -> str:
        """A digest that identifies the spheres."""
        arrays = (self._flat_offsets, self._flat_centers, np.flatnonzero(self._flat_grid))
        return compute_digest([array.tolist() for array in arrays])

    def build_batch(self, batch_index: int) -> RegionBatch:
        """Build the batch at `batch_index`."""
        feature_numbers = self._flat_grid[self._flat_centers[self.batches[batch_index], None] + self._flat_offsets]
        columns, member_indices = np.unique(feature_numbers[feature_numbers > 0] - 1, return_inverse=True)
        end_offsets = np.count_nonzero(feature_numbers, axis=1).cumsum()
        return RegionBatch(columns, member_indices.astype(np.min_scalar_type(len(columns))), end_offsets)

    def map_scores_to_features(self, scores: Array, feature_count: int, fill_value: float) -> Array:
        """Return (feature_count,) each sphere's score on its centre."""
        feature_scores = np.full(feature_count, fill_value)
        feature_scores[self.centers] = scores
        return feature_scores


def _compute_sphere_offsets(voxel_axes: Array, radius: float) -> tuple[Array, Array]:
    """Return the voxel offsets (k, 3) within `radius` millimetres, and a bound (3,) on them along each axis.

    `voxel_axes` (3, 3) is the linear part of the affine.
    """
    voxel_count = round(_UNIT_SPHERE_VOLUME * radius**3 / abs(np.linalg.det(voxel_axes)))
    limits.check_count("voxels in a sphere", voxel_count, limits.MAX_SPHERE_VOXELS)
    max_offsets = np.floor(radius * np.linalg.norm(np.linalg.inv(voxel_axes), axis=1) + 1e-6).astype(int)
    offsets = np.indices(2 * max_offsets + 1).reshape(3, -1).T - max_offsets
    offsets = offsets[np.linalg.norm(offsets @ voxel_axes.T, axis=1) <= radius * (1 + 1e-6)]
    if len(offsets) == 1:
        voxel_size = " × ".join(f"{side:.3g}" for side in np.linalg.norm(voxel_axes, axis=0))
        raise InputError(f"A radius of {radius:g} mm holds one voxel of {voxel_size} mm. The radius is in millimetres.")
    return offsets, max_offsets

"""The spatial layout of a dataset's features."""

import json
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from tlbench.datasets.bounding_box import BoundingBox
from tlbench.exceptions import format_list
from tlbench.utils.arrays import Array

# Image formats, identified by their file suffix.
NIFTI = ".nii.gz"
AFNI = ".HEAD"
GIFTI = ".func.gii"
MATLAB = ".mat"
CIFTI_DENSE = ".dscalar.nii"
CIFTI_PARCELS = ".pscalar.nii"

# The terms that messages use for the formats that are not volumes.
_ELEMENT_NAMES = {GIFTI: "vertices", CIFTI_DENSE: "grayordinates", CIFTI_PARCELS: "parcels", MATLAB: "entries"}
_FORMAT_NAMES = {
    GIFTI: "GIFTI",
    CIFTI_DENSE: "dense CIFTI",
    CIFTI_PARCELS: "parcellated CIFTI",
    MATLAB: "a MATLAB array",
}
_GRID_TOLERANCE = 0.05  # as a fraction of a voxel's shortest side


class ImageSpace(NamedTuple):
    """A grid of voxels, a list of vertices or parcels, or the entries of a matrix."""

    mask: Array
    """Boolean, and (x, y, z) for a volume. The features are its true elements, in C order."""
    affine: Array
    """(4, 4) the map from voxel indices to millimetres. It is the identity unless the space is a volume."""
    format: str = NIFTI
    """The suffix of the files from which the maps were read."""
    parts: tuple[tuple[str, int], ...] = ()
    """For GIFTI and CIFTI, the name and the element count of each structure, in order."""
    cifti: str = ""
    """For CIFTI, the XML that identifies the vertices and voxels."""
    box: BoundingBox | None = None
    """For BrainVoyager, the position of the VTCs in their anatomy."""

    @property
    def is_volume(self) -> bool:
        return self.format not in _ELEMENT_NAMES

    @property
    def elements(self) -> str:
        """The plural noun that messages use for the features."""
        return _ELEMENT_NAMES.get(self.format, "voxels")

    @property
    def kind(self) -> str:
        """The name that messages use for the format."""
        return _FORMAT_NAMES.get(self.format, "a volume")

    def describe_difference(self, other: "ImageSpace") -> str | None:
        """Describe how `other` differs from this space, ignoring their masks. Return None if it does not."""
        if other.kind != self.kind:
            return f"it is {other.kind}, not {self.kind}"
        if other.parts != self.parts:
            difference = f"it has {_format_parts(other.parts)}, not {_format_parts(self.parts)}"
            if self.format == GIFTI and [name for name, _ in other.parts] != [name for name, _ in self.parts]:
                difference += ". Name both hemispheres of a map at once, as in '?h.map.gii' or 'hemi-?_map.func.gii'"
            return difference
        if other.cifti != self.cifti:
            return f"it has as many {self.elements}, but other ones"
        return self.describe_grid_difference(other.mask.shape, other.affine)

    def describe_grid_difference(self, shape: tuple[int, ...], affine: Array) -> str | None:
        """Describe how a grid differs from this one. Return None if only by the rounding error of a header."""
        if tuple(shape) != self.mask.shape:
            return f"its shape is {tuple(shape)}, not {self.mask.shape}"
        if not self.is_volume:
            return None
        corners = np.array(list(product(*((0, size) for size in shape), (1,))))
        max_shift = np.linalg.norm(corners @ (affine - self.affine)[:3].T, axis=1).max()
        if max_shift <= _GRID_TOLERANCE * np.linalg.norm(self.affine[:3, :3], axis=0).min():
            return None
        return f"it has the same shape, but its affine moves voxels by up to {max_shift:.3g} mm"

    def unmask_values(self, values: Array) -> Array:
        """Return an array of the mask's shape with `values` (features,) inside the mask, and zeros outside."""
        grid = np.zeros(self.mask.shape, values.dtype)
        grid[self.mask] = values
        return grid

    def get_part_slices(self) -> dict[str, slice]:
        """Return the slice of the elements that each of the `parts` occupies."""
        ends = np.cumsum([size for _, size in self.parts]).tolist()
        return {name: slice(end - size, end) for (name, size), end in zip(self.parts, ends)}


def _format_parts(parts: tuple[tuple[str, int], ...]) -> str:
    return format_list((f"{name} ({size})" for name, size in parts), 3)


def serialize_space(space: ImageSpace | None) -> dict[str, Array]:
    """Serialise `space` to the arrays of a dataset file, whose keys start with an underscore."""
    if not space:
        return {}
    layout = json.dumps({"format": space.format, "parts": space.parts, "cifti": space.cifti, "box": space.box})
    return {"_mask": space.mask, "_affine": space.affine, "_layout": np.array(layout.encode())}


def deserialize_space(arrays: Mapping[str, Array]) -> ImageSpace | None:
    """Deserialise the space in the arrays of a dataset file, if any. Format version 1 has no `_layout`."""
    mask = arrays.get("_mask", arrays.get("_elements"))  # Version 1 has the latter key for surfaces.
    if mask is None:
        return None
    if "_layout" not in arrays:
        return ImageSpace(mask, arrays["_affine"])
    layout = json.loads(arrays["_layout"].item())
    parts = tuple(map(tuple, layout["parts"]))
    box = None
    if layout.get("box"):
        bounds, *box_fields = layout["box"]
        box = BoundingBox(tuple(bounds), *box_fields)
    return ImageSpace(mask, arrays["_affine"], layout["format"], parts, layout["cifti"], box)

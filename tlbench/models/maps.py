"""Writers of feature maps, in the file format of the input data."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tlbench.datasets.space import AFNI, CIFTI_DENSE, CIFTI_PARCELS, GIFTI, MATLAB, NIFTI, ImageSpace
from tlbench.io.brainvoyager.vmp import write_vmp, write_vom
from tlbench.utils.arrays import Array
from tlbench.utils.files import write_atomically

log = logging.getLogger(__name__)

_VMP_SUFFIX = ".vmp"
_VOM_SUFFIX = ".vom"
_HEMISPHERE_INFIXES = {"CortexLeft": ".L", "CortexRight": ".R"}
_GIFTI_SUFFIXES = (GIFTI, *(infix + GIFTI for infix in _HEMISPHERE_INFIXES.values()))
MAP_SUFFIXES = (NIFTI, CIFTI_DENSE, CIFTI_PARCELS, *_GIFTI_SUFFIXES, MATLAB, _VMP_SUFFIX, _VOM_SUFFIX)


def append_suffix(stem: Path, suffix: str) -> Path:
    """Append `suffix` to the file name of `stem`, which may itself contain dots."""
    return stem.with_name(stem.name + suffix)


def get_header_description(simulated: bool) -> str:
    """Return the description that map files carry in their headers."""
    return "tlbench, simulated data" if simulated else "tlbench"


def write_maps(
    stem: Path, values: Array, map_names: Sequence[str], space: ImageSpace, description: str, fill_value: float = 0.0
) -> Iterator[Path]:
    """Write maps in the format of `space`, and yield the paths.

    Parameters
    ----------
    stem : Path
        The path without the format's suffix.
    values : (maps, features)
    map_names : sequence of str
    space : ImageSpace
    description : str
        Text for the files' headers.
    fill_value : float
        The value outside the mask.
    """
    maps = np.stack([space.unmask_values(map_values.astype(np.float32)) for map_values in values])
    maps[:, ~space.mask] = fill_value
    if space.format == MATLAB:
        yield _write_matlab(append_suffix(stem, MATLAB), maps, map_names, description)
        return
    for suffix, image in _build_images(maps, map_names, space, description).items():
        path = append_suffix(stem, suffix)
        with write_atomically(path) as temporary_path:
            image.to_filename(temporary_path)
        if space.format == AFNI:
            log.warning("%s is NIfTI, which AFNI opens; tlbench cannot write BRIK. 3dcopy converts it.", path.name)
        yield path
    if space.box:
        maps = np.where(space.mask, np.nan_to_num(maps), 0)  # In BrainVoyager, 0 means no data, even in a p-value map.
        titles = [f"{name} ({description})" for name in map_names]
        yield write_vmp(append_suffix(stem, _VMP_SUFFIX), maps, titles, space.box)
        yield write_vom(append_suffix(stem, _VOM_SUFFIX), maps, titles, space.mask, space.box)


def _build_images(maps: Array, map_names: Sequence[str], space: ImageSpace, description: str) -> dict[str, Any]:
    """Return the nibabel image of each output file, by suffix."""
    import nibabel

    from tlbench.io.images.cifti import build_cifti_image
    from tlbench.io.images.gifti import build_gifti_image

    if space.is_volume:
        image = nibabel.Nifti1Image(_move_map_axis_last(maps), space.affine)
        image.header["descrip"] = description.encode()
        return {NIFTI: image}
    if space.format == GIFTI:
        images = {}
        for structure, elements in space.get_part_slices().items():
            image = build_gifti_image(structure, maps[:, elements], map_names)
            image.meta["Description"] = description
            images[_HEMISPHERE_INFIXES.get(structure, "") + GIFTI] = image
        return images
    image = build_cifti_image(space, maps, map_names)
    image.header.matrix.metadata = nibabel.cifti2.Cifti2MetaData({"Description": description})
    return {space.format: image}


def _move_map_axis_last(maps: Array) -> Array:
    """Return a single map in the shape of one input, and several maps along a trailing axis."""
    return maps[0] if len(maps) == 1 else np.moveaxis(maps, 0, -1)


def _write_matlab(path: Path, maps: Array, map_names: Sequence[str], description: str) -> Path:
    from scipy.io import savemat

    variables = {
        "map": _move_map_axis_last(maps).astype(float),
        "names": np.array(map_names, object),
        "description": description,
    }
    with write_atomically(path) as temporary_path:
        savemat(temporary_path, variables, oned_as="column")
    return path

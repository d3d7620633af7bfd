"""Conversion of a mask, an atlas or a probability map to a boolean region in the images' space."""

import logging
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np

from tlbench.datasets.loader import LoadOptions
from tlbench.datasets.space import CIFTI_DENSE, GIFTI, MATLAB, ImageSpace
from tlbench.exceptions import InputError, format_list
from tlbench.io.brainvoyager.voi import VOI_SELECTOR, read_voi_region
from tlbench.io.images.image_file import ImageFile
from tlbench.io.images.surface_masks import map_region_to_surface
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

_THRESHOLDED_MASK = re.compile(r"(?P<name>.+?)\s*(?:>\s*(?P<threshold>-?\d*\.?\d+(?:e-?\d+)?)|(?P<nonzero>!=\s*0))")
_RELATIVE_TOLERANCE = 1e-4  # The error of interpolation and integer storage, relative to the largest value.
_INTEGER_TOLERANCE = 0.05
_MAX_OVERSHOOT = 0.5  # Spline interpolation takes a binary mask below 0 and above 1.


def read_region(options: LoadOptions, space: ImageSpace, *, is_oriented: bool = True) -> Array:
    """Read `options.mask` as a region of `space`, resampling it if it is on another grid.

    Parameters
    ----------
    options : LoadOptions
        Only `mask` and `mask_labels` are used.
    space : ImageSpace
    is_oriented : bool
        Whether the images' header defines their left-right orientation.

    Returns
    -------
    array of bool, with the shape of `space.mask`
    """
    if callable(options.mask):
        return options.mask(space)
    selector = str(options.mask)
    if VOI_SELECTOR.fullmatch(selector):
        region = read_voi_region(selector, options.mask_labels, space)
    else:
        region = _read_image_region(selector, options.mask_labels, space, is_oriented)
    region = region & space.mask
    if not region.any():
        raise InputError(f"Mask {options.mask} is empty, or lies outside the images.")
    return region


def _read_image_region(selector: str, labels: Sequence[int], space: ImageSpace, is_oriented: bool) -> Array:
    """Read a mask image. `selector` is its name, optionally followed by `>threshold` or `!=0`."""
    match = _THRESHOLDED_MASK.fullmatch(selector)
    name = match["name"] if match else selector
    file = ImageFile(Path(name), single_map=True)
    if file.map_count != 1:
        raise InputError(
            f"Mask {name} has {file.map_count} volumes. Choose one, as in --mask {shlex.quote(name + ',1')}"
        )
    values = file.read_single_map()
    if match and labels:
        raise InputError(f"Give {name} either a threshold or --mask-label.")
    if match and match["nonzero"]:
        region = values != 0
    elif match:
        region = values > float(match["threshold"])
    elif labels:
        region = _select_atlas_labels(values, labels, name)
    else:
        region = _binarize_mask(values, name, file.space.elements)
    if not is_oriented and file.source.is_oriented and space.describe_difference(file.space):
        log.warning("The images have no orientation codes (qform and sform). Check that %s is not mirrored.", name)
    return align_region(region, file, space)


def is_integer_valued(values: Array) -> bool:
    return bool(np.abs(values - values.round()).max() < _INTEGER_TOLERANCE)


def _select_atlas_labels(values: Array, labels: Sequence[int], name: str) -> Array:
    missing_labels = set(labels) - set(np.unique(values.round()).tolist())
    if missing_labels:
        raise InputError(f"Atlas {name} has no label {format_list(sorted(missing_labels))}.")
    if not is_integer_valued(values):
        raise InputError(
            f"Atlas {name} has non-integer values: it was interpolated, so its borders pass through other regions' "
            "labels. Give the original, which tlbench resamples to the nearest neighbour."
        )
    return np.isin(values.round(), labels)


def _binarize_mask(values: Array, name: str, element_name: str) -> Array:
    """Return the region of a binary mask or a probability map. Anything else needs a threshold or labels."""
    values = values.astype(np.float32, copy=False)
    minimum = float(values.min())
    maximum = float(values.max())
    tolerance = _RELATIVE_TOLERANCE * max(maximum, -minimum)
    region = np.abs(values) > tolerance
    has_integer_labels = is_integer_valued(values) and maximum >= 0.5
    # Next to label 20000, label 1 is within the tolerance but is not a rounding error.
    has_labels_within_tolerance = has_integer_labels and values[~region].round().any()
    if not region.any() or (np.ptp(values[region]) <= tolerance and not has_labels_within_tolerance):
        near_zero_count = np.count_nonzero(values[~region])
        if near_zero_count:
            log.warning(
                "Mask %s: %d %s that differ from 0 only by rounding count as outside.",
                name,
                near_zero_count,
                element_name,
            )
        return region

    if minimum > -_MAX_OVERSHOOT and 0.5 < maximum < 1 + _MAX_OVERSHOOT:
        region = values > 0.5
        log.warning(
            "Mask %s is interpolated or a probability map, and is thresholded at 0.5: %d of its %d non-zero %s. "
            "For another threshold, write --mask %s",
            name,
            region.sum(),
            np.count_nonzero(values),
            element_name,
            shlex.quote(f"{name}>0.25"),
        )
        return region

    threshold_argument = shlex.quote(f"{name}>{(max(minimum, 0) + maximum) / 2:.3g}")
    nonzero_argument = shlex.quote(f"{name}!=0")
    if has_integer_labels:
        labels = [int(label) for label in np.unique(values.round()) if label]
        raise InputError(
            f"Mask {name} looks like an atlas, with the values {format_list(labels)}. "
            f"Choose regions with --mask-label {labels[0]}, or all of them with --mask {nonzero_argument}, "
            f"or a threshold with --mask {threshold_argument}"
        )
    raise InputError(
        f"Mask {name} has values from {minimum:.3g} to {maximum:.3g}. "
        f"Choose a threshold with --mask {threshold_argument}, or all non-zero values with --mask {nonzero_argument}"
    )


def align_region(region: Array, mask_file: ImageFile, space: ImageSpace) -> Array:
    """Transfer a boolean `region` from the grid or surface of `mask_file` to that of `space`."""
    mask_space = mask_file.space
    difference = space.describe_difference(mask_space)
    if not difference:
        return region
    if MATLAB in (space.format, mask_space.format) and region.shape == space.mask.shape:
        return region
    if mask_space.is_volume and not mask_file.source.is_oriented:
        if region.shape != space.mask.shape:
            raise InputError(
                f"Mask {mask_file.path} has no orientation codes (qform and sform), so resampling it could swap left "
                "and right. Save it with the header of the image that it was drawn on, as fslcpgeom does."
            )
        log.warning(
            "Mask %s has no orientation codes (qform and sform), and is applied to the images voxel by voxel. "
            "If it was drawn on other images, check that left and right are not swapped.",
            mask_file.path,
        )
        return region
    if space.is_volume and mask_space.is_volume:
        return _resample_region(region, mask_file, space)
    if space.format in (GIFTI, CIFTI_DENSE):
        surface_region = map_region_to_surface(region, mask_file, space)
        if surface_region is not None:
            return surface_region
    raise InputError(
        f"Mask {mask_file.path} does not fit the images: {difference}. Give a mask in the images' own format."
    )


def _resample_region(region: Array, mask_file: ImageFile, space: ImageSpace) -> Array:
    from nilearn.image import resample_img

    log.info("Resampling %s to the images' grid.", mask_file.path.name)
    image = nibabel.Nifti1Image(region.astype(np.uint8), mask_file.space.affine)
    try:
        return np.asarray(resample_img(image, space.affine, space.mask.shape, "nearest").dataobj) > 0
    except ValueError:  # The two grids do not overlap.
        return np.zeros_like(space.mask)

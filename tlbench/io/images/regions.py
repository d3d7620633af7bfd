"""Named regions, from several masks or from an atlas."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tlbench.datasets.loader import LoadOptions, Source
from tlbench.datasets.regions import Regions
from tlbench.datasets.space import ImageSpace
from tlbench.exceptions import InputError, format_list
from tlbench.io.brainvoyager.voi import read_voi
from tlbench.io.images.image_file import ImageFile
from tlbench.io.images.image_names import get_display_name
from tlbench.io.images.masks import align_region, is_integer_valued, read_region
from tlbench.io.text import read_tsv
from tlbench.solvers.groups import split_indices_by_group
from tlbench.utils import limits
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)


class RegionFiles:
    """A callable `LoadOptions.mask` for the union of many regions, so that the images are read only once.

    Parameters
    ----------
    masks : sequence of path
        Each mask is one region.
    atlas : path or None
        Each non-zero value of the atlas is one region.
    labels : sequence of int
        The atlas values to use. By default, all.
    """

    def __init__(self, masks: Sequence[Source], atlas: Source | None, labels: Sequence[int] = ()) -> None:
        if labels and not atlas:
            raise InputError("With several regions, --mask-label chooses among the values of --atlas.")
        self._masks = list(dict.fromkeys(map(str, masks)))
        self._atlas = atlas
        self._labels = labels
        self._cached_space: ImageSpace | None = None
        self._cached_indices: dict[str, Array] = {}

    def __str__(self) -> str:
        names = [get_display_name(mask) for mask in self._masks]
        if self._atlas:
            names.append(get_display_name(self._atlas))
        return format_list(names, 3)

    def __call__(self, space: ImageSpace) -> Array:
        """Return the mask of the elements of `space` that are in any region."""
        union = np.zeros(space.mask.size, bool)
        for grid_indices in self._get_grid_indices(space).values():
            union[grid_indices] = True
        union = union.reshape(space.mask.shape) & space.mask
        if not union.any():
            raise InputError(f"Every region of {self} lies outside the images.")
        return union

    def build_regions(self, space: ImageSpace) -> Regions:
        """Return the regions as indices into the features of `space`, omitting the empty ones."""
        # One-based, so that 0 marks the grid elements that are not features.
        feature_numbers = space.unmask_values(np.arange(1, space.mask.sum() + 1)).ravel()
        feature_indices = {}
        empty_names = []
        for name, grid_indices in self._get_grid_indices(space).items():
            numbers = feature_numbers[grid_indices]
            if numbers.any():
                feature_indices[name] = numbers[numbers > 0] - 1
            else:
                empty_names.append(name)
        if empty_names:
            log.warning("Regions without %s in the images are left out: %s.", space.elements, format_list(empty_names))
        return Regions(list(feature_indices), list(feature_indices.values()))

    def _get_grid_indices(self, space: ImageSpace) -> dict[str, Array]:
        """Return each region's flat indices into the full grid. The files are read again only for another grid."""
        if self._cached_space is None or self._cached_space.describe_difference(space):
            full_space = space._replace(mask=np.ones_like(space.mask))
            name_counts = Counter(map(get_display_name, self._masks))
            grid_indices = {}
            for mask in self._masks:
                name = mask if name_counts[get_display_name(mask)] > 1 else get_display_name(mask)
                grid_indices[name] = np.flatnonzero(read_region(LoadOptions(mask=mask), full_space))
            if self._atlas:
                grid_indices |= _read_atlas(Path(self._atlas), self._labels, full_space)
            self._cached_space = space
            self._cached_indices = grid_indices
        return self._cached_indices


def _read_atlas(path: Path, requested_labels: Sequence[int], space: ImageSpace) -> dict[str, Array]:
    """Return name → flat indices into the grid of `space`, for each region of an atlas image or a .voi file."""
    if path.suffix.lower() == ".voi":
        if requested_labels:
            raise InputError(f"To choose among the regions of {path}, give each as a mask, as in --mask {path},1")
        return {name: np.flatnonzero(region) for name, region in read_voi(path, space).items()}
    file = ImageFile(path, single_map=True)
    if file.map_count != 1:
        raise InputError(f"Atlas {path} has {file.map_count} volumes. Give one whose values number the regions.")
    values = file.read_single_map()
    if not is_integer_valued(values):
        raise InputError(f"Atlas {path} has non-integer values. Give the original, whose integers label its regions.")
    values = values.round().astype(int)
    labels = np.setdiff1d(values, [0])
    missing_labels = set(requested_labels) - set(labels.tolist())
    if missing_labels:
        raise InputError(f"Atlas {path} has no label {format_list(sorted(missing_labels))}.")
    if requested_labels:
        labels = np.unique(requested_labels)
    limits.check_count("regions", len(labels), limits.MAX_REGIONS)

    region_numbers = np.where(np.isin(values, labels), np.searchsorted(labels, values) + 1, 0)
    # align_region takes boolean masks, so the region numbers are aligned one bit plane at a time.
    aligned_numbers = np.zeros(space.mask.size, int)
    for bit in range(len(labels).bit_length()):
        bit_plane = ((region_numbers >> bit) & 1) == 1
        aligned_numbers += align_region(bit_plane, file, space).ravel() << bit
    indices_by_number = {aligned_numbers[indices[0]]: indices for indices in split_indices_by_group(aligned_numbers)}

    label_names = _read_label_names(path)
    regions = {}
    for number, label in enumerate(labels, 1):
        name = f"{label} {label_names.get(str(label), '')}".strip()
        regions[name] = indices_by_number.get(number, np.empty(0, int))
    return regions


def _read_label_names(atlas_path: Path) -> dict[str, str]:
    """Read label → name from the BIDS sidecar: a .tsv of the same name, with the columns `index` and `name`."""
    path = atlas_path.with_name(f"{get_display_name(atlas_path)}.tsv")
    if not path.is_file():
        return {}
    try:
        table = read_tsv(path)
        return dict(zip(table["index"], table["name"]))
    except (ValueError, KeyError):
        log.warning("%s lacks the tab-separated columns index and name, so the regions are named by number.", path)
        return {}

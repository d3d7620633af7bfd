"""Opening an image of any supported format by its name."""

from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
from nibabel.brikhead import AFNIImage

from tlbench.datasets.space import MATLAB, ImageSpace
from tlbench.exceptions import InputError, make_unknown_name_error
from tlbench.io.brainvoyager.vtc import open_vtc
from tlbench.io.file_errors import describe_known_format
from tlbench.io.images.cifti import open_cifti
from tlbench.io.images.gifti import open_gifti
from tlbench.io.images.image_names import IMAGE_SUFFIXES, VTC_SUFFIXES, ImageName, parse_image_name
from tlbench.io.images.matlab import open_matlab
from tlbench.io.images.volumes import wrap_volume_image
from tlbench.io.map_source import MapSource, translate_read_errors
from tlbench.utils.arrays import Array

_FORMAT_HINT = "Save it as NIfTI, CIFTI, GIFTI, AFNI or MATLAB."
_NIBABEL_SUFFIXES = (*IMAGE_SUFFIXES, ".img.gz", ".hdr.gz", ".nii.bz2", ".nii.zst")
_CIFTI_INTENT_CODES = range(3000, 3100)


class ImageFile:
    """The maps that an image name selects. Where the format allows, only the header is read on construction.

    Parameters
    ----------
    path : Path
        An image name, as `parse_image_name` accepts it.
    single_map : bool
        Whether a MATLAB matrix is one map, instead of one map per row.
    source_cache : dict, optional
        Lets many names of one file share a single `MapSource`.

    Attributes
    ----------
    source : MapSource
    map_indices : range
        The indices of the selected maps in `source`.
    """

    def __init__(
        self, path: Path, *, single_map: bool = False, source_cache: dict[object, MapSource] | None = None
    ) -> None:
        name = parse_image_name(path)
        name.require_files()
        if source_cache is None:
            source_cache = {}
        is_matlab = name.has_suffix(MATLAB)
        variable_name = name.comma_selector if is_matlab else ""
        cache_key = (*map(_get_canonical_path, name.paths), variable_name)
        if cache_key not in source_cache:
            source_cache[cache_key] = _open_source(name, single_map)
        self.source = source_cache[cache_key]
        if is_matlab:
            self.path = name.paths[0]
            self.map_indices = range(self.source.map_count)
        else:
            self.path = path
            self.map_indices = _select_map_indices(name, self.source)

    @property
    def space(self) -> ImageSpace:
        return self.source.space

    @property
    def map_shape(self) -> tuple[int, ...]:
        return self.space.mask.shape

    @property
    def map_count(self) -> int:
        return len(self.map_indices)

    def read_single_map(self) -> Array:
        """Read the only selected map, such as a mask or an atlas, in its grid's shape and with NaN replaced by 0."""
        with translate_read_errors(self.path):
            (values,) = self.source.read_maps(self.map_indices)
        return np.nan_to_num(values.reshape(self.map_shape, order="F"))


def _get_canonical_path(path: Path) -> Path:
    """Return one path for a file and its symbolic links, and for both files of an Analyze pair."""
    if path.suffix == ".hdr":
        path = path.with_suffix(".img")
    return path.resolve()


def _open_source(name: ImageName, single_map: bool) -> MapSource:
    path = name.paths[0]
    if name.has_suffix(MATLAB):
        return open_matlab(path, name.comma_selector, single_map=single_map)
    if name.has_suffix(".gii", ".gii.gz"):
        return open_gifti(name.paths)
    if name.has_suffix(*VTC_SUFFIXES):
        return open_vtc(path)
    if not name.has_suffix(*_NIBABEL_SUFFIXES):
        raise InputError(
            describe_known_format(path) or f"{path} is not an image, by its suffix '{path.suffix}'. {_FORMAT_HINT}"
        )
    with translate_read_errors(path):
        try:
            if name.has_suffix(".nii") and nibabel.Cifti2Image.path_maybe_image(path)[0]:
                return open_cifti(path)
            image = nibabel.load(path)
        except KeyError as error:
            raise InputError(f"The header of {path} lacks {error}. {_FORMAT_HINT}") from error
    if isinstance(image, nibabel.Nifti2Image) and image.header["intent_code"].item() in _CIFTI_INTENT_CODES:
        raise InputError(f"{path} is a compressed CIFTI file, which the format does not allow. Decompress it to .nii.")
    if not isinstance(image, nibabel.AnalyzeImage | AFNIImage):
        raise InputError(f"{path} is a {type(image).__name__}, which tlbench does not read. {_FORMAT_HINT}")
    return wrap_volume_image(image, path)


def _select_map_indices(name: ImageName, source: MapSource) -> range:
    """Return the index of the map that the name's selector refers to, or all indices if it has none."""
    selector = name.comma_selector or name.bracket_selector
    if not selector:
        return range(source.map_count)
    first_number = 1 if name.comma_selector else 0
    last_number = first_number + source.map_count - 1
    if selector.isdecimal():
        index = int(selector) - first_number
    elif list(source.map_names).count(selector) == 1:
        index = source.map_names.index(selector)
    else:
        valid_selectors: Sequence[str] = [map_name for map_name in source.map_names if map_name]
        if not valid_selectors:
            valid_selectors = [str(number) for number in range(first_number, last_number + 1)]
        raise make_unknown_name_error(f"volume of {name.paths[0]}:", selector, valid_selectors)
    if not 0 <= index < source.map_count:
        raise InputError(f"{name.paths[0]} has no volume {selector}: they count from {first_number} to {last_number}.")
    return range(index, index + 1)

"""Reading of images into a feature matrix: each file once, in parallel, directly into its rows."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tlbench.datasets.bounding_box import BoundingBox
from tlbench.datasets.loader import LoadOptions
from tlbench.datasets.space import GIFTI, MATLAB, ImageSpace
from tlbench.exceptions import InputError
from tlbench.io.images.gifti import find_hemisphere_pattern
from tlbench.io.images.image_file import ImageFile
from tlbench.io.images.image_names import parse_image_name
from tlbench.io.images.masks import read_region
from tlbench.io.map_source import MapSource, translate_read_errors
from tlbench.utils import limits
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

_MAX_MISSING_FRACTION = 0.2  # Of a model's voxels, in one new image.
_MAX_THREADS = 8


class MapReference(NamedTuple):
    """One map of a source, with the path that messages show for it."""

    source: MapSource
    map_index: int
    path: Path


class _RowRequest(NamedTuple):
    """A map to read from a given source, and its row in the matrix. Instances sort in file order."""

    map_index: int
    row_index: int
    path: Path


def read_images(
    paths: Sequence[Path], options: LoadOptions, display_paths: Sequence[Path] = (), box: BoundingBox | None = None
) -> tuple[Array, ImageSpace]:
    """Read one row from each image name, which must select a single map. See `read_matrix` for the result.

    For computed images, `display_paths` are the inputs that messages name, and `box` is the bounding box of VTCs.
    """
    source_cache: dict[object, MapSource] = {}
    files = [ImageFile(path, single_map=True, source_cache=source_cache) for path in paths]
    seen_maps = set()
    references = []
    for file, path in zip(files, display_paths or paths):
        source = file.source
        if file.map_count != 1:
            first_name = source.map_names[0] if source.map_names else ""
            example = f"{path.name}[{first_name}]" if first_name else f"{path.name},1"
            raise InputError(
                f"{path} has {file.map_count} volumes. Name one, as in {example}, "
                "or pass it as --dataset with --labels."
            )
        (map_index,) = file.map_indices
        if (source, map_index) in seen_maps:
            raise InputError(f"Image {path} is listed twice.")
        seen_maps.add((source, map_index))
        if box:
            source = replace(source, space=source.space._replace(affine=box.affine, box=box))
        references.append(MapReference(source, map_index, path))
    X, space = read_matrix(references, options)
    _warn_if_single_hemisphere(references[0].path, space, options)
    return X, space


def read_volumes(file: ImageFile, indices: Sequence[int], options: LoadOptions) -> tuple[Array, ImageSpace]:
    """Read one row for each of `indices` into the maps that `file` selects. See `read_matrix` for the result."""
    references = [MapReference(file.source, file.map_indices[index], file.path) for index in indices]
    X, space = read_matrix(references, options)
    _warn_if_single_hemisphere(file.path, space, options)
    return X, space


def _warn_if_single_hemisphere(image_name: Path, space: ImageSpace, options: LoadOptions) -> None:
    if space.format != GIFTI or len(space.parts) != 1 or options.for_model:
        return
    path = parse_image_name(image_name).paths[0]
    structure, _ = space.parts[0]
    if pattern := find_hemisphere_pattern(path, structure):
        log.warning("%s is one hemisphere. To read both, name them as %s", path.name, pattern)


def read_matrix(references: Sequence[MapReference], options: LoadOptions) -> tuple[Array, ImageSpace]:
    """Read maps into the rows of a matrix.

    Parameters
    ----------
    references : sequence of MapReference, length n_maps
    options : LoadOptions
        With `for_model`, the features are the model's. Otherwise they are the elements that are finite in every map,
        and are within `mask` or, without one and except in MATLAB arrays, non-zero in every map.

    Returns
    -------
    X : array of float32, shape (n_maps, n_features)
    space : ImageSpace
        Its mask marks the features.
    """
    requests_by_source: dict[MapSource, list[_RowRequest]] = {}
    for row_index, (source, map_index, path) in enumerate(references):
        requests_by_source.setdefault(source, []).append(_RowRequest(map_index, row_index, path))
    first_reference = references[0]
    model_space = options.for_model.space if options.for_model else None
    space = model_space or first_reference.source.space
    for source, requests in requests_by_source.items():
        if difference := space.describe_difference(source.space):
            expected = "the model" if model_space else first_reference.path
            raise InputError(f"{requests[0].path} is in another space than {expected}: {difference}.")

    streams = [_stream_maps(source, sorted(requests)) for source, requests in requests_by_source.items()]
    # The first map bounds the set of features, and with it the size of X.
    first_request, first_map = next(streams[0])
    zero_is_background = not (model_space or options.mask or space.format == MATLAB)
    if zero_is_background:
        candidate_mask = (np.isfinite(first_map) & (first_map != 0)).reshape(space.mask.shape, order="F")
    elif options.mask and not model_space:
        candidate_mask = read_region(options, space, is_oriented=first_reference.source.is_oriented)
    else:
        candidate_mask = space.mask
    flat_indices = np.ravel_multi_index(np.nonzero(candidate_mask), space.mask.shape, order="F")
    limits.check_matrix("The images", len(references), len(flat_indices))
    X = np.empty((len(references), len(flat_indices)), np.float32)
    valid_mask = np.ones(len(flat_indices), bool)

    def store_map(request: _RowRequest, values: Array) -> None:
        row = X[request.row_index]
        # With the default mode, `take` would buffer its output.
        values.astype(np.float32, copy=False).take(flat_indices, out=row, mode="clip")
        invalid_mask = ~np.isfinite(row)
        if model_space:
            _fill_missing_values(row, invalid_mask, request.path, space.elements)
            return
        if zero_is_background:
            invalid_mask |= row == 0
        if invalid_mask.all():
            message = f"{request.path} has no valid {'voxel' if space.is_volume else 'value'}"
            if zero_is_background and request is not first_request:
                message += " where the first image has one"
            raise InputError(f"{message}.")
        valid_mask[invalid_mask] = False

    def store_maps(stream: Iterator[tuple[_RowRequest, Array]]) -> None:
        for request, values in stream:
            store_map(request, values)

    store_map(first_request, first_map)
    del first_map
    with ThreadPoolExecutor(min(limits.get_cpu_count(), _MAX_THREADS)) as executor:
        list(executor.map(store_maps, streams))
    return _drop_invalid_columns(X, valid_mask, space._replace(mask=candidate_mask), zero_is_background)


def _stream_maps(source: MapSource, requests: Sequence[_RowRequest]) -> Iterator[tuple[_RowRequest, Array]]:
    with translate_read_errors(requests[0].path):
        maps = source.read_maps([request.map_index for request in requests])
        # strict=True exhausts the generator, which then verifies the file's checksum.
        yield from zip(requests, maps, strict=True)


def _fill_missing_values(row: Array, missing_mask: Array, path: Path, element_name: str) -> None:
    """Set missing values to 0 in place, because a new subject's brain rarely covers every voxel of a model."""
    missing_fraction = missing_mask.mean()
    if missing_fraction > _MAX_MISSING_FRACTION:
        raise InputError(f"{path} has NaN in {missing_fraction:.0%} of the model's {element_name}.")
    if missing_mask.any():
        log.warning("%s has NaN in %d of the model's %s.", path.name, missing_mask.sum(), element_name)
        row[missing_mask] = 0


def _drop_invalid_columns(
    X: Array, valid_mask: Array, space: ImageSpace, zero_is_background: bool
) -> tuple[Array, ImageSpace]:
    """Compact `X` in place, so that the matrix is never in memory twice."""
    row_count = len(X)
    valid_count = int(valid_mask.sum())
    if not valid_count:
        raise InputError(
            f"No {space.elements} are valid in all images. "
            "If zeros are real values, as in thresholded maps, give a --mask."
        )
    total_count = space.mask.size if zero_is_background else len(valid_mask)
    if valid_count < total_count:
        log.info(
            "Using %d %s; dropped %d that are %s in some image.",
            valid_count,
            space.elements,
            total_count - valid_count,
            "NaN or 0" if zero_is_background else "NaN",
        )
    if valid_count < len(valid_mask):
        buffer = X.reshape(-1)
        for row_index in range(row_count):
            buffer[row_index * valid_count : (row_index + 1) * valid_count] = X[row_index, valid_mask]
        X = buffer[: row_count * valid_count].reshape(row_count, valid_count)
    return X, space._replace(mask=space.unmask_values(valid_mask))

"""MATLAB files of any version up to 7.3: their variables, and one of their arrays as maps."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from tlbench.datasets.space import MATLAB, ImageSpace
from tlbench.exceptions import InputError, format_list, make_unknown_name_error
from tlbench.io.file_errors import describe_unfetched_file
from tlbench.io.map_source import MapSource, make_full_mask
from tlbench.utils import limits
from tlbench.utils.arrays import Array

UNREADABLE_OBJECTS_HINT = (
    "MATLAB's table, string and categorical objects cannot be read: use table2array or cellstr, or writetable."
)
_OBJECT_SIGNATURE = 0xDD000000  # Version 7.3 stores an object as a short uint32 array that starts with this value.


def read_variables(path: Path) -> dict[str, Any]:
    """Read every variable as an array, or as None if it is unreadable. Struct fields are named `struct.field`."""
    from pymatreader import read_mat

    limits.check_memory(path.name, path.stat().st_size, "Save fewer variables.")
    try:
        with warnings.catch_warnings(action="ignore"):
            content = read_mat(path)
    except Exception as error:  # pymatreader wraps scipy.io and h5py, which each raise many exception types.
        hint = "Save it again with save(name, '-v7'); an FSL design or transform is text, and not data."
        raise InputError(
            describe_unfetched_file(path) or f"{path} is not a readable MATLAB file: {error}. {hint}"
        ) from error
    if isinstance(content.get("SPM"), dict):
        raise InputError(f"{path} is SPM's design, without the maps. List its beta or con images in a table.")
    return dict(_flatten_structs(content, prefix=""))


def _flatten_structs(content: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in sorted(content.items()):
        if name.startswith(("__", "#")):
            continue
        if isinstance(value, dict):
            yield from _flatten_structs(value, f"{prefix}{name}.")
        else:
            yield prefix + name, _convert_to_array(value)


def _fill_empty_cells(cells: list[Any]) -> list[Any]:
    """Replace the empty cells of a cell array with "" if it contains text, and with NaN otherwise."""
    fill_value = "" if any(isinstance(cell, str) for cell in cells) else np.nan
    return [fill_value if isinstance(cell, np.ndarray) and not cell.size else cell for cell in cells]


def _convert_to_array(value: Any) -> Array | None:
    """Convert a variable to a dense array of numbers or strings. A cell array needs cells of equal shape."""
    if sparse.issparse(value):
        limits.check_matrix("A sparse matrix", value.shape[0], value.shape[1], 8)
        return value.toarray()
    if isinstance(value, list):
        value = _fill_empty_cells(value)
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    if array.dtype.kind == "U":
        return np.char.strip(array)  # The rows of a char matrix are padded.
    is_object = array.dtype == np.uint32 and array.size and array.flat[0] == _OBJECT_SIGNATURE
    if is_object or array.dtype.kind not in "fiub":
        return None
    return array


def select_matrix_name(variables: Mapping[str, Any], path: Path, requested_name: str) -> str:
    """Return the name of the data variable: `requested_name`, or else `X`, or else the only candidate."""
    numeric_names = [
        name for name, value in variables.items() if value is not None and value.size > 1 and value.dtype.kind != "U"
    ]
    if requested_name:
        if requested_name not in numeric_names:
            raise make_unknown_name_error(f"numeric array in {path}:", requested_name, numeric_names)
        return requested_name
    candidates = [name for name in numeric_names if variables[name].ndim > 1] or numeric_names
    candidates = [name for name in candidates if name.rpartition(".")[2] in ("X", "x")] or candidates
    if not candidates:
        raise InputError(f"{path} contains no numeric matrix. {UNREADABLE_OBJECTS_HINT}")
    if len(candidates) > 1:
        shapes = format_list((f"{name} {variables[name].shape}" for name in candidates), 12)
        largest_name = max(candidates, key=lambda name: variables[name].size)
        raise InputError(
            f"{path} contains several arrays: {shapes}. Name the one with the data, as in {path},{largest_name}"
        )
    return candidates[0]


def wrap_array(stack: Array) -> MapSource:
    """Return the maps of an array of shape (n_maps, *map_shape)."""

    def read_maps(indices: Sequence[int]) -> Iterator[Array]:
        for index in indices:
            yield stack[index].ravel(order="F")

    return MapSource(ImageSpace(make_full_mask(stack.shape[1:]), np.eye(4), MATLAB), len(stack), read_maps)


def open_matlab(path: Path, selector: str, *, single_map: bool) -> MapSource:
    """Read the variable that `selector` names, as a single map or with a map in each row.

    If `selector` ends in MATLAB's transpose operator `'`, the last axis indexes the maps.
    """
    variables = read_variables(path)
    array = variables[select_matrix_name(variables, path, selector.rstrip("'"))]
    if selector.endswith("'"):
        array = np.moveaxis(array, -1, 0)
    if single_map or array.ndim == 1:
        array = array[None].astype(np.float32)
    return wrap_array(array)

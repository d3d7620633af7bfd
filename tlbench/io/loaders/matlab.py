"""The loader of MATLAB files that contain a matrix of maps."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.ingestion import get_declared_roles
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.datasets.samples import get_standard_name
from tlbench.datasets.space import MATLAB
from tlbench.exceptions import InputError, format_list, make_unknown_name_error
from tlbench.io.images.image_names import is_existing_image, parse_image_name
from tlbench.io.loaders.image import ImageLoader
from tlbench.io.selection import build_dataset
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

_FALLBACK_LABEL_NAMES = ("y", "targets")
# The suffixes of a variable's name that select the sample axis. The second is MATLAB's transpose operator.
_FIRST_AXIS = ""
_LAST_AXIS = "'"


class MatlabLoader(Loader):
    name = "matlab"
    summary = "A MATLAB matrix, with variables for label, experiment, subject, ..., or with --labels TABLE"
    suffixes = (MATLAB,)
    selects = True

    def claims(self, source: str) -> bool:
        return is_existing_image(source, self.suffixes)

    def load(self, source: str, options: LoadOptions) -> Dataset:
        from tlbench.io.images.matlab import UNREADABLE_OBJECTS_HINT, read_variables, select_matrix_name, wrap_array
        from tlbench.io.images.matrix import MapReference, read_matrix

        (path,), selector, _ = parse_image_name(Path(source))
        variables = read_variables(path)
        matrix_name = select_matrix_name(variables, path, selector.rstrip(_LAST_AXIS))
        stacks = _list_orientations(variables.pop(matrix_name), selector.endswith(_LAST_AXIS), options)
        vectors = _find_sample_vectors(variables, {len(stack) for stack in stacks.values()})
        image_names = [f"{path},{matrix_name}{axis}" for axis in stacks]
        if options.labels:
            return _load_with_label_table(image_names, options, hint="")
        label_name = _find_label_name(vectors, path, options)
        if not label_name and not options.for_model:
            hint = ""
            if vectors:
                hint += f" Or name its variable, as in --column label={next(iter(vectors))}"
            if any(value is None for value in variables.values()):
                hint += f" {UNREADABLE_OBJECTS_HINT}"
            return _load_with_label_table(image_names, options, hint)

        stack = _select_orientation(stacks, vectors[label_name] if label_name else None, path, matrix_name)
        columns = {name: vector for name, vector in vectors.items() if len(vector) == len(stack)}
        unused_names = [name for name in variables if name not in columns and _get_field_name(name) not in columns]
        if unused_names:
            message = f"{path.name}: left out, without a value for each sample: {format_list(unused_names, 30)}."
            if any(variables[name] is None for name in unused_names):
                message += f" {UNREADABLE_OBJECTS_HINT}"
            log.warning(message)
        if not label_name:
            columns["label"] = np.full(len(stack), "")
            columns["path"] = np.full(len(stack), source)
        elif "label" not in get_declared_roles(options) and get_standard_name(label_name) != "label":
            columns["label"] = columns.pop(label_name)

        map_source = wrap_array(stack)
        references = [MapReference(map_source, index, path) for index in range(len(stack))]
        X, space = read_matrix(references, replace(options, mask=None))  # build_dataset applies the mask.
        return build_dataset(X, columns, path.name, options, space=space)


def _list_orientations(array: Array, is_transposed: bool, options: LoadOptions) -> dict[str, Array]:
    """Return the possible views of `array` with samples on the first axis, keyed by the suffix that selects each."""
    if array.ndim <= 1:
        stacks = {_FIRST_AXIS: array[None]}
    elif is_transposed:
        stacks = {_LAST_AXIS: np.moveaxis(array, -1, 0)}
    else:
        stacks = {_FIRST_AXIS: array, _LAST_AXIS: np.moveaxis(array, -1, 0)}
    model_input = options.for_model
    if not model_input:
        return stacks
    map_shape = model_input.space.mask.shape if model_input.space else (len(model_input.feature_names),)
    if array.shape == map_shape:
        return {_FIRST_AXIS: array[None]}
    matching_stacks = {axis: stack for axis, stack in stacks.items() if stack.shape[1:] == map_shape}
    return matching_stacks or stacks


def _select_orientation(stacks: Mapping[str, Array], labels: Array | None, path: Path, matrix_name: str) -> Array:
    """Return the first stack that has a sample for each of `labels`, and log the choice unless it is obvious."""
    axes = [axis for axis, stack in stacks.items() if labels is None or len(stack) == len(labels)]
    if len(axes) > 1 and labels is not None:
        log.warning(
            '%s: the rows of %s are the samples. For its columns, write "%s,%s\'"', path, matrix_name, path, matrix_name
        )
    elif axes == [_LAST_AXIS]:
        log.info("%s: the samples lie along the last axis of %s.", path.name, matrix_name)
    return stacks[axes[0]]


def _get_field_name(variable_name: str) -> str:
    """Return `field` for `struct.field`, and any other name unchanged."""
    return variable_name.rpartition(".")[2]


def _find_sample_vectors(variables: Mapping[str, Any], sample_counts: set[int]) -> dict[str, Array]:
    """Return the vectors whose length is in `sample_counts`. A struct's field drops its prefix if it stays unique."""
    field_names = [_get_field_name(name) for name in variables]
    vectors = {}
    for field_name, (name, value) in zip(field_names, variables.items()):
        if value is None or value.ndim != 1 or len(value) not in sample_counts or field_name == "X":
            continue
        key = field_name if field_names.count(field_name) == 1 else name
        vectors[key] = _cast_integral_floats(value)
    return vectors


def _cast_integral_floats(vector: Array) -> Array:
    """Cast to int64 if that is exact, because MATLAB stores class and subject numbers as doubles."""
    is_integral = vector.dtype.kind == "f" and (np.abs(vector) < 2**53).all() and (vector == vector.round()).all()
    return vector.astype(np.int64) if is_integral else vector


def _find_label_name(vectors: Mapping[str, Array], path: Path, options: LoadOptions) -> str | None:
    if requested_name := get_declared_roles(options).get("label"):
        if requested_name not in vectors:
            raise make_unknown_name_error(f"variable with a value for each sample of {path}:", requested_name, vectors)
        return requested_name
    for name in vectors:
        if get_standard_name(name) == "label":
            return name
    for name in vectors:
        if name.casefold() in _FALLBACK_LABEL_NAMES:
            return name
    return None


def _load_with_label_table(image_names: Sequence[str], options: LoadOptions, hint: str) -> Dataset:
    """Load the first orientation whose sample count matches the label table. `hint` ends the error message."""
    errors = []
    for name in image_names:
        try:
            data = ImageLoader().load(name, options)
        except InputError as error:
            errors.append(error)
            continue
        log.info("Read %d samples of shape %s from %s", len(data.X), data.space and data.space.mask.shape, name)
        return data
    distinct_messages = dict.fromkeys(map(str, errors))
    raise InputError(" Transposed: ".join(distinct_messages) + hint) from errors[0]

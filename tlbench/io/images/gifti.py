"""GIFTI maps of one hemisphere, or of both in two files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
from nibabel import gifti

from tlbench.datasets.space import GIFTI, ImageSpace
from tlbench.exceptions import InputError
from tlbench.io.map_source import MapSource, make_full_mask, translate_read_errors
from tlbench.utils.arrays import Array

UNKNOWN_STRUCTURE = "surface"

_LEFT_CORTEX = "CortexLeft"
_RIGHT_CORTEX = "CortexRight"
_STRUCTURE_KEY = "AnatomicalStructurePrimary"
# The tokens of a file name that identify a hemisphere.
_HEMISPHERE_TOKENS = {
    _LEFT_CORTEX: re.compile(r"(?<![A-Za-z\d])(L|(?i:lh|left))(?![A-Za-z\d])"),
    _RIGHT_CORTEX: re.compile(r"(?<![A-Za-z\d])(R|(?i:rh|right))(?![A-Za-z\d])"),
}
_LEFT_TO_RIGHT = {"L": "R", "lh": "rh", "LH": "RH", "left": "right", "Left": "Right"}
_OPPOSITE_TOKENS = _LEFT_TO_RIGHT | {right: left for left, right in _LEFT_TO_RIGHT.items()}


class _Surface(NamedTuple):
    """The content of one GIFTI file."""

    structure: str
    maps: list[Array]
    map_names: list[str]


def open_gifti(paths: Sequence[Path]) -> MapSource:
    """Read one file, or two hemispheres, whose vertices are concatenated with the left one first."""
    surfaces = sorted(map(_read_surface, paths), key=lambda surface: surface.structure)
    if len(surfaces) == 2 and [surface.structure for surface in surfaces] != [_LEFT_CORTEX, _RIGHT_CORTEX]:
        raise InputError(f"{paths[0]} and {paths[1]} are not a left and a right hemisphere. Narrow the pattern.")
    if len({len(surface.maps) for surface in surfaces}) > 1:
        raise InputError(f"{paths[0]} and {paths[1]} contain different numbers of maps.")

    def read_maps(indices: Sequence[int]) -> Iterator[Array]:
        for index in indices:
            yield np.concatenate([surface.maps[index] for surface in surfaces])

    parts = tuple((surface.structure, len(surface.maps[0])) for surface in surfaces)
    vertex_count = sum(size for _, size in parts)
    space = ImageSpace(make_full_mask([vertex_count]), np.eye(4), GIFTI, parts)
    return MapSource(space, len(surfaces[0].maps), read_maps, surfaces[0].map_names)


def _read_surface(path: Path) -> _Surface:
    with translate_read_errors(path):
        image = nibabel.load(path)
    if image.get_arrays_from_intent("pointset") or not image.darrays:
        raise InputError(f"{path} is a GIFTI mesh, without maps. Name a .func.gii or .shape.gii file.")
    if image.get_arrays_from_intent("node index"):
        raise InputError(f"{path} is a sparse GIFTI file. Give it every vertex with ConvertDset -pad_to_node.")
    maps: list[Array] = []
    for array in image.darrays:
        # Most programs write one array per map. SPM writes a single array of shape (n_vertices, n_maps).
        maps.extend(array.data.reshape(len(array.data), -1).T)
    if len({len(values) for values in maps}) > 1:
        raise InputError(f"The maps in {path} differ in their numbers of vertices. Save each in its own file.")
    map_names = [array.meta.get("Name", "") for array in image.darrays]
    if len(map_names) != len(maps):
        map_names = []
    return _Surface(_detect_structure(image, path), maps, map_names)


def _is_abbreviation(token: str) -> bool:
    """Distinguish `L` and `lh` from `left`."""
    return len(token) <= 2


def _detect_structure(image: Any, path: Path) -> str:
    """Return the structure from the metadata, or else from the file name."""
    declared_structure = image.meta.get(_STRUCTURE_KEY) or image.darrays[0].meta.get(_STRUCTURE_KEY, "")
    if declared_structure.isalpha() and declared_structure != "Invalid":
        return declared_structure
    tokens = {structure: pattern.findall(path.name) for structure, pattern in _HEMISPHERE_TOKENS.items()}
    structures = [structure for structure in tokens if tokens[structure]]
    if len(structures) == 2:  # In a name such as lh.right_hand.gii, the abbreviation is the hemisphere.
        structures = [structure for structure in structures if any(map(_is_abbreviation, tokens[structure]))]
    return structures[0] if len(structures) == 1 else UNKNOWN_STRUCTURE


def find_hemisphere_pattern(path: Path, structure: str) -> str | None:
    """Return a glob pattern for `path` and the opposite hemisphere's file, if that is in the same directory."""
    if structure not in _HEMISPHERE_TOKENS:
        return None
    for match in _HEMISPHERE_TOKENS[structure].finditer(path.name):
        token = match[0]
        prefix = path.name[: match.start()]
        suffix = path.name[match.end() :]
        if token in _OPPOSITE_TOKENS and path.with_name(prefix + _OPPOSITE_TOKENS[token] + suffix).exists():
            wildcard = "?" + token[1:] if _is_abbreviation(token) else "*"
            return prefix + wildcard + suffix
    return None


def build_gifti_image(structure: str, maps: Array, names: Sequence[str]) -> Any:
    """Build a GIFTI image from `maps` of shape (n_maps, n_vertices)."""
    arrays = [gifti.GiftiDataArray(values, meta={"Name": name}) for values, name in zip(maps, names)]
    metadata = {} if structure == UNKNOWN_STRUCTURE else {_STRUCTURE_KEY: structure}
    return gifti.GiftiImage(darrays=arrays, meta=gifti.GiftiMetaData(metadata))

"""CIFTI files, dense or parcellated."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from nibabel import Nifti2Header, cifti2
from nibabel.arrayproxy import ArrayProxy
from nibabel.cifti2.parse_cifti2 import Cifti2Parser

from tlbench.datasets.space import CIFTI_DENSE, CIFTI_PARCELS, ImageSpace
from tlbench.exceptions import InputError
from tlbench.io.images.volumes import apply_scaling
from tlbench.io.map_source import MapSource, make_full_mask
from tlbench.utils.arrays import Array

_XML_EXTENSION_CODE = 32
_BRAIN_AXIS_TYPES = ("CIFTI_INDEX_TYPE_BRAIN_MODELS", "CIFTI_INDEX_TYPE_PARCELS")


def open_cifti(path: Path) -> MapSource:
    """Open a CIFTI-2 file of maps.

    nibabel takes far longer to parse the brain axis than to read a map, so it parses each distinct axis only once.
    """
    with path.open("rb") as file:
        header = Nifti2Header.from_fileobj(file, check=False)
    xml = b"".join(extension.content for extension in header.extensions if extension.get_code() == _XML_EXTENSION_CODE)
    root = ElementTree.fromstring(xml.rstrip(b"\0"))
    if root.get("Version", "").startswith("1"):
        raise InputError(f"{path} is a CIFTI-1 file. Update it with wb_command -file-convert -cifti-version-convert.")
    shape = header.get_data_shape()[4:]
    brain_axes = [
        axis for axis in root.iter("MatrixIndicesMap") if axis.get("IndicesMapToDataType") in _BRAIN_AXIS_TYPES
    ]
    brain_dimensions = ",".join(axis.get("AppliesToMatrixDimension", "") for axis in brain_axes)
    if len(shape) != 2 or brain_dimensions not in ("0", "1"):
        raise InputError(
            f"{path} is a CIFTI connectivity matrix, and tlbench reads CIFTI maps. "
            "Save each matrix as .mat, or a seed's row as .dscalar.nii or .pscalar.nii."
        )
    brain_dimension = int(brain_dimensions)
    space = _parse_space(ElementTree.tostring(brain_axes[0], "unicode"), brain_dimension)
    if shape[brain_dimension] != space.mask.size:
        raise InputError(
            f"{path} is corrupt: it lists {space.mask.size} {space.elements}, but contains {shape[brain_dimension]}."
        )
    proxy = ArrayProxy(str(path), header).reshape(shape)

    def read_maps(indices: Sequence[int]) -> Iterator[Array]:
        raw_maps = proxy.get_unscaled()
        if brain_dimension == 0:
            raw_maps = raw_maps.T
        for index in indices:
            yield apply_scaling(np.array(raw_maps[index]), proxy.slope, proxy.inter)

    map_names = [element.text or "" for element in root.iter("MapName")]
    return MapSource(space, shape[1 - brain_dimension], read_maps, map_names)


@lru_cache(maxsize=4)
def _parse_space(axis_xml: str, dimension: int) -> ImageSpace:
    axis = _parse_axis(f'<CIFTI Version="2"><Matrix>{axis_xml}</Matrix></CIFTI>', dimension)
    # Serialising the axis again makes equal axes compare equal as text, whichever program wrote them.
    canonical_xml = cifti2.Cifti2Header.from_axes((cifti2.ScalarAxis([""]), axis)).to_xml().decode()
    mask = make_full_mask([len(axis)])
    if isinstance(axis, cifti2.ParcelsAxis):
        return ImageSpace(mask, np.eye(4), CIFTI_PARCELS, (("parcels", len(axis)),), canonical_xml)
    parts = tuple((to_gifti_structure(name), len(model)) for name, _, model in axis.iter_structures())
    return ImageSpace(mask, np.eye(4), CIFTI_DENSE, parts, canonical_xml)


def _parse_axis(xml: str, dimension: int) -> Any:
    parser = Cifti2Parser()
    parser.parse(string=xml.encode())
    return parser.header.get_axis(dimension)


def to_gifti_structure(cifti_structure: str) -> str:
    """Convert a name such as CIFTI_STRUCTURE_CORTEX_LEFT to its GIFTI spelling, CortexLeft."""
    return cifti_structure.removeprefix("CIFTI_STRUCTURE_").title().replace("_", "")


def parse_brain_axis(space: ImageSpace) -> Any:
    """Return the nibabel axis of the grayordinates or parcels of `space`."""
    return _parse_axis(space.cifti, 1)


def build_cifti_image(space: ImageSpace, maps: Array, names: Sequence[str]) -> Any:
    """Build a scalar CIFTI image from `maps` of shape (n_maps, n_elements)."""
    image = cifti2.Cifti2Image(maps, (cifti2.ScalarAxis(names), parse_brain_axis(space)))
    image.nifti_header.set_intent("ConnDenseScalar" if space.format == CIFTI_DENSE else "ConnParcelScalr")
    return image

"""BrainVoyager's volume time courses (.vtc)."""

import gzip
import math
import shutil
import struct
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tlbench.datasets.bounding_box import STANDARD_SPACES, BoundingBox
from tlbench.datasets.space import ImageSpace
from tlbench.exceptions import InputError
from tlbench.io.file_errors import require_fetched
from tlbench.io.map_source import MapSource, make_full_mask, translate_read_errors
from tlbench.utils import limits
from tlbench.utils.arrays import Array

_FIXED_FIELDS = struct.Struct("<10h2Bf")  # The part of the header that follows the file names.
_MAX_HEADER_BYTES = 8192
_REFERENCE_SPACES = {1: "NATIVE", 2: "ACPC", 3: "TAL", 4: "MNI"}
_DEFAULT_FRAMING_CUBE = 256


class VtcHeader(NamedTuple):
    box: BoundingBox
    volume_count: int
    repetition_time: float
    """In seconds."""
    linked_protocol: str
    """A path on the computer that wrote the file, or empty."""


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_vtc_header(path: Path, settings: Mapping[str, Any] | None = None) -> VtcHeader:
    """Read and validate only the header. `settings` is a description's [brainvoyager] table.

    bvbabel reads the header only together with all the data, and loops forever on a truncated file name.
    """
    require_fetched(path)
    with translate_read_errors(path), gzip.open(path) if _is_compressed(path) else path.open("rb") as file:
        content = file.read(_MAX_HEADER_BYTES)
    version = int.from_bytes(content[:2], "little")
    if version in (1, 2):
        raise InputError(f"{path} is a VTC of version {version}. Save it again with BrainVoyager, as version 3.")
    _fmr_name, _, content = content[2:].partition(b"\0")
    protocol_count = int.from_bytes(content[:2], "little")
    content = content[2:]
    if version == 3 and protocol_count > 1:
        raise InputError(f"{path} is linked to {protocol_count} protocols. Save it with one or none.")
    protocol = b""
    if protocol_count:
        protocol, _, content = content.partition(b"\0")

    corrupt_message = f"{path} is not a VTC, or its header is corrupt."
    if version != 3 or len(content) < _FIXED_FIELDS.size:
        raise InputError(corrupt_message)
    fields = _FIXED_FIELDS.unpack_from(content)
    _, data_type, volume_count, resolution, *bounds, convention, space_code, repetition_milliseconds = fields
    box = BoundingBox(tuple(bounds), resolution, convention, _REFERENCE_SPACES.get(space_code, ""))
    if data_type not in (1, 2) or min(volume_count, resolution) < 1 or min(box.grid) < 1:
        raise InputError(corrupt_message)
    limits.check_count(f"voxels in {path}", math.prod(box.grid), limits.MAX_GRID_VOXELS)
    return VtcHeader(
        box=_infer_vmr_geometry(box, settings or {}),
        volume_count=volume_count,
        repetition_time=repetition_milliseconds / 1000,
        linked_protocol=protocol.decode(errors="replace"),
    )


def _infer_vmr_geometry(box: BoundingBox, settings: Mapping[str, Any]) -> BoundingBox:
    """Set the VMR's framing cube and voxel size, which a VTC does not record, unless `settings` gives them."""
    smallest_cube = _DEFAULT_FRAMING_CUBE * math.ceil(max(*box.bounds, 1) / _DEFAULT_FRAMING_CUBE)
    framing_cube = settings.get("vmr_framing_cube") or smallest_cube
    # A standard space spans 256 mm at any voxel size.
    default_voxel_size = _DEFAULT_FRAMING_CUBE / framing_cube if box.reference_space in STANDARD_SPACES else 1.0
    voxel_size = settings.get("vmr_voxel_size") or default_voxel_size
    return box._replace(vmr_voxel_size=voxel_size, vmr_framing_cube=framing_cube)


def read_time_courses(path: Path) -> Array:
    """Return the data with shape (*box.grid, n_volumes), as uint16 or float32."""
    from bvbabel.vtc import read_vtc

    header = read_vtc_header(path)
    byte_count = 8 * header.volume_count * math.prod(header.box.grid)
    limits.check_memory(path.name, byte_count, "Use a smaller bounding box.")
    with translate_read_errors(path), tempfile.TemporaryDirectory() as directory:
        uncompressed_path = path
        if _is_compressed(path):  # bvbabel reads only uncompressed files.
            uncompressed_path = Path(directory, "run.vtc")
            with gzip.open(path) as source, uncompressed_path.open("wb") as destination:
                shutil.copyfileobj(source, destination)
        _, values = read_vtc(uncompressed_path)
    # The format's integers are unsigned, and bvbabel reads them as signed.
    return values.view("<u2") if values.dtype.kind == "i" else values


def build_vtc_space(box: BoundingBox) -> ImageSpace:
    """Return the space of all voxels in `box`."""
    return ImageSpace(make_full_mask(box.grid), box.affine, box=box)


def open_vtc(path: Path) -> MapSource:
    """Open a VTC as a 4-D image, with one map per volume."""
    header = read_vtc_header(path)

    def read_maps(indices: Sequence[int]) -> Iterator[Array]:
        values = read_time_courses(path)
        for index in indices:
            yield values[..., index].astype(np.float32).ravel(order="F")

    return MapSource(build_vtc_space(header.box), header.volume_count, read_maps)

"""Writers of BrainVoyager's volume maps (.vmp) and voxel lists with values (.vom)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tlbench.datasets.bounding_box import BoundingBox
from tlbench.utils.arrays import Array
from tlbench.utils.files import write_atomically, write_text

_SIGNATURE = -1582119980  # 0xA1B2C3D4
_BETA_MAP_TYPE = 15  # This type has no degrees of freedom, and so implies no p-value.
_BOUND_FIELDS = ("XStart", "XEnd", "YStart", "YEnd", "ZStart", "ZEnd")
_UNUSED_COUNT_FIELDS = (
    "NrOfTimePoints",
    "NrOfComponentParams",
    "ShowParamsRangeFrom",
    "ShowParamsRangeTo",
    "UseForFingerprintParamsRangeFrom",
    "UseForFingerprintParamsRangeTo",
)


def _collapse_whitespace(name: str) -> str:
    return " ".join(name.split())


def _build_map_header(volume: Array, name: str) -> dict[str, Any]:
    magnitudes = np.abs(volume[volume != 0])
    return {
        "TypeOfMap": _BETA_MAP_TYPE,
        "MapThreshold": magnitudes.min() if magnitudes.size else 1.0,  # Display every non-zero voxel.
        "UpperThreshold": magnitudes.max() if magnitudes.size else 1.0,
        # bvbabel writes one byte per character.
        "MapName": _collapse_whitespace(name).encode("ascii", "backslashreplace").decode(),
        "RGB positive min": (255, 0, 0),
        "RGB positive max": (255, 255, 0),
        "RGB negative min": (0, 0, 255),
        "RGB negative max": (0, 255, 255),
        "UseVMPColor": 1,
        "LUTFileName": "<default>",
        "TransparentColorFactor": 1.0,
        "ClusterSizeThreshold": 1,
        "EnableClusterSizeThreshold": 0,
        "ShowValuesAboveUpperThreshold": 1,
        "DF1": 0,
        "DF2": 0,
        "ShowPosNegValues": 3,
        "NrOfUsedVoxels": magnitudes.size,
        "SizeOfFDRTable": 0,
        "FDRTableInfo": np.empty((0, 3)),
        "UseFDRTableIndex": 0,
    }


def write_vmp(path: Path, maps: Array, names: Sequence[str], box: BoundingBox) -> Path:
    """Write `maps` of shape (n_maps, *box.grid) at the VTC's resolution, and return `path`."""
    from bvbabel import vmp

    header = {
        "NR-VMP identifier": _SIGNATURE,
        "VersionNumber": 6,
        "DocumentType": 1,
        "NrOfSubMaps": len(maps),
        **dict.fromkeys(_UNUSED_COUNT_FIELDS, 0),
        **dict(zip(_BOUND_FIELDS, box.bounds)),
        "Resolution": box.resolution,
        **dict.fromkeys(("DimX", "DimY", "DimZ"), box.vmr_framing_cube),
        **dict.fromkeys(("NameOfVTCFile", "NameOfProtocolFile", "NameOfVOIFile"), ""),
        "Map": [_build_map_header(volume, name) for volume, name in zip(maps, names, strict=True)],
    }
    values = maps[0] if len(maps) == 1 else np.moveaxis(maps, 0, -1)
    with write_atomically(path) as temporary_path:
        vmp.write_vmp(temporary_path, header, values)
    return path


def write_vom(path: Path, maps: Array, names: Sequence[str], mask: Array, box: BoundingBox) -> Path:
    """Write one region for each of `maps` (n_maps, *box.grid), and return `path`.

    A region lists the voxels of `mask`, as X, Y and Z within the bounding box, with the map's values.
    """
    z, y, x = np.nonzero(box.to_file_order(mask))
    lines = [
        "FileVersion: 1",
        f"BoundingBox: {' '.join(map(str, box.bounds))}",
        f"ResolutionRelativeToVMR: {box.resolution}",
        f"LeftRightConvention: {box.convention}",
        'OriginalVMRFile: "<none>"',
        "IncludeVMPValues: 1",
        f'FromVMPFile: "{path.with_suffix(".vmp").name}"',
        "VMPIndex: 0",
        f"MapType: {_BETA_MAP_TYPE}",
        f"NrOfVOMs: {len(maps)}",
    ]
    for volume, name in zip(maps, names, strict=True):
        lines += ["", f"NameOfVOM: {_collapse_whitespace(name)}", "ColorOfVOM: 255 0 0", f"NrOfVoxels: {len(x)}"]
        values = box.to_file_order(volume)[z, y, x]
        voxels = zip(x.tolist(), y.tolist(), z.tolist(), values.tolist())
        lines += [f"{i} {j} {k} {value:.9g}" for i, j, k, value in voxels]
    return write_text(path, "\n".join(lines) + "\n")

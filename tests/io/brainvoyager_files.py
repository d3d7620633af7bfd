"""Simulated BrainVoyager files, written byte by byte from the format specifications."""

import gzip
import struct

import nibabel
import numpy as np

BOUNDS = (150, 171, 120, 135, 80, 98)  # Posterior to and right of the origin: 7 × 5 × 6 voxels of 3 mm.
SIGNAL_VOXEL = (5, 1, 2)  # X, Y and Z within the bounding box.
SIGNAL_MM = (41, -38, 4)  # 128 minus the centre of its VMR voxels, in the order Z, X, Y.
ONSET_VOLUMES = {"faces": [4, 20, 28, 52], "houses": [12, 36, 44, 60]}
VOLUME_COUNT = 72


def write_vtc(path, values, *, bounds=BOUNDS, resolution=3, convention=1, space=3, tr=2000.0, protocol=b""):
    """Write `values`, whose axes are Z, Y, X and time."""
    protocol_link = struct.pack("<h", 1) + protocol + b"\0" if protocol else struct.pack("<h", 0)
    data_type = 1 if values.dtype == np.uint16 else 2
    fields = struct.pack("<10h2Bf", 0, data_type, values.shape[3], resolution, *bounds, convention, space, tr)
    content = struct.pack("<h", 3) + b"run.fmr\0" + protocol_link + fields + values.tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def write_prt(path, conditions, unit="Volumes"):
    lines = ["FileVersion: 2", f"ResolutionOfTime: {unit}", f"NrOfConditions: {len(conditions)}"]
    for name, intervals in conditions.items():
        lines += ["", name, str(len(intervals)), *(f" {start} {end}" for start, end in intervals), "Color: 1 2 3"]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def write_voi(path, regions, space="TAL"):
    lines = ["FileVersion: 4", f"ReferenceSpace: {space}", f"NrOfVOIs: {len(regions)}"]
    for name, coordinates in regions.items():
        lines += [f"NameOfVOI: {name}", "ColorOfVOI: 1 2 3", f"NrOfVoxels: {len(coordinates)}"]
        lines += ["\t".join(map(str, coordinate)) for coordinate in coordinates]
    path.write_text("\n".join([*lines, "NrOfVOIVTCs: 0"]), encoding="utf-8")
    return path


def simulate_run(seed):
    """Simulate noise around 32768, where signed integers would overflow, with a response to houses in SIGNAL_VOXEL."""
    values = np.random.default_rng(seed).normal(32768, 100, (6, 5, 7, VOLUME_COUNT))
    x, y, z = SIGNAL_VOXEL
    for onset in ONSET_VOLUMES["houses"]:
        values[z, y, x, onset : onset + 5] += [300, 1200, 1800, 1300, 400]
    return values.astype(np.uint16)


def write_run(path, seed=0, **header):
    """Write a simulated VTC and a protocol of the same name."""
    conditions = {name: [(onset, onset + 1) for onset in onsets] for name, onsets in ONSET_VOLUMES.items()}
    write_prt(path.with_name(path.name.partition(".")[0] + ".prt"), {"Fixation": [(1, 3)], **conditions})
    return write_vtc(path, simulate_run(seed), **header)


def read_vom(path):
    """Return region name → rows of X, Y, Z and value."""
    sections = path.read_text().split("NameOfVOM: ")[1:]
    return {lines[0]: np.loadtxt(lines[3:], ndmin=2) for lines in map(str.splitlines, sections)}


def to_millimetres(region, affine):
    """Return the coordinates of the true voxels of `region`."""
    return nibabel.affines.apply_affine(affine, np.argwhere(region)).tolist()

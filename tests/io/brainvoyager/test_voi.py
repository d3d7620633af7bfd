"""Reading of .voi files as regions."""

import gzip
from pathlib import Path

import bvbabel
import numpy as np
import pytest

from tests.io.brainvoyager_files import (
    SIGNAL_MM,
    to_millimetres,
    write_run,
    write_voi,
)
from tlbench import InputError, load_dataset
from tlbench.datasets.space import ImageSpace
from tlbench.io.brainvoyager.voi import read_voi
from tlbench.io.images.image_file import ImageFile


def test_real_regions_select_matching_voxels_of_real_vtc(real_data, tmp_path):
    vtc_path = real_data / "brainvoyager/sub-test03.vtc.gz"
    voi_path = real_data / "brainvoyager/sub-test03.voi"
    raw_values = np.frombuffer(gzip.decompress(vtc_path.read_bytes())[31:], "<f4").reshape(134, 32, 178, 3)
    file = ImageFile(vtc_path)
    volume = ImageFile(Path(f"{vtc_path},3")).read_single_map()
    regions = read_voi(voi_path, file.space)
    assert [region.sum() for region in regions.values()] == [90, 45, 27]
    for bvbabel_region in bvbabel.voi.read_voi(voi_path)[1]:
        x, y, z = bvbabel_region["Coordinates"].T
        assert sorted(volume[regions[bvbabel_region["NameOfVOI"]]]) == sorted(raw_values[z, y, x, 2])
    (tmp_path / "labels.csv").write_text("label\na\nb\na\n")
    assert load_dataset(vtc_path, labels=tmp_path / "labels.csv", mask=voi_path, mask_labels=[2, 3]).X.shape == (3, 72)


def test_coordinates_in_millimetres_and_vmr_voxels(tmp_path):
    space = ImageFile(write_run(tmp_path / "a.vtc")).space
    corners = [(165, 123, 86), (167, 125, 88)]  # Of SIGNAL_VOXEL, in VMR voxels.
    path = write_voi(tmp_path / "r.voi", {"one": corners, "two": [(164, 123, 86)], "far": [(3, 3, 3)]}, "BV")
    coordinates = {name: to_millimetres(region, space.affine) for name, region in read_voi(path, space).items()}
    assert coordinates == {"one": [list(SIGNAL_MM)], "two": [[41, -35, 4]], "far": []}

    fine_space = ImageSpace(np.ones((9, 9, 9), bool), np.diag([-0.5, 0.5, 0.5, 1]))
    with pytest.raises(InputError, match="only VTCs fit"):
        read_voi(path, fine_space)
    (line,) = read_voi(write_voi(path, {"line": [(-1, 2, 3), (-2, 2, 3)]}, "MNI"), fine_space).values()
    assert line[2:6, 4, 6].all()
    with pytest.raises(InputError, match="in TAL space, and the VTCs are in NATIVE"):
        read_voi(write_voi(path, {"a": []}), ImageFile(write_run(tmp_path / "a.vtc", space=1)).space)

"""Writing of .vmp and .vom files."""

import bvbabel
import numpy as np

from tests.io.brainvoyager_files import SIGNAL_VOXEL, read_vom, write_run, write_voi
from tlbench.io.brainvoyager.voi import read_voi
from tlbench.io.images.image_file import ImageFile
from tlbench.models.maps import write_maps


def test_maps_keep_their_order_in_neurological_convention(tmp_path):
    space = ImageFile(write_run(tmp_path / "a.vtc", convention=2)).space
    (region,) = read_voi(write_voi(tmp_path / "r.voi", {"left": [(-41, -38, 4)]}), space).values()
    maps = np.array([[1], [-2], [3]])
    space = space._replace(mask=region)
    _, vmp_path, vom_path = write_maps(tmp_path / "m", maps, ["a", "Häuser", "c\nd"], space, "simulated", 1.0)
    x, y, z = SIGNAL_VOXEL
    vmp_values = np.frombuffer(vmp_path.read_bytes()[-12 * 210 :], "<f4").reshape(3, 6, 5, 7)
    assert vmp_values[:, z, y, x].tolist() == vmp_values[vmp_values != 0].tolist() == [1, -2, 3]
    assert bvbabel.vmp.read_vmp(vmp_path)[0]["NrOfSubMaps"] == 3
    vom_rows = [voxels.tolist() for voxels in read_vom(vom_path).values()]
    assert vom_rows == [[[x, y, z, value]] for value in (1, -2, 3)]

import numpy as np

from benchmarks import bootstrap as simulation
from tlbench.datasets.space import GIFTI, ImageSpace
from tlbench.models.clusters import build_cluster_table


def test_clusters_are_split_by_sign_with_peaks_in_millimeters():
    space = ImageSpace(np.ones(simulation.GRID_SHAPE, bool), simulation.AFFINE)
    volume = np.zeros(simulation.GRID_SHAPE)
    volume[10:12, 0, 0] = [1, 2]
    volume[12:15, 0, 0] = [-1, -4, -1]
    volume[0, 5, 5] = 9
    values = volume.ravel()
    table = build_cluster_table(values, values != 0, space, p=values / 10)
    assert table.to_numpy().tolist() == [
        [1, 3, 81, -4, -16.5, -22.5, -10.5, "left", -0.4],
        [2, 2, 54, 2, -10.5, -22.5, -10.5, "left", 0.2],
        [3, 1, 27, 9, 22.5, -7.5, 4.5, "right", 0.9],
    ]
    assert list(build_cluster_table(values, values > 10, space, p=values)) == list(table)
    surface = ImageSpace(np.arange(6) != 1, np.eye(4), GIFTI, (("CortexLeft", 3), ("CortexRight", 3)))
    table = build_cluster_table(np.arange(5.0), np.arange(5) % 2 == 1, surface)
    assert table[["structure", "element"]].to_numpy().tolist() == [["CortexRight", 2], ["CortexLeft", 3]]

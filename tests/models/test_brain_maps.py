import numpy as np
import pytest

from benchmarks import bootstrap as simulation
from tlbench.datasets.space import GIFTI, ImageSpace
from tlbench.models.brain_maps import BrainMap, plot_brain_maps


@pytest.mark.parametrize(
    "space",
    [
        ImageSpace(np.ones((4, 4, 9), bool), np.eye(4)),
        ImageSpace(np.ones(144, bool), np.eye(4), GIFTI, (("CortexLeft", 144),)),
    ],
)
def test_all_nan_map_gets_title_line_instead_of_panel(space):
    empty_map = np.full(144, np.nan)
    single_voxel_map = np.where(np.arange(144) == 5, 1.0, np.nan)
    figure = plot_brain_maps({"accuracy": single_voxel_map, "significant": empty_map}, space, "simulated")
    assert figure.get_suptitle() == "simulated\nsignificant: nothing passes the threshold"
    assert len(figure.axes) == (2 if space.is_volume else 1)  # A volume's one slice has a colour bar.


def test_slices_pass_through_clusters_in_neurological_orientation():
    space = ImageSpace(np.ones((16, 4, 30), bool), simulation.AFFINE)
    volume = np.full((16, 4, 30), np.nan)
    volume[0, 0, 0] = 70
    figure = plot_brain_maps({"accuracy": BrainMap(volume.ravel(), "%", 50)}, space, "simulated")
    figure.draw_without_rendering()
    *slices, colorbar = figure.axes
    pixels = slices[0].images[0].get_array()
    assert np.argwhere(~pixels.mask).tolist() == [[1, 16]] and colorbar.get_ylim() == (30, 70)
    assert not any(colorbar.get_tightbbox().overlaps(axes.get_tightbbox()) for axes in slices)

"""The connected clusters of a thresholded map."""

import numpy as np
import pandas as pd
from scipy import ndimage

from tlbench.datasets.space import ImageSpace
from tlbench.utils.arrays import Array

_MIN_BILATERAL_FRACTION = 0.25  # The fraction of a cluster's voxels in each hemisphere.


def label_clusters(values: Array, keep_mask: Array, space: ImageSpace) -> Array:
    """Return each feature's one-based cluster label (features,), or 0 outside `keep_mask`.

    Voxels of equal sign are connected by faces and edges, as in SPM. Other spaces have no adjacency, so each element
    is a cluster.
    """
    if not space.is_volume:
        return np.cumsum(keep_mask) * keep_mask
    labels = np.zeros(len(values), int)
    connectivity = ndimage.generate_binary_structure(3, 2)
    for sign_mask in (keep_mask & (values >= 0), keep_mask & (values < 0)):
        label_volume, _ = ndimage.label(space.unmask_values(sign_mask), connectivity)
        labels[sign_mask] = label_volume[space.mask][sign_mask] + labels.max()
    return labels


def find_cluster_peaks(values: Array, labels: Array) -> tuple[Array, Array]:
    """Return the index of each cluster's largest absolute value, and each cluster's size, by descending size."""
    feature_indices = np.flatnonzero(labels)
    feature_indices = feature_indices[np.argsort(-np.abs(values[feature_indices]), kind="stable")]
    _, peak_ranks, sizes = np.unique(labels[feature_indices], return_index=True, return_counts=True)
    order = np.lexsort((peak_ranks, -sizes))
    return feature_indices[peak_ranks[order]], sizes[order]


def build_cluster_table(values: Array, keep_mask: Array, space: ImageSpace, **extra_maps: Array) -> pd.DataFrame:
    """Tabulate the positive and the negative clusters of a thresholded map, by descending size.

    Parameters
    ----------
    values : (features,)
    keep_mask : (features,) boolean
        The features that pass the threshold.
    space : ImageSpace
    **extra_maps : (features,)
        Maps, such as `p=`, whose value at each peak becomes a column.

    Returns
    -------
    DataFrame
        `cluster`, `voxels`, `mm3`, `peak`, the peak's `x`, `y` and `z` in mm, and `hemisphere`. A space that is not a
        volume has a row for each element in `keep_mask`: `cluster`, `element` (one-based), `structure` and `peak`.
    """
    labels = label_clusters(values, keep_mask, space)
    peaks, sizes = find_cluster_peaks(values, labels)
    if space.is_volume:
        coordinates_mm = np.argwhere(space.mask) @ space.affine[:3, :3].T + space.affine[:3, 3]
        columns = {
            "voxels": sizes,
            "mm3": (sizes * abs(np.linalg.det(space.affine[:3, :3]))).round(1),
            "peak": values[peaks],
            **dict(zip("xyz", coordinates_mm[peaks].round(1).T)),
            "hemisphere": _classify_hemispheres(coordinates_mm[:, 0].round(1), labels, peaks),
        }
    else:
        columns = {**_locate_elements(space, peaks), "peak": values[peaks]}
    peak_values = {name: np.asarray(extra_map)[peaks] for name, extra_map in extra_maps.items()}
    return pd.DataFrame({"cluster": np.arange(1, len(peaks) + 1), **columns, **peak_values})


def _classify_hemispheres(x_mm: Array, labels: Array, peaks: Array) -> Array:
    left_counts = np.bincount(labels, x_mm < 0)[labels[peaks]]
    right_counts = np.bincount(labels, x_mm > 0)[labels[peaks]]
    lateral_counts = left_counts + right_counts
    is_bilateral = np.minimum(left_counts, right_counts) >= _MIN_BILATERAL_FRACTION * lateral_counts
    conditions = [lateral_counts == 0, is_bilateral, left_counts > right_counts]
    return np.select(conditions, ["midline", "both", "left"], "right")


def _locate_elements(space: ImageSpace, feature_indices: Array) -> dict[str, Array]:
    """Return each feature's structure and its one-based number within it, in MATLAB's column-major order."""
    number_grid = np.arange(1, space.mask.size + 1).reshape(space.mask.shape, order="F")
    global_numbers = number_grid[space.mask][feature_indices]
    local_numbers = global_numbers.copy()
    structures = np.full(len(feature_indices), "", object)
    for name, elements in space.get_part_slices().items():
        is_inside = (elements.start < global_numbers) & (global_numbers <= elements.stop)
        structures[is_inside] = name
        local_numbers[is_inside] -= elements.start
    return {"element": local_numbers, "structure": structures}

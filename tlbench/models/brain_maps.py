"""Figures of maps over the features of an image space."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tlbench.datasets.space import ImageSpace
from tlbench.models.clusters import find_cluster_peaks, label_clusters
from tlbench.utils.arrays import Array
from tlbench.utils.plotting import COLORS, escape_label

_MAX_SLICES = 7
_MAX_LEGEND_ENTRIES = 3
_COLORMAP = "RdBu_r"
_MASK_COLOR = "0.86"
_EMPTY_MAP_NOTE = "nothing passes the threshold"


class BrainMap(NamedTuple):
    """One map of a figure, with its colour bar."""

    values: Array
    """(features,). NaN values are not drawn."""
    label: str = ""
    """The colour bar's label."""
    center: float = 0.0
    """The colour bar's midpoint, such as the chance level."""

    def build_color_norm(self) -> Normalize:
        """Return limits that are symmetric about `center`. A quantile keeps outliers from compressing the scale."""
        distances = np.abs(self.values[np.isfinite(self.values)] - self.center)
        limit = np.quantile(distances[distances > 0], 0.999, method="higher") if distances.any() else 1.0
        return Normalize(self.center - limit, self.center + limit)


def plot_brain_maps(maps: Mapping[str, Array | BrainMap], space: ImageSpace, title: str) -> Figure:
    """Plot a row of slices for each map, over the mask, with the left hemisphere on the left.

    Parameters
    ----------
    maps : mapping of str to (features,) or BrainMap
        Maps by title. NaN values are not drawn, and the slices of a map that has any pass through its largest clusters.
        A map that is entirely NaN gets a line under the title instead of a panel.
    space : ImageSpace
    title : str

    Returns
    -------
    Figure
    """
    panels = {}
    title_lines = [title]
    for name, values in maps.items():
        brain_map = values if isinstance(values, BrainMap) else BrainMap(values)
        if np.isfinite(brain_map.values).any():
            panels[name] = brain_map
        else:
            title_lines.append(f"{name}: {_EMPTY_MAP_NOTE}")
    figure = _plot_volume_maps(panels, space) if space.is_volume else _plot_flat_maps(panels, space)
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(title_lines) - 1))
    figure.suptitle(escape_label("\n".join(title_lines)), fontsize=11)
    return figure


class _VolumeSlicer:
    """The voxel grid in RAS orientation. It is sliced axially, unless it is a single slice in another plane."""

    def __init__(self, space: ImageSpace) -> None:
        from nibabel import orientations

        self._space = space
        orientation = orientations.io_orientation(space.affine)
        self._affine = space.affine @ orientations.inv_ornt_aff(orientation, space.mask.shape)
        feature_count = space.mask.sum()
        # Each voxel's one-based feature number, or 0 outside the mask.
        self._feature_numbers = orientations.apply_orientation(
            space.unmask_values(np.arange(1, feature_count + 1)), orientation
        )
        self._voxel_indices = np.empty((feature_count, 3), int)
        self._voxel_indices[self._feature_numbers[self._feature_numbers > 0] - 1] = np.argwhere(self._feature_numbers)

        extent = np.ptp(self._voxel_indices, axis=0) + 1
        self.axis = int(extent.argmin()) if extent.min() == 1 and extent[2] > 1 else 2
        self._bounding_box = [slice(low, low + size) for low, size in zip(self._voxel_indices.min(axis=0), extent)]
        voxel_sizes = np.linalg.norm(self._affine[:3, :3], axis=0)
        self.width_mm, self.height_mm = np.delete(extent * voxel_sizes, self.axis)

    def select_slices(self, brain_map: BrainMap) -> list[int]:
        """Return non-empty slices: first through the peaks of the largest clusters, then at quantiles of the map."""
        feature_slices = self._voxel_indices[:, self.axis]
        is_drawn = np.isfinite(brain_map.values)
        quantiles = (np.arange(_MAX_SLICES) + 0.5) / _MAX_SLICES
        candidates = np.quantile(feature_slices[is_drawn], quantiles, method="nearest").tolist()
        if not is_drawn.all():
            values = brain_map.values - brain_map.center
            peaks, _ = find_cluster_peaks(values, label_clusters(values, is_drawn, self._space))
            candidates = [*feature_slices[peaks], *candidates]
        selected: list[int] = []
        for min_gap in (np.ptp(feature_slices) / (2 * _MAX_SLICES), 0):
            for candidate in candidates:
                if len(selected) < _MAX_SLICES and all(abs(candidate - index) > min_gap for index in selected):
                    selected.append(int(candidate))
        return sorted(selected)

    def draw_slice(self, axes: Any, values: Array, slice_index: int, color_norm: Normalize) -> Any:
        """Draw one slice of `values` (features,), and return its image."""
        selection: list[Any] = list(self._bounding_box)
        selection[self.axis] = slice_index
        feature_numbers = self._feature_numbers[tuple(selection)].T
        row_count, column_count = feature_numbers.shape
        aspect = (self.height_mm / row_count) / (self.width_mm / column_count)
        feature_numbers = np.pad(feature_numbers, 1)  # A border closes the mask's contour.
        in_mask = feature_numbers > 0

        axes.contourf(in_mask, [0.5, 1.5], colors=_MASK_COLOR, zorder=-1)
        pixels = np.where(in_mask, values[feature_numbers - 1], np.nan)
        image = axes.imshow(pixels, _COLORMAP, color_norm, origin="lower", interpolation="nearest", aspect=aspect)
        axes.contour(in_mask, [0.5], colors="0.35", linewidths=0.5)

        centroid = self._voxel_indices[self._voxel_indices[:, self.axis] == slice_index].mean(axis=0)
        position_mm = self._affine[self.axis, :3] @ centroid + self._affine[self.axis, 3]
        axes.set_xlabel(f"{'xyz'[self.axis]} = {round(position_mm)} mm".replace("-", "−"), fontsize=8, labelpad=1)
        for x, direction, alignment in zip((0, 1), "PA" if self.axis == 0 else "LR", ("left", "right")):
            axes.text(x, 1, direction, transform=axes.transAxes, ha=alignment, va="bottom", fontsize=8)
        axes.set(xticks=[], yticks=[], frame_on=False)
        return image


def _plot_volume_maps(maps: Mapping[str, BrainMap], space: ImageSpace) -> Figure:
    slicer = _VolumeSlicer(space)
    slice_indices = {name: slicer.select_slices(brain_map) for name, brain_map in maps.items()}
    column_count = max(map(len, slice_indices.values()))
    slice_width = min(10 / column_count, 4)
    panel_height = np.clip(slice_width * slicer.height_mm / slicer.width_mm, 1.1, 3) + 0.7
    figure_size = (max(slice_width * column_count + 1, 6), panel_height * len(maps) + 0.6)
    figure = Figure(figsize=figure_size, layout="constrained")
    for panel, (name, brain_map) in zip(figure.subfigures(len(maps), squeeze=False)[:, 0], maps.items()):
        axes_row = panel.subplots(1, len(slice_indices[name]), squeeze=False)[0]
        panel.suptitle(escape_label(name), fontsize=10)
        color_norm = brain_map.build_color_norm()
        images = [
            slicer.draw_slice(axes, brain_map.values, slice_index, color_norm)
            for axes, slice_index in zip(axes_row, slice_indices[name])
        ]
        colorbar = panel.colorbar(images[0], ax=axes_row, shrink=0.8, aspect=14, pad=0.02, ticks=MaxNLocator(5))
        colorbar.set_label(escape_label(brain_map.label), fontsize=9)
        colorbar.ax.tick_params(labelsize=8)
        colorbar.ax.yaxis.get_offset_text().set_fontsize(8)
    return figure


def _plot_flat_maps(maps: Mapping[str, BrainMap], space: ImageSpace) -> Figure:
    """Plot a matrix as a heat map, and other maps in file order, since GIFTI and CIFTI maps have no mesh."""
    is_matrix = space.mask.ndim == 2
    figure_size = (6, 4 * len(maps) + 0.6) if is_matrix else (9, 2.4 * len(maps) + 0.6)
    figure = Figure(figsize=figure_size, layout="constrained")
    for axes, (name, brain_map) in zip(figure.subplots(len(maps), squeeze=False)[:, 0], maps.items()):
        axes.set_title(escape_label(name), fontsize=10)
        axes.locator_params(axis="both" if is_matrix else "x", integer=True)
        values = np.where(space.mask, space.unmask_values(brain_map.values), np.nan)
        if is_matrix:
            _draw_heat_map(axes, values, brain_map)
        else:
            _draw_elements(axes, values.ravel(order="F"), brain_map, space)
    return figure


def _draw_heat_map(axes: Any, matrix: Array, brain_map: BrainMap) -> None:
    row_count, column_count = matrix.shape
    extent = (0.5, column_count + 0.5, row_count + 0.5, 0.5)  # MATLAB indices are one-based.
    axes.set_facecolor(_MASK_COLOR)
    image = axes.imshow(matrix, _COLORMAP, brain_map.build_color_norm(), extent=extent, aspect="auto")
    axes.figure.colorbar(image, label=escape_label(brain_map.label))


def _draw_elements(axes: Any, values: Array, brain_map: BrainMap, space: ImageSpace) -> None:
    element_numbers = np.arange(1, values.size + 1)
    structures = list(space.get_part_slices().items()) or [("", slice(None))]
    if len(structures) > _MAX_LEGEND_ENTRIES:  # The subcortex has too many structures for a legend.
        _, first_merged_slice = structures[_MAX_LEGEND_ENTRIES - 1]
        structures[_MAX_LEGEND_ENTRIES - 1 :] = [("other structures", slice(first_merged_slice.start, None))]
    marker_size = 1 if values.size > 2000 else 5
    for color, (name, elements) in zip(COLORS, structures):
        axes.plot(element_numbers[elements], values[elements], ".", ms=marker_size, c=color, label=escape_label(name))
    axes.axhline(brain_map.center, color="black", linewidth=0.5)
    axes.set(xlabel=space.elements, ylabel=escape_label(brain_map.label), xlim=(0, values.size + 1))
    if len(structures) > 1:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, markerscale=2)

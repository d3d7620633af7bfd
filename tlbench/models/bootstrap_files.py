"""The output files of a bootstrap: z-maps, a table and a figure."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tlbench.datasets.space import ImageSpace
from tlbench.models.bootstrap import Bootstrap
from tlbench.models.maps import MAP_SUFFIXES, append_suffix, get_header_description, write_maps
from tlbench.models.model import Model
from tlbench.utils.files import to_csv, write_text
from tlbench.utils.plotting import save_figure

_MAP_NAMES = ("_weights_z", "_weights_z_fdr", "_pattern_z", "_pattern_z_fdr")
_CLUSTER_TABLE_SUFFIX = "_clusters.csv"
_FEATURE_TABLE_SUFFIX = "_bootstrap.csv"
_FIGURE_SUFFIX = "_bootstrap.png"
BOOTSTRAP_SUFFIXES = (
    *(name + suffix for name in _MAP_NAMES for suffix in MAP_SUFFIXES),
    _CLUSTER_TABLE_SUFFIX,
    _FEATURE_TABLE_SUFFIX,
    _FIGURE_SUFFIX,
)


def write_table(path: Path, table: pd.DataFrame, model: Model) -> Path:
    """Write `table` as CSV, with a column `simulated` if the model's data is simulated."""
    return write_text(path, to_csv(table.assign(simulated=True) if model.simulated else table))


def write_bootstrap(stem: Path, model: Model, bootstrap: Bootstrap) -> Iterator[Path]:
    """Write the bootstrap's files, named `stem` plus a suffix, and yield their paths."""
    from tlbench.models.brain_maps import BrainMap, plot_brain_maps

    space = model.space
    if space is None:
        yield write_table(append_suffix(stem, _FEATURE_TABLE_SUFFIX), _build_feature_table(model, bootstrap), model)
        return

    description = get_header_description(model.simulated)
    panels = {}
    for kind, z_map in bootstrap.maps.items():
        is_significant = bootstrap.kept(kind)
        thresholded_z = np.where(is_significant, z_map.z, 0)
        yield from write_maps(append_suffix(stem, f"_{kind}_z"), z_map.z, model.map_names, space, description)
        yield from write_maps(append_suffix(stem, f"_{kind}_z_fdr"), thresholded_z, model.map_names, space, description)
        for map_name, z, significant_mask in zip(model.map_names, z_map.z, is_significant):
            panels[f"{kind}: {map_name}"] = BrainMap(np.where(significant_mask, z, np.nan), "z")
            if not significant_mask.any():
                panels[f"{kind}: {map_name}, without a threshold"] = BrainMap(z, "z")
    yield write_table(
        append_suffix(stem, _CLUSTER_TABLE_SUFFIX), _combine_cluster_tables(model, bootstrap, space), model
    )

    figure_path = append_suffix(stem, _FIGURE_SUFFIX)
    save_figure(plot_brain_maps(panels, space, f"{model.title}\n{bootstrap.description}"), figure_path)
    yield figure_path


def _build_feature_table(model: Model, bootstrap: Bootstrap) -> pd.DataFrame:
    features = model.feature_names or np.arange(1, model.n_features + 1)
    tables = []
    for kind, z_map in bootstrap.maps.items():
        is_significant = bootstrap.kept(kind)
        for index, map_name in enumerate(model.map_names):
            columns = {
                "map": kind,
                "contrast": map_name,
                "feature": features,
                "z": z_map.z[index],
                "p": z_map.p[index],
                "q": z_map.q[index],
                "passes": is_significant[index],
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables)


def _combine_cluster_tables(model: Model, bootstrap: Bootstrap, space: ImageSpace) -> pd.DataFrame:
    """Tabulate the clusters of every map. `pattern_z` distinguishes a weight on signal from one that cancels noise."""
    from tlbench.models.clusters import build_cluster_table

    pattern_z = bootstrap.maps["pattern"].z
    tables = {}
    for kind, z_map in bootstrap.maps.items():
        is_significant = bootstrap.kept(kind)
        for index, map_name in enumerate(model.map_names):
            peak_maps = {"p": z_map.p[index], "q": z_map.q[index], "pattern_z": pattern_z[index]}
            tables[kind, map_name] = build_cluster_table(z_map.z[index], is_significant[index], space, **peak_maps)
    return pd.concat(tables, names=["map", "contrast"]).reset_index(["map", "contrast"])

"""`tlbench.searchlight`: a method's score in a sphere around every voxel."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import Dataset, format_dataset_name
from tlbench.datasets.loader import LoadOptions
from tlbench.datasets.regions import Spheres
from tlbench.evaluation.planning import resolve_single_task
from tlbench.evaluation.scan_spec import ScanSpec
from tlbench.evaluation.statistics import SIGNIFICANCE_LEVEL, compute_critical_score
from tlbench.exceptions import InputError
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.space import build_search_space
from tlbench.utils.arrays import Array
from tlbench.workflows.configs import SearchlightConfig
from tlbench.workflows.experiment import DatasetLike, Experiment, MethodLike
from tlbench.workflows.scan_outputs import ScanOutputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tlbench.workflows.tracked_sweep import FinishedRun

KIND = "searchlight"


@dataclass(frozen=True)
class SearchlightResult:
    """What `tlbench.searchlight` returns.

    Attributes
    ----------
    title : str
    accuracy : (x, y, z)
        Of the sphere around each voxel; NaN where there was none.
    p_value : (x, y, z) or None
        With permutations: corrected over all spheres by the maximum statistic; 1 where there was none.
    threshold : float or None
        The accuracy that a sphere must exceed for a corrected p of at most 0.05.
    clusters : DataFrame or None
        The connected voxels that do.
    chance : float
    affine : (4, 4)
    figure : matplotlib.figure.Figure
    files : list of Path
    notes : list of str
        What was trained on, how labels were shuffled, and how the design's peculiarities were handled.
    run_id : str
    """

    title: str
    accuracy: Array
    p_value: Array | None
    threshold: float | None
    clusters: pd.DataFrame | None
    chance: float
    affine: Array
    figure: "Figure"
    files: list[Path]
    notes: list[str]
    run_id: str


def searchlight(
    data: DatasetLike, method: MethodLike = "rls", task: str | None = None, **options: Any
) -> SearchlightResult:
    """Cross-validate a method in a sphere around every voxel, as `sweep` would with that sphere as the mask.

    Parameters
    ----------
    data : Dataset of volumes, name or path
    method : str, Method or pipeline
        Nothing is searched: a parameter has its value in `set`, or else its start value. `rls` and `center+rls`
        have a closed form, which makes them and their permutations far faster than the rest.
    task : str
    **options
        As for `sweep`, with one repeat by default. With `permutations`, p-values are corrected over the spheres.

    Other Parameters
    ----------------
    radius : float
        In millimetres; 6 by default.
    centers : path, optional
        A mask of the voxels to put spheres around. The spheres still reach beyond it.
    output : path, optional
        The start of the names of the maps, the figure and the table of clusters. MLflow gets them in any case.
    overwrite : bool
        Allows replacing files that tlbench did not write.

    Returns
    -------
    SearchlightResult

    Examples
    --------
    >>> tlbench.searchlight("simulated", "center+rls", "A->B", radius=8, workers=0).accuracy.ndim
    3
    """
    return run_searchlight(SearchlightConfig.from_options(dataset=data, method=method, task=task, **options))


def run_searchlight(config: SearchlightConfig) -> SearchlightResult:
    """Score every sphere of a config, and write the maps, the figure and the clusters."""
    experiment = Experiment(config)
    overrides = _fix_parameters(experiment.tuner.pipeline, config.set)
    data = experiment.data
    spheres = _build_spheres(data, config.radius, config.centers)
    (spec,) = experiment.plan_sweeps(KIND, tasks=str(resolve_single_task(config.task, data)), overrides=overrides)
    scan = ScanSpec.from_sweep(spec, spheres)
    outputs = ScanOutputs(config.output, "searchlight's result", config.overwrite, data, [".png", "_clusters.csv"])
    (run,) = experiment.run_scans([scan])
    return _write_outputs(scan, spheres, run, outputs)


def _fix_parameters(pipeline: Pipeline, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return overrides that leave nothing to search."""
    space = build_search_space(pipeline, overrides)
    for name, grid in space.overrides.items():
        if len(tuple(grid)) > 1:
            raise InputError(f"A searchlight searches nothing, so --set {name} takes one value.")
    return {name: [space.initial_parameters[name]] for name in space.grids} | dict(overrides)


def _build_spheres(data: Dataset, radius: float, centers: Path | None) -> Spheres:
    from tlbench.io.images.masks import read_region

    space = data.space
    if not space or not space.is_volume:
        raise InputError(f"A searchlight needs volumes, which {data.name} does not have. On a surface, use --atlas.")
    center_mask = read_region(LoadOptions(mask=centers), space) if centers else space.mask
    return Spheres(space, radius, np.flatnonzero(center_mask[space.mask]))


def _write_outputs(scan: ScanSpec, spheres: Spheres, run: "FinishedRun", outputs: ScanOutputs) -> SearchlightResult:
    from tlbench.models.brain_maps import BrainMap, plot_brain_maps
    from tlbench.models.clusters import build_cluster_table

    design = scan.design
    data = design.data
    space = data.space
    assert space
    tables = run.result.tables
    accuracy = spheres.map_scores_to_features(tables["scores"]["accuracy"].to_numpy(), data.X.shape[1], np.nan)
    chance = design.targets.take(design.is_target).baseline
    name = scan.tuner.pipeline.name if design.task.is_only_experiment else scan.name
    title = f"{name} in spheres of {spheres.radius:g} mm on {format_dataset_name(data.name, data.simulated)}"
    panels = {"accuracy": accuracy}
    p_values = threshold = clusters = None
    if "permutations" in tables:
        p_values = spheres.map_scores_to_features(tables["scores"]["p_value"].to_numpy(), data.X.shape[1], 1.0)
        is_significant = p_values <= SIGNIFICANCE_LEVEL
        threshold = compute_critical_score(tables["permutations"]["highest_accuracy"].to_numpy(), SIGNIFICANCE_LEVEL)
        clusters = build_cluster_table(np.nan_to_num(accuracy), is_significant, space, p=p_values)
        panels[f"where the family-wise p is at most {SIGNIFICANCE_LEVEL}"] = np.where(is_significant, accuracy, np.nan)
    maps = {label: BrainMap(100 * values, "accuracy (%)", 100 * chance) for label, values in panels.items()}
    figure = plot_brain_maps(maps, space, title)
    with outputs:
        outputs.write_maps("", spheres, run)
        outputs.write_figure(figure, [run])
        if clusters is not None:
            outputs.write_table("_clusters.csv", clusters.assign(simulated=data.simulated), [run])
    overrides = scan.metadata.overrides
    return SearchlightResult(
        title=f"{title}, with {overrides}" if overrides else title,
        accuracy=np.where(space.mask, space.unmask_values(accuracy), np.nan),
        p_value=None if p_values is None else np.where(space.mask, space.unmask_values(p_values), 1.0),
        threshold=threshold,
        clusters=clusters,
        chance=chance,
        affine=space.affine,
        figure=figure,
        files=outputs.files,
        notes=[f"It is {scan.metadata.trained_on}.", *scan.notes],
        run_id=run.reader.run_id,
    )

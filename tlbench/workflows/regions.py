"""`tlbench.regions`: methods and tasks on each of many regions, on the same folds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import format_dataset_name
from tlbench.datasets.regions import Regions
from tlbench.evaluation.scan_spec import ScanSpec
from tlbench.exceptions import InputError
from tlbench.workflows.configs import SweepConfig
from tlbench.workflows.experiment import DatasetLike, Experiment, Methods, Tasks
from tlbench.workflows.scan_outputs import ScanOutputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tlbench.workflows.tracked_sweep import FinishedRun

KIND = "regions"
_LEADING_COLUMNS = ["region", "features", "task", "method", "accuracy"]
_TRAILING_COLUMNS = ["dataset", "simulated", "protocol", "trained_on", "run_id"]


@dataclass(frozen=True)
class RegionResult:
    """One method on one task in one region.

    Attributes
    ----------
    region : str
    features : int
        How many voxels it has.
    p_value, p_uncorrected : float or None
        With permutations: corrected over this method's and task's regions by the maximum statistic, and not.
    method, task, dataset, protocol, trained_on, simulated, run_id
        As in `SweepResult`.
    accuracy, accuracy_std, interval, chance, accuracy_alone, confound_accuracy
        As in `SweepResult`.
    """

    region: str
    features: int
    method: str
    task: str
    dataset: str
    protocol: str
    trained_on: str
    simulated: bool
    run_id: str
    accuracy: float
    accuracy_std: float
    interval: tuple[float, float]
    chance: float
    accuracy_alone: float | None = None
    confound_accuracy: float | None = None
    p_value: float | None = None
    p_uncorrected: float | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the result as `--json` prints it.

        Returns
        -------
        dict
        """
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class RegionsResult:
    """What `tlbench.regions` returns.

    Attributes
    ----------
    title : str
    results : list of RegionResult
    table : DataFrame
        The same, with a row for each region, task and method.
    figure : matplotlib.figure.Figure
    files : list of Path
    notes : list of str
        How the design's peculiarities were handled, and how labels were shuffled.
    """

    title: str
    results: list[RegionResult]
    table: pd.DataFrame
    figure: "Figure"
    files: list[Path]
    notes: list[str]


def regions(data: DatasetLike, method: Methods = "disvm", task: Tasks = None, **options: Any) -> RegionsResult:
    """Evaluate each method on each task in each region, as `sweep` would with that region as the mask.

    Parameters
    ----------
    data : Dataset of images, name or path
    method, task, **options
        As for `sweep`. With `permutations`, p-values are corrected over the regions.

    Other Parameters
    ----------------
    mask : path or list of paths
        Each is a region.
    atlas : path
        Each of its values is a region.
    mask_labels : sequence of int
        The values of the atlas to keep. By default, all.
    output : path, optional
        The start of the names of a table, a figure and the maps. MLflow gets them in any case.
    overwrite : bool
        Allows replacing files that tlbench did not write.

    Returns
    -------
    RegionsResult

    Examples
    --------
    >>> import nibabel
    >>> data = tlbench.load_dataset("simulated")
    >>> atlas = data.space.mask.astype("uint8")
    >>> atlas[: len(atlas) // 2] *= 2
    >>> nibabel.Nifti1Image(atlas, data.space.affine).to_filename("atlas.nii")
    >>> len(tlbench.regions(data, "adaptive-rls", "A->B", atlas="atlas.nii", repeats=1, workers=0).table)
    2
    """
    return run_regions(SweepConfig.from_options(dataset=data, method=method, task=task, **options))


def run_regions(config: SweepConfig) -> RegionsResult:
    """Score each region of a config, and write the table, the figure and the maps."""
    from tlbench.io.images.regions import RegionFiles

    if config.reference is not None:
        raise InputError("--reference works with one --mask at a time, as each region has its own noise.")
    if not (config.mask or config.atlas):
        raise InputError("Name the regions, with several masks or an atlas.")
    experiment = Experiment(config)
    region_files = RegionFiles(config.mask, config.atlas, config.mask_labels)
    # The images are read once, over the union of the regions.
    read_options = replace(experiment.read_options, mask=region_files, mask_labels=())
    data = experiment.data = experiment.load_dataset(config.dataset, read_options)
    if not data.space:
        raise InputError(f"Regions need images, and {data.name} does not say where its features lie.")
    region_set = region_files.build_regions(data.space)
    scans = [ScanSpec.from_sweep(spec, region_set) for spec in experiment.plan_sweeps(KIND)]
    map_stems = [f"_{_sanitize_file_name(scan.name)}" for scan in scans] if len(scans) > 1 else [""]
    outputs = ScanOutputs(config.output, "result of regions", config.overwrite, data, [".csv", ".png"], map_stems)
    runs = experiment.run_scans(scans)

    from tlbench.reporting.region_figure import plot_regions

    results: list[RegionResult] = []
    notes = []
    for scan, run in zip(scans, runs):
        results += _build_region_results(region_set, run)
        for name in np.compress(run.result.tables["scores"]["accuracy"].isna(), region_set.names):
            notes.append(f"Region {name} is constant over the rows of {scan.design.task}, and is left out.")
        notes += scan.notes
    table = _build_table(results)
    title = f"{format_dataset_name(data.name, data.simulated)}, protocol {' and '.join(table['protocol'].unique())}"
    figure = plot_regions(table, title)
    with outputs:
        for stem, run in zip(map_stems, runs):
            outputs.write_maps(stem, region_set, run)
        outputs.write_table(".csv", table, runs)
        outputs.write_figure(figure, runs)
    return RegionsResult(title, results, table, figure, outputs.files, list(dict.fromkeys(notes)))


def _sanitize_file_name(text: str) -> str:
    return re.sub(r"[^\w+-]+", "_", text.replace("->", "-to-"))[:150]


def _build_region_results(region_set: Regions, run: "FinishedRun") -> Iterator[RegionResult]:
    """Yield a result for each region that is not constant."""
    metadata = run.result.metadata
    for name, features, scores in zip(
        region_set.names, region_set.features, run.result.tables["scores"].to_dict("records")
    ):
        if not np.isnan(scores["accuracy"]):
            interval = scores.pop("accuracy_low"), scores.pop("accuracy_high")
            yield RegionResult(
                region=name,
                features=len(features),
                method=metadata.variant,
                task=metadata.task,
                dataset=metadata.dataset,
                protocol=metadata.protocol.value,
                trained_on=metadata.trained_on,
                simulated=metadata.simulated,
                run_id=run.reader.run_id,
                interval=interval,
                **scores,
            )


def _build_table(results: Sequence[RegionResult]) -> pd.DataFrame:
    table = pd.DataFrame(map(asdict, results)).dropna(axis=1, how="all")
    low, high = zip(*table.pop("interval"))
    middle = table.drop(columns=[*_LEADING_COLUMNS, *_TRAILING_COLUMNS])
    return table[_LEADING_COLUMNS].assign(low=low, high=high).join(middle).join(table[_TRAILING_COLUMNS])

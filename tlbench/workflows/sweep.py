"""`tlbench.sweep`: nested cross-validation of methods on tasks, logged to MLflow."""

from typing import Any

from tlbench.workflows.configs import SweepConfig
from tlbench.workflows.experiment import DatasetLike, Experiment, Methods, Tasks
from tlbench.workflows.regions import run_regions
from tlbench.workflows.sweep_result import SweepResult, add_pooled_scores


def sweep(data: DatasetLike = "simulated", method: Methods = "disvm", task: Tasks = None, **options: Any) -> list[Any]:
    """Evaluate each method on each task by nested cross-validation, and log one MLflow run for each pair.

    Parameters
    ----------
    data : Dataset, name or path
    method : str, Method, pipeline, or a list of them
        Such as "disvm" or "center+tca". "paper" stands for the paper's ten.
    task : str or list of str
        Such as "A&B->C" or "A->A". `*` stands for all other experiments as sources, or for each as the target;
        "pairs" for every ordered pair; and "paper" for the dataset's standard tasks.
    **options
        Every option of `tlbench sweep`, with underscores, such as `protocol`, `column` or `inner_splits`.

    Other Parameters
    ----------------
    set : dict
        Parameter → a value, which fixes it; or a list or an Optuna distribution, which replaces its grid.
    mask, atlas : path, or for `mask` a list of paths
        One mask is the region of interest. With several, or an atlas, this is `tlbench.regions(...).results`.
    reference : Dataset, name or path, or a list of paths
        Maps of other studies in the same feature space, whatever their labels, from which `adaptive-rls` and the step
        `whiten` learn the noise. A task's own studies are left out of it.
    plugins : list of paths
        Python files with further methods, steps or loaders.
    search : str or Optuna sampler
        "staged", "grid", "tpe" or "random".
    workers : int
        The size of the local cluster: all cores by default, and 0 runs everything in this process.
    scheduler : address, scheduler file, or a Dask cluster or client
    rerun : bool
        Recompute sweeps that MLflow already holds.
    progress : bool
        False hides the progress bar.

    Returns
    -------
    list of SweepResult
        Or of RegionResult, if there are several regions.

    Raises
    ------
    InputError
        Before any run is created, if the request cannot work.
    SweepsFailed
        After all other sweeps have finished, if some failed.

    Examples
    --------
    >>> (result,) = tlbench.sweep("simulated", "adaptive-rls", "A&B->C", repeats=1, workers=0)
    >>> result.trained_on
    "trained on A, B and 80% of C's subjects"
    """
    config = SweepConfig.from_options(dataset=data, method=method, task=task, **options)
    return run_regions(config).results if config.has_regions else run_sweep(config)


def run_sweep(config: SweepConfig) -> list[SweepResult]:
    """Run the sweeps of a config that has at most one region."""
    experiment = Experiment(config)
    return add_pooled_scores(experiment.run_sweeps(experiment.plan_sweeps()))

"""`tlbench.benchmark`: methods on every task of many datasets, as one job."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import TYPE_CHECKING, Any

from tlbench.config import EvaluationSettings, format_arguments, merge_options
from tlbench.datasets.builtin import studies
from tlbench.datasets.dataset import Dataset
from tlbench.evaluation.planning import MethodRequest, build_tuners, plan_sweeps
from tlbench.evaluation.sweep_spec import SweepSpec
from tlbench.exceptions import InputError, format_list
from tlbench.methods import builtin
from tlbench.methods.pipeline import Pipeline
from tlbench.utils.text_formatting import format_count
from tlbench.workflows.configs import BenchmarkConfig
from tlbench.workflows.experiment import DatasetLike, Experiment, Methods, resolve_methods
from tlbench.workflows.sweep_result import SweepsFailed

if TYPE_CHECKING:
    from tlbench.reporting.benchmark import BenchmarkResult

DATASETS = tuple(loader.name for loader in studies.BENCHMARK_LOADERS)
BASELINES = ("svm", "disvm", "centered-svm", "adaptive-rls")
_FOLD_SETTINGS = ("protocol", "group_by", "repeats", "folds", "inner_splits", "seed")


class BenchmarkFailedError(SweepsFailed):
    """Some sweeps failed. `benchmark` ranks the methods that have run every task."""

    def __init__(self, cause: SweepsFailed, benchmark: "BenchmarkResult") -> None:
        super().__init__(cause.failures, cause.results)
        self.benchmark = benchmark


def benchmark(
    method: Methods = (), dataset: DatasetLike | Sequence[DatasetLike] = (), **options: Any
) -> "BenchmarkResult":
    """Evaluate methods on every task of many datasets, and rank them with all others that MLflow holds in full.

    Parameters
    ----------
    method : str, Method, pipeline, or a list of them
        If none is built in, a few fast built-in ones are added, at their default parameters.
    dataset : Dataset, name, path, or a list of them
        By default the 15 real ones. Each brings its standard tasks, or else each experiment in turn as the target.
    **options
        As for `sweep`.

    Other Parameters
    ----------------
    reference : Dataset, name or path, or a list of paths
        Methods that can use one run both with and without it. For the real datasets it is `studies` by default.
    mirror : address or directory
        Where to take downloads from.

    Returns
    -------
    BenchmarkResult

    Raises
    ------
    InputError
        Before any run is created, if the request cannot work.
    SweepsFailed
        After all other sweeps have finished, if some failed. Its `benchmark` ranks the other methods.

    Examples
    --------
    >>> import numpy as np
    >>> experiment, subject, label = np.indices((2, 10, 2)).reshape(3, -1)
    >>> X = np.random.default_rng(0).normal(size=(40, 20)) + label[:, None]
    >>> data = tlbench.Dataset(X, {"label": label, "experiment": experiment, "subject": subject}, simulated=True)
    >>> tlbench.benchmark("adaptive-rls", data, repeats=1, workers=0).summary.index.tolist()
    ['adaptive-rls']
    """
    return run_benchmark(BenchmarkConfig.from_options(method=method, dataset=dataset, **options))


def run_benchmark(config: BenchmarkConfig) -> "BenchmarkResult":
    """Run every method of a config on every task of its datasets, and rank the methods."""
    experiment = Experiment(replace(config, method=config.method or BASELINES))
    requests = experiment.requests
    has_built_in = any(_is_built_in(request.pipeline) for request in requests)
    baselines = [] if has_built_in else resolve_methods(BASELINES, experiment.registry)
    experiment.requests = [*requests, *baselines]
    datasets = [experiment.load_dataset(source, experiment.read_options) for source in config.dataset or DATASETS]
    _check_distinct(datasets)
    reference = config.reference
    uses_reference = any(request.pipeline.uses_reference for request in experiment.requests)
    if reference is None and uses_reference and all(map(_is_benchmark_dataset, datasets)):
        reference = studies.REFERENCE_DATASET_NAME
    reference_data = experiment.load_reference(reference)

    specs: list[SweepSpec] = []
    for data in datasets:
        dataset_specs = _plan_dataset(data, requests, config.set, experiment.settings, reference_data)
        dataset_specs += _plan_dataset(data, baselines, {}, experiment.settings, reference_data)
        tasks = [spec.design.task for spec in dataset_specs]
        specs += sorted(dataset_specs, key=lambda spec: tasks.index(spec.design.task))  # A task's sweeps share rows.

    requested_names = {request.pipeline.name for request in requests}
    try:
        experiment.run_sweeps(specs)
    except SweepsFailed as error:
        raise BenchmarkFailedError(error, _rank_methods(experiment, specs, datasets, requested_names)) from None
    return _rank_methods(experiment, specs, datasets, requested_names)


def _is_built_in(pipeline: Pipeline) -> bool:
    names = {part.name for part in (*builtin.tlbench_methods(), *builtin.tlbench_steps())}
    return all(part.name in names for part in (*pipeline.named_steps, pipeline.method))


def _is_benchmark_dataset(data: Dataset) -> bool:
    return data.name in DATASETS and data.source_options["dataset"] == [data.name]


def _check_distinct(datasets: Sequence[Dataset]) -> None:
    fingerprints = [(data.name, data.fingerprint()) for data in datasets]
    for (first, first_fingerprint), (second, second_fingerprint) in combinations(fingerprints, 2):
        if first_fingerprint == second_fingerprint:
            raise InputError(f"{first} and {second} are the same data, which a benchmark would count twice.")
        if first == second:
            raise InputError(f"Two datasets are named {first}. Rename one.")


def _plan_dataset(
    data: Dataset,
    requests: Sequence[MethodRequest],
    overrides: Mapping[str, Any],
    settings: EvaluationSettings,
    reference_data: Dataset | None,
) -> list[SweepSpec]:
    """Plan each method without the reference unless it needs one, and with it if it can use one."""
    tasks = None
    if data.tasks:
        tasks = builtin.PAPER
    elif len(data.experiments) > 1:
        tasks = "*->*"
    # A method that cannot run on one task, such as one of three classes, still runs on the others.
    requests = [MethodRequest(request.pipeline, is_required=False) for request in requests]
    groups: list[tuple[Sequence[MethodRequest], Dataset | None]] = [(requests, None)]
    if reference_data is not None:
        groups = [
            ([request for request in requests if not request.pipeline.needs_reference], None),
            ([request for request in requests if request.pipeline.uses_reference], reference_data),
        ]
    specs = []
    for group, reference in groups:
        if group:
            parameter_names = {
                name for tuner in build_tuners(group, {}, settings) for name in tuner.space.initial_parameters
            }
            applicable = {name: value for name, value in overrides.items() if name in parameter_names}
            try:
                specs += plan_sweeps(data, group, tasks, applicable, settings, reference_data=reference)
            except InputError as error:
                raise InputError(f"{data.name}: {error}") from error
    return specs


def _rank_methods(
    experiment: Experiment, specs: Sequence[SweepSpec], datasets: Sequence[Dataset], requested_names: set[str]
) -> "BenchmarkResult":
    """Log the benchmark, and rank every stored method that has run all its tasks."""
    from tlbench.reporting.benchmark import BenchmarkResult
    from tlbench.tracking.benchmarks import BenchmarkSweeps, BenchmarkTask, record_benchmark
    from tlbench.tracking.leaderboard import load_active_sweeps, try_refresh_leaderboards

    client = experiment.client
    fold_options = {
        name: value for name, value in experiment.settings.get_changed_options().items() if name in _FOLD_SETTINGS
    }
    data_options = (
        {} if _are_default_datasets(datasets) else reduce(merge_options, [data.source_options for data in datasets])
    )
    command = shlex.join(["tlbench", "benchmark", *format_arguments({**data_options, **fold_options})])
    entries = dict.fromkeys(BenchmarkTask.from_metadata(spec.metadata) for spec in specs)
    record = record_benchmark(client, _format_title(datasets, fold_options), entries, command)
    try_refresh_leaderboards(client, record.fingerprints)
    variants = dict.fromkeys(spec.metadata.variant for spec in specs if spec.metadata.method in requested_names)
    return BenchmarkResult(BenchmarkSweeps.from_runs(load_active_sweeps(client)[0], record), variants)


def _are_default_datasets(datasets: Sequence[Dataset]) -> bool:
    has_no_options = all(data.source_options == {"dataset": [data.name]} for data in datasets)
    return has_no_options and sorted(data.name for data in datasets) == sorted(DATASETS)


def _format_title(datasets: Sequence[Dataset], fold_options: Mapping[str, Any]) -> str:
    title = f"Benchmark of {format_count(len(datasets), 'dataset')}"
    if not _are_default_datasets(datasets):
        title += f" ({format_list((data.name for data in datasets), 4)})"
    if any(data.simulated for data in datasets):
        title += ", with simulated data"
    for name, value in fold_options.items():
        label = name.replace("_", " ")
        is_count = name.endswith("s") and isinstance(value, int)
        title += f", {format_count(value, label.removesuffix('s'))}" if is_count else f", {label} {value}"
    return title

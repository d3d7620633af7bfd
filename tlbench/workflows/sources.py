"""`tlbench.sources`: which sources help a target, and which harm it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tlbench.config import EvaluationSettings
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.samples import sort_names
from tlbench.datasets.task import Task
from tlbench.evaluation.planning import MethodRequest
from tlbench.exceptions import InputError, check_known_names
from tlbench.model_selection.protocols import Protocol
from tlbench.model_selection.task_design import TaskDesign
from tlbench.model_selection.task_rows import select_task_rows
from tlbench.workflows.configs import SourcesConfig
from tlbench.workflows.experiment import DatasetLike, Experiment, MethodLike

if TYPE_CHECKING:
    from tlbench.reporting.sources import SourcesResult

log = logging.getLogger(__name__)

KIND = "source comparison"  # These sweeps have the folds of another task, so comparisons leave them out.


def sources(data: DatasetLike, method: MethodLike, target: str, **options: Any) -> "SourcesResult":
    """Test each source, and all together, against the target alone, on the same folds and under one protocol.

    Parameters
    ----------
    data : Dataset, name or path
    method : str, Method or pipeline
        If it needs a source, the target alone is `svm-t`.
    target : str
        An experiment.
    **options
        As for `sweep`.

    Other Parameters
    ----------------
    source : str or list of str
        The experiments to try. By default all others that share a class with the target.

    Returns
    -------
    SourcesResult

    Examples
    --------
    >>> table = tlbench.sources("simulated", "adaptive-rls", "B", source="A", repeats=1, workers=0).table
    """
    return run_sources(SourcesConfig.from_options(dataset=data, method=method, target=target, **options))


def run_sources(config: SourcesConfig) -> "SourcesResult":
    """Run the target alone, with each source, and with all of them."""
    if not config.uses_target_labels:
        raise InputError(f"The target alone needs labels, and the {config.protocol} protocol hides them all.")
    experiment = Experiment(config)
    pipeline = experiment.tuner.pipeline
    if pipeline.method.target_only:
        raise InputError(f"{pipeline.name} ignores the sources. Name a method that uses them, such as svm.")
    target = config.target
    full_task = Task(_select_sources(experiment.data, target, config.source), target)
    tasks = list(dict.fromkeys([*(Task((name,), target) for name in full_task.sources), full_task]))
    settings = replace(_select_strictest_protocol(experiment.data, tasks, experiment.settings), folds_of=str(full_task))

    baseline_requests = experiment.requests
    baseline_overrides = config.set
    if pipeline.method.needs_sources:
        baseline_requests = [MethodRequest(experiment.registry.build_pipeline("svm-t"))]
        baseline_overrides = {}
    specs = experiment.plan_sweeps(
        KIND, requests=baseline_requests, tasks=str(Task((), target)), overrides=baseline_overrides, settings=settings
    )
    specs += experiment.plan_sweeps(KIND, tasks=list(map(str, tasks)), settings=settings)
    baseline, *source_runs = (result.run for result in experiment.run_sweeps(specs))

    from tlbench.reporting.sources import SourcesResult

    return SourcesResult(baseline, source_runs)


def _select_sources(data: Dataset, target: str, requested: Sequence[str]) -> tuple[str, ...]:
    """Return the requested sources or, by default, all experiments that can be a source of the target."""
    if len(data.experiments) < 2:
        raise InputError(f"{data.name} has one experiment. To make each site one, add --column experiment=site.")
    check_known_names("experiment", [target, *requested], data.experiments)
    if target in requested:
        raise InputError(f"{target} is the target, and cannot be a source too.")
    if requested:
        return tuple(sort_names(requested))
    candidates = [name for name in data.experiments if name != target]
    errors = {}
    for name in candidates:
        try:
            select_task_rows(data.samples, Task((name,), target))
        except InputError as error:
            errors[name] = error
    if len(errors) == len(candidates):
        raise errors[candidates[0]]
    for name, cause in errors.items():
        log.warning("%s is left out. %s", name, cause)
    return tuple(name for name in candidates if name not in errors)


def _select_strictest_protocol(
    data: Dataset, tasks: Sequence[Task], settings: EvaluationSettings
) -> EvaluationSettings:
    """Hide the held-out subjects' labels in all sources, if they must be hidden in one."""
    *single_source_protocols, full_protocol = (TaskDesign(data, task, settings).protocol for task in tasks)
    strict_protocols = [protocol for protocol in single_source_protocols if protocol.masks_all_source_subjects]
    if strict_protocols and not full_protocol.masks_all_source_subjects:
        log.warning("Every row has the protocol new-subject: with one of the sources, %s.", strict_protocols[0].reason)
        return replace(settings, protocol=Protocol.NEW_SUBJECT.value)
    return settings

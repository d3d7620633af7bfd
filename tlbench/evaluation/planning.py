"""Combine methods and tasks into checked sweeps, before any run exists."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tlbench.config import EvaluationSettings
from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.task import Task, expand_task
from tlbench.evaluation.checks import check_folds, check_training_sets, find_refusal_reason
from tlbench.evaluation.nested import Tuner
from tlbench.evaluation.result import SWEEP
from tlbench.evaluation.sweep_spec import SweepSpec
from tlbench.exceptions import InputError, check_known_names, format_list
from tlbench.methods.builtin import PAPER
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.preprocessing import build_preprocessing_steps
from tlbench.methods.space import build_search_space
from tlbench.model_selection.reference import Reference
from tlbench.model_selection.task_design import TaskDesign
from tlbench.utils import limits

log = logging.getLogger(__name__)


class MethodRequest(NamedTuple):
    """A requested pipeline. One that is not required, as with `paper`, is skipped where it cannot run."""

    pipeline: Pipeline
    is_required: bool = True


def resolve_tasks(tasks: str | Sequence[str] | None, data: Dataset) -> dict[Task, bool]:
    """Map each requested task to whether it is required. One that `*` or `pairs` stands for may be skipped."""
    texts = [tasks] if isinstance(tasks, str) else list(tasks or ())
    if not texts and len(data.experiments) > 1:
        example = data.tasks[-1] if data.tasks else "->".join(data.experiments[:2])
        experiments = format_list(data.experiments, 20)
        raise InputError(f'Name a task, such as --task "{example}". The experiments are {experiments}.')
    if PAPER in texts and not data.tasks:
        raise InputError(f"{data.name} has no standard tasks for '{PAPER}' to stand for. Name each task.")
    is_required: dict[Task, bool] = {}
    for text in texts or data.experiments:
        expansion = data.tasks if text == PAPER else expand_task(text, data.experiments)
        for task in map(data.task, expansion):
            is_required[task] = is_required.get(task, False) or text == PAPER or len(expansion) == 1
    return is_required


def resolve_single_task(text: str | Sequence[str] | None, data: Dataset) -> Task:
    """Return the one task that `text` stands for."""
    first, *rest = resolve_tasks(text, data)
    if rest:
        raise InputError(f"'{text}' stands for several tasks. Name one, such as \"{first}\".")
    return first


def build_tuners(
    requests: Sequence[MethodRequest], overrides: Mapping[str, Any], settings: EvaluationSettings
) -> list[Tuner]:
    """Build each request's tuner. An override applies to every pipeline that has its parameter, and needs one."""
    preprocessing = build_preprocessing_steps(settings.preprocess, settings.zscore_by)
    pipelines = [Pipeline(pipeline.named_steps, pipeline.method, preprocessing) for pipeline, _ in requests]
    tuners = [Tuner(pipeline, build_search_space(pipeline, overrides), settings) for pipeline in pipelines]
    parameter_names = dict.fromkeys(name for tuner in tuners for name in tuner.space.initial_parameters)
    method_names = format_list(pipeline.name for pipeline in pipelines)
    check_known_names(f"parameter of {method_names}:", overrides, parameter_names)
    for tuner in tuners:
        limits.check_count(f"trials in {tuner.pipeline.name}'s search", tuner.max_trial_count, limits.MAX_TRIALS)
    return tuners


def build_reference(
    reference_data: Dataset | None, data: Dataset, tuners: Sequence[Tuner], settings: EvaluationSettings
) -> Reference | None:
    """Align the reference with `data`, if any pipeline uses one."""
    if reference_data is None or not any(tuner.pipeline.uses_reference for tuner in tuners):
        return None
    return Reference(reference_data, data, standardize=settings.preprocess == "zscore")


def plan_sweeps(
    data: Dataset,
    requests: Sequence[MethodRequest],
    tasks: str | Sequence[str] | None,
    overrides: Mapping[str, Any],
    settings: EvaluationSettings,
    *,
    kind: str = SWEEP,
    data_fingerprint: str = "",
    reference_data: Dataset | None = None,
) -> list[SweepSpec]:
    """Return a sweep for each task and method that can run.

    Raises
    ------
    InputError
        If a required method cannot run on a required task, or if nothing can run.
    """
    tuners = build_tuners(requests, overrides, settings)
    reference = build_reference(reference_data, data, tuners, settings)
    pairs: list[tuple[TaskDesign, Tuner]] = []
    skip_messages = []
    refused_tasks: dict[tuple[str, str], list[Task]] = {}
    for task, is_required in resolve_tasks(tasks, data).items():
        try:
            design = TaskDesign(data, task, settings, reference)
            check_folds(design)
            reasons = [find_refusal_reason(design, tuner) for tuner in tuners]
            usable_tuners = [tuner for tuner, reason in zip(tuners, reasons) if not reason]
            _check_training_sets(design, usable_tuners)
        except InputError as error:
            if is_required or isinstance(error, AmbiguousInputError):
                raise
            skip_messages.append(f"Task {task} is left out. {error}")
            continue
        for request, reason in zip(requests, reasons):
            if reason and request.is_required and is_required:
                raise InputError(f"{request.pipeline.name} cannot run on {task}: {reason}.")
            if reason:
                refused_tasks.setdefault((request.pipeline.name, reason), []).append(task)
        pairs += [(design, tuner) for tuner in usable_tuners]

    planned_names = {tuner.pipeline.name for _, tuner in pairs}
    for (name, reason), skipped_tasks in refused_tasks.items():
        scope = f" of {format_list(skipped_tasks)}" if name in planned_names else ""
        skip_messages.append(f"{name} is left out{scope}: {reason}.")
    if not pairs:
        raise InputError(f"Nothing can run. {skip_messages[0]}")
    for message in skip_messages:
        log.warning(message)
    data_fingerprint = data_fingerprint or data.fingerprint()
    return [SweepSpec(design, tuner, data_fingerprint, kind) for design, tuner in pairs]


def _check_training_sets(design: TaskDesign, tuners: Sequence[Tuner]) -> None:
    representatives = {(tuner.pipeline.method.target_only, tuner.needs_search): tuner for tuner in tuners}
    for fold_index in range(len(design.fold_generator)):
        fold = design.fold_generator.build_fold(design.y, fold_index)
        for tuner in representatives.values():
            check_training_sets(design, fold, tuner)

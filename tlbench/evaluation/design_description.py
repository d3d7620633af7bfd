"""Sentences on what a model was trained on, and on how its design's peculiarities were handled."""

import numpy as np

from tlbench.evaluation.nested import Tuner
from tlbench.exceptions import format_list
from tlbench.model_selection.task_design import TaskDesign

_MAX_NAMED_SOURCES = 5


def describe_training_set(design: TaskDesign, tuner: Tuner, *, is_final_model: bool = False) -> str:
    """Describe the labels that a fold's model was trained on or, if so requested, those of a final model."""
    task = design.task
    settings = design.settings
    sources = "" if tuner.pipeline.method.target_only else _describe_sources(design, is_final_model)
    if not design.protocol.name.uses_target_labels or settings.target_groups == 0:
        return f"trained on {sources}, with no label of {task.target}"
    if is_final_model:
        amount = "all"
    elif settings.target_groups:
        amount = str(settings.target_groups)
    elif settings.folds == "all":
        amount = "all but one"
    else:
        amount = f"{1 - 1 / design.fold_generator.fold_count:.0%}"
    possessive = "the" if task.is_only_experiment else f"{task.target}'s"
    target = f"{amount} of {possessive} {design.protocol.unit}s"
    return f"trained on {sources} and {target}" if sources else f"trained on {target}"


def _describe_sources(design: TaskDesign, is_final_model: bool) -> str:
    sources = design.task.sources
    text = ", ".join(sources) if len(sources) <= _MAX_NAMED_SOURCES else f"{len(sources)} other experiments"
    if is_final_model or not design.protocol.masks_all_source_subjects or "subject" not in design.samples:
        return text
    subjects = design.layout.subject
    has_shared_subjects = np.isin(subjects[design.is_target], subjects[~design.is_target]).any()
    return f"{text} (without the held-out subjects)" if has_shared_subjects else text


def list_design_notes(design: TaskDesign, tuner: Tuner) -> list[str]:
    """List how the design's peculiarities were handled."""
    fold_generator = design.fold_generator
    notes = [design.class_note, design.protocol.note]
    if not design.protocol.name.holds_out_entire_target and design.settings.folds not in (
        "all",
        fold_generator.fold_count,
    ):
        notes.append(f"There are {fold_generator.fold_count} folds, so that each keeps the class proportions.")
    if surplus_count := np.count_nonzero(fold_generator.drop_surplus_labels(design.y) != design.y):
        notes.append(f"Surplus labels of uneven subjects, which are scored but not trained on: {surplus_count}.")
    if duplicate_count := len(design.y) - fold_generator.duplicate_group.max() - 1:
        notes.append(f"{duplicate_count} rows are copies of others. A held-out row's copies are never trained on.")
    if columns := design.get_nuisance(tuner.columns).detached:
        notes.append(f"Folds cannot keep {', '.join(columns)} balanced, so methods estimate from labelled rows only.")
    if reference := design.get_reference(tuner.pipeline):
        studies = format_list(design.reference_studies, 3)
        notes.append(
            f"The noise was learnt from {studies} in the reference {reference.name}, without the task's own studies."
        )
    return list(filter(None, notes))

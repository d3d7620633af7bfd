"""Selection of a task's rows. The classes are those of the target."""

from typing import NamedTuple

import pandas as pd

from tlbench.datasets.samples import sort_names
from tlbench.datasets.targets import Targets, infer_problem_type
from tlbench.datasets.task import Task
from tlbench.exceptions import InputError, format_list
from tlbench.utils.arrays import Array


class TaskRows(NamedTuple):
    """The rows of a dataset that a task uses."""

    indices: Array
    targets: Targets
    note: str
    """A sentence on the source rows that were dropped, if any."""


def select_task_rows(samples: pd.DataFrame, task: Task) -> TaskRows:
    """Select the rows of the task's experiments, except source rows of a class that the target lacks."""
    samples = samples[samples["experiment"].isin(task.experiments)]
    labels = samples["label"]
    problem_type = infer_problem_type(labels)
    classes_by_experiment = {name: set(labels[samples["experiment"] == name].dropna()) for name in task.experiments}
    target_classes = classes_by_experiment[task.target]
    for source in task.sources:
        source_classes = classes_by_experiment[source]
        if source_classes and target_classes and source_classes.isdisjoint(target_classes):
            raise InputError(
                f"Source {source} ({format_list(sorted(source_classes))}) and target {task.target} "
                f"({format_list(sorted(target_classes))}) share no class. Give matching conditions the same label."
            )
    all_classes = set(labels.dropna())
    classes = target_classes if len(target_classes) > 1 else all_classes
    if len(classes) < 2:
        raise InputError(f"Task {task} has {len(classes)} class ({format_list(classes)}); decoding needs two.")

    dropped_classes = sort_names(all_classes - classes)
    is_dropped = labels.isin(dropped_classes)
    note = ""
    if dropped_classes:
        note = (
            f"{is_dropped.sum()} source rows are left out, "
            f"as {task.target} has no class {format_list(dropped_classes)}."
        )
    return TaskRows(samples.index[~is_dropped].to_numpy(), Targets.from_labels(labels[~is_dropped], problem_type), note)

"""Check that a pipeline can run on a design, before any work starts."""

import numpy as np

from tlbench.evaluation.nested import Tuner
from tlbench.exceptions import InputError
from tlbench.methods.base import Step
from tlbench.methods.grids import iter_candidates
from tlbench.methods.rows import Labels, compute_cache_capacities
from tlbench.model_selection.folds import Fold
from tlbench.model_selection.task_design import TaskDesign
from tlbench.solvers.linalg.shapes import is_tall, is_wide
from tlbench.utils import limits
from tlbench.utils.text_formatting import format_count

_KERNEL_COPIES = 12  # Rows × rows matrices in one process: kernels, the solver's tableaus and temporaries.
_FEATURE_COPIES = 4  # While the features are sent to a worker or pass through steps.


def check_folds(design: TaskDesign) -> None:
    """Raise InputError unless the target has enough classes and units for the requested folds."""
    unit = design.protocol.unit
    target = design.task.target
    settings = design.settings
    class_count = len(set(design.y[design.is_target]) - {-1})
    if class_count < 2:
        raise InputError(f"Target {target} has labelled rows of {class_count} class; scoring needs two.")
    unit_count = design.target_unit_count
    fold_count = 2 if settings.folds == "all" else settings.folds
    if not design.protocol.name.holds_out_entire_target and unit_count < fold_count:
        fix = f"Use --folds {unit_count} or fewer, or --folds all." if unit_count > 1 else "Use another --group-by."
        raise InputError(f"Target {target} has {unit_count} {unit}s, too few for {fold_count} folds. {fix}")
    limits.check_count("folds (repeats × folds)", len(design.fold_generator), limits.MAX_FOLDS)
    training_count = design.fold_generator.count_training_units(design.y)
    if (settings.target_groups or 0) > training_count:
        raise InputError(f"A fold trains on only {training_count} target {unit}s, fewer than {settings.target_groups}.")


def find_refusal_reason(design: TaskDesign, tuner: Tuner) -> str | None:
    """Return the reason why the pipeline cannot run on this design, or None if it can."""
    method = tuner.pipeline.method
    if method.target_only and not design.protocol.name.uses_target_labels:
        return f"it needs target labels, and the {design.protocol.name} protocol hides them all"
    if design.settings.target_groups == 0 and (method.target_only or not design.task.sources):
        return "it needs target labels, and at size 0 there are none"
    if method.needs_sources and not design.task.sources:
        return "it needs a source experiment"
    if tuner.pipeline.needs_reference and not design.reference:
        return "it needs maps of other studies; name them with --reference"
    if len(design.row_indices) > limits.MAX_KERNEL_ROWS and needs_kernel(design, tuner):
        size = f"{len(design.row_indices):,} rows are too many (the limit is {limits.MAX_KERNEL_ROWS:,})"
        return f"it forms rows × rows matrices, for which {size}. {_suggest_linear_method(design, tuner)}".rstrip(". ")
    return _query_part_refusals(design, tuner)


def _query_part_refusals(design: TaskDesign, tuner: Tuner) -> str | None:
    """Call `refusal` on the method, and on each step at each of its candidate parameters."""
    pipeline = tuner.pipeline
    indices = pipeline.get_visible_indices(design.layout)
    rows = design.get_layout(tuner.columns).take(indices)
    y = design.y[indices]
    if design.settings.target_groups == 0:
        y = np.where(rows.is_target, -1, y)
    labels = Labels(y >= 0, y[y >= 0])
    try:
        reasons = [pipeline.method.refusal(rows, labels)]
        for step in (part for part in pipeline.parts if isinstance(part, Step)):
            grids = {name: tuner.space.grids[name] for name in pipeline.list_parameter_names(step, tuner.space.grids)}
            for candidate in iter_candidates(grids, tuner.space.initial_parameters):
                reasons.append(step.refusal(rows, labels, **pipeline.get_part_parameters(step, candidate)))
    except Exception as error:
        return f"its `refusal` raised {type(error).__name__}: {error}"
    return next(filter(None, reasons), None)


def check_training_sets(design: TaskDesign, fold: Fold, tuner: Tuner) -> None:
    """Raise InputError unless every training set of this fold, inner ones included, has every class."""
    visible_mask = design.is_target | (not tuner.pipeline.method.target_only)
    class_counts = fold.count_classes(design.y, visible_mask, inner=tuner.needs_search)
    if class_counts.all():
        return
    name = tuner.pipeline.name
    unit = design.protocol.unit
    task = design.task
    set_index, class_code = np.argwhere(class_counts == 0)[0]  # Set 0 is the outer training set.
    duplicate_groups = design.fold_generator.duplicate_group
    if not class_counts[0].any() and np.isin(duplicate_groups[fold.test], duplicate_groups[~fold.test]).any():
        raise InputError(f"The held-out rows of {task} are copies of its other rows, which leaves nothing to train on.")
    if set_index and not class_counts[set_index].any():
        raise InputError(
            f"A fold of {task} trains on too few {unit}s to validate {name}'s search on some. "
            "Use more --folds, or fix the parameters with --set."
        )
    raise InputError(
        f"Class '{design.classes[class_code]}' is missing from {name}'s training rows in "
        f"{'an inner split' if set_index else 'a fold'} of {task}: too few {unit}s with labels have it. "
        "Drop the class, or add samples."
    )


def needs_kernel(design: TaskDesign, tuner: Tuner) -> bool:
    """Return whether any candidate of the search forms rows × rows matrices."""
    values = {name: [value] for name, value in tuner.space.initial_parameters.items()} | tuner.space.grids
    return tuner.pipeline.needs_kernel(len(design.row_indices), design.data.X.shape[1], values)


def _suggest_linear_method(design: TaskDesign, tuner: Tuner) -> str:
    if not is_tall(len(design.row_indices), design.data.X.shape[1]):
        return ""
    if "classifier" in tuner.space.initial_parameters and not tuner.pipeline.method.needs_kernel:
        return "With --set classifier=linear it forms no such matrix. "
    return "Linear methods, such as adaptive-rls, svm and disvm, form none. "


def check_memory(design: TaskDesign, tuner: Tuner, process_count: int, uses_all_features: bool = True) -> None:
    """Raise InputError if the estimated memory of `process_count` workers exceeds the free memory."""
    n = len(design.row_indices)
    d = design.data.X.shape[1]
    itemsize = design.data.X.itemsize
    if not uses_all_features or (tuner.pipeline.inner_products and is_wide(n, d)):
        d = min(n, d)
    has_kernel = needs_kernel(design, tuner)
    cache_sizes = compute_cache_capacities(n, d, itemsize)
    cache_capacity = sum(cache_sizes) if has_kernel else cache_sizes[0]
    process_bytes = _FEATURE_COPIES * n * d * (itemsize if d > n else 8)
    process_bytes += min(cache_capacity, 8 * n * (3 * d + 50 * n))  # Few rows cannot fill the cache.
    fix = "Use fewer rows, features or --workers."
    if has_kernel:
        process_bytes += _KERNEL_COPIES * 8 * n * n
        fix = _suggest_linear_method(design, tuner) + fix
    elif "augment" in tuner.space.initial_parameters:  # The covariates become features.
        process_bytes += _KERNEL_COPIES * 8 * (d + design.layout.nuisance.shape[1]) ** 2
    job = f"{tuner.pipeline.name} on {design.task} ({n:,} rows, in {format_count(process_count, 'process')})"
    limits.check_memory(job, process_count * process_bytes, fix)

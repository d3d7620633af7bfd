"""`tlbench.learning_curve`: the held-out score against the number of labelled target subjects."""

from dataclasses import replace
from typing import Any

from tlbench.evaluation.planning import MethodRequest, resolve_tasks
from tlbench.exceptions import InputError
from tlbench.model_selection.task_design import TaskDesign
from tlbench.workflows.configs import LearningCurveConfig
from tlbench.workflows.curves import CURVE_POINT, Curve, CurveSpec, run_curve
from tlbench.workflows.experiment import DatasetLike, Experiment, Methods, Tasks

_DEFAULT_SIZES = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024)
_BASELINE = "svm-t"


def learning_curve(data: DatasetLike, method: Methods, task: Tasks = None, **options: Any) -> Curve:
    """Plot held-out accuracy against the number of target subjects with labels, beside `svm-t`.

    Test folds stay the same at every size, and the other target subjects stay in as unlabelled rows.

    Parameters
    ----------
    data : Dataset, name or path
    method, task, **options
        As for `sweep`.

    Other Parameters
    ----------------
    sizes : sequence of int
        The numbers of subjects. At 0, the methods that need target labels are left out.
    output : path, optional
        Where to save the plot. MLflow gets it in any case.
    overwrite : bool
        Allows replacing files that tlbench did not write.

    Returns
    -------
    Curve

    Examples
    --------
    >>> curve = tlbench.learning_curve("simulated", "adaptive-rls", "A->B", sizes=[4, 8], repeats=1, workers=0)
    >>> curve.table["method"].unique().tolist()
    ['adaptive-rls', 'svm-t']
    """
    return run_learning_curve(LearningCurveConfig.from_options(dataset=data, method=method, task=task, **options))


def run_learning_curve(config: LearningCurveConfig) -> Curve:
    """Run a sweep for each size, method and task of a config."""
    if not config.uses_target_labels:
        raise InputError(f"A learning curve adds target labels, and the {config.protocol} protocol has none.")
    experiment = Experiment(config, extra_methods=[_BASELINE])
    optional_requests = [MethodRequest(request.pipeline, is_required=False) for request in experiment.requests]
    points = []
    for task in resolve_tasks(config.task, experiment.data):
        design = TaskDesign(experiment.data, task, experiment.settings)
        max_size = design.fold_generator.count_training_units(design.y)
        for size in sorted(set(config.sizes)) or [*(size for size in _DEFAULT_SIZES if size < max_size), max_size]:
            requests = experiment.requests if size else optional_requests
            settings = replace(experiment.settings, target_groups=size)
            try:
                specs = experiment.plan_sweeps(CURVE_POINT, requests=requests, tasks=str(task), settings=settings)
            except InputError:
                if config.sizes or size == max_size:
                    raise
                continue  # This default size is too small to hold every class.
            points += [(size, spec) for spec in specs]
    curve = CurveSpec("learning curve", f"labelled target {design.protocol.unit}s", "Learning curve", points)
    return run_curve(experiment, curve, config.output, config.overwrite)

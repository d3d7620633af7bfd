"""`tlbench.sensitivity`: the held-out score against one parameter."""

from collections.abc import Mapping
from typing import Any

from tlbench.exceptions import InputError, check_known_names
from tlbench.methods.grids import format_value
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.space import build_search_space
from tlbench.workflows.configs import SensitivityConfig
from tlbench.workflows.curves import CURVE_POINT, Curve, CurveSpec, run_curve
from tlbench.workflows.experiment import DatasetLike, Experiment, MethodLike, Tasks


def sensitivity(data: DatasetLike, method: MethodLike, task: Tasks = None, **options: Any) -> Curve:
    """Plot held-out accuracy at each value of one parameter, without any search.

    Parameters
    ----------
    data : Dataset, name or path
    method : str, Method or pipeline
    task, **options
        As for `sweep`.

    Other Parameters
    ----------------
    parameter : str
        Required.
    values : sequence, optional
        By default the parameter's grid, with 0 if that is allowed.
    set : dict
        The other parameters. Those that it leaves out have their start values.
    output : path, optional
        Where to save the plot. MLflow gets it in any case.
    overwrite : bool
        Allows replacing files that tlbench did not write.

    Returns
    -------
    Curve

    Examples
    --------
    >>> curve = tlbench.sensitivity("simulated", "rls", "A->B", parameter="alpha", values=[1, 10], repeats=1, workers=0)
    >>> curve.table["alpha"].tolist()
    ['1', '10']
    """
    return run_sensitivity(SensitivityConfig.from_options(dataset=data, method=method, task=task, **options))


def run_sensitivity(config: SensitivityConfig) -> Curve:
    """Run a sweep for each value of a config's parameter, with all other parameters fixed."""
    experiment = Experiment(config)
    pipeline = experiment.tuner.pipeline
    parameter = config.parameter
    fixed, values = _resolve_axis(pipeline, parameter, config.values, config.set)
    points = [
        (format_value(value), spec)
        for value in values
        for spec in experiment.plan_sweeps(CURVE_POINT, overrides={**fixed, parameter: [value]})
    ]
    active = pipeline.drop_inactive_parameters({**fixed, parameter: values[0]})
    assignments = [
        f"{name}={format_value(value)}" for name, value in active.items() if name != parameter and value is not None
    ]
    heading = f"{pipeline.name} at {' '.join(assignments)}" if assignments else pipeline.name
    curve = CurveSpec("sensitivity", parameter, heading, points, is_categorical=True)
    return run_curve(experiment, curve, config.output, config.overwrite)


def _resolve_axis(
    pipeline: Pipeline, parameter: str, requested_values: Any, overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Any]]:
    """Return the fixed values of all parameters, and the values of the one that varies."""
    space = build_search_space(pipeline)
    check_known_names(f"parameter of {pipeline.name}:", [parameter], space.initial_parameters)
    if requested_values is not None:
        overrides = {**overrides, parameter: requested_values}
    user_grids = {name: tuple(grid) for name, grid in build_search_space(pipeline, overrides).overrides.items()}
    values = list(user_grids.pop(parameter, ())) or _list_default_values(pipeline, parameter)
    for name, grid in user_grids.items():
        if len(grid) > 1:
            raise InputError(f"The other parameters stay fixed, so --set {name} takes one value.")
    # A stage's single values, such as classifier=rbf beside gamma, are what activates its parameters.
    stage = next((stage for stage in space.stages if parameter in stage), {})
    grids = {name: tuple(grid) for name, grid in stage.items()} | user_grids
    fixed = space.initial_parameters | {name: grid[0] for name, grid in grids.items() if len(grid) == 1}
    if parameter not in pipeline.drop_inactive_parameters(fixed):
        raise InputError(f"{parameter} has no effect with the other parameters as they are set.")
    return fixed, values


def _list_default_values(pipeline: Pipeline, parameter: str) -> list[Any]:
    """Return the parameter's grid, sorted and with 0 if it is numeric and that is allowed."""
    values = list(build_search_space(pipeline).grids.get(parameter, ()))
    if not values:
        raise InputError(f"{pipeline.name} has no grid for {parameter}. Give --values.")
    if not isinstance(values[0], int | float):
        return values
    rule = pipeline.allowed.get(parameter)
    if rule and rule.accepts(0.0):
        values.append(0.0)
    return sorted(set(values))

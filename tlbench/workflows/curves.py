"""Run, plot and log held-out scores along one axis.

Each position on the axis is an ordinary sweep, so it resumes and is reused like one. It is logged as another kind of
run, which comparisons leave out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import format_dataset_name
from tlbench.evaluation.sweep_spec import SweepSpec
from tlbench.utils.outputs import check_outputs, register_outputs
from tlbench.utils.plotting import check_figure_suffix, save_figure
from tlbench.workflows.experiment import Experiment
from tlbench.workflows.sweep_result import SweepResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_POINT = "curve point"


class CurveSpec(NamedTuple):
    """A planned curve: a sweep for each position on an axis."""

    kind: str
    axis: str
    heading: str
    points: Sequence[tuple[Any, SweepSpec]]
    is_categorical: bool = False


@dataclass(frozen=True)
class Curve:
    """What `tlbench.sensitivity` and `tlbench.learning_curve` return.

    Attributes
    ----------
    title : str
    table : DataFrame
        A row for each task, method and position, with accuracy, its 95% interval and chance.
    figure : matplotlib.figure.Figure
    run_id : str
    """

    title: str
    table: pd.DataFrame
    figure: "Figure"
    run_id: str


def run_curve(experiment: Experiment, curve: CurveSpec, output: Path | None, overwrite: bool) -> Curve:
    """Run a curve's sweeps, and log its table and its figure as one further run."""
    if output:
        check_figure_suffix(output)
        check_outputs([output], "curve", overwrite)
    tasks = list(dict.fromkeys(spec.design.task for _, spec in curve.points))
    positions, specs = zip(*sorted(curve.points, key=lambda point: tasks.index(point[1].design.task)))
    results = experiment.run_sweeps(specs)

    from tlbench.reporting.figures import plot_curves
    from tlbench.tracking.run_layout import encode_params
    from tlbench.tracking.run_writer import RunWriter

    table = pd.DataFrame(_build_row(result, curve.axis, position) for position, result in zip(positions, results))
    dataset_name = format_dataset_name(results[0].dataset, results[0].simulated)
    protocols = " and ".join(dict.fromkeys(result.protocol for result in results))
    title = f"{curve.heading}\n{dataset_name}, protocol {protocols}"
    if reference := next(filter(None, (result.metadata.reference for result in results)), None):
        title += f", reference {reference}"
    figure = plot_curves(table, curve.axis, title, is_categorical=curve.is_categorical)
    if output:
        save_figure(figure, output)
        register_outputs([output], "curve")

    common_params = set.intersection(*(set(encode_params(result.metadata).items()) for result in results))
    run_name = f"{curve.kind}: {curve.axis}, {curve.heading} on {dataset_name}"
    writer = RunWriter.create(experiment.client, run_name, {"kind": curve.kind})
    with TemporaryDirectory() as directory:
        figure_path = Path(directory, "curve.png")
        save_figure(figure, figure_path)
        params = dict(common_params, axis=curve.axis)
        writer.finish(params=params, tables={"curve": table}, files={figure_path.name: figure_path})
    return Curve(title, table, figure, writer.run_id)


def _build_row(result: SweepResult, axis: str, position: Any) -> dict[str, Any]:
    low, high = result.interval
    optional_metrics = ("accuracy_alone", "chance", "null_accuracy", "p_value")
    return {
        "task": result.task,
        "method": result.method,
        axis: position,
        "accuracy": result.accuracy,
        "accuracy_std": result.accuracy_std,
        "low": low,
        "high": high,
        **{name: result.metrics.get(name, np.nan) for name in optional_metrics},
        "trained_on": result.trained_on,
        "simulated": result.simulated,
    }
